"""Joining and splitting along an axis, and roll, which does both."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axis_of, extent_or_integer, integer, integers
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply, graph_of
from regionc.graph.op import Movement
from regionc.graph.shapes import assume_same_shape
from regionc.graph.tensor import Tensor
from regionc.ir import value
from regionc.ir.spans import Span, span_of
from regionc.ir.types import Array, TensorType, movable_dtype
from regionc.ir.value import Value
from regionc.ops.indexing import slice_axes
from regionc.ops.repeat import filling
from regionc.ops.reshape import is_weak, operand_of, result_type, with_rank
from regionc.regions.conditions import assume_at_most, assume_equal
from regionc.regions.extent import is_named


@attrs.frozen
class Concatenate(Movement):
    """Join tensors along an axis that they have."""

    axis: int

    def shape(self, first: TensorType, *rest: TensorType) -> TensorType:
        for position, x in enumerate(rest, 1):
            others = (each.with_extent(self.axis, 0).shape for each in (first, x))
            if (x.rank, x.dtype) != (first.rank, first.dtype) or not assume_same_shape(*others):
                raise ShapeError(f"operand {position} is {x}; expected {first} except along axis {self.axis}")
        return first.with_extent(self.axis, sum(x.shape[self.axis] for x in (first, *rest)))

    def geometry(self, *parts: Value) -> Value:
        return value.concatenate(parts, self.axis)

    def reference(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)


@attrs.frozen
class Roll(Movement):
    """Shift each axis by `shifts[axis]`; what leaves one end enters at the other."""

    shifts: tuple[int, ...]

    def shape(self, x: TensorType) -> TensorType:
        return x

    def geometry(self, x: Value) -> Value:
        for axis, (n, shift) in enumerate(zip(x.shape, self.shifts, strict=True)):
            if n and (cut := -shift % n):
                x = value.concatenate([x.along(axis, range(cut, n)), x.along(axis, range(cut))], axis)
        return x

    def reference(self, x: Array) -> Array:
        return np.roll(x, self.shifts, tuple(range(x.ndim))) if x.ndim else x


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    parts = list(map(operand_of, arrays))
    dtype = result_type(*parts) if dtype is None else movable_dtype(dtype)

    def converted(part: Any) -> Any:
        if is_named(part):
            return filling(graph_of(parts), part, dtype)
        if is_weak(part):  # its rules for casts are its own
            return np.concatenate([part], None, dtype=dtype, casting=casting).reshape(())
        if not np.can_cast(part.dtype, dtype, casting):
            raise ShapeError(f"casting={casting!r} does not allow {part.dtype} as {dtype}; convert it with astype")
        return part if part.dtype == dtype else part.astype(dtype)

    parts = list(map(converted, parts))
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    return apply(Concatenate(axis_of(axis, parts[0].ndim)), *parts)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    parts = list(arrays)
    parts = [graph_of(parts).constant(part) if is_named(part) else part for part in parts]
    first, *others = shapes = list(dict.fromkeys(map(np.shape, parts)))
    if not all(assume_same_shape(first, shape) for shape in others):
        raise ShapeError(f"expected operands of one shape, got {shapes}")
    return concatenate([np.expand_dims(part, axis) for part in parts], axis, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    parts = [with_rank(part, 1) for part in tup]
    return concatenate(parts, 0 if np.ndim(parts[0]) == 1 else 1, dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    return concatenate([with_rank(part, 2) for part in tup], 0, dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Any) -> Tensor:
    return concatenate([np.atleast_3d(part) for part in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Tensor:
    return concatenate([np.transpose(with_rank(part, 2)) if np.ndim(part) < 2 else part for part in tup], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    return concatenate([part if isinstance(part, Tensor) else np.asarray(part) for part in (arr, values)], axis)


@implements(np.block)
def block(arrays: Any) -> Any:
    def depth(item: Any) -> int:
        if not isinstance(item, list):
            return 0
        if len(depths := set(map(depth, item))) != 1:
            raise ShapeError("expected non-empty lists that are nested to one depth")
        return 1 + depths.pop()

    def rank(item: Any) -> int:
        return max(map(rank, item)) if isinstance(item, list) else np.ndim(item)

    def join(item: Any, levels: int) -> Any:
        if levels == 0:
            return with_rank(item, result_rank)
        return np.concatenate([join(part, levels - 1) for part in item], -levels)

    result_rank = max(depth(arrays), rank(arrays))
    return join(arrays, depth(arrays))


def split_sizes(ary: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
    """Consecutive parts with the given extents along `axis`."""
    if not (assume_equal(sum(sizes), ary.shape[axis]) and all(assume_at_most(0, size) for size in sizes)):
        raise ShapeError(f"sizes {tuple(sizes)} do not add up to the extent {ary.shape[axis]} of axis {axis}")
    return [slice_axes(ary, {axis: Span(*part)}) for part in zip(accumulate(sizes, initial=0), sizes, strict=False)]


@implements(np.array_split)
def array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    axis = axis_of(axis, ary.ndim)
    if np.ndim(indices_or_sections):
        cuts = [0, *integers(indices_or_sections, "the indices", extent_or_integer), None]
        return [slice_axes(ary, {axis: span_of(ary.shape[axis], *ends)}) for ends in pairwise(cuts)]
    sections = _sections(indices_or_sections)
    sizes = [(ary.shape[axis] + sections - 1 - k) // sections for k in range(sections)]
    return split_sizes(ary, sizes, axis)


@implements(np.split)
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if np.ndim(indices_or_sections):
        return array_split(ary, indices_or_sections, axis)
    sections, extent = _sections(indices_or_sections), ary.shape[axis_of(axis, ary.ndim)]
    if not assume_equal(extent // sections * sections, extent):
        raise ShapeError(f"extent {extent} of axis {axis} does not split into {sections} equal parts")
    return split_sizes(ary, [extent // sections] * sections, axis_of(axis, ary.ndim))


def _sections(given: Any) -> int:
    sections = integer(given, "the number of sections")
    if sections < 1:
        raise ShapeError(f"expected at least 1 section, got {sections}")
    return sections


def _split_along(axis: int, least_rank: int) -> Callable[..., list[Tensor]]:
    def split_along(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
        if ary.ndim < least_rank:
            raise ShapeError(f"expected rank {least_rank} or more, got shape {ary.shape}")
        return split(ary, indices_or_sections, min(axis, ary.ndim - 1))

    return split_along


implements(np.hsplit)(_split_along(1, least_rank=1))
implements(np.vsplit)(_split_along(0, least_rank=2))
implements(np.dsplit)(_split_along(2, least_rank=3))


@implements(np.unstack)
def unstack(x: Tensor, *, axis: int = 0) -> tuple[Tensor, ...]:
    axis = axis_of(axis, x.ndim)
    return tuple(x[(*[slice(None)] * axis, index)] for index in range(x.shape[axis]))


@implements(np.roll)
def roll(a: Tensor, shift: Any, axis: Any = None) -> Tensor:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    amounts, axes = integers(shift, "the shifts", extent_or_integer), integers(axis, "axes")
    if len(amounts) != len(axes) and 1 not in (len(amounts), len(axes)):
        raise ShapeError(f"expected one shift for each of the axes {axes}, got {amounts}")
    shifts = [0] * a.ndim
    for k in range(max(len(amounts), len(axes)) if amounts and axes else 0):
        shifts[axis_of(axes[k % len(axes)], a.ndim)] += amounts[k % len(amounts)]
    return apply(Roll(tuple(shifts)), a)
