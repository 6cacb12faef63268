"""NumPy's indexing, and the flips, turns and diagonals that are slices too."""

import operator
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axes_of, integer
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply
from regionc.graph.op import Strides
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value
from regionc.ops.gather import select
from regionc.ops.keys import expanded, has_arrays, one_item_per_axis, picks_of
from regionc.ops.masks import masked_by
from regionc.ops.reshape import Reshape
from regionc.ops.selection import Selection
from regionc.ops.transpose import swapaxes


@attrs.frozen
class Slice(Strides):
    """Take `ranges[axis]` along each axis."""

    ranges: tuple[range, ...]

    def shape(self, x: TensorType) -> TensorType:
        for axis, (indices, n) in enumerate(zip(self.ranges, x.shape, strict=True)):
            if indices and not (0 <= indices[0] < n and 0 <= indices[-1] < n):
                raise ShapeError(f"{indices} leaves axis {axis}, which has extent {n}")
        return x.with_shape(map(len, self.ranges))

    def geometry(self, x: Value) -> Value:
        return x.select(self.ranges)

    def reference(self, x: Array) -> Array:
        slices = (slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in self.ranges)
        return x[(*slices, ...)]


@attrs.frozen
class Diagonal(Strides):
    """The elements with `index[second] == index[first] + offset`, along a new last axis."""

    offset: int
    first: int
    second: int

    def shape(self, x: TensorType) -> TensorType:
        length = min(x.shape[self.first] + min(self.offset, 0), x.shape[self.second] - max(self.offset, 0))
        return x.with_shape([*self._others(x.shape), max(length, 0)])

    def geometry(self, x: Value) -> Value:
        down, across = x.strides[self.first], x.strides[self.second]
        start = self.offset * across if self.offset >= 0 else -self.offset * down
        return x.view(self.shape(x.type).shape, [*self._others(x.strides), down + across], start)

    def reference(self, x: Array) -> Array:
        return np.diagonal(x, self.offset, self.first, self.second)

    def _others(self, per_axis: tuple[int, ...]) -> list[int]:
        return [n for axis, n in enumerate(per_axis) if axis not in (self.first, self.second)]


def slice_axes(a: Tensor, ranges: dict[int, range]) -> Tensor:
    """Take the given indices along some axes, and the others whole."""
    return apply(Slice(tuple(ranges.get(axis, range(n)) for axis, n in enumerate(a.shape))), a)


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
    ranges: dict[int, range] = {}
    shape = []
    for item in one_item_per_axis(list(items), a.ndim):
        axis = len(ranges)
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            ranges[axis] = _range_of(item, a.shape[axis])
            shape.append(len(ranges[axis]))
        else:
            index, n = integer(item, "an index"), a.shape[axis]
            if not -n <= index < n:
                raise ShapeError(f"index {index} is out of range for axis {axis} of shape {a.shape}")
            ranges[axis] = range(index % n, index % n + 1)
    whole = all(ranges[axis] == range(n) for axis, n in enumerate(a.shape))
    part = a if whole else slice_axes(a, ranges)
    return part if part.shape == tuple(shape) else apply(Reshape(tuple(shape)), part)


def _range_of(item: slice, extent: int) -> range:
    start, stop, step = (
        None if part is None else integer(part, "a slice's bound") for part in (item.start, item.stop, item.step)
    )
    if step == 0:
        raise ShapeError("a slice's step must not be 0")
    return range(extent)[start:stop:step]


@implements(np.flip)
def flip(m: Tensor, axis: Any = None) -> Tensor:
    axes = axes_of(range(m.ndim) if axis is None else axis, m.ndim)
    return slice_axes(m, {k: range(m.shape[k])[::-1] for k in axes})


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
