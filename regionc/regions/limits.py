"""Splitting Regions to fit what a target can describe.

An axis is cut into runs, and a run becomes as many nested loops as its length needs. The loops that a run leaves
serve the other axes, so the cheapest cuts are found by dynamic programming, one axis after another.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import isqrt, prod
from typing import Literal, NamedTuple

import attrs

from regionc.errors import RegioncError
from regionc.regions.box import Axis, Box, dense_strides
from regionc.regions.cut import Budget

_MOST_LOOPS = 64
_LARGEST_TRIAL_DIVISOR = 1 << 16


@attrs.frozen
class Limits:
    """Bounds on every raster Region of a plan. `Limits(repeats=0)` gives plain 3D Regions.

    `repeats` bounds the number of outer loops. The others apply to every loop, repeats included: `size` to its
    count, and `stride` to the magnitude of its steps, in elements. With `unit="bytes"`, `stride` is in bytes, and so
    is `size` for the innermost loop.

    `contiguous` makes the innermost loop a run, which steps by one element on both sides. Every run starts at a
    multiple of `align` bytes; an element that is copied alone is a run too.
    """

    repeats: int | None = None
    size: int | None = None
    stride: int | None = None
    negative_strides: bool = True
    zero_strides: bool = True
    unit: Literal["elements", "bytes"] = "elements"
    contiguous: bool = False
    align: int | None = None

    def __attrs_post_init__(self) -> None:
        for name, least in (("repeats", 0), ("size", 1), ("stride", 1), ("align", 1)):
            value = getattr(self, name)
            if value is not None and (type(value) is not int or value < least):
                raise RegioncError(f"Limits: {name} is None or an integer of at least {least}, got {value!r}")
        for name in ("negative_strides", "zero_strides", "contiguous"):
            if getattr(self, name) not in (True, False):
                raise RegioncError(f"Limits: {name} is True or False, got {getattr(self, name)!r}")
        if self.unit not in ("elements", "bytes"):
            raise RegioncError(f"Limits: unit is 'elements' or 'bytes', got {self.unit!r}")

    @property
    def _loops(self) -> int:
        return _MOST_LOOPS if self.repeats is None else min(3 + self.repeats, _MOST_LOOPS)

    def _allows(self, strides: tuple[int, ...]) -> bool:
        """Whether a loop may have these strides, which are in the limits' unit."""
        signs_fit = (self.negative_strides or min(strides) >= 0) and (self.zero_strides or all(strides))
        return signs_fit and (self.stride is None or max(map(abs, strides)) <= self.stride)


class Split(NamedTuple):
    """Boxes that are counted before they are made."""

    number: int
    boxes: Iterator[Box]


class _Extent(NamedTuple):
    """An axis as the search sees it. A loop may count to `size`, and step over `reach` indices."""

    length: int
    size: int
    reach: int


class _Cut(NamedTuple):
    """Start the first axis with `runs` runs of these loop `counts`. That way, all the axes take `boxes`."""

    boxes: int
    runs: int = 1
    counts: tuple[int, ...] = ()


def boxes_within(box: Box, limits: Limits, budget: Budget) -> list[Box]:
    """As few boxes within `limits` as the search finds, which together make the copies of `box`.

    The limits are in elements, and say nothing of runs.
    """
    number, boxes = split(box, limits, limits._loops)
    budget.charge(number)
    return sorted(boxes, key=lambda part: part.offsets)


def split(box: Box, limits: Limits, loops: int) -> Split:
    """Into boxes of at most so many loops."""
    axes = [axis for axis in box.axes if axis.length > 1]
    if len(axes) <= loops and all(axis.length <= _extent(axis, limits).size for axis in axes):
        return Split(1, iter([Box.from_axes(box.offsets, axes)]))
    box = box.canonical()
    extents = [_extent(axis, limits) for axis in box.axes]
    # A run of one index frees its loops for the axes after it, so it matters which axis is cut first.
    rising = sorted(range(len(extents)), key=lambda k: extents[k])
    orders = [order[k:] + order[:k] for order in (rising, rising[::-1]) for k in range(min(len(order), 3))]
    order = min(orders, key=lambda order: _best(tuple(extents[k] for k in order), loops).boxes)
    ordered = tuple(extents[k] for k in order)
    return Split(_best(ordered, loops).boxes, _parts(box.offsets, [], [box.axes[k] for k in order], ordered, loops))


