"""Logarithms: x = 2**k · m, where √½ ≤ m < √2, and log(m) is an odd series in s = (m − 1) / (m + 1)."""

import math

import numpy as np

from regionc.codegen.form.maths.coefficients import LN2, LOG, LOG10_2
from regionc.codegen.form.maths.floats import (
    bias,
    fraction_bits,
    plus_multiple,
    polynomial,
    power_of_two,
    unless_tiny,
    word,
    word_of,
)
from regionc.codegen.form.numbers import Number


def _normal_parts(x: Number, excess: Number) -> tuple[Number, Number, Number]:
    """k − `excess`, m, and the exponent field of 2**k."""
    bits, least = fraction_bits(x), word_of(math.sqrt(0.5), x)
    moved = word(x) + (word_of(1, x) - least)
    field = moved >> bits
    # Set into the fraction of a large float, since few machines convert vectors of 64-bit integers.
    k = (field | word_of(2.0**bits, x)).bits(x.dtype) - (excess + (2.0**bits + bias(x)))
    return k, ((moved & (1 << bits) - 1) + least).bits(x.dtype), field


def parts(x: Number) -> tuple[Number, Number]:
    """k and m, of a positive and finite x."""
    subnormal, bits = x < np.finfo(x.dtype).tiny, fraction_bits(x)
    k, m, _ = _normal_parts((x * 2.0**bits).where(subnormal, x), x.like(bits).where(subnormal, 0))
    return k, m


def _log1p_near_zero(f: Number) -> Number:
    """As 2s = f − s · f, the rounding of s touches only a correction to f."""
    s = f / (f + 2)
    return s.multiply_add((s * s).multiply_add(polynomial(s * s, LOG), -f), f)


def _within_domain(result: Number, x: Number) -> Number:
    """The logarithm of x is `result` if x is positive and finite."""
    return result.where(x < np.inf, x).where(x > 0, x.like(-np.inf).where(x.eq(0), np.nan))


def log(x: Number) -> Number:
    k, m = parts(x)
    return _within_domain(plus_multiple(_log1p_near_zero(m - 1), k, LN2), x)


def log2(x: Number) -> Number:
    k, m = parts(x)
    return _within_domain(_log1p_near_zero(m - 1).multiply_add(math.log2(math.e), k), x)


def log10(x: Number) -> Number:
    k, m = parts(x)
    high, low = LOG10_2[x.dtype.itemsize]
    return _within_domain(k.multiply_add(high, _log1p_near_zero(m - 1).multiply_add(math.log10(math.e), k * low)), x)


def log1p_doubled(x: Number, doublings: Number) -> Number:
    """log((1 + x) · 2**doublings), of an x that is not tiny."""
    total = x + 1
    k, m, field = _normal_parts(total, -doublings)
    lost = x - (total - 1)
    twice_inverse = power_of_two(field.like(2 * bias(x) + 1) - field)  # 2**-k itself may be subnormal
    f = (lost * 0.5).multiply_add(twice_inverse, m - 1)
    return _within_domain(plus_multiple(_log1p_near_zero(f), k, LN2), total)


def log1p(x: Number) -> Number:
    return unless_tiny(log1p_doubled(x, x.like(0)), x)
