"""Composition where extents are named. Each cut is right at every size, or else is not made."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from regionc.regions.box import Affine, Box
from regionc.regions.cut import Budget, OverBudgetError
from regionc.regions.extent import always, is_named, knowing, long_division, maximum, polynomial_of, typical

_CARRIES = 0, -1, 1
"""Long division may leave a remainder that is a whole divisor too low or too high."""
_HEAVIEST_CUT = 256
"""The weight of its bounds. Each cut nests those before it, and every new size has to evaluate them all."""


class UndecidedError(OverBudgetError):
    """No set of boxes was found that is right at every size."""


class NamedComposer:
    """Cuts the boxes of one consumer by its last map, an address in a tensor of `shape`.

    What an empty box reads does not matter, so proofs take its counts to be at least 1. A nest whose reduced loop is
    empty still writes. That loop counts only if one box `fills` the tensor, since the consumer then stays whole.
    """

    def __init__(self, consumer: Box, shape: Sequence[int], budget: Budget, *, fills: bool) -> None:
        reduces_by_name = any(is_named(count) and not strides[0] for count, strides in consumer.axes)
        self._surely_reads = fills or not reduces_by_name
        self._fills, self._budget = fills, budget
        self._lengths = shape if self._surely_reads else ()

    def read_through(self, consumer: Box, read: int, producer: Box) -> list[Box]:
        """As `compose.read_through`."""
        self._budget.charge(1)
        own, zeros = len(consumer.affines), (0,) * len(consumer.counts)
        carried = [Affine(offset, zeros) for offset in producer.offsets[1:]]
        boxes = [consumer.with_affines((*consumer.affines, *carried, consumer.affines[read]))]
        base = producer.dst.offset
        reach = sum((length - 1) * strides[0] for length, strides in producer.axes)
        for length, (stride, *steps) in producer.axes:
            reach -= (length - 1) * stride
            with knowing(count - 1 for count in producer.counts):
                if not always(stride - 1 - reach):  # typical sizes put its axes in order, and they may mislead
                    raise UndecidedError
            keep = 0 if self._fills else _start_in_row(base, stride, reach, producer)
            aligned = (box.with_affines((*box.affines[:-1], box.affines[-1].shifted(keep - base))) for box in boxes)
            divided = (part for box in aligned for part in self.divide(box, stride))
            inside = [part for box in divided for part in self._clip(box, 0, length - 1)]
            boxes = []
            for box in inside:
                *carried, remainder, index = box.affines[own:]
                carried = [affine.plus(index, step) for affine, step in zip(carried, steps, strict=True)]
                boxes.append(box.with_affines((*box.affines[:own], *carried, remainder)))
            base = keep
        return [part.with_affines(part.affines[:-1]) for box in boxes for part in self._clip(box, base, base)]

    def divide(self, box: Box, divisor: int) -> list[Box]:
        """As `cut.divide`."""
        offset, strides = box.affines[-1]
        whole, start = long_division(offset, divisor)
        parts = [long_division(stride, divisor) for stride in strides]
        steps, residues = tuple(step for step, _ in parts), tuple(residue for _, residue in parts)
        with self._not_empty(box):
            for carry in _CARRIES:
                remainder = Affine(start - carry * divisor, residues)
                low, high = _bounds(remainder, box.counts)
                if always(low) and always(divisor - 1 - high):
                    return [box.with_affines((*box.affines[:-1], remainder, Affine(whole + carry, steps)))]
        for axis, (count, residue) in enumerate(zip(box.counts, residues, strict=True)):
            if residue and (period := _period(count, residue, divisor)):
                self._budget.charge(2)
                return [part for tile in box.tile(axis, period) for part in self.divide(tile, divisor)]
        raise UndecidedError

    def _clip(self, box: Box, lo: int, hi: int) -> list[Box]:
        """As `cut.clip`. A box that is given may be empty at some sizes."""
        if self._fills:
            return [box]
        offset, strides = box.affines[-1]
        with self._not_empty(box):
            low, high = _bounds(box.affines[-1], box.counts)
            if always(low - lo) and always(hi - high):
                return [box]
            if always(lo - 1 - high) or always(low - hi - 1) or always(lo - 1 - hi):
                return []
        moving = [axis for axis, stride in enumerate(strides) if stride and box.counts[axis] != 1]
        if len(moving) == 1 and not is_named(strides[moving[0]]):
            return _narrowed(box, moving[0], lo - offset, hi - offset)
        # The range may be whole rows of the outermost axis that moves.
        row = max((_magnitude(strides[axis]) for axis in moving), key=typical, default=1)
        (first, before), (end, after) = long_division(lo, row), long_division(hi + 1, row)
        if row == 1 or before or after:
            raise UndecidedError
        self._budget.charge(1)
        divided = self.divide(box.with_affines((*box.affines, box.affines[-1])), row)
        return [part.with_affines(part.affines[:-2]) for each in divided for part in self._clip(each, first, end - 1)]

    def _not_empty(self, box: Box) -> AbstractContextManager[None]:
        counts = [count for count, strides in box.axes if strides[0] or (strides[-1] and self._surely_reads)]
        return knowing(length - 1 for length in (*counts, *self._lengths))


def _start_in_row(base: int, stride: int, reach: int, producer: Box) -> int:
    """How far into a row of the tensor the producer's inner axes start, if they stay within it; otherwise 0."""
    _, start = long_division(base, stride)
    with knowing(count - 1 for count in producer.counts):
        for keep in (*(start - carry * stride for carry in _CARRIES), 0):
            if always(keep) and always(stride - 1 - keep - reach):
                return keep
    raise UndecidedError


def _narrowed(box: Box, axis: int, lo: int, hi: int) -> list[Box]:
    """The indices i of one axis with lo ≤ i·stride ≤ hi, for its stride in the last map."""
    stride = box.affines[-1].strides[axis]
    if stride < 0:
        lo, hi, stride = -hi, -lo, -stride
    start = _greater(-(-lo // stride), 0)
    end = -_greater(-(hi // stride + 1), -box.counts[axis])
    count = _greater(end - start, 0)
    if max(polynomial_of(start).weight, polynomial_of(count).weight) > _HEAVIEST_CUT:
        raise UndecidedError
    return [box.narrow(axis, start, count)] if count else []


def _greater(first: int, second: int) -> int:
    """As `maximum`, but with what the plan's conditions say."""
    if always(first - second):
        return first
    return second if always(second - first) else maximum(first, second)


def _period(count: int, residue: int, divisor: int) -> int | None:
    """After how many indices a remainder comes round again, if the axis can be split into such rows."""
    period, ragged = long_division(divisor, _magnitude(residue))
    if ragged or not always(period) or always(period - count):
        return None
    rows, tail = long_division(count, period)
    return period if not is_named(period) or (not tail and always(rows)) else None


def _magnitude(stride: int) -> int:
    if always(stride) or always(-stride):
        return stride if always(stride) else -stride
    raise UndecidedError


def _bounds(affine: Affine, counts: Sequence[int]) -> tuple[int, int]:
    low = high = affine.offset
    for count, stride in zip(counts, affine.strides, strict=True):
        if _magnitude(stride) == stride:
            high += (count - 1) * stride
        else:
            low += (count - 1) * stride
    return low, high