def _extent(axis: Axis, limits: Limits) -> _Extent:
    longest = max(1, *map(abs, axis.strides))
    reach = axis.length if limits.stride is None else min(axis.length, limits.stride // longest)
    size = min(axis.length, limits.size or axis.length) if limits._allows(axis.strides) else 1
    return _Extent(axis.length, size, reach)


@lru_cache(maxsize=1 << 14)
def _best(extents: tuple[_Extent, ...], loops: int) -> _Cut:
    if not extents:
        return _Cut(1)
    (length, size, reach), others = extents[0], extents[1:]
    # Loops beyond those that the axes could use would only multiply the cases.
    if loops > (useful := sum(extent.length.bit_length() for extent in extents)):
        return _best(extents, useful)
    cuts = []
    for run in _run_lengths(extents[0], loops):
        counts = _counts(run, size, reach)
        if counts is not None and len(counts) <= loops:
            runs, each = length // run, _best(others, loops - len(counts)).boxes
            tail = length % run and _best((_Extent(length % run, size, reach), *others), loops).boxes
            cuts.append(_Cut(runs * each + tail, runs, counts))
    return min(cuts, key=lambda cut: cut.boxes)


def _run_lengths(extent: _Extent, loops: int) -> list[int]:
    """The whole axis, one index, and for each number of loops the longest runs that they can count."""
    length, size, reach = extent
    lengths, inner = {length, 1}, 1
    for _ in range(loops):
        for step in range(inner, max(0, inner - 3), -1):
            lengths.add(step * min(size, length // step))
        inner, before = min(inner * size, reach, length // 2), inner
        if inner <= before:
            break
        lengths.add((step := inner // before * before) * min(size, length // step))
    return sorted(lengths, reverse=True)


@lru_cache(maxsize=1 << 14)
def _counts(length: int, size: int, reach: int) -> tuple[int, ...] | None:
    """The fewest nested loops that count exactly `length`, outermost first, if any do."""
    if length <= size:
        return (length,) if length > 1 else ()
    if length > size * reach:
        return None
    small = [d for d in range(2, min(size, isqrt(length), _LARGEST_TRIAL_DIVISOR) + 1) if length % d == 0]
    best = None
    for outer in sorted({*small, *(length // d for d in small)}, reverse=True):
        if best is not None and outer * size ** (len(best) - 2) < length:
            break
        if outer <= size and length // outer <= reach:
            if (inner := _counts(length // outer, size, reach)) is None:
                continue
            if best is None or len(inner) + 1 < len(best):
                best = (outer, *inner)
    return best


def _parts(
    offsets: tuple[int, ...], chosen: list[Axis], axes: list[Axis], extents: tuple[_Extent, ...], loops: int
) -> Iterator[Box]:
    """The boxes that `_best` counted, each with the loops that are `chosen` already."""
    if not axes:
        yield Box.from_axes(offsets, sorted(chosen, key=lambda axis: -axis.strides[0]))
        return
    strides, start = axes[0].strides, 0
    while left := extents[0].length - start:
        _, runs, counts = _best((extents[0]._replace(length=left), *extents[1:]), loops)
        steps = dense_strides(counts)
        nested = [Axis(count, tuple(step * s for s in strides)) for count, step in zip(counts, steps, strict=True)]
        for _ in range(runs):
            at = tuple(offset + start * stride for offset, stride in zip(offsets, strides, strict=True))
            yield from _parts(at, chosen + nested, axes[1:], extents[1:], loops - len(counts))
            start += prod(counts)
