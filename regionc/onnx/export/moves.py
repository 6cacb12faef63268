"""The writers of the movement ops."""

from collections.abc import Sequence
from math import prod

import numpy as np

from regionc.graph.op import Arange, Constant
from regionc.graph.places import Assign, View
from regionc.ir.spans import Span
from regionc.ir.types import dense_layout
from regionc.onnx.export import standard
from regionc.onnx.export.draft import Draft, element_type
from regionc.onnx.export.standard import along, concat, expand, gather, progression, reshape, select, typed
from regionc.onnx.export.strided import Loop, coarsest, selection
from regionc.onnx.export.synthesis import synthesis
from regionc.onnx.export.writers import write, writes
from regionc.ops import taps
from regionc.ops.blocks import Regroup
from regionc.ops.columns import Im2col
from regionc.ops.handwritten import MAX_SPLITS, Raster
from regionc.ops.indexing import Diagonal, Slice
from regionc.ops.join import Concatenate, Roll
from regionc.ops.pad import Extend, Pad, Widths
from regionc.ops.repeat import Broadcast, Repeat, Tile
from regionc.ops.resample import ResizeNearest
from regionc.ops.reshape import Reshape
from regionc.ops.transpose import Transpose
from regionc.ops.windows import Windows
from regionc.regions.box import Box, dense_strides
from regionc.regions.cover import split_nested
from regionc.regions.cut import Budget
from regionc.regions.extent import always, any_named, maximum
from regionc.regions.region import box_of

_PADDED = frozenset(map(np.dtype, ["f2", "f4", "f8", "i1", "u1", "i4", "i8"]))
"""The dtypes for which engines have a Pad."""


@writes(Constant)
def constant(draft: Draft, op: Constant) -> str:
    element_type(op.data.dtype)
    return draft.constant(op.data)


@writes(Arange)
def arange(draft: Draft, op: Arange) -> str:
    return progression(draft, op.extents, dense_strides(op.extents), op.start)


@writes(Reshape)
def reshape_(draft: Draft, op: Reshape, x: str) -> str:
    return reshape(draft, x, op.shape(draft.types[x]).shape)


@writes(Transpose)
def transpose(draft: Draft, op: Transpose, x: str) -> str:
    return standard.transpose(draft, x, op.axes)


@writes(Regroup)
def regroup(draft: Draft, op: Regroup, x: str) -> str:
    return reshape(draft, standard.transpose(draft, reshape(draft, x, op.split), op.axes), op.merged)


@writes(Slice)
def slice_(draft: Draft, op: Slice, x: str) -> str:
    return select(draft, x, op.spans)


@writes(Broadcast)
def broadcast(draft: Draft, op: Broadcast, x: str) -> str:
    return expand(draft, x, op.target)


@writes(Tile)
def tile(draft: Draft, op: Tile, x: str) -> str:
    return standard.tile(draft, x, op.repeats)


@writes(Concatenate)
def concatenate(draft: Draft, op: Concatenate, *parts: str) -> str:
    return concat(draft, parts, op.axis)


@writes(Repeat)
def repeat(draft: Draft, op: Repeat, x: str) -> str:
    if len(op.repeats) != 1:
        return gather(draft, x, draft.constant(np.repeat(np.arange(len(op.repeats)), op.repeats)), op.axis)
    before, after = draft.shape(x)[: op.axis + 1], draft.shape(x)[op.axis + 1 :]
    spread = expand(draft, reshape(draft, x, (*before, 1, *after)), (*before, *op.repeats, *after))
    return reshape(draft, spread, op.shape(draft.types[x]).shape)


@writes(Roll)
def roll(draft: Draft, op: Roll, x: str) -> str:
    for axis, (n, shift) in enumerate(zip(draft.shape(x), op.shifts, strict=True)):
        if shift and any_named((n, shift)):
            x = gather(draft, x, _extension(draft, n, -shift, n, "wrap"), axis)
        elif shift and (cut := -shift % n):
            x = concat(draft, [along(draft, x, axis, span) for span in (Span(cut, n - cut), Span(0, cut))], axis)
    return x


@writes(ResizeNearest)
def resize_nearest(draft: Draft, op: ResizeNearest, x: str) -> str:
    for axis, grid in op.grids:
        x = gather(draft, x, draft.constant(taps.nearest(grid, draft.shape(x)[axis], op.rounding), np.int64), axis)
    return x


@writes(Pad)
def pad(draft: Draft, op: Pad, x: str, fill: str) -> str:
    if not any(map(any, op.widths)):
        return x
    if draft.opset >= 11 and draft.types[x].dtype in _PADDED:
        return draft.node("Pad", x, pads=_pads(op.widths), constant_value=fill)
    for axis, widths in enumerate(op.widths):
        before, after = (expand(draft, fill, draft.types[x].with_extent(axis, n).shape) for n in widths)
        x = concat(draft, [before, x, after], axis)
    return x


def _pads(widths: Widths) -> list[int]:
    return [pair[side] for side in (0, 1) for pair in widths]


@writes(Extend)
def extend(draft: Draft, op: Extend, x: str) -> str:
    shape = draft.shape(x)
    is_short = all(always(n - 1 - width) for n, pair in zip(shape, op.widths, strict=True) for width in pair if width)
    has_mode = op.mode == "edge" or (is_short and (op.mode == "reflect" or (op.mode == "wrap" and draft.opset >= 19)))
    if has_mode and any(map(any, op.widths)) and draft.opset >= 11 and draft.types[x].dtype in _PADDED:
        return draft.node("Pad", x, pads=_pads(op.widths), mode=op.mode)
    for axis, (n, (before, after)) in enumerate(zip(shape, op.widths, strict=True)):
        if before or after:
            x = gather(draft, x, _extension(draft, n, -before, before + n + after, op.mode), axis)
    return x


