"""Exact composition: reading through the boxes that define a virtual tensor."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from regionc.regions.box import Affine, Box
from regionc.regions.cut import Budget, clip, divide, least_residues

_MAX_RECENT = 8192
_recent: dict[tuple[Box, int, Box], tuple[tuple[Box, ...], int]] = {}
"""Answers and what they were charged. The layers of a long graph ask the same questions again and again."""


def read_through(consumer: Box, read: int, producer: Box, budget: Budget) -> Sequence[Box]:
    """The points of `consumer` whose map in slot `read` is an address that `producer` writes.

    The result is disjoint boxes. Each has the consumer's maps, and after them the producer's (all but its
    destination) as they are at the point that writes the address. `producer` is canonical and nested.
    """
    key = consumer, read, producer
    if known := _recent.get(key):
        budget.charge(known[1])
        return known[0]
    before = budget.left
    boxes = tuple(_read_through(*key, budget))
    if len(_recent) >= _MAX_RECENT:
        _recent.clear()
    if len(boxes) <= 8:
        _recent[key] = boxes, before - budget.left
    return boxes


def _read_through(consumer: Box, read: int, producer: Box, budget: Budget) -> list[Box]:
    budget.charge(1)
    own = len(consumer.affines)
    zeros = (0,) * len(consumer.counts)
    carried = [Affine(offset, zeros) for offset in producer.offsets[1:]]
    boxes = [consumer.with_affines((*consumer.affines, *carried, consumer.affines[read]))]
    base, highest = producer.bounds(0)
    reach = highest - base
    for length, (stride, *steps) in producer.axes:
        reach -= (length - 1) * stride
        # Dividing on the tensor's own row boundaries, where the inner axes allow it, avoids needless carries.
        keep = base % stride if base % stride + reach < stride else 0
        inside = []
        for box in boxes:
            aligned = box.with_affines((*box.affines[:-1], box.affines[-1].shifted(keep - base)))
            for part in divide(aligned, stride, budget):
                inside += clip(part, 0, length - 1, budget)
        boxes = []
        for box in inside:
            *carried, remainder, index = box.affines[own:]
            carried = [affine.plus(index, step) for affine, step in zip(carried, steps, strict=True)]
            boxes.append(box.with_affines((*box.affines[:own], *carried, remainder)))
        base = keep
    return [part.with_affines(part.affines[:-1]) for box in boxes for part in clip(box, base, base, budget)]


class WriterIndex:
    """Finds the boxes that may write an address which a consumer reads, without trying them all.

    Boxes are ordered by their range of addresses modulo one period. A concatenation on an inner axis has
    boxes whose plain ranges all overlap, but whose ranges within a row do not.
    """

    def __init__(self, producers: Sequence[Box]) -> None:
        self._bounds = [box.bounds(0) for box in producers]
        whole = 1 + max(high for _, high in self._bounds)
        # Among few boxes, a search for the best period costs more than it saves.
        periods = producers[len(producers) // 2].dst.strides if len(producers) > 8 else ()
        self._period = min((whole, *periods), key=lambda period: _crowding(producers, period))
        spans = sorted((*_span(box, 0, self._period), k) for k, box in enumerate(producers))
        self._lows = [low for low, _, _ in spans]
        self._reaches = list(accumulate((high for _, high, _ in spans), max))
        self._spans = spans

    def candidates(self, consumer: Box, read: int) -> list[int]:
        """Positions, ascending, of a superset of the producers that `consumer` reads."""
        first, last = _span(consumer, read, self._period)
        low, high = consumer.bounds(read)
        near = self._spans[bisect_left(self._reaches, first) : bisect_right(self._lows, last)]
        return sorted(
            k for _, end, k in near if end >= first and self._bounds[k][0] <= high and self._bounds[k][1] >= low
        )


def _span(box: Box, slot: int, period: int) -> tuple[int, int]:
    """A range that holds every value of a map modulo `period`."""
    offset, strides = box.affines[slot]
    for residues in (strides, least_residues(strides, period)):
        low, high = Affine(offset % period, residues).bounds(box.counts)
        if low >= 0 and high < period:
            return low, high
    return 0, period - 1


def _crowding(boxes: Sequence[Box], period: int) -> float:
    """How many boxes' spans hold the average residue."""
    return sum(high - low + 1 for low, high in (_span(box, 0, period) for box in boxes)) / period
