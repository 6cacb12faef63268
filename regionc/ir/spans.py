"""Evenly spaced indices along one axis: a `range` whose start and length may be named extents."""

from typing import NamedTuple

from regionc.ir.types import MAX_BYTES
from regionc.regions.extent import always, any_named, is_named, knowing, maximum, minimum


class Span(NamedTuple):
    """At a size where its length is 0, its start may lie anywhere."""

    start: int
    length: int
    step: int = 1

    @staticmethod
    def of(indices: "range | Span") -> "Span":
        if isinstance(indices, Span):
            return indices
        length = len(indices)
        return Span(indices.start if length else 0, length, indices.step if length > 1 else 1)

    @property
    def last(self) -> int:
        return self.start + (self.length - 1) * self.step

    def as_slice(self) -> slice:
        stop = self.last + self.step
        return slice(self.start, stop if stop >= 0 else None, self.step) if self.length else slice(0)


def span_of(extent: int, start: int | None, stop: int | None, step: int = 1) -> Span:
    """`range(extent)[start:stop:step]`, at every size."""
    if not any_named((extent, start, stop)):
        return Span.of(range(extent)[start:stop:step])
    if step > 0:
        first = maximum(_bound(start, extent, 0), 0)
        distance = minimum(_bound(stop, extent, extent), extent) - first
    else:
        first = minimum(_bound(start, extent, extent - 1), extent - 1)
        distance = first - maximum(_bound(stop, extent, -1), -1)
    length = minimum(maximum(distance, 0), 1) if abs(step) >= MAX_BYTES else -(-maximum(distance, 0) // abs(step))
    return Span(first, length, step if abs(step) < MAX_BYTES else 1)


def _bound(given: int | None, extent: int, default: int) -> int:
    if given is None:
        return default
    if not is_named(given) and abs(given) >= MAX_BYTES:  # no axis is so long
        return extent if given > 0 else -1
    return from_front(given, extent)


def from_front(index: int, extent: int) -> int:
    """`index + extent` where the index is negative, and elsewhere the index."""
    if always(-1 - index):
        return index + extent
    with knowing([extent - 1]):  # adding 0 would change nothing
        if always(index):
            return index
    return index + extent * minimum(maximum(-index, 0), 1)