def _extension(draft: Draft, n: int, start: int, count: int, mode: str) -> str:
    """The indices of `count` positions from `start`, where an axis of extent `n` is extended without end."""
    if not any_named((n, start, count)):
        return draft.constant(np.pad(np.arange(n), (-start, start + count - n), mode))  # type: ignore[call-overload]

    def node(op_type: str, x: str, extent: int) -> str:
        return draft.node(op_type, x, draft.extents(extent))

    def cycle(shift: int, period: int) -> str:
        return node("Mod", progression(draft, (count,), (1,), start + shift), maximum(period, 1))

    if mode == "edge":
        indices = node("Min", node("Max", progression(draft, (count,), (1,), start), 0), n - 1)
    elif mode == "wrap":
        indices = cycle(0, n)
    elif mode == "reflect":
        indices = draft.node("Abs", node("Sub", cycle(n - 1, 2 * n - 2), n - 1))
    else:
        indices = node("Div", draft.node("Abs", node("Sub", node("Mul", cycle(n, 2 * n), 2), 2 * n - 1)), 2)
    return typed(draft, indices, draft.extents(0), (count,))


@writes(Windows)
def windows(draft: Draft, op: Windows, x: str) -> str:
    for axis, window in zip(op.axes, op.window, strict=True):
        shape = draft.shape(x)
        x = gather(draft, x, progression(draft, (shape[axis] - window + 1, window), (1, 1)), axis)
        x = standard.transpose(draft, x, [*(k for k in range(len(shape) + 1) if k != axis + 1), axis + 1])
    return x


@writes(Im2col)
def im2col(draft: Draft, op: Im2col, x: str) -> str:
    result = op.shape(draft.types[x]).shape
    widths = ((0, 0), (0, 0), *((slide.before, slide.after) for slide in op.window))
    (x,) = write(draft, Pad(widths), x, draft.constant(0, draft.types[x].dtype))
    for slide in reversed(op.window):
        indices = progression(draft, (slide.kernel, slide.outputs), (slide.dilation, slide.stride))
        x = gather(draft, x, indices, slide.axis)
    rank = len(draft.shape(x))
    return reshape(draft, standard.transpose(draft, x, [0, 1, *range(2, rank, 2), *range(3, rank, 2)]), result)


@writes(Diagonal)
def diagonal(draft: Draft, op: Diagonal, x: str) -> str:
    """It is every (n + 1)th element of a flattened matrix."""
    shape = draft.shape(x)
    *others, length = op.shape(draft.types[x]).shape
    axes = [axis for axis in range(len(shape)) if axis not in (op.first, op.second)]
    rows, columns = shape[op.first], shape[op.second]
    x = reshape(draft, standard.transpose(draft, x, [*axes, op.first, op.second]), (*others, rows * columns))
    start = op.offset if op.offset >= 0 else -op.offset * columns
    if any_named([columns]):
        return gather(draft, x, progression(draft, (length,), (columns + 1,), start), len(others))
    return along(draft, x, len(others), Span(start, length, columns + 1))


@writes(View)
def view(draft: Draft, op: View, x: str) -> str:
    type = draft.types[x]
    box = Box(op.extents, (dense_layout(op.extents), op.place)).canonical()
    if found := synthesis(type, (box,), op.extents, draft.opset):
        return found.write(draft, x)
    addresses = progression(draft, box.counts, box.src.strides, box.src.offset)
    return reshape(draft, gather(draft, reshape(draft, x, [type.size]), addresses, 0), op.extents)


@writes(Assign)
def assign(draft: Draft, op: Assign, base: str, part: str) -> str:
    type, shape = draft.types[base], draft.shape(part)
    if 0 in shape:
        return base
    loops = [Loop(*pair) for pair in zip(shape, op.place.strides, strict=True) if pair[0] != 1]
    for split in type.shape, coarsest(type.size, loops):
        found = None if split is None else selection(split, loops, op.place.offset)
        if found and all(span.step == 1 for span in found.spans):
            part = reshape(draft, part, [found.lengths[axis] for axis in found.order])
            part = reshape(draft, standard.transpose(draft, part, np.argsort(found.order).tolist()), found.lengths)
            return reshape(draft, _spliced(draft, reshape(draft, base, found.shape), part, found.spans), type.shape)
    addresses = reshape(draft, progression(draft, shape, op.place.strides, op.place.offset), (prod(shape), 1))
    flat = draft.node("ScatterND", reshape(draft, base, [type.size]), addresses, reshape(draft, part, [prod(shape)]))
    return reshape(draft, typed(draft, flat, base, [type.size]), type.shape)


def _spliced(draft: Draft, base: str, part: str, spans: Sequence[Span], axis: int = 0) -> str:
    """The base, with the part in place of these spans of its axes from `axis` on."""
    if axis == len(spans):
        return part
    start, length, _ = spans[axis]
    sides = Span(0, start), Span(start + length, draft.shape(base)[axis] - start - length)
    before, after = (along(draft, base, axis, span) for span in sides)
    middle = _spliced(draft, along(draft, base, axis, spans[axis]), part, spans, axis + 1)
    return concat(draft, [before, middle, after], axis)


@writes(Raster)
def raster(draft: Draft, op: Raster, fill: str, *origins: str) -> str:
    result = expand(draft, fill, op.target)
    for region in (region for region in op.regions if box_of(region).volume):
        for box in split_nested(box_of(region), Budget(MAX_SPLITS)):
            (part,) = write(draft, View(box.counts, box.src), origins[region.origin])
            (result,) = write(draft, Assign(box.dst), result, part)
    return result
