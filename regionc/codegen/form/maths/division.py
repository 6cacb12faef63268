"""Exact remainders of floats, and division of integers by a constant."""

import numpy as np

from regionc.codegen.form.maths.floats import head, word
from regionc.codegen.form.numbers import Number

_MAX_QUOTIENT = 2.0**26
"""Below this, a quotient times a float32, or times either half of a float64, is exact in float64."""


def fmod(x: Number, y: Number) -> Number:
    size, divisor = abs(x).to(np.float64), abs(y).to(np.float64)
    quotient = (size / divisor).op("trunc")
    if x.dtype == np.float32:
        left = (-quotient).multiply_add(divisor, size)
    else:
        left = (-quotient).multiply_add(divisor - head(divisor), (-quotient).multiply_add(head(divisor), size))
        left = (left + divisor).where(left < 0, left)  # the division was rounded up to a whole number
    is_easy = (quotient < _MAX_QUOTIENT) & (left >= 0)
    return left.to(x.dtype).op("copysign", x).or_library(~is_easy, "fmod", x, y)


def floor_divide_by(x: Number, divisor: int) -> Number:
    """By one unsigned division by a constant, which every compiler turns into a multiplication. `divisor` is not 0."""
    if x.dtype.kind == "u":
        return x / divisor
    if divisor > 0 and divisor.bit_count() == 1:
        return x >> divisor.bit_length() - 1
    # For a negative n, n // d is ~(~n // d).
    if divisor > 0:
        flip = x >> 8 * x.dtype.itemsize - 1
        # The mask changes nothing, but a compiler that knows the top bit is clear needs no fix-up after multiplying.
        dividend = (x ^ flip) & np.iinfo(x.dtype).max
    else:
        flip = x.like(-1).where(x > 0, 0)
        dividend = (x.like(0) - x) ^ flip
    return (word(dividend) / abs(divisor)).bits(x.dtype) ^ flip
