"""Polynomials, and the parts of a float."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from regionc.codegen.form.numbers import Number

_SPLIT_FROM = 8
"""A polynomial of so many terms is evaluated as two, which the processor overlaps."""


def fraction_bits(x: Number) -> int:
    return int(np.finfo(x.dtype).nmant)


def bias(x: Number) -> int:
    """Of the exponent field. It is also the greatest exponent."""
    return int(np.finfo(x.dtype).maxexp) - 1


def word(x: Number) -> Number:
    return x.bits(f"u{x.dtype.itemsize}")


def word_of(value: float, like: Number) -> int:
    return int(np.array(value, like.dtype).view(f"u{like.dtype.itemsize}"))


def is_negative(x: Number) -> Number:
    """By the sign bit, so -0 is."""
    return x.bits(f"i{x.dtype.itemsize}") < 0


def at_most(x: Number, limit: float) -> Number:
    """NaN stays."""
    return x.like(limit).where(x > limit, x)


def at_least(x: Number, limit: float) -> Number:
    """NaN stays."""
    return x.like(limit).where(x < limit, x)


def unless_tiny(result: Number, x: Number) -> Number:
    """For a function that is x + O(x²). It keeps subnormals and the sign of zero."""
    return x.where(abs(x) < 2.0 ** -(fraction_bits(x) + 2), result)


def head(x: Number) -> Number:
    """The leading half of a float's digits. The product of two heads is exact, as is that of a head and a rest."""
    dropped = fraction_bits(x) // 2 + 1
    return (word(x) & (1 << 8 * x.dtype.itemsize) - (1 << dropped)).bits(x.dtype)


def power_of_two(field: Number) -> Number:
    """The float whose exponent field is the low bits of a word."""
    dtype = np.dtype(f"f{field.dtype.itemsize}")
    return (field << np.finfo(dtype).nmant).bits(dtype)


class Whole(NamedTuple):
    """A whole number as a float, and in the low bits of a word, where an offset has been added to it."""

    value: Number
    low_bits: Number


def nearest(x: Number, factor: float = 1, offset: int = 0) -> Whole:
    """x · factor, rounded by adding a number whose last place is 1. Every machine can do that on vectors."""
    shift = 1.5 * 2 ** fraction_bits(x) + offset
    shifted = x + shift if factor == 1 else x.multiply_add(factor, shift)
    return Whole(shifted - shift, word(shifted))


def horner(x: Number, coefficients: Sequence[float]) -> Number:
    """Constant term first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.multiply_add(x, coefficient)
    return total


def polynomial(x: Number, table: Mapping[int, Sequence[float]]) -> Number:
    coefficients = table[x.dtype.itemsize]
    if len(coefficients) < _SPLIT_FROM:
        return horner(x, coefficients)
    # The two largest terms come last, so that the rounding of the others is scaled down.
    constant, linear, *rest = coefficients
    higher = horner(x * x, rest[1::2]).multiply_add(x, horner(x * x, rest[::2]))
    return higher.multiply_add(x, linear).multiply_add(x, constant)


def odd_polynomial(x: Number, square: Number, table: Mapping[int, Sequence[float]]) -> Number:
    """x + x³ P(x²)."""
    return (x * square).multiply_add(polynomial(square, table), x)


def plus_multiple(x: Number, k: Number, pieces: Mapping[int, Sequence[float]]) -> Number:
    """x + k · c, for a constant in two pieces."""
    high, low = pieces[x.dtype.itemsize]
    return k.multiply_add(high, k.multiply_add(low, x))
