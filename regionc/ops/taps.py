"""Where each output position of a resize lies in its input, in exact arithmetic, and the taps that it blends."""

from fractions import Fraction
from math import ceil, lcm
from typing import NamedTuple

import numpy as np

from regionc.ir.types import Array

COORDINATES = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
    *("tf_crop_and_resize", "tf_half_pixel_for_nn"),
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
MAX_TAPS = 1 << 26
"""Of one axis, over all its output positions."""
_HALF = Fraction(1, 2)


class Grid(NamedTuple):
    """Output position i, below `size`, lies at `i * step + start` in the input."""

    size: int
    step: Fraction
    start: Fraction

    def positions(self) -> tuple[Array, int]:
        """Their numerators, and the common denominator, which is even."""
        unit = 2 * lcm(self.step.denominator, self.start.denominator)
        step, start = int(self.step * unit), int(self.start * unit)
        fits = abs(step) * self.size + abs(start) + unit < 2**62
        return np.arange(self.size, dtype=np.int64 if fits else object) * step + start, unit


def grid(coordinates: str, extent: int, size: int, scale: Fraction, roi: tuple[Fraction, Fraction]) -> Grid:
    if size == 0:
        return Grid(0, Fraction(1), Fraction(0))
    step = 1 / scale
    if coordinates in ("align_corners", "tf_crop_and_resize"):
        first, last = (
            (end * (extent - 1) for end in roi)
            if coordinates != "align_corners"
            else (Fraction(0), Fraction(extent - 1))
        )
        if size == 1:
            return Grid(1, Fraction(1), Fraction(0) if coordinates == "align_corners" else (first + last) / 2)
        return Grid(size, (last - first) / (size - 1), first)
    starts = {
        "half_pixel": step / 2 - _HALF,
        "pytorch_half_pixel": step / 2 - _HALF if size > 1 else Fraction(0),
        "half_pixel_symmetric": (extent - size * step) / 2 + step / 2 - _HALF,
        "asymmetric": Fraction(0),
        "tf_half_pixel_for_nn": step / 2,
    }
    return Grid(size, step, starts[coordinates])


def nearest(grid: Grid, extent: int, rounding: str) -> Array:
    numerators, unit = grid.positions()
    bias = {"floor": 0, "ceil": unit - 1, "round_prefer_ceil": unit // 2, "round_prefer_floor": unit // 2 - 1}
    return np.asarray(np.clip((numerators + bias[rounding]) // unit, 0, extent - 1), np.int64)


def outside(grid: Grid, extent: int) -> Array:
    """The positions that lie before the first element or after the last."""
    numerators, unit = grid.positions()
    return np.asarray((numerators < 0) | (-(-numerators // unit) > extent - 1), np.bool_)


class Filter(NamedTuple):
    """`linear` or `cubic`. `stretch` widens it, for antialiasing."""

    mode: str
    stretch: Fraction
    cubic_a: float
    exclude_outside: bool

    @property
    def reach(self) -> int:
        """How many taps it has on each side of a position."""
        return ceil((1 if self.mode == "linear" else 2) * self.stretch)


def taps(grid: Grid, extent: int, filter: Filter) -> tuple[Array, Array]:
    """Indices and weights, each [tap, position]. Taps clamp to the axis, and one that never counts is left out."""
    numerators, unit = grid.positions()
    offsets = np.arange(1 - filter.reach, filter.reach + 1)[:, None]
    far = extent + 2 * filter.reach
    indices = np.clip(numerators // unit, -far, far).astype(np.int64) + offsets
    d = np.abs(offsets - (numerators % unit / unit).astype(np.float64)) / float(filter.stretch)
    if filter.mode == "linear":
        weights = np.maximum(0, 1 - d)
    else:  # Keys' kernel, factored so that it is exactly 0 at distances 1 and 2
        a = filter.cubic_a
        weights = np.where(d < 1, (d - 1) * ((a + 2) * d * d - d - 1), np.where(d < 2, a * (d - 1) * (d - 2) ** 2, 0))
    if filter.exclude_outside:
        weights = np.where((indices >= 0) & (indices < extent), weights, 0)
    total = weights.sum(0)
    weights = weights / np.where(total == 0, 1, total)
    used = (weights != 0).any(1) | ~weights.any() & (offsets[:, 0] == 0)
    return np.clip(indices[used], 0, extent - 1), weights[used]
