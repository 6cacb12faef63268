"""Boxes of indices for many windows at once: each array has a row for each window that has such a box."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from regionc.ir.types import INT64, Array, Shape
from regionc.regions.box import Affine

_MAX_BOXES = 8
"""Of one tensor in one window."""
_WORTH_JOINING = 1.25
"""Two boxes become one if that is at most so many times as large as both."""
_NEAR = 8
"""A gap of up to this part of a window's first box is no reason to keep two thin boxes apart."""


class Boxes(NamedTuple):
    """From `first` to `last` inclusive, along each axis of a tensor or each loop of a nest."""

    windows: Array
    first: Array
    last: Array

    @staticmethod
    def whole(windows: Array, shape: Shape) -> "Boxes":
        first = np.zeros((len(windows), len(shape)), INT64)
        return Boxes(windows, first, first + np.array(shape, INT64) - 1)

    def where(self, mask: Array) -> "Boxes":
        return Boxes(self.windows[mask], self.first[mask], self.last[mask])

    def bounds(self, affine: Affine) -> tuple[Array, Array]:
        """The least and the greatest value over each box."""
        low = high = np.full(len(self.windows), affine.offset)
        for axis, stride in enumerate(affine.strides):
            if stride:
                least, most = (self.first, self.last) if stride > 0 else (self.last, self.first)
                low, high = low + least[:, axis] * stride, high + most[:, axis] * stride
        return low, high

    def narrowed(self, axis: int, first: Array, last: Array) -> "Boxes":
        narrow = Boxes(self.windows, self.first.copy(), self.last.copy())
        narrow.first[:, axis], narrow.last[:, axis] = first, last
        return narrow


def clipped(boxes: Boxes, affine: Affine, lows: Array, highs: Array) -> Iterator[Boxes]:
    """Disjoint boxes that hold exactly the points at which a nested affine lies in range. Those go by window."""
    digits = sorted((axis for axis, s in enumerate(affine.strides) if s), key=lambda axis: abs(affine.strides[axis]))

    def clip(boxes: Boxes, digits: Sequence[int]) -> Iterator[Boxes]:
        if not len(boxes.windows):
            return
        (least, most), low, high = boxes.bounds(affine), lows[boxes.windows], highs[boxes.windows]
        is_inside = (low <= least) & (most <= high)
        if is_inside.all() or not digits:
            yield from [boxes.where(is_inside)] if is_inside.any() else []
            return
        *inner, axis = digits
        stride, first, last = affine.strides[axis], boxes.first[:, axis], boxes.last[:, axis]
        # The slab at index i spans from `least + i · stride` to `most + i · stride`.
        least = least - (first if stride > 0 else last) * stride
        most = most - (last if stride > 0 else first) * stride
        start, end = _between(low - least, high - most, stride, first, last)
        if (start <= end).any():
            yield boxes.narrowed(axis, start, end).where(start <= end)
        if inner:  # one slab may cross each end of the range
            before, after = _between(low - most, high - least, stride, first, last)
            is_first_cut = (before <= after) & ((before < start) | (before > end))
            is_last_cut = (before < after) & ((after < start) | (after > end))
            yield from clip(boxes.narrowed(axis, before, before).where(is_first_cut), inner)
            yield from clip(boxes.narrowed(axis, after, after).where(is_last_cut), inner)

    return clip(boxes, digits)


def _between(low: Array, high: Array, stride: int, first: Array, last: Array) -> tuple[Array, Array]:
    """The least and the greatest i from `first` to `last` with low ≤ i · stride ≤ high."""
    if stride < 0:
        low, high, stride = -high, -low, -stride
    return np.maximum(first, -(-low // stride)), np.minimum(last, high // stride)


class Slot:
    """One box of a tensor for each window that `is_used` marks. It may take only each `step`-th index."""

    def __init__(self, windows: int, rank: int) -> None:
        self.is_used = np.zeros(windows, np.bool_)
        self.first, self.last, self._step = np.zeros((3, windows, rank), INT64)

    @property
    def boxes(self) -> Boxes:
        return Boxes(np.arange(len(self.is_used)), self.first, self.last).where(self.is_used)

    @property
    def step(self) -> Array:
        return np.maximum(self._step, 1)

    @property
    def counts(self) -> Array:
        return np.asarray((self.last - self.first) // self.step + 1)

    @property
    def volumes(self) -> Array:
        return np.asarray(self.counts.prod(1) * self.is_used)

    def take(self, boxes: Boxes, steps: Array, units: Array | None) -> Array:
        """Grow to hold those of the boxes that lie near, or all if there are no `units`. Gives which it took.

        A step of 0 stands for a single index. `units` has, for each window, the least extents that a box counts as.
        """
        windows, first, last = boxes
        is_used, is_taken = self.is_used[windows], np.ones(len(windows), np.bool_)
        if is_used.any():
            own_first, own_last, used = self.first[windows], self.last[windows], is_used[:, None]
            steps = np.where(used, np.gcd(np.gcd(steps, self._step[windows]), first - own_first), steps)
            joint = (
                np.where(used, np.minimum(first, own_first), first),
                np.where(used, np.maximum(last, own_last), last),
            )
            if units is not None:
                units = units[windows]
                apart = (last - first + units).prod(1) + (own_last - own_first + units).prod(1)
                is_taken = ~is_used | ((joint[1] - joint[0] + units).prod(1) <= _WORTH_JOINING * apart)
            first, last = joint
        windows = windows[is_taken]
        self.is_used[windows] = True
        self.first[windows], self.last[windows], self._step[windows] = first[is_taken], last[is_taken], steps[is_taken]
        return is_taken


class Demand:
    """What each window needs of one tensor, as a few boxes. Reads that lie far apart, as a roll's do, stay apart."""

    def __init__(self, windows: int, units: Shape) -> None:
        self.slots: list[Slot] = []
        self._windows, self._units = windows, np.array(units, np.float64)

    def add(self, boxes: Boxes, steps: Array) -> Array:
        """Gives the slot that holds each box. What a window gets depends on no other window."""
        slots, left = np.empty(len(boxes.windows), INT64), np.arange(len(boxes.windows))
        units = np.broadcast_to(self._units, (self._windows, len(self._units)))
        if self.slots:
            units = np.maximum(units, (self.slots[0].last - self.slots[0].first) // _NEAR)
        for number in range(_MAX_BOXES):
            if number == len(self.slots):
                self.slots.append(Slot(self._windows, len(self._units)))
            is_taken = self.slots[number].take(boxes, steps, units if number + 1 < _MAX_BOXES else None)
            slots[left[is_taken]] = number
            if is_taken.all():
                break
            boxes, steps, left = boxes.where(~is_taken), steps[~is_taken], left[~is_taken]
        return slots

    def add_exactly(self, boxes: Boxes) -> None:
        """In a slot of their own."""
        self.slots.append(slot := Slot(self._windows, len(self._units)))
        slot.take(boxes, np.ones_like(boxes.first), None)
