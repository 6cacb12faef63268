"""Joining and splitting along an axis, and roll, which does both."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axis_of, integer, integers
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply
from regionc.graph.op import Movement
from regionc.graph.tensor import Tensor
from regionc.ir import value
from regionc.ir.types import Array, TensorType, movable_dtype
from regionc.ir.value import Value
from regionc.ops.indexing import slice_axes
from regionc.ops.reshape import is_weak, operand_of, result_type, with_rank


@attrs.frozen
class Concatenate(Movement):
    """Join tensors along an axis that they have."""

    axis: int

    def shape(self, first: TensorType, *rest: TensorType) -> TensorType:
        for position, x in enumerate(rest, 1):
            if x.rank != first.rank or x.with_extent(self.axis, 0) != first.with_extent(self.axis, 0):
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
    if len(shapes := {np.shape(part) for part in parts}) > 1:
        raise ShapeError(f"expected operands of one shape, got {sorted(shapes)}")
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
    if sum(sizes) != ary.shape[axis] or any(size < 0 for size in sizes):
        raise ShapeError(f"sizes {tuple(sizes)} do not add up to the extent {ary.shape[axis]} of axis {axis}")
    return [slice_axes(ary, {axis: range(*ends)}) for ends in pairwise(accumulate(sizes, initial=0))]


@implements(np.array_split)
def array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    axis = axis_of(axis, ary.ndim)
    if np.ndim(indices_or_sections):
        cuts = [0, *integers(indices_or_sections, "the indices"), None]
        return [slice_axes(ary, {axis: range(ary.shape[axis])[start:stop]}) for start, stop in pairwise(cuts)]
    sections = integer(indices_or_sections, "the number of sections")
    if sections < 1:
        raise ShapeError(f"expected at least 1 section, got {sections}")
    size, longer = divmod(ary.shape[axis], sections)
    return split_sizes(ary, [size + (k < longer) for k in range(sections)], axis)


@implements(np.split)
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and ary.shape[axis] % len(parts):
        raise ShapeError(f"extent {ary.shape[axis]} of axis {axis} does not split into {len(parts)} equal parts")
    return parts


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
    amounts, axes = integers(shift, "the shifts"), integers(axis, "axes")
    if len(amounts) != len(axes) and 1 not in (len(amounts), len(axes)):
        raise ShapeError(f"expected one shift for each of the axes {axes}, got {amounts}")
    shifts = [0] * a.ndim
    for k in range(max(len(amounts), len(axes)) if amounts and axes else 0):
        shifts[axis_of(axes[k % len(axes)], a.ndim)] += amounts[k % len(amounts)]
    return apply(Roll(tuple(shifts)), a)
