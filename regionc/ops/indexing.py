"""NumPy's indexing, and the flips, turns and diagonals that are slices too."""

import operator
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError, TraceError
from regionc.graph.arguments import axes_of, integer
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply, known_value
from regionc.graph.op import Movement
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value
from regionc.ops.gather import as_indices, select
from regionc.ops.transpose import swapaxes


@attrs.frozen
class Slice(Movement):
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
class Diagonal(Movement):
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
def getitem(a: Tensor, key: Any) -> Tensor:
    items = [part for item in (key if isinstance(key, tuple) else (key,)) for part in _expanded(item)]
    if any(isinstance(item, _Mask | Tensor) or getattr(item, "ndim", 0) for item in items):
        return _advanced(a, items)
    ranges: dict[int, range] = {}
    shape = []
    for item in _one_item_per_axis(items, a.ndim):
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
    sliced = a if whole else slice_axes(a, ranges)
    return sliced if sliced.shape == tuple(shape) else sliced.reshape(shape)


@attrs.frozen(eq=False)
class _Mask:
    """One axis of a boolean index: where it is true, and the extent that the axis must have."""

    indices: Array
    extent: int


def _expanded(item: Any) -> list[Any]:
    """An item of a key, as one item for each axis that it takes."""
    if _is_basic(item):
        return [item]
    known = known_value(item)
    if (item if known is None else known).dtype != np.bool_:
        return [item if known is None or type(item) is int else as_indices(known)]
    if known is None or known.ndim == 0:
        raise TraceError("a boolean index decides the shape, so it must be a constant array; use np.where")
    return list(map(_Mask, known.nonzero(), known.shape))


def _advanced(a: Tensor, items: list[Any]) -> Tensor:
    """Integers and arrays index together. Their shape takes their place if they are adjacent, and else goes first."""
    places = [k for k, item in enumerate(items) if not _is_basic(item)]
    adjacent = places[-1] - places[0] == len(places) - 1
    items = _one_item_per_axis(items, a.ndim)
    a = getitem(a, tuple(item if _is_basic(item) else slice(None) for item in items))
    picks = {}
    for axis, item in enumerate(items):
        if isinstance(item, _Mask) and item.extent != a.shape[axis]:
            raise ShapeError(f"a boolean index of extent {item.extent} does not fit an axis of extent {a.shape[axis]}")
        if not _is_basic(item):
            picks[axis] = item.indices if isinstance(item, _Mask) else as_indices(item)
    return select(a, picks, min(picks) if adjacent else 0)


def _is_basic(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


def _one_item_per_axis(items: list[Any], rank: int) -> list[Any]:
    """The items with whole slices for their ellipsis, or at their end. A None takes no axis."""
    ellipses = [k for k, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None for item in items) - len(ellipses)
    if len(ellipses) > 1 or used > rank:
        raise ShapeError(f"expected at most {rank} indices and one ellipsis, got {used} and {len(ellipses)}")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[slice(None)] * (rank - used), *items[at + 1 :]]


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
