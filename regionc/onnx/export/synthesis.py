"""The fewest standard nodes that copy some Regions of one tensor."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from math import gcd, prod
from typing import NamedTuple, TypeAlias

import numpy as np
from onnx import NodeProto

from regionc.graph.places import addresses
from regionc.ir.spans import Span
from regionc.ir.types import FLOAT32, INT32, Array, Shape, TensorType, dense_layout
from regionc.onnx.export.draft import Draft, NotWrittenError
from regionc.onnx.export.kinds import RESHAPES
from regionc.onnx.export.standard import expand, gather, reshape, select, transpose, typed
from regionc.onnx.export.strided import Loop, Selection, coarsest, refined, selection
from regionc.regions.box import Affine, Box, dense_strides
from regionc.regions.extent import any_named

MAX_TABLE = 1 << 16
"""The most indices of a Gather that stands for other movement."""
MIN_ROW_BYTES = 64
"""Each of them picks a row of at least this size. Engines copy shorter ones slowly."""
_MAX_ROWS = 1 << 22

Recipe: TypeAlias = Callable[[Draft, str], str]
"""Writes nodes that read a tensor, and gives their result."""


class Cost(NamedTuple):
    """Of some nodes, by order of importance."""

    nodes: int = 0
    """With one more for each operand that has to be computed from the sizes of named axes."""
    copies: int = 0
    """The nodes that do more than reshape."""

    @staticmethod
    def of(draft: Draft, nodes: Sequence[NodeProto]) -> "Cost":
        copies = sum(node.op_type not in RESHAPES for node in nodes)
        return Cost(len(nodes) + sum(name in draft.formulas for node in nodes for name in node.input), copies)


class Synthesis(NamedTuple):
    cost: Cost
    write: Recipe


@lru_cache(1024)
def synthesis(source: TensorType, boxes: tuple[Box, ...], result: Shape, opset: int) -> Synthesis | None:
    """The canonical boxes fill the result, which is not empty. A Gather serves only where no slices do."""
    families = [_strided(source, boxes[0], result)] if len(boxes) == 1 else []
    for recipes in *families, _tabulated(source, boxes, result):
        found = []
        for recipe in recipes:
            trial = Draft({"": opset}, types={"x": source})
            with suppress(NotWrittenError):
                recipe(trial, "x")
                found.append(Synthesis(Cost.of(trial, trial.nodes), recipe))
        if found:
            return min(found, key=lambda each: each.cost)
    return None


def _strided(source: TensorType, box: Box, result: Shape) -> Iterator[Recipe]:
    """A Reshape is saved at each end where the nodes can work on the axes that are there."""
    merged = [Loop(*pair) for pair in zip(box.counts, box.src.strides, strict=True)]
    for loops in refined(merged, result), merged:
        if loops is None:
            continue
        moving = [loop for loop in loops if loop.stride]
        joined = [loop for loop in merged if loop.stride]
        compact = tuple(loop.length if loop.stride else 1 for loop in loops)
        whole = tuple(loop.length for loop in loops)
        for shape, walked in (source.shape, joined), (coarsest(source.size, moving), moving):
            if shape is not None and (found := selection(shape, walked, box.src.offset)):
                for chosen in found, _with_unit_axes(found, compact):
                    yield partial(_write_strided, chosen, compact, whole, result)
    yield from _blocks(source, box, result)


def _with_unit_axes(found: Selection, target: Shape) -> Selection:
    """With axes of extent 1 where the target has them, as far as that saves a Reshape."""
    shape = list(found.shape)
    if [n for n in target if n != 1] != [found.spans[axis].length for axis in found.order] or 1 in found.lengths:
        return found
    spans, axes = list(found.spans), [axis for axis, n in enumerate(target) if n != 1]
    for axis in (axis for axis, n in enumerate(target) if n == 1):
        shape.insert(axis, 1)
        spans.insert(axis, Span(0, 1))
    return Selection(tuple(shape), tuple(spans), tuple(axes[axis] for axis in found.order))


def _write_strided(found: Selection, compact: Shape, whole: Shape, result: Shape, draft: Draft, x: str) -> str:
    """`whole` has the loops' counts, and `compact` has 1 for those that broadcast."""
    if found.lengths != found.shape or list(found.order) != sorted(found.order) or any(s.step < 0 for s in found.spans):
        x = select(draft, reshape(draft, x, found.shape), found.spans)
        x = transpose(draft, x, _permutation(found, compact))
    if compact != whole:
        shape = draft.shape(x)
        is_aligned = (1,) * (len(compact) - len(shape)) + shape == compact
        x = expand(draft, x if is_aligned else reshape(draft, x, compact), whole)
    return reshape(draft, x, result)


