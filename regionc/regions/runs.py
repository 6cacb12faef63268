"""Limits that concern bytes and runs, for elements of one size.

The innermost loop is chosen first, and cut into pieces that are short enough. The loops around it are then split as
any others are.
"""

from collections.abc import Iterator
from itertools import chain, islice
from math import gcd

import attrs

from regionc.regions.box import Axis, Box
from regionc.regions.cut import Budget
from regionc.regions.limits import Limits, Split, boxes_within, split
from regionc.regions.region import padded

_MOST_TRIALS = 1 << 12
"""So many ways to cut a long run into equal pieces are tried."""


class UnfitError(Exception):
    """No split obeys the limits. Callers say whose Region it was."""


@attrs.frozen
class Runs:
    """`Limits`, all in elements of `itemsize` bytes."""

    itemsize: int
    loops: Limits
    """What bounds the counts and strides of all loops."""
    longest: int | None
    """The largest count of the innermost one."""
    align: int
    is_contiguous: bool
    """Elements that are copied one by one cannot all be aligned, so an alignment implies this."""

    @staticmethod
    def of(limits: Limits, itemsize: int) -> "Runs":
        itemsize = max(itemsize, 1)
        unit = itemsize if limits.unit == "bytes" else 1
        for name, bound in ("size", limits.size), ("stride", limits.stride):
            if bound is not None and bound < unit:
                raise UnfitError(f"one element has {itemsize} bytes, and the largest {name} is {bound}")
        stride, longest = (bound and bound // unit for bound in (limits.stride, limits.size))
        loops = Limits(limits.repeats, limits.size, stride, limits.negative_strides, limits.zero_strides)
        align = limits.align // gcd(limits.align, itemsize) if limits.align else 1
        return Runs(itemsize, loops, longest, align, limits.contiguous or align > 1)

    @property
    def least_stride(self) -> int:
        """For an outer loop that need not move."""
        if self.loops.zero_strides:
            return 0
        return self.align if self.loops._allows((self.align,)) else 1

    def shorter(self, count: int, run: int) -> "Runs":
        """With at most `count` for every loop that has to move, and about `run` for a contiguous one."""
        most = max(run, self.align) if self.is_contiguous else count
        size = self.loops.size if self.loops.zero_strides else min(self.loops.size or count, count)
        return attrs.evolve(self, loops=attrs.evolve(self.loops, size=size), longest=min(self.longest or most, most))

    def admits(self, box: Box) -> bool:
        """Whether a Region is within the limits as it stands, its loops of count 1 included."""
        *outer, inner = axes = padded(box, self.least_stride).axes
        return (
            len(axes) <= self.loops._loops
            and all(self.loops._allows(axis.strides) for axis in axes)
            and all(axis.length <= (self.loops.size or axis.length) for axis in outer)
            and inner.length <= (self.longest or inner.length)
            and (_is_run(inner) or not self.is_contiguous)
            and self._stray_start(box.offsets, outer) is None
        )

    def padded(self, box: Box) -> Box:
        """The axes that a plan file adds, to make three, must obey the limits too."""
        return padded(box, self.least_stride) if self.least_stride else box

    def split(self, box: Box, budget: Budget) -> list[Box]:
        """Boxes within the limits, which together make the copies of `box`."""
        if not self.is_contiguous and self.longest == self.loops.size:
            return boxes_within(box, self.loops, budget)
        box = box.canonical()
        outer = box.axes
        fitting = [k for k, axis in enumerate(outer) if self._can_be_innermost(axis)]
        inner = outer.pop(fitting[-1]) if fitting else Axis(1, (1,) * len(box.affines))
        if (start := self._stray_start(box.offsets, outer)) is not None:
            raise UnfitError(f"a run of {inner.length * self.itemsize} bytes {start}")
        splits = (self._in_pieces(box.offsets, outer, inner, length) for length in self._piece_lengths(inner))
        number, boxes = min(splits, key=lambda each: each.number)
        budget.charge(number)
        return sorted(boxes, key=lambda part: part.offsets)

    def _can_be_innermost(self, axis: Axis) -> bool:
        return _is_run(axis) if self.is_contiguous else self.loops._allows(axis.strides)

    def _stray_start(self, offsets: tuple[int, ...], outer: list[Axis]) -> str | None:
        """Where some run starts that is not aligned."""
        moving = [axis.strides for axis in outer if axis.length > 1]
        for slot, offset in enumerate(offsets):
            for start in offset, *(offset + strides[slot] for strides in moving):
                if start % self.align:
                    side = "source" if slot else "destination"
                    return f"starts at byte {start * self.itemsize} of its {side}, which is not aligned"
        return None

    def _piece_lengths(self, inner: Axis) -> Iterator[int]:
        """Longest first. A piece may be as short as half of the most, to leave no rest."""
        length, align = inner.length, self.align
        if self.longest is None or length <= self.longest:
            yield length
            return
        if self.longest < align:
            raise UnfitError(
                f"a run of {length * self.itemsize} bytes is too long, and pieces of at most "
                f"{self.longest * self.itemsize} bytes cannot all be aligned"
            )
        # A loop can walk the pieces only if it may step over one.
        reach = (self.loops.stride or length) // max(map(abs, inner.strides))
        for most in self.longest // align * align, min(self.longest, reach) // align * align:
            if most:
                yield most
                counts = range(-(-length // most), 2 * length // most + 1)
                yield from islice((length // n for n in counts[:_MOST_TRIALS] if length % (n * align) == 0), 3)

    def _in_pieces(self, offsets: tuple[int, ...], outer: list[Axis], inner: Axis, length: int) -> Split:
        def around(start: int, axes: list[Axis], count: int) -> Split:
            at = [offset + start * stride for offset, stride in zip(offsets, inner.strides, strict=True)]
            number, boxes = split(Box.from_axes(at, axes), self.loops, self.loops._loops - 1)
            return Split(number, (Box.from_axes(box.offsets, [*box.axes, Axis(count, inner.strides)]) for box in boxes))

        pieces, rest = divmod(inner.length, length)
        whole = around(0, [*outer, Axis(pieces, tuple(length * stride for stride in inner.strides))], length)
        if not rest:
            return whole
        tail = around(pieces * length, outer, rest)
        return Split(whole.number + tail.number, chain(whole.boxes, tail.boxes))


def _is_run(axis: Axis) -> bool:
    return all(stride == 1 for stride in axis.strides)
