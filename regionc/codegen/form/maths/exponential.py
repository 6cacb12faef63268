"""Exponentials: exp(x) = 2**k · exp(r), where k is whole and |r| ≤ ln 2 / 2."""

from math import log

from regionc.codegen.form.maths.coefficients import EXP, EXP2, LN2
from regionc.codegen.form.maths.floats import (
    Whole,
    at_least,
    at_most,
    bias,
    fraction_bits,
    nearest,
    polynomial,
    power_of_two,
    unless_tiny,
)
from regionc.codegen.form.numbers import Number


def reduced(x: Number, offset: int) -> tuple[Whole, Number]:
    """k, with an offset in its low bits, and r."""
    k = nearest(x, 1 / log(2), offset)
    high, low = LN2[x.dtype.itemsize]
    return k, k.value.multiply_add(-low, k.value.multiply_add(-high, x))


def expm1_near_zero(r: Number) -> Number:
    return (r * r).multiply_add(polynomial(r, EXP), r)


def scaled(x: Number, k: Whole) -> Number:
    """x · 2**k, where k is offset by twice the bias. Two factors, as one would leave the normal range at either end."""
    half = k.low_bits >> 1
    return x * power_of_two(half) * power_of_two(k.low_bits - half)


def saturation(x: Number) -> float:
    """2 to this power is infinite with room to spare, and its inverse is 0."""
    return 1.5 * bias(x)


def exp(x: Number) -> Number:
    limit = saturation(x) * log(2)
    k, r = reduced(at_least(at_most(x, limit), -limit), 2 * bias(x))
    return scaled(expm1_near_zero(r) + 1, k)


def exp2(x: Number) -> Number:
    x = at_least(at_most(x, saturation(x)), -saturation(x))
    k = nearest(x, offset=2 * bias(x))
    r = x - k.value
    return scaled(r.multiply_add(polynomial(r, EXP2), 1), k)


def expm1(x: Number) -> Number:
    # Half of the result is computed, as 2**k overflows before the result does.
    near = at_least(at_most(x, (bias(x) + 1.25) * log(2)), -(fraction_bits(x) + 4) * log(2))
    k, r = reduced(near, bias(x) - 1)
    half = power_of_two(k.low_bits)
    return unless_tiny(half.multiply_add(expm1_near_zero(r), half - 0.5) * 2, x)
