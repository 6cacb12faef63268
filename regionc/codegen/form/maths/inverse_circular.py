"""Inverse circular functions: a whole number of right angles, plus or minus a small angle."""

from math import pi

from regionc.codegen.form.maths.coefficients import ARCSIN, ARCTAN, HALF_PI
from regionc.codegen.form.maths.floats import is_negative, odd_polynomial, plus_multiple
from regionc.codegen.form.numbers import Number


def _small_arcsin(x: Number) -> tuple[Number, Number]:
    """Whether |x| ≤ ½, and if so arcsin |x|. If not arccos |x|, which is 2 arcsin √((1 − |x|) / 2)."""
    size = abs(x)
    is_small = size <= 0.5
    square = (x * x).where(is_small, size.multiply_add(-0.5, 0.5))
    root = square.op("sqrt")
    return is_small, odd_polynomial(size.where(is_small, root + root), square, ARCSIN)


def arcsin(x: Number) -> Number:
    is_small, angle = _small_arcsin(x)
    return angle.where(is_small, plus_multiple(-angle, x.like(1), HALF_PI)).op("copysign", x)


def arccos(x: Number) -> Number:
    is_small, angle = _small_arcsin(x)
    signed = angle.op("copysign", x)
    right_angles = x.like(1).where(is_small, x.like(2).where(x < 0, 0))
    return plus_multiple((-signed).where(is_small, signed), right_angles, HALF_PI)


def arctan(x: Number) -> Number:
    size = abs(x)
    is_steep = size > 1
    slope = (x.like(1) / size).where(is_steep, size)
    angle = odd_polynomial(slope, slope * slope, ARCTAN).where(size.ne(1), pi / 4)
    return plus_multiple(-angle, x.like(1), HALF_PI).where(is_steep, angle).op("copysign", x)


def arctan2(y: Number, x: Number) -> Number:
    rise, run = abs(y), abs(x)
    is_steep, is_left = rise > run, is_negative(x)
    slope = run.where(is_steep, rise) / rise.where(is_steep, run)
    diagonal = x.like(0).where(run.eq(0), pi / 4)  # two zeros, or two infinities, have no quotient
    angle = odd_polynomial(slope, slope * slope, ARCTAN).where(rise.ne(run), diagonal)
    right_angles = x.like(1).where(is_steep, x.like(2).where(is_left, 0))
    return plus_multiple((-angle).where(is_steep ^ is_left, angle), right_angles, HALF_PI).op("copysign", y)
