"""The hyperbolic functions and their inverses, from exponentials and logarithms in forms that do not cancel."""

from math import log

import numpy as np

from regionc.codegen.form.maths.coefficients import EXP
from regionc.codegen.form.maths.exponential import expm1_near_zero, reduced
from regionc.codegen.form.maths.floats import (
    at_most,
    bias,
    fraction_bits,
    horner,
    power_of_two,
    unless_tiny,
    word,
    word_of,
)
from regionc.codegen.form.maths.logarithm import log1p_doubled
from regionc.codegen.form.numbers import Number


def _sum_of_exponentials(size: Number, sign: int) -> Number:
    """(exp(size) + sign · exp(−size)) / 2, by the addition theorem for k · ln 2 + r."""
    # Half of the result is computed, as 2**(k − 1) overflows before the result does.
    k, r = reduced(at_most(size, (bias(size) + 2.25) * log(2)), bias(size) - 2)
    rising = power_of_two(k.low_bits)
    bounded = word(at_most(rising, 2.0 ** fraction_bits(size) * 4))  # from here on the other term is lost in rounding
    falling = (bounded.like(2 * word_of(0.25, size)) - bounded).bits(size.dtype) * sign
    coefficients, square = EXP[size.dtype.itemsize], r * r
    cosh_less_one = square * horner(square, coefficients[::2])
    sinh_r = (r * square).multiply_add(horner(square, coefficients[1::2]), r)
    at_k, slope = rising + falling, rising - falling
    return (slope.multiply_add(sinh_r, at_k * cosh_less_one) + at_k) * 2


def sinh(x: Number) -> Number:
    return unless_tiny(_sum_of_exponentials(abs(x), -1).op("copysign", x), x)


def cosh(x: Number) -> Number:
    return _sum_of_exponentials(abs(x), 1)


def tanh(x: Number) -> Number:
    k, r = reduced(at_most(abs(x) * 2, (fraction_bits(x) + 5) * log(2)), bias(x))
    scale = power_of_two(k.low_bits)
    expm1 = scale.multiply_add(expm1_near_zero(r), scale - 1)
    return (expm1 / (expm1 + 2)).op("copysign", x)


def _log1p_or_log_twice(near: Number, x: Number) -> Number:
    """log(1 + near), which is log(2x) for an x so large that `near` may have overflowed."""
    is_large = x > 2.0 ** fraction_bits(x)
    return log1p_doubled(x.where(is_large, near), x.like(1).where(is_large, 0))


def arcsinh(x: Number) -> Number:
    size, square = abs(x), x * x
    near = size + square / ((square + 1).op("sqrt") + 1)
    return unless_tiny(_log1p_or_log_twice(near, size).op("copysign", x), x)


def arccosh(x: Number) -> Number:
    above = x - 1
    near = above + above.multiply_add(above, above + above).op("sqrt")
    return _log1p_or_log_twice(near, x).where(x >= 1, np.nan)


def arctanh(x: Number) -> Number:
    size = abs(x)
    twice = log1p_doubled((size + size) / (x.like(1) - size), x.like(0))
    return unless_tiny((twice * 0.5).op("copysign", x), x)
