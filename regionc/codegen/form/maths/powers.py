"""Powers and roots."""

from math import log
from typing import NamedTuple

import numpy as np

from regionc.codegen.form.maths.coefficients import EXP, FINE_LOG, INVERSE_CBRT, LN2
from regionc.codegen.form.maths.exponential import saturation, scaled
from regionc.codegen.form.maths.floats import at_least, at_most, bias, head, nearest, polynomial, power_of_two
from regionc.codegen.form.maths.logarithm import parts
from regionc.codegen.form.numbers import Number

_MAX_ROUNDED = 0.125
"""How much of y · log(x) may come from terms of single precision. No |y| below 36 exceeds it."""


class _Sum(NamedTuple):
    """A number with more digits than one float has."""

    high: Number
    low: Number


def _fine_log(x: Number) -> tuple[_Sum, Number]:
    """log(x), whose high part is a `head`, and the terms of it that have only single precision."""
    k, m = parts(x)
    f, inverse = m - 1, x.like(1) / (m + 1)
    rough = f * inverse
    s_high = head(rough)
    # What the division f / (2 + f) leaves. Only its last step rounds.
    left = (-s_high).multiply_add(f - head(f), (-s_high).multiply_add(head(f), s_high.multiply_add(-2, f)))
    s_low = left * inverse
    s = s_high + s_low
    series = s * (s * s) * polynomial(rough * rough, FINE_LOG)
    ln2_high, ln2_low = LN2[x.dtype.itemsize]
    rest = k.multiply_add(ln2_low, s_low.multiply_add(2, series))
    high = head(k.multiply_add(ln2_high, s_high + s_high))
    return _Sum(high, s_high.multiply_add(2, k.multiply_add(ln2_high, -high)) + rest), series


def _fine_exp(z: _Sum) -> Number:
    """Only the last addition rounds by much, so that a power which a float can hold comes out exactly."""
    limit = saturation(z.high) * log(2)
    high, low = at_least(at_most(z.high, limit), -limit), z.low.where(abs(z.high) < limit, 0)
    k = nearest(high + low, 1 / log(2), 2 * bias(high))
    ln2_high, ln2_low = LN2[high.dtype.itemsize]
    high, low = k.value.multiply_add(-ln2_high, high), k.value.multiply_add(-ln2_low, low)
    r = high + low
    linear = r + 1
    lost = ((high - r) + low).multiply_add(linear, r - (linear - 1))
    return scaled(linear + (r * r).multiply_add(polynomial(r, EXP), lost), k)


def power(x: Number, y: Number) -> Number:
    """exp(y · log |x|), with the exponent in two floats."""
    size = abs(x)
    (high, low), series = _fine_log(size)
    result = _fine_exp(_Sum(head(y) * high, y.multiply_add(low, (y - head(y)) * high)))
    result = result.where(x.ne(0), x.like(0).where(y > 0, x.like(np.inf).where(y < 0, 1)))
    is_whole, half = y.op("rint").eq(y), y * 0.5
    sign = x.like(1).op("copysign", x).where(half.op("rint").ne(half), 1)
    result *= sign.where(is_whole, x.like(np.nan).where(x < 0, 1))
    is_easy = (abs(y * series) < _MAX_ROUNDED) & (size < np.inf)  # and so y is finite
    return result.or_library(~is_easy, "power", x, y)


def cbrt(x: Number) -> Number:
    """|x| = 8**q · a. Newton's steps start from a's inverse cube root, and so need no division."""
    size = abs(x)
    k, m = parts(size)
    q = nearest(k, 1 / 3, bias(x))
    left = q.value.multiply_add(-3, k)

    def by_left(step: float) -> Number:
        return x.like(step).where(left > 0, x.like(1 / step).where(left < 0, 1))

    a, inverse = m * by_left(2), polynomial(m, INVERSE_CBRT) * by_left(2 ** (-1 / 3))
    if x.dtype == np.float64:
        error = (a * inverse).multiply_add(inverse * inverse, -1)
        inverse = (inverse * (-1 / 3)).multiply_add(error, inverse)
    root = a * (inverse * inverse)
    root = (root * root).multiply_add(root, -a).multiply_add(inverse * inverse * (-1 / 3), root)
    return (root * power_of_two(q.low_bits)).op("copysign", x).where((size > 0) & (size < np.inf), x)


def hypot(x: Number, y: Number) -> Number:
    """Very large and very small sides are scaled, so that their squares stay normal."""
    x, y = abs(x), abs(y)
    longer, shorter = x.where(x > y, y), y.where(x > y, x)
    edge, step = 2.0 ** (bias(x) // 3), 2.0 ** (bias(x) * 3 // 4)

    def scale(factor: float) -> Number:
        return x.like(1 / factor).where(longer > edge, x.like(factor).where(longer < 1 / edge, 1))

    longer_side, shorter_side = longer * scale(step), shorter * scale(step)
    length = longer_side.multiply_add(longer_side, shorter_side * shorter_side).op("sqrt") * scale(1 / step)
    return length.where(x.ne(np.inf) & y.ne(np.inf), np.inf)
