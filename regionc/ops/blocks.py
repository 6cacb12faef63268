"""Trading spatial blocks for depth or for batch. Each op is a split of axes, a transpose and a merge."""

from collections.abc import Sequence
from math import prod
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extents, integer, integers, one_of
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Movement
from regionc.graph.shapes import assume_multiple
from regionc.ir.spans import Span
from regionc.ir.types import Array, Shape, TensorType
from regionc.ir.value import Value
from regionc.ops.indexing import slice_axes
from regionc.ops.meanings import blocks as meaning
from regionc.regions.conditions import assume_at_most


@attrs.frozen
class Regroup(Movement):
    """Reshape to `split`, transpose by `axes`, and reshape to `merged`."""

    name: str
    split: Shape
    axes: tuple[int, ...]
    merged: Shape

    @property
    def kind(self) -> str:
        return self.name

    def shape(self, x: TensorType) -> TensorType:
        return x.with_shape(self.merged)

    def geometry(self, x: Value) -> Value:
        return x.reshape(self.split).permute(self.axes).reshape(self.merged)

    def reference(self, x: Array) -> Array:
        return x.reshape(self.split).transpose(self.axes).reshape(self.merged)


def _depth_arguments(x: Any, block: int, mode: str, layout: str) -> tuple[int, dict[str, int]]:
    block = integer(block, "block")
    one_of(mode, "mode", ["DCR", "CRD"])
    one_of(layout, "layout", ["NCHW", "NHWC"])
    if block < 1:
        raise ShapeError(f"expected a block of at least 1, got {block}")
    if x.ndim != 4:
        raise ShapeError(f"expected a tensor of rank 4 in layout {layout}, got shape {x.shape}")
    return block, dict(zip(layout, x.shape, strict=True))


def _regroup(name: str, x: Any, size: dict[str, int], source: list[str], target: list[str]) -> Any:
    """Each axis of the operand and of the result is a string of factors, one letter a factor."""
    factors = "".join(source)
    axes = tuple(factors.index(factor) for factor in "".join(target))
    merged = tuple(prod(size[factor] for factor in axis) for axis in target)
    return apply(Regroup(name, tuple(size[factor] for factor in factors), axes, merged), x)


def _deep_and_wide(mode: str, layout: str) -> tuple[list[str], list[str]]:
    """The factors of each axis with the block (y, x) in the channels, and with it in space."""
    deep = {"C": "yxC" if mode == "DCR" else "Cyx"}
    wide = {"H": "Hy", "W": "Wx"}
    return [deep.get(axis, axis) for axis in layout], [wide.get(axis, axis) for axis in layout]


@operation("x", meaning=meaning.depth_to_space)
def depth_to_space(x: Any, block: int, *, mode: str = "DCR", layout: str = "NCHW") -> Any:
    """Move channels into `block` × `block` squares: [N, C·b², H, W] to [N, C, H·b, W·b].

    `DCR` reads a channel as (row, column, depth), as TensorFlow does. `CRD` reads it as (depth, row, column),
    as torch's pixel shuffle does.
    """
    block, size = _depth_arguments(x, block, mode, layout)
    if not assume_multiple(size["C"], block**2):
        raise ShapeError(f"expected a multiple of {block**2} channels for block {block}, got {size['C']}")
    size.update(C=size["C"] // block**2, y=block, x=block)
    return _regroup("depth_to_space", x, size, *_deep_and_wide(mode, layout))


@operation("x", meaning=meaning.space_to_depth)
def space_to_depth(x: Any, block: int, *, mode: str = "DCR", layout: str = "NCHW") -> Any:
    """The inverse of `depth_to_space`: [N, C, H·b, W·b] to [N, C·b², H, W]."""
    block, size = _depth_arguments(x, block, mode, layout)
    if not (assume_multiple(size["H"], block) and assume_multiple(size["W"], block)):
        raise ShapeError(f"expected height and width to be multiples of {block}, got {size['H']}×{size['W']}")
    size.update(H=size["H"] // block, W=size["W"] // block, y=block, x=block)
    deep, wide = _deep_and_wide(mode, layout)
    return _regroup("space_to_depth", x, size, wide, deep)


def _batch_arguments(x: Any, block: Any, margins: Any, what: str) -> tuple[Shape, list[Shape]]:
    blocks = integers(block, "block")
    if not 0 < len(blocks) < x.ndim or min(blocks) < 1:
        raise ShapeError(f"expected 1 to {x.ndim - 1} block extents of at least 1 for {x.shape}, got {blocks}")
    pairs = [(0, 0)] * len(blocks) if margins is None else margins
    if not isinstance(pairs, Sequence) or [len(extents(pair, what)) for pair in pairs] != [2] * len(blocks):
        raise ShapeError(f"expected {what} as {len(blocks)} pairs (before, after), got {margins!r}")
    return blocks, [extents(pair, what) for pair in pairs]


@operation("x", meaning=meaning.space_to_batch)
def space_to_batch(x: Any, block: Sequence[int], paddings: Sequence[Sequence[int]] | None = None) -> Any:
    """Move each position within a block to its own batch entry, as TensorFlow's `space_to_batch_nd`.

    `block[k]` and the zero `paddings[k]` = (before, after) apply to axis k + 1.
    """
    blocks, pairs = _batch_arguments(x, block, paddings, "paddings")
    m = len(blocks)
    if any(map(any, pairs)):
        x = np.pad(x, [(0, 0), *pairs, *[(0, 0)] * (x.ndim - m - 1)])
    batch, space, rest = x.shape[0], x.shape[1 : m + 1], x.shape[m + 1 :]
    if not all(map(assume_multiple, space, blocks)):
        raise ShapeError(f"expected the padded extents {space} to be multiples of the block {blocks}")
    coarse = [n // b for n, b in zip(space, blocks, strict=True)]
    split = (batch, *(n for pair in zip(coarse, blocks, strict=True) for n in pair), prod(rest))
    axes = (*range(2, 2 * m + 1, 2), 0, *range(1, 2 * m, 2), 2 * m + 1)
    return apply(Regroup("space_to_batch", split, axes, (prod(blocks) * batch, *coarse, *rest)), x)


@operation("x", meaning=meaning.batch_to_space)
def batch_to_space(x: Any, block: Sequence[int], crops: Sequence[Sequence[int]] | None = None) -> Any:
    """The inverse of `space_to_batch`. `crops[k]` = (before, after) is removed from axis k + 1."""
    blocks, pairs = _batch_arguments(x, block, crops, "crops")
    m = len(blocks)
    batch = x.shape[0] // prod(blocks)
    if not assume_multiple(x.shape[0], prod(blocks)):
        raise ShapeError(f"expected a batch that is a multiple of {prod(blocks)}, got {x.shape[0]}")
    coarse, rest = x.shape[1 : m + 1], x.shape[m + 1 :]
    space = [n * b for n, b in zip(coarse, blocks, strict=True)]
    if not all(map(assume_at_most, map(sum, pairs), space)):
        raise ShapeError(f"crops {pairs} remove more than the extents {tuple(space)}")
    axes = (m, *(axis for k in range(m) for axis in (m + 1 + k, k)), 2 * m + 1)
    x = apply(Regroup("batch_to_space", (*blocks, batch, *coarse, prod(rest)), axes, (batch, *space, *rest)), x)
    return (
        slice_axes(x, {k + 1: Span(pair[0], space[k] - sum(pair)) for k, pair in enumerate(pairs)})
        if any(map(any, pairs))
        else x
    )
