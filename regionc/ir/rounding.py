"""How far a right answer may lie from the exact one."""

from collections.abc import Sequence
from functools import reduce

import attrs
import numpy as np

from regionc.ir.types import Array, DType


@attrs.frozen(eq=False)
class Bounds:
    """The least and the greatest right value of each element of a result, in its dtype."""

    low: Array
    high: Array


def last_place(dtype: DType) -> float:
    """The last place of 1 in the float that ops on `dtype` work in, which is never narrower than float32."""
    return float(np.finfo(np.promote_types(dtype, np.float32)).eps)


def around(exact: Array, error: Array | float, dtype: DType) -> Bounds:
    """What a float64 that is off by at most `error` rounds to. An integer dtype has two answers only near a tie."""
    error = np.where(np.isfinite(exact) & np.isfinite(error), error, 0)
    if dtype.kind == "f":  # among the subnormals, a last place no longer shrinks with the value
        error = error + 2 * np.finfo(np.promote_types(dtype, np.float32)).smallest_subnormal
    return Bounds(rounded(exact - error, dtype), rounded(exact + error, dtype))


def unless_overflowing(bounds: Bounds, exact: Array, magnitudes: Array) -> Bounds:
    """Finite terms whose `magnitudes` add up to more than a float holds may overflow on the way, and give anything."""
    dtype = bounds.low.dtype
    if dtype.kind != "f":
        return bounds
    is_lost = magnitudes > np.finfo(np.promote_types(dtype, np.float32)).max
    is_lost = is_lost & (np.isfinite(magnitudes) | np.isfinite(exact))
    return Bounds(np.where(is_lost, -np.inf, bounds.low), np.where(is_lost, np.inf, bounds.high))


def hull(answers: Sequence[Array]) -> Bounds:
    return Bounds(np.asarray(reduce(np.minimum, answers)), np.asarray(reduce(np.maximum, answers)))


def rounded(exact: Array, dtype: DType) -> Array:
    """The nearest value that a dtype has."""
    if dtype.kind not in "iu":
        return np.asarray(exact).astype(dtype)
    info = np.iinfo(dtype)
    # The greatest 64-bit integer rounds up to a float that no longer fits.
    greatest = info.max if float(info.max) <= info.max else np.nextafter(float(info.max), 0)
    return np.asarray(np.rint(np.clip(exact, float(info.min), float(greatest)))).astype(dtype)
