"""Sine, cosine and tangent: |x| = k · π/2 + r, where k is whole and |r| ≤ π/4."""

from math import pi
from typing import NamedTuple

import numpy as np

from regionc.codegen.form.maths.coefficients import COS, QUADRANT, SIN
from regionc.codegen.form.maths.floats import nearest, odd_polynomial, polynomial, word, word_of
from regionc.codegen.form.numbers import Number

_LARGEST = 2.0**24
"""Up to here, k times a short piece of π/2 is exact."""
_NEAREST = 2.0**-57
"""A float64's r that is smaller than this, relative to x, needs more digits of π than the pieces have."""


class _Reduced(NamedTuple):
    quadrant: Number
    """k, in the low bits of a word."""
    sin: Number
    cos: Number
    """Both of r."""
    is_hard: Number
    """The lanes that are left to the C library."""


def _reduced(x: Number) -> _Reduced:
    size = abs(x).to(np.float64)
    k = nearest(size, 2 / pi)
    first, *middle, last = QUADRANT[x.dtype.itemsize]
    rough, is_hard = k.value.multiply_add(-first, size), abs(x) > _LARGEST
    if middle:
        finer = k.value.multiply_add(-middle[0], rough)
        lost = k.value.multiply_add(-middle[0], rough - finer)
        r = finer + k.value.multiply_add(-last, lost)
        is_hard |= abs(r) < size * _NEAREST
    else:
        r = k.value.multiply_add(-last, rough).to(x.dtype)
    square = r * r
    cosine = square.multiply_add(polynomial(square, COS), 1)
    return _Reduced(k.low_bits.to(word(x).dtype), odd_polynomial(r, square, SIN), cosine, is_hard)


def _is_odd(quadrant: Number) -> Number:
    return (quadrant & 1).ne(0)


def _negated_if(x: Number, sign: Number) -> Number:
    """`sign` is a word, of which the top bit counts."""
    return (word(x) ^ (sign & word_of(-0.0, x))).bits(x.dtype)


def sin(x: Number) -> Number:
    quadrant, sine, cosine, is_hard = _reduced(x)
    sign = (quadrant << 8 * x.dtype.itemsize - 2) ^ word(x)
    return _negated_if(cosine.where(_is_odd(quadrant), sine), sign).or_library(is_hard, "sin", x)


def cos(x: Number) -> Number:
    quadrant, sine, cosine, is_hard = _reduced(x)
    sign = (quadrant + 1) << 8 * x.dtype.itemsize - 2
    return _negated_if(sine.where(_is_odd(quadrant), cosine), sign).or_library(is_hard, "cos", x)


def tan(x: Number) -> Number:
    quadrant, sine, cosine, is_hard = _reduced(x)
    is_odd, sign = _is_odd(quadrant), (quadrant << 8 * x.dtype.itemsize - 1) ^ word(x)
    return _negated_if(cosine.where(is_odd, sine) / sine.where(is_odd, cosine), sign).or_library(is_hard, "tan", x)
