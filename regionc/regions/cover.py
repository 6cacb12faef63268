"""Which addresses a set of boxes writes, decided without enumerating them."""

import secrets
from collections.abc import Iterable, Sequence
from functools import lru_cache

from regionc.regions.box import Affine, Axis, Box
from regionc.regions.cut import Budget

_PRIME = 2**127 - 1
_POINT = 2 + secrets.randbelow(_PRIME - 2)


def covers_once(boxes: Iterable[Box], size: int | Box) -> bool:
    """Whether the destinations are 0 … size − 1, or those of a nested box, each exactly once.

    That holds just when the sum of x**address over all points equals 1 + x + … + x**(size − 1). A box's sum
    is a product of geometric series, so the identity is tested at a random x modulo a prime in time linear in
    the number of boxes. A true answer is never missed; a false one passes with probability below 2**-60.
    """
    return _polynomial(boxes) == (_polynomial([size]) if isinstance(size, Box) else _series(size, 1))


def _polynomial(boxes: Iterable[Box]) -> int:
    total = 0
    for box in boxes:
        low, _ = box.bounds(0)
        term = _power(low)
        for count, stride in zip(box.counts, box.dst.strides, strict=True):
            term = term * _series(count, abs(stride)) % _PRIME
        total += term
    return total % _PRIME


def _power(exponent: int) -> int:
    return pow(_POINT, exponent, _PRIME)


@lru_cache(maxsize=4096)
def _series(count: int, stride: int) -> int:
    """1 + r + … + r**(count − 1) for r = x**stride."""
    ratio = _power(stride)
    if ratio == 1:
        return count % _PRIME
    return (pow(ratio, count, _PRIME) - 1) * pow(ratio - 1, -1, _PRIME) % _PRIME


def are_disjoint(first: Box, second: Box) -> bool:
    """If true, no destination is in both: their ranges lie apart, as they are or modulo one of their strides."""
    (low, high), (other_low, other_high) = first.bounds(0), second.bounds(0)
    if high < other_low or other_high < low:
        return True
    for period in {abs(stride) for stride in first.dst.strides + second.dst.strides} - {0, 1}:
        (low, high), (other_low, other_high) = _bounds_within(first, period), _bounds_within(second, period)
        if (other_low - low) % period > high - low and (low - other_low) % period > other_high - other_low:
            return True
    return False


def _bounds_within(box: Box, period: int) -> tuple[int, int]:
    """Of the destinations, without the axes that step by whole periods."""
    offset, strides = box.dst
    return Affine(offset, tuple([stride if stride % period else 0 for stride in strides])).bounds(box.counts)


def complement(boxes: Sequence[Box], size: int) -> list[Box]:
    """Identity copies of the addresses below `size` that `boxes` do not write.

    `boxes` are canonical and nested, and their ranges are disjoint and ascending.
    """
    gaps = []

    def add(start: int, outer: list[Axis], length: int) -> None:
        if length > 0:
            gaps.append(Box.from_axes((start, start), [*outer, Axis(length, (1, 1))]))

    end = 0
    for box in boxes:
        low, high = box.bounds(0)
        add(end, [], low - end)
        end = high + 1
        span = end - low
        outer: list[Axis] = []
        for length, (stride, *_) in box.axes:
            span -= (length - 1) * stride
            add(low + span, [*outer, Axis(length - 1, (stride, stride))], stride - span)
            outer.append(Axis(length, (stride, stride)))
    add(end, [], size - end)
    return gaps


def split_nested(box: Box, budget: Budget) -> list[Box]:
    """Nested boxes that make the writes of `box`, ordered so that the last write to an address is the same."""
    if box.is_nested():
        return [box.canonical()]
    axis = next(axis for axis, count in enumerate(box.counts) if count > 1)
    budget.charge(box.counts[axis])
    return [part for i in range(box.counts[axis]) for part in split_nested(box.narrow(axis, i, 1), budget)]
