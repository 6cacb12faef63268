"""Where a view lies in its base, and the two ops that read and write there."""

from collections.abc import Iterable
from contextlib import suppress
from math import prod

import attrs
import numpy as np

from regionc.errors import NeedsNumbersError, ShapeError
from regionc.graph.op import Movement
from regionc.graph.shapes import require_numbers
from regionc.ir.types import Array, Shape, TensorType, dense_layout
from regionc.ir.value import Assigned, Value, virtual
from regionc.regions.box import Affine, Axis, Box, dense_strides
from regionc.regions.cover import complement
from regionc.regions.extent import any_named, estimating, is_named


class NeedsCopyError(Exception):
    """No strides give this reshape, at some sizes or at all."""


@attrs.frozen(eq=False)
class Placed(Value):
    """A tensor at `place` in some memory. A view's geometry, given one, says where the view lies in that memory."""

    place: Affine

    @property
    def strides(self) -> tuple[int, ...]:
        return self.place.strides

    def view(self, shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> "Placed":
        return Placed(self.type.with_shape(shape), Affine(self.place.offset + offset, tuple(strides)))

    def reshape(self, shape: Iterable[int]) -> "Placed":
        """Axes can be split at will, but joined only where one continues the next."""
        shape = tuple(shape)
        if not prod(shape):
            return self.view(shape, [0] * len(shape))
        runs = _runs(self.shape, self.strides)
        if len(runs) == 1 and any_named((*shape, *self.shape)):  # the sizes may be equal only by a condition
            return self.view(shape, (stride * runs[0][1] for stride in dense_strides(shape)))
        strides, left, stride = [], 1, 1
        for extent in reversed(shape):
            if extent != 1 and left == 1 and runs:
                left, stride = runs.pop()
            strides.append(stride)
            left, stride = _quotient(left, extent), stride * extent
        if runs or left != 1:
            raise NeedsCopyError
        return self.view(shape, reversed(strides))


def _quotient(length: int, extent: int) -> int:
    with suppress(NeedsNumbersError):
        if not length % extent:
            return length // extent
    raise NeedsCopyError


def _runs(shape: Shape, strides: tuple[int, ...]) -> list[tuple[int, int]]:
    """The length and stride of each stretch of axes that can be walked as one."""
    runs: list[tuple[int, int]] = []
    for length, stride in zip(shape, strides, strict=True):
        if length != 1:
            continues = runs and runs[-1][1] == length * stride
            runs.append((runs.pop()[0] * length if continues else length, stride))
    return runs


def dense(type: TensorType) -> Placed:
    return Placed(type, dense_layout(type.shape))


def addresses(shape: Shape, place: Affine) -> Array:
    steps = (index * stride for index, stride in zip(np.indices(shape, sparse=True), place.strides, strict=True))
    return np.asarray(sum(steps, start=np.full(shape, place.offset)))


def _check_within(shape: Shape, place: Affine, base: TensorType) -> None:
    if base.is_named or Box(shape, (place,)).is_named:  # a plan's reads are checked at each size
        return
    low, high = place.bounds(shape)
    if prod(shape) and not 0 <= low <= high < base.size:
        raise ShapeError(f"elements {low} to {high} do not lie in {base}")


@attrs.frozen
class View(Movement):
    """The elements at `place` in the operand's flat order."""

    extents: Shape
    place: Affine

    def shape(self, base: TensorType) -> TensorType:
        _check_within(self.extents, self.place, base)
        return base.with_shape(self.extents)

    def geometry(self, base: Value) -> Value:
        return base.view(self.extents, self.place.strides, self.place.offset)

    def reference(self, base: Array) -> Array:
        return np.asarray(base.reshape(-1)[addresses(self.extents, self.place)])


@attrs.frozen
class Assign(Movement):
    """The first operand, with the second at `place` in its flat order."""

    place: Affine

    def shape(self, base: TensorType, part: TensorType) -> TensorType:
        _check_within(part.shape, self.place, base)
        if part.dtype != base.dtype:
            raise ShapeError(f"expected {base.dtype} elements, got {part.dtype}")
        with estimating():
            is_nested = Box(part.shape, (self.place,)).is_nested()
        if part.size and not is_nested:
            raise ShapeError("its elements overlap or interleave, so it cannot be written; write to a copy")
        return base

    def geometry(self, base: Value, part: Value) -> Value:
        if not part.type.size:
            return base
        written = Box(part.shape, (self.place, dense_layout(part.shape))).canonical()
        kept = self._others(base.shape, part.shape)
        return virtual(base.type, [(written, part), *((box, base) for box in kept)], Assigned)

    def _others(self, base: Shape, part: Shape) -> list[Box]:
        """What is not written. Named axes must come first, and be written whole: the rest is the same in each row."""
        outer = max((axis + 1 for axis, n in enumerate(base) if is_named(n)), default=0)
        offset, strides = self.place
        row = Box(part[outer:], (Affine(offset, strides[outer:]),))
        size, rows = prod(base[outer:]), dense_strides(base)[:outer]
        are_rows = part[:outer] == base[:outer] and all(
            n == 1 or s == r for n, s, r in zip(part, strides, rows, strict=False)
        )
        if row.is_named or not (are_rows and min(row.bounds(0)) >= 0 and max(row.bounds(0)) < size):
            require_numbers((*base, *part, offset), "it writes a part of a named axis")
        each = Axis(prod(base[:outer]), (size, size))
        return [Box.from_axes(gap.offsets, [each, *gap.axes]) for gap in complement([row.canonical()], size)]

    def reference(self, base: Array, part: Array) -> Array:
        result = base.flatten()
        result[addresses(part.shape, self.place)] = part
        return result.reshape(base.shape)
