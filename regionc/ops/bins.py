"""Weighted sums over bins that need not divide an axis evenly, for area resize and adaptive pooling."""

from collections.abc import Iterable
from itertools import zip_longest
from math import gcd
from typing import NamedTuple

import numpy as np

from regionc.errors import ShapeError
from regionc.ir.loops import Expr, Loops
from regionc.ir.types import Array, DType, TensorType
from regionc.ir.value import Value, is_computed
from regionc.ops.taps import MAX_TAPS

_MAX_PERIOD = 4
"""Bins whose pattern repeats after this many are read by strides, and the others by an index."""
_UNROLLED_MERGED, _UNROLLED_LAST, _UNROLLED_SHARED = 2, 4, 12
"""The most taps that are written out: of an axis that fusion then merges into the next, which multiplies their taps;
of the last axis; and over a computed tensor, whose channels share their terms in such taps but not in a reduction."""


class Bins(NamedTuple):
    """Bin i is the sum over `tap` of `weights[tap, i]` times the element at `indices[tap, i]`. Weights are whole."""

    indices: Array
    weights: Array

    @classmethod
    def between(cls, starts: Array, stops: Array, unit: int) -> "Bins":
        """Element j reaches from `j * unit` to `(j + 1) * unit`, and weighs as much as lies in the bin."""
        first, last = starts // unit, (stops - 1) // unit
        indices = first + np.arange((last - first).max() + 1)[:, None]
        overlaps = np.minimum(stops, (indices + 1) * unit) - np.maximum(starts, indices * unit)
        return cls(indices.clip(max=last.max()), overlaps.clip(0)).in_lowest_terms()

    def in_lowest_terms(self) -> "Bins":
        """Without the taps that never count, and the factor that all weights share."""
        used = self.weights.any(1)
        return Bins(self.indices[used], self.weights[used] // np.gcd.reduce(self.weights, None))

    @property
    def totals(self) -> Array:
        """Each bin's weight."""
        return np.asarray(self.weights.sum(0))


def binned_type(x: TensorType, sizes: Iterable[tuple[int, int]]) -> TensorType:
    """With so many bins along each of those axes."""
    for axis, size in sizes:
        if size > MAX_TAPS:
            raise ShapeError(f"axis {axis} would need {size} bins; the limit is {MAX_TAPS}")
        x = x.with_extent(axis, size)
    return x


def binned(x: Value, bins: dict[int, Bins], dtype: DType) -> Value:
    """The sums in `dtype`, by axis. Floats take only the weights 0 and 1."""
    # Outermost axis first: a slab of each stage then needs only the same slab of the one before.
    axes = sorted(bins)
    for axis, following in zip_longest(axes, axes[1:]):
        taps, pattern = len(bins[axis].indices), _pattern(bins[axis], x.shape[axis])
        computes = axis == axes[0] and is_computed(x)
        if following is None:
            most = _UNROLLED_SHARED if computes else _UNROLLED_LAST
        elif computes and bins[following].indices.size > x.shape[following]:
            # Indexed taps stay a stage of their own, as fusion does not repeat them for bins that overlap.
            most, pattern = _UNROLLED_SHARED, None
        else:
            most = _UNROLLED_MERGED
        x = _summed(x, axis, bins[axis], dtype, pattern, is_unrolled=taps <= most)
    return x


class _Pattern(NamedTuple):
    """Tap t of bin `round * period + phase` is at `round * advance + phase * step + t`."""

    period: int
    advance: int
    step: int


def _pattern(bins: Bins, extent: int) -> _Pattern | None:
    taps, size = bins.indices.shape
    rounds = gcd(extent, size)
    pattern = _Pattern(size // rounds, extent // rounds, extent // size)
    if pattern.period > _MAX_PERIOD:
        return None
    tap, round, phase = np.ogrid[:taps, :rounds, : pattern.period]
    indices, weights = (table.reshape(taps, rounds, -1) for table in bins)
    fits = (indices == round * pattern.advance + phase * pattern.step + tap).all() and (weights == weights[:, :1]).all()
    return pattern if fits else None


def _summed(x: Value, axis: int, bins: Bins, dtype: DType, pattern: _Pattern | None, *, is_unrolled: bool) -> Value:
    """The loops take the bins as rounds and phases. With no pattern, each bin is a round."""
    (taps, size), stride = bins.indices.shape, x.strides[axis]
    period, advance, step = pattern or (1, 0, 0)
    shape = (*x.shape[:axis], size // period, period, *x.shape[axis + 1 :])
    strides = (*x.strides[:axis], advance * stride, step * stride, *x.strides[axis + 1 :])
    indices, weights = (_narrowed(table).reshape(taps, -1, period) for table in bins)
    weights = weights[:, :1] if pattern else weights
    loops = Loops(shape, reduce=[] if is_unrolled else [taps])

    def term(tap: int | None) -> Expr:
        """One tap, or with None the one that the reduced loop is at."""
        chosen, axes = (slice(None), [len(shape), axis, axis + 1]) if tap is None else (tap, [axis, axis + 1])
        if not pattern:
            element = loops.read(x, strides, at=[(loops.along(indices[chosen], axes).index(x.shape[axis]), stride)])
        else:
            element = loops.read(x, (*strides, stride)) if tap is None else loops.read(x, strides, tap * stride)
        if (weights[chosen] == 1).all():
            return element.astype(dtype)
        if dtype.kind == "f":  # a product would let in the NaN or the infinity of a neighbouring bin
            return element.astype(dtype).where(loops.along(weights[chosen] > 0, axes), 0)
        return element.astype(dtype) * loops.along(weights[chosen], axes).astype(dtype)

    total = sum(map(term, range(1, taps)), term(0)) if is_unrolled else term(None).reduce("sum")
    return loops.result(total).reshape(x.type.with_extent(axis, size).shape)


def _narrowed(table: Array) -> Array:
    """A product of two bytes takes a cheaper instruction."""
    return table.astype(next(dtype for dtype in (np.uint8, np.int32, np.int64) if table.max() <= np.iinfo(dtype).max))
