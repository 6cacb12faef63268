"""A large window's sum, maximum or minimum, one axis at a time and each axis in levels.

A window of `q * b + r` taps is `q` windows of `b` taps, and `r` taps more. Neighbouring outputs share those shorter
windows, so the work for each grows with the logarithm of the kernel. Nothing is subtracted, so nothing cancels.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from regionc.ir.loops import Expr, Loops
from regionc.ir.operators import REDUCTIONS, identity_of
from regionc.ir.spans import Span
from regionc.ir.types import DType, TensorType
from regionc.ir.value import Value, concatenate
from regionc.ops.sliding import Patch, Slide, slid_type, tap_count
from regionc.regions.extent import estimating

_STORE = 12
"""Storing an element and loading it again takes about as long as this many taps."""
_LEVEL = 1 << 14
"""What one more level costs whatever its size, in taps."""
_BLOCKS = range(3, 17)
"""The taps of a level that is not an axis's last."""


class _Taps(NamedTuple):
    """Along an axis that needs no padding, tap `a` of output `i` is at `i * stride + a * dilation`."""

    outputs: int
    stride: int
    kernel: int
    dilation: int

    @property
    def span(self) -> int:
        return (self.outputs - 1) * self.stride + (self.kernel - 1) * self.dilation + 1

    def split(self, block: int) -> tuple["_Taps", "_Taps"]:
        """The windows of `block` taps that some output needs, and the whole blocks of each output among those."""
        spacing = gcd(self.stride, block * self.dilation)
        outer = _Taps(self.outputs, self.stride // spacing, self.kernel // block, block * self.dilation // spacing)
        return _Taps(outer.span, spacing, block, self.dilation), outer


class _Levels(NamedTuple):
    """The block of each level but the last, and the work of all for one line along the axis, in taps."""

    work: int
    blocks: tuple[int, ...]


@lru_cache(maxsize=1 << 12)
def _cheapest(taps: _Taps) -> _Levels:
    options = [_Levels(taps.outputs * (taps.kernel + _STORE), ())]
    # A huge kernel takes the longest block unsearched, so that planning does not grow with it.
    for block in _BLOCKS if taps.kernel <= _BLOCKS[-1] ** 3 else _BLOCKS[-1:]:
        if 2 * block <= taps.kernel:
            inner, outer = taps.split(block)
            later = _cheapest(outer)
            work = inner.outputs * (block + _STORE) + taps.outputs * (taps.kernel % block)
            options.append(_Levels(work + later.work, (block, *later.blocks)))
    return min(options)


def _taps_of(slide: Slide) -> _Taps:
    return _Taps(slide.outputs, slide.stride, slide.kernel, slide.dilation)


def _in_order(window: Sequence[Slide]) -> list[Slide]:
    """The largest stride first, as it leaves the least for the others."""
    return sorted(window, key=lambda slide: -slide.stride)


@estimating()
def pays_to_separate(x: TensorType, window: Sequence[Slide]) -> bool:
    """Whether `separated` is estimated to take less than two thirds of the time of visiting every tap."""
    results = slid_type(x, window).size
    if not (x.size and results) or any(slide.is_named for slide in window):
        return False
    work = 0
    for slide in _in_order(window):
        taps = _taps_of(slide)
        levels = _cheapest(taps)
        padding = taps.span * _STORE if slide.interior.length < slide.outputs else 0
        work += x.size // slide.extent * (padding + levels.work) + _LEVEL * (1 + len(levels.blocks))
        x = x.with_extent(slide.axis, slide.outputs)
    return 3 * work < 2 * results * (tap_count(window) + _STORE)


def separated(x: Value, window: Sequence[Slide], reduction: str, dtype: DType) -> Patch:
    """A patch of all the outputs, whose one tap is the reduction in `dtype` of those that are inside the tensor."""
    for slide in _in_order(window):
        x = _along(_padded(x, slide, reduction), slide, reduction, dtype)
    single = [Slide(slide.axis, slide.outputs, 1, 1, 1, 0, 0, slide.outputs) for slide in window]
    return Patch(x, single, [Span(0, slide.outputs) for slide in window])


def _padded(x: Value, slide: Slide, reduction: str) -> Value:
    """From the first tap to at least the last, with the reduction's identity outside the tensor."""

    def border(width: int) -> list[Value]:
        loops = Loops(x.type.with_extent(slide.axis, max(width, 0)).shape)
        return [loops.result(loops.constant(identity_of(reduction, x.type.dtype), x.type.dtype))] if width > 0 else []

    parts = [*border(slide.before), x, *border(_taps_of(slide).span - slide.before - slide.extent)]
    return concatenate(parts, slide.axis) if len(parts) > 1 else x


class _Leftover(NamedTuple):
    """A tap that fills no block. For output `i`, it is at `start + i * stride` of `level`."""

    level: Value
    start: int
    stride: int


def _along(x: Value, slide: Slide, reduction: str, dtype: DType) -> Value:
    axis = slide.axis

    def level(source: Value, taps: _Taps, leftovers: Sequence[_Leftover] = ()) -> Value:
        loops = Loops(source.type.with_extent(axis, taps.outputs).shape, reduce=[taps.kernel])

        def read(value: Value, start: int, stride: int, dilation: int) -> Expr:
            step = value.strides[axis]
            strides = [*value.strides[:axis], stride * step, *value.strides[axis + 1 :], dilation * step]
            return loops.read(value, strides, start * step).astype(dtype)

        total = read(source, 0, taps.stride, taps.dilation).reduce(reduction)
        for leftover in leftovers:
            total = total.apply(REDUCTIONS[reduction], read(*leftover, 0))
        return loops.result(total)

    taps, leftovers = _taps_of(slide), []
    for block in _cheapest(taps).blocks:
        inner, outer = taps.split(block)
        leftovers += [_Leftover(x, a * taps.dilation, taps.stride) for a in range(outer.kernel * block, taps.kernel)]
        x, taps = level(x, inner), outer
    return level(x, taps, leftovers)