def _permutation(found: Selection, target: Shape) -> list[int]:
    """Axes of extent 1 go where the target has such, or else stay."""
    rank = len(found.shape)
    if list(found.order) == sorted(found.order):
        return list(range(rank))
    moving, still = iter(found.order), (axis for axis in range(rank) if axis not in found.order)
    fits = len(target) == rank and [n for n in target if n != 1] == [found.lengths[axis] for axis in found.order]
    return [next(still if n == 1 else moving) for n in (target if fits else found.lengths)]


def _blocks(source: TensorType, box: Box, result: Shape) -> Iterator[Recipe]:
    """DepthToSpace and SpaceToDepth, for which not every engine has kernels of other dtypes."""
    shape = source.shape
    if source.dtype != FLOAT32 or len(shape) != 4 or len(result) != 4 or any_named((*shape[1:], *result[1:])):
        return
    n, c, h, w = shape
    options: list[tuple[str, int, str | None, Shape, Shape]] = []
    if (b := result[2] // h) > 1 and result == (n, c // b**2, h * b, w * b):
        options.append(("DepthToSpace", b, None, (n, b, b, c // b**2, h, w), (0, 3, 4, 1, 5, 2)))
        options.append(("DepthToSpace", b, "CRD", (n, c // b**2, b, b, h, w), (0, 1, 4, 2, 5, 3)))
    if (b := h // result[2]) > 1 and result == (n, c * b**2, h // b, w // b):
        options.append(("SpaceToDepth", b, None, (n, c, h // b, b, w // b, b), (0, 3, 5, 1, 2, 4)))
    for op_type, block, mode, split, axes in options:
        counts, strides = (tuple(each[axis] for axis in axes) for each in (split, dense_strides(split)))
        if prod(split) == source.size and Box(counts, (dense_layout(counts), Affine(0, strides))).canonical() == box:
            yield partial(_write_blocks, op_type, block, mode, result)


def _write_blocks(op_type: str, block: int, mode: str | None, result: Shape, draft: Draft, x: str) -> str:
    return typed(draft, draft.node(op_type, x, blocksize=block, mode=mode), x, result)


def _tabulated(source: TensorType, boxes: Sequence[Box], result: Shape) -> Iterator[Recipe]:
    """One Gather of whole rows, with a table that the outer axes share."""
    if source.is_named or any_named(result) or any(box.is_named for box in boxes):
        return
    row = gcd(source.size, prod(result), *map(_row_of, boxes))
    for inner in dict.fromkeys([*_suffixes(source.shape), *_suffixes(result), (row,)]):
        width = prod(inner)
        if row % width or width * source.dtype.itemsize < MIN_ROW_BYTES or prod(result) // width > _MAX_ROWS:
            continue
        rows = _rows(boxes, prod(result), width)
        for outer in dict.fromkeys([*_prefixes(source.shape), *_prefixes(result)]):
            batch = prod(outer)
            if len(rows) % batch or source.size % (batch * width) or len(rows) // batch > MAX_TABLE:
                continue
            length = source.size // (batch * width)
            tables = rows.reshape(batch, -1) - length * np.arange(batch)[:, None]
            if (tables == tables[0]).all():
                table = tables[0].astype(INT32)
                between = result[len(outer) : len(result) - len(inner)]
                table = table.reshape(between) if (*outer, *between, *inner) == result else table
                yield partial(_write_table, (*outer, length, *inner), table, len(outer), result)


def _row_of(box: Box) -> int:
    """The longest rows that both tensors can be cut into, such that the box copies whole ones."""
    if not box.counts or box.axes[-1].strides != (1, 1):
        return 1
    return gcd(box.counts[-1], *box.offsets, *(stride for axis in box.axes[:-1] for stride in axis.strides))


def _prefixes(shape: Shape) -> list[Shape]:
    """The longest first, as it leaves the smallest table. So with the suffixes."""
    return [shape[:axis] for axis in reversed(range(len(shape)))]


def _suffixes(shape: Shape) -> list[Shape]:
    return [shape[axis:] for axis in range(1, len(shape))]


def _rows(boxes: Sequence[Box], size: int, width: int) -> Array:
    """For each row of the result, the row of the source."""
    rows = np.empty(size // width, np.int64)
    for box in boxes:
        starts = box.tile(len(box.counts) - 1, width)[0].only_axes(range(len(box.counts))) if width > 1 else box
        dst, src = (addresses(starts.counts, affine) // width for affine in starts.affines)
        rows[dst] = src
    return rows


def _write_table(shape: Shape, table: Array, axis: int, result: Shape, draft: Draft, x: str) -> str:
    return reshape(draft, gather(draft, reshape(draft, x, shape), draft.constant(table), axis), result)
