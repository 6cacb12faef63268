"""The standard movement nodes. Each function knows its result's type, and writes nothing if nothing would change."""

from collections.abc import Sequence
from math import prod

import numpy as np

from regionc.graph.places import addresses
from regionc.ir.spans import Span
from regionc.ir.types import INT64, Shape, TensorType
from regionc.onnx.export.draft import Draft, NotWrittenError
from regionc.regions.box import Affine
from regionc.regions.extent import always, any_named, is_named

_END = int(np.iinfo(np.int64).max)


def typed(draft: Draft, result: str, like: str, shape: Sequence[int]) -> str:
    draft.types[result] = draft.types[like].with_shape(shape)
    return result


def reshape(draft: Draft, x: str, shape: Sequence[int]) -> str:
    shape, old = tuple(shape), draft.shape(x)
    if shape == old:
        return x
    # Numbers alone need no node that reads a shape: 0 copies an extent, and -1 is what the others leave.
    short = [0 if is_named(n) and old[axis : axis + 1] == (n,) else n for axis, n in enumerate(shape)]
    if sum(map(is_named, shape)) == 1 and any_named(short) and 0 not in shape:
        short = [-1 if is_named(n) else n for n in short]
    if not (any_named(short) or 0 in shape):
        return typed(draft, draft.node("Reshape", x, shape=short), x, shape)
    if added := _added_axes(old, shape):
        return typed(draft, draft.node("Unsqueeze", x, axes=added), x, shape)
    if removed := _added_axes(shape, old):
        return typed(draft, draft.node("Squeeze", x, axes=removed), x, shape)
    allow_zero = 1 if draft.opset >= 14 or 0 in shape else None
    return typed(draft, draft.node("Reshape", x, shape=shape, allowzero=allow_zero), x, shape)


def _added_axes(shorter: Shape, longer: Shape) -> list[int]:
    """Those of extent 1 that make one shape the other. There are none if more has to change."""
    added: list[int] = []
    for axis, extent in enumerate(longer):
        if shorter[axis - len(added) :][:1] != (extent,):
            added.append(axis)
    is_all = len(shorter) + len(added) == len(longer) and all(longer[axis] == 1 for axis in added)
    return added if is_all else []


def transpose(draft: Draft, x: str, axes: Sequence[int]) -> str:
    if list(axes) == sorted(axes):
        return x
    return typed(draft, draft.node("Transpose", x, perm=list(axes)), x, [draft.shape(x)[axis] for axis in axes])


def select(draft: Draft, x: str, spans: Sequence[Span]) -> str:
    """`spans[axis]` along each axis."""
    shape = draft.shape(x)
    if unsafe := [axis for axis, span in enumerate(spans) if _may_wrap(span, shape[axis])]:
        forwards, flips = list(spans), [Span(0, span.length) for span in spans]
        for axis in unsafe:
            _, length, step = spans[axis]
            forwards[axis], flips[axis] = Span(spans[axis].last, length, -step), Span(length - 1, length, -1)
        return select(draft, select(draft, x, forwards), flips)
    bounds = {axis: _bounds(span, shape[axis]) for axis, span in enumerate(spans) if span != Span(0, shape[axis])}
    if not bounds:
        return x
    starts, ends, steps = zip(*bounds.values(), strict=True)
    result = draft.node(
        "Slice", x, starts=starts, ends=ends, axes=list(bounds), steps=steps if {*steps} != {1} else None
    )
    return typed(draft, result, x, [span.length for span in spans])


def _may_wrap(span: Span, extent: int) -> bool:
    """Where a backward span is empty it may start at -1, which a Slice takes for the last index."""
    return span.step < 0 and span != Span(extent - 1, extent, -1) and not always(span.length - 1) and any_named(span)


def _bounds(span: Span, extent: int) -> tuple[int, int, int]:
    """The start, the end and the step, as numbers where there are such."""
    start, length, step = span
    if length in (0, 1):
        return start, start + length, 1
    if step > 0:
        end = start + length * step
        return start, _END if always(end - extent) else end, step
    return -1 if start == extent - 1 else start, -_END if span.last == 0 else span.last - 1 - extent, step


def along(draft: Draft, x: str, axis: int, span: Span) -> str:
    return select(draft, x, [span if k == axis else Span(0, n) for k, n in enumerate(draft.shape(x))])


def expand(draft: Draft, x: str, shape: Sequence[int]) -> str:
    shape, old = tuple(shape), draft.shape(x)
    if shape == old:
        return x
    aligned = (1,) * (len(shape) - len(old)) + old
    short = [1 if is_named(n) and n == own else n for n, own in zip(shape, aligned, strict=True)]
    return typed(draft, draft.node("Expand", x, shape=short), x, shape)


def tile(draft: Draft, x: str, repeats: Sequence[int]) -> str:
    if all(n == 1 for n in repeats):
        return x
    shape = [n * copies for n, copies in zip(draft.shape(x), repeats, strict=True)]
    return typed(draft, draft.node("Tile", x, repeats=list(repeats)), x, shape)


def concat(draft: Draft, parts: Sequence[str], axis: int) -> str:
    first, *others = [x for x in parts if draft.shape(x)[axis] != 0] or parts[:1]
    if not others:
        return first
    type = draft.types[first].with_extent(axis, sum(draft.shape(x)[axis] for x in parts))
    return typed(draft, draft.node("Concat", first, *others, axis=axis), first, type.shape)


def gather(draft: Draft, x: str, indices: str, axis: int) -> str:
    shape = draft.shape(x)
    result = draft.node("Gather", x, indices, axis=axis)
    return typed(draft, result, x, (*shape[:axis], *draft.shape(indices), *shape[axis + 1 :]))


def progression(draft: Draft, counts: Shape, strides: Sequence[int], offset: int = 0) -> str:
    """The int64 tensor whose element `i` is `offset + i · strides`. The model computes it, so it takes no room."""
    if 0 in counts and not any_named(counts):
        return draft.constant(np.zeros(counts, INT64))
    if not draft.has("Range"):
        if any_named((*counts, *strides, offset)):
            raise NotWrittenError(f"it needs Range, which opset {draft.opset} lacks")
        return draft.constant(addresses(counts, Affine(offset, tuple(strides))), INT64)
    total = draft.extents(offset)
    for axis, (count, stride) in enumerate(zip(counts, strides, strict=True)):
        column = draft.node("Range", start=0, limit=count, delta=1)
        draft.types[column] = TensorType((count,), INT64)
        column = reshape(draft, column, (count, *(1 for _ in counts[axis + 1 :])))
        if stride != 1:
            column = draft.node("Mul", column, draft.extents(stride))
        total = draft.node("Add", total, column) if axis or offset else column
    draft.types[total] = TensorType(tuple(counts), INT64)
    return total


def around(shape: Shape, axis: int) -> Shape:
    """Three extents: all before an axis, that axis, and all after it."""
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
