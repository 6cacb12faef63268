"""A strided read as slices of a reshaped tensor, in some order of their axes."""

from collections.abc import Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

from regionc.ir.spans import Span
from regionc.ir.types import Shape
from regionc.regions.box import dense_strides
from regionc.regions.extent import always, any_named, is_named, long_division, typical


class Loop(NamedTuple):
    length: int
    stride: int
    """In elements."""


class Selection(NamedTuple):
    """`spans[axis]` along each axis of `shape`."""

    shape: Shape
    spans: tuple[Span, ...]
    order: tuple[int, ...]
    """The axes along which the read moves, outermost loop first."""

    @property
    def lengths(self) -> Shape:
        return tuple(span.length for span in self.spans)


def selection(shape: Shape, loops: Sequence[Loop], offset: int) -> Selection | None:
    """The read within a tensor of this shape; None if it crosses the end of an axis, or moves along one twice."""
    strides = dense_strides(shape)
    walks: dict[int, Loop] = {}
    for loop in loops:
        parts = list(_by_axis(loop, shape, strides))
        if prod(part.length for _, part in parts) != loop.length or not walks.keys().isdisjoint(dict(parts)):
            return None
        walks.update(reversed(parts))
    spans = []
    for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
        start, offset = _divided(offset, stride)
        span = Span(start, *walks.get(axis, Loop(1, 1)))
        low, high = (span.start, span.last) if span.step > 0 else (span.last, span.start)
        if not (always(low) and always(extent - 1 - high)):
            return None
        spans.append(span)
    return Selection(shape, tuple(spans), tuple(walks))


def _by_axis(loop: Loop, shape: Shape, strides: Shape) -> Iterator[tuple[int, Loop]]:
    """The axes that a loop runs through, innermost first, each with a count and a step. It may stop short."""
    length, stride = loop
    axes = [axis for axis, extent in enumerate(shape) if extent != 1]
    while steps := [(axis, step) for axis in axes if (step := _quotient(stride, strides[axis])) and not is_named(step)]:
        axis, step = steps[0]
        if always(shape[axis] - 1 - (length - 1) * abs(step)):
            yield axis, Loop(length, step)
            return
        period = _quotient(shape[axis], abs(step))
        rows = _quotient(length, period) if period else None
        if not (period and rows):
            return
        yield axis, Loop(period, step)
        length, stride, axes = rows, stride * period, axes[: axes.index(axis)]


def coarsest(size: int, loops: Sequence[Loop]) -> Shape | None:
    """The shape of a tensor of `size` elements that has one axis for each loop."""
    magnitudes = sorted((stride if always(stride) else -stride for _, stride in loops), key=typical, reverse=True)
    shape, outer = [], size
    for stride in magnitudes[:-1]:
        inner = stride if any_named((outer, stride)) else gcd(outer, stride)
        if not (extent := _quotient(outer, inner)):
            return None
        shape.append(extent)
        outer = inner
    return (*shape, outer)


def refined(loops: Sequence[Loop], shape: Shape) -> list[Loop] | None:
    """The same loops cut into one for each axis of `shape`; None if an axis holds parts of two."""
    left, result = list(loops), []
    for extent in reversed(shape):
        if extent == 1:
            result.append(Loop(1, 0))
            continue
        if not (left and (rest := _quotient(left[-1].length, extent))):
            return None
        stride = left.pop().stride
        result.append(Loop(extent, stride))
        if rest != 1:
            left.append(Loop(rest, stride * extent))
    return None if left else result[::-1]


def _divided(dividend: int, divisor: int) -> tuple[int, int]:
    return long_division(dividend, divisor) if any_named((dividend, divisor)) else divmod(dividend, divisor)


def _quotient(dividend: int, divisor: int) -> int | None:
    quotient, remainder = _divided(dividend, divisor)
    return None if remainder else quotient
