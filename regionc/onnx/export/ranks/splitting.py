"""The rules for nodes that may have to be done in several steps."""

from collections.abc import Callable
from typing import TypeAlias

from regionc.graph.node import Result
from regionc.graph.op import Input
from regionc.ir.spans import Span
from regionc.ir.types import Shape, stretches
from regionc.onnx.export.draft import NotWrittenError
from regionc.onnx.export.geometry import ops_of
from regionc.onnx.export.ranks.narrowing import Narrowing, aligned, grouped, merges, product_by
from regionc.onnx.export.ranks.permutations import steps_of
from regionc.onnx.export.standard import expand, reshape, select, tile, transpose, typed
from regionc.onnx.export.writers import write
from regionc.ops.blocks import Regroup
from regionc.ops.indexing import Slice


@merges("Transpose")
def _transpose(site: Narrowing) -> list[str]:
    x, axes = site.x, site.attribute("perm", range(len(site.shape))[::-1])
    for step in steps_of(site.shape, axes, site.limit):
        x = transpose(site.draft, site.reshaped(x, step.shape), step.axes)
    return [x]


@merges("DepthToSpace", "SpaceToDepth")
def _blocks(site: Narrowing) -> list[str]:
    op = ops_of(site.draft, site.node)[-1].op
    assert isinstance(op, Regroup)
    return [transpose(site.draft, reshape(site.draft, site.x, op.split), op.axes)]


@merges("Einsum")
def _einsum(site: Narrowing) -> list[str]:
    """As a graph's products are written: with MatMuls, whose axes merge."""
    tensors: dict[Result, str] = {}
    for node in ops_of(site.draft, site.node):
        operands = [tensors[operand] for operand in node.operands]
        (result,) = [node.name] if isinstance(node.op, Input) else write(site.draft, node.op, *operands)
        tensors[Result(node, 0)] = result
    return [result]


def _axis_by_axis(site: Narrowing, shape: Shape, changes: dict[int, int], change: "_Change") -> list[str]:
    """For a node that gives some axes new extents, each without regard to the others: as many at once as fit."""
    x, pending = site.x, list(changes)
    while pending:
        for count in reversed(range(1, len(pending) + 1)):
            now = pending[:count]
            groups = grouped(
                [axis if axis in now else None if n == 1 else "kept" for axis, n in enumerate(shape)], site.limit
            )
            if len(groups) <= site.limit:
                break
        else:
            raise NotWrittenError(f"it needs a rank of {len(groups)}")
        x = change(
            site.reshaped(x, product_by(shape, groups)), [group[0] if group[0] in now else None for group in groups]
        )
        shape = tuple(changes[axis] if axis in now else n for axis, n in enumerate(shape))
        pending = pending[count:]
    return [x]


_Change: TypeAlias = Callable[[str, list[int | None]], str]
"""Changes a tensor. It is told which of the node's axes each of its own is, for those that are to change."""


@merges("Slice")
def _slice(site: Narrowing) -> list[str]:
    draft, op = site.draft, ops_of(site.draft, site.node)[-1].op
    spans = op.spans if isinstance(op, Slice) else [Span(0, n) for n in site.shape]

    def change(x: str, axes: list[int | None]) -> str:
        return select(
            draft, x, [Span(0, n) if k is None else spans[k] for k, n in zip(axes, draft.shape(x), strict=True)]
        )

    changes = {axis: span.length for axis, span in enumerate(spans) if span != Span(0, site.shape[axis])}
    return _axis_by_axis(site, site.shape, changes, change)


@merges("Expand")
def _expand(site: Narrowing) -> list[str]:
    draft, whole = site.draft, aligned(site.shape, len(site.result))
    groups = grouped(
        [None if n == 1 else stretches(own) for n, own in zip(site.result, whole, strict=True)], site.limit
    )
    shape, result = product_by(whole, groups), product_by(site.result, groups)

    def change(x: str, axes: list[int | None]) -> str:
        return expand(draft, x, [n if k is None else result[k] for k, n in zip(axes, draft.shape(x), strict=True)])

    return _axis_by_axis(site, shape, {axis: n for axis, n in enumerate(result) if n != shape[axis]}, change)


@merges("Tile")
def _tile(site: Narrowing) -> list[str]:
    repeats = site.numbers(1) or []

    def change(x: str, axes: list[int | None]) -> str:
        return tile(site.draft, x, [1 if axis is None else repeats[axis] for axis in axes])

    return _axis_by_axis(site, site.shape, {k: site.result[k] for k, n in enumerate(repeats) if n != 1}, change)


@merges("Pad")
def _pad(site: Narrowing) -> list[str]:
    draft, node, pads = site.draft, site.node, site.numbers(1, "pads") or []
    axes = [axis % len(site.shape) for axis in site.numbers(3) or range(len(site.shape))]
    widths = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))

    def change(x: str, axes: list[int | None]) -> str:
        own = [0 if axis is None else widths[axis][side] for side in (0, 1) for axis in axes]
        is_input = len(node.input) > 1
        (result,) = (
            draft.like(node, [x, draft.extents(own), *node.input[2:3]]) if is_input else draft.like(node, [x], pads=own)
        )
        return typed(
            draft, result, x, [n if k is None else site.result[k] for k, n in zip(axes, draft.shape(x), strict=True)]
        )

    return _axis_by_axis(site, site.shape, {k: site.result[k] for k, pair in widths.items() if any(pair)}, change)
