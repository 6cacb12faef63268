"""NumPy's indexing, and the flips, turns and diagonals that are slices too."""

import operator
from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axes_of, extent_or_integer, integer
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply
from regionc.graph.op import Strides
from regionc.graph.tensor import Tensor
from regionc.ir.spans import Span, from_front, span_of
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value
from regionc.ops.gather import select
from regionc.ops.keys import expanded, has_arrays, one_item_per_axis, picks_of
from regionc.ops.masks import masked_by
from regionc.ops.reshape import Reshape
from regionc.ops.selection import Selection
from regionc.ops.transpose import swapaxes
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import any_named, maximum, minimum


@attrs.frozen
class Slice(Strides):
    """Take `spans[axis]` along each axis. Whoever makes a span with named extents keeps it within its axis."""

    spans: tuple[Span, ...]

    def shape(self, x: TensorType) -> TensorType:
        for axis, (span, n) in enumerate(zip(self.spans, x.shape, strict=True)):
            if not any_named((n, *span)) and span.length and not (0 <= span.start < n and 0 <= span.last < n):
                raise ShapeError(f"indices {span.start} to {span.last} leave axis {axis}, which has extent {n}")
        return x.with_shape(span.length for span in self.spans)

    def geometry(self, x: Value) -> Value:
        return x.select(self.spans)

    def reference(self, x: Array) -> Array:
        key: tuple[slice | EllipsisType, ...] = (*[span.as_slice() for span in self.spans], ...)
        return x[key]


@attrs.frozen
class Diagonal(Strides):
    """The elements with `index[second] == index[first] + offset`, along a new last axis."""

    offset: int
    first: int
    second: int

    def shape(self, x: TensorType) -> TensorType:
        length = minimum(x.shape[self.first] + min(self.offset, 0), x.shape[self.second] - max(self.offset, 0))
        return x.with_shape([*self._others(x.shape), maximum(length, 0)])

    def geometry(self, x: Value) -> Value:
        down, across = x.strides[self.first], x.strides[self.second]
        start = self.offset * across if self.offset >= 0 else -self.offset * down
        return x.view(self.shape(x.type).shape, [*self._others(x.strides), down + across], start)

    def reference(self, x: Array) -> Array:
        return np.diagonal(x, self.offset, self.first, self.second)

    def _others(self, per_axis: tuple[int, ...]) -> list[int]:
        return [n for axis, n in enumerate(per_axis) if axis not in (self.first, self.second)]


def slice_axes(a: Tensor, ranges: Mapping[int, range | Span]) -> Tensor:
    """Take the given indices along some axes, and the others whole."""
    return apply(Slice(tuple(Span.of(ranges.get(axis, Span(0, n))) for axis, n in enumerate(a.shape))), a)


@implements(operator.getitem)
def getitem(a: Tensor, key: Any) -> Any:
    if masked := masked_by(key, a.ndim):
        return Selection.of(sliced(a, masked.key), masked)
    items = expanded(key)
    if not has_arrays(items):
        return sliced(a, items)
    picks = picks_of(items, a.shape)
    return select(sliced(a, picks.key), picks.indices, picks.at)


def sliced(a: Tensor, items: Sequence[Any]) -> Tensor:
    """By slices, integers, None and an ellipsis."""
    spans: list[Span] = []
    shape = []
    for item in one_item_per_axis(list(items), a.ndim):
        axis = len(spans)
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            spans.append(_span_of(item, a.shape[axis]))
            shape.append(spans[axis].length)
        else:
            index, n = extent_or_integer(item, "an index"), a.shape[axis]
            if not (assume_at_most(-index, n) and assume_at_most(index + 1, n)):
                raise ShapeError(f"index {index} is out of range for axis {axis} of shape {a.shape}")
            spans.append(Span(from_front(index, n), 1))
    whole = all(span == (0, n, 1) for span, n in zip(spans, a.shape, strict=True))
    part = a if whole else apply(Slice(tuple(spans)), a)
    return part if part.shape == tuple(shape) else apply(Reshape(tuple(shape)), part)


def _span_of(item: slice, extent: int) -> Span:
    start, stop = (
        None if end is None else extent_or_integer(end, "a slice's bound") for end in (item.start, item.stop)
    )
    step = 1 if item.step is None else integer(item.step, "a slice's bound")
    if step == 0:
        raise ShapeError("a slice's step must not be 0")
    return span_of(extent, start, stop, step)


@implements(np.flip)
def flip(m: Tensor, axis: Any = None) -> Tensor:
    axes = axes_of(range(m.ndim) if axis is None else axis, m.ndim)
    return slice_axes(m, {k: span_of(m.shape[k], None, None, -1) for k in axes})


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Tensor, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    plane = axes_of(axes, m.ndim)
    if len(plane) != 2:
        raise ShapeError(f"expected two axes, got {axes}")
    turns = integer(k, "k") % 4
    if turns % 2 == 0:
        return flip(m, plane) if turns else m
    return swapaxes(flip(m, plane[1] if turns == 1 else plane[0]), *plane)


@implements(np.diagonal)
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return apply(Diagonal(integer(offset, "offset"), *axes_of((axis1, axis2), a.ndim)), a)
