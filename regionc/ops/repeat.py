"""Ops that copy an element more than once: tile, repeat and broadcast."""

from itertools import groupby
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import as_array, axis_of, extents
from regionc.graph.dispatch import implements
from regionc.graph.graph import Graph, apply, graph_of
from regionc.graph.op import Movement, Strides
from regionc.graph.shapes import assume_broadcasts, broadcast_shape
from regionc.graph.tensor import Tensor
from regionc.ir.types import INT64, Array, Shape, TensorType
from regionc.ir.value import Value, concatenate
from regionc.ops.operands import stretched
from regionc.ops.reshape import with_rank
from regionc.regions.conditions import assume_at_most, assume_equal
from regionc.regions.extent import is_named


@attrs.frozen
class Tile(Movement):
    """Repeat a tensor whole, `repeats[axis]` times along each axis."""

    repeats: tuple[int, ...]

    def shape(self, x: TensorType) -> TensorType:
        if len(self.repeats) != x.rank:
            raise ShapeError(f"expected {x.rank} repeats for shape {x.shape}, got {self.repeats}")
        return x.with_shape(n * r for n, r in zip(x.shape, self.repeats, strict=True))

    def geometry(self, x: Value) -> Value:
        return x.tile(self.repeats)

    def reference(self, x: Array) -> Array:
        return np.tile(x, self.repeats)


@attrs.frozen
class Repeat(Movement):
    """Repeat each index along `axis` in place: all by one count, or each by its own."""

    repeats: tuple[int, ...]
    axis: int

    def shape(self, x: TensorType) -> TensorType:
        n = x.shape[self.axis]
        if len(self.repeats) != 1 and not assume_equal(len(self.repeats), n):
            raise ShapeError(f"expected 1 or {n} repeats for axis {self.axis}, got {len(self.repeats)}")
        return x.with_extent(self.axis, n * self.repeats[0] if len(self.repeats) == 1 else sum(self.repeats))

    def geometry(self, x: Value) -> Value:
        if len(self.repeats) <= 1:
            return self._each(x, sum(self.repeats))
        parts, start = [], 0
        for copies, run in groupby(self.repeats):
            stop = start + len(list(run))
            parts.append(self._each(x.along(self.axis, range(start, stop)), copies))
            start = stop
        return concatenate(parts, self.axis)

    def reference(self, x: Array) -> Array:
        return np.repeat(x, np.array(self.repeats, np.intp), self.axis)

    def _each(self, x: Value, copies: int) -> Value:
        after = self.axis + 1
        spread = x.view((*x.shape[:after], copies, *x.shape[after:]), (*x.strides[:after], 0, *x.strides[after:]))
        return spread.reshape(x.type.with_extent(self.axis, x.shape[self.axis] * copies).shape)


@attrs.frozen
class Broadcast(Strides):
    """Stretch axes of extent 1, and add axes in front, to reach a shape."""

    target: Shape

    def shape(self, x: TensorType) -> TensorType:
        if not assume_broadcasts(x.shape, self.target):
            raise ShapeError(f"cannot broadcast shape {x.shape} to {self.target}")
        return x.with_shape(self.target)

    def geometry(self, x: Value) -> Value:
        return x.broadcast(self.target)

    def reference(self, x: Array) -> Array:
        return np.broadcast_to(x, self.target)


@implements(np.tile)
def tile(A: Tensor, reps: Any) -> Tensor:
    repeats = extents(reps, "the repeats")
    return apply(Tile((1,) * (A.ndim - len(repeats)) + repeats), with_rank(A, len(repeats)))


@implements(np.repeat)
def repeat(a: Tensor, repeats: Any, axis: int | None = None) -> Tensor:
    if axis is None or a.ndim == 0:
        a, axis = a.ravel(), axis or 0
    return apply(Repeat(extents(repeats, "the repeats"), axis_of(axis, a.ndim)), a)


@implements(np.broadcast_to)
def broadcast_to(array: Tensor, shape: Any, subok: bool = False) -> Tensor:
    return apply(Broadcast(extents(shape, "the shape")), array)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    shape = broadcast_shape(*map(np.shape, args))
    return tuple(stretched(array, shape, args) for array in args)


@implements(np.resize)
def resize(a: Tensor, new_shape: Any) -> Tensor:
    shape = extents(new_shape, "the shape")
    size = TensorType(shape, a.dtype).size
    if a.size == 0:
        return full_like(a, np.zeros((), a.dtype), shape=shape)
    return tile(a.ravel(), -(-size // a.size))[:size].reshape(shape)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Tensor:
    np.copy(0, order)  # every order gives the same values, but it has to be one
    dtype = a.dtype if dtype is None else dtype
    value = fill_value.astype(dtype) if isinstance(fill_value, Tensor) else filling(graph_of([a]), fill_value, dtype)
    return broadcast_to(value, a.shape if shape is None else shape)


@implements(np.zeros_like, np.empty_like, meaning=np.zeros_like)
def zeros_like(a: Tensor, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None) -> Tensor:
    return full_like(a, np.zeros((), a.dtype if dtype is None else dtype), dtype, order, shape=shape)


@implements(np.ones_like)
def ones_like(a: Tensor, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None) -> Tensor:
    return full_like(a, 1, dtype, order, shape=shape)


def filling(graph: Graph, value: Any, dtype: Any) -> Tensor:
    """`fill_array` as a Tensor. A named extent must fit the dtype, as a Python int must."""
    if not is_named(value):
        return graph.constant(fill_array(value, dtype))
    if np.dtype(dtype).kind in "iu" and dtype != INT64:
        info = np.iinfo(dtype)
        if not (assume_at_most(info.min, value) and assume_at_most(value, info.max)):
            raise ShapeError(f"{value} does not fit {dtype}; convert the tensor with astype first")
    return graph.constant(value).astype(dtype)


def fill_array(value: Any, dtype: Any) -> Array:
    """A fill value as an array of `dtype`, converted as assignment converts it."""
    try:
        if np.dtype(dtype).kind not in "iufcV":  # NumPy would take a named extent's truth or its text
            as_array(value)
        return np.asarray(value, dtype)
    except (ValueError, OverflowError, TypeError) as error:
        raise ShapeError(f"cannot fill a {dtype} tensor with {value!r}: {error}") from None
