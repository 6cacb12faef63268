"""Shape arithmetic that passes through floats, as in `int(n / 2)` and `floor(n * 0.5)`.

Floats hold a small integer over a power of two exactly. One division of such a number may round, but never as far as
to an integer. So the integer that comes out at the end is that of exact arithmetic.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import isfinite, lcm
from typing import Any

import attrs
import numpy as np

from regionc.errors import NeedsNumbersError
from regionc.ir.types import DType
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import is_named, maximum

_EXACT = 2**24 - 1
"""float32 holds every integer up to this."""
_MAX_FACTOR = 1 << 10
"""A constant with a larger numerator or denominator would leave too little of that for the sizes."""


@attrs.frozen
class Ratio:
    numerator: int
    denominator: int = 1
    earlier: tuple[int, ...] = ()
    """The numerators that it was computed from. It is right if these and its own are small."""

    def then(self, numerator: int, denominator: int = 1) -> "Ratio":
        return Ratio(numerator, denominator, (*self.earlier, self.numerator))


def computed_in_floats(kind: str, operands: Sequence[Any], dtype: DType) -> Ratio | int:
    """One element of a node's result, which has `dtype`."""
    if dtype not in (np.float32, np.float64, np.int32, np.int64):
        raise NeedsNumbersError(f"it computes in {dtype}")
    x, *others = map(_ratio, operands)
    if kind == "Cast":
        return x if dtype.kind == "f" else _integer(x)
    if kind == "Floor":
        return x.then(x.numerator // x.denominator)
    if kind == "Ceil":
        return x.then(-(-x.numerator // x.denominator))
    if kind not in ("Add", "Sub", "Mul", "Div") or any(each.denominator.bit_count() > 1 for each in (x, *others)):
        raise NeedsNumbersError("its result may be rounded")
    return _combined(kind, x, others[0])


def _combined(kind: str, x: Ratio, y: Ratio) -> Ratio:
    both = attrs.evolve(x, earlier=(*x.earlier, *y.earlier, y.numerator))
    if kind == "Mul":
        return both.then(x.numerator * y.numerator, x.denominator * y.denominator)
    if kind == "Div":
        if is_named(y.numerator) or y.numerator <= 0:
            raise NeedsNumbersError(f"it divides by {y.numerator}")
        return both.then(x.numerator * y.denominator, x.denominator * y.numerator)
    common = lcm(x.denominator, y.denominator)
    first, second = (each.numerator * (common // each.denominator) for each in (x, y))
    return both.then(first + second if kind == "Add" else first - second, common)


def _ratio(value: Any) -> Ratio:
    if not isinstance(value, float):
        return value if isinstance(value, Ratio) else Ratio(value)
    if not isfinite(value) or max(map(abs, Fraction(value).as_integer_ratio())) > _MAX_FACTOR:
        raise NeedsNumbersError(f"arithmetic with {value} may be rounded")
    return Ratio(*value.as_integer_ratio())


def whole(value: Any) -> Any:
    """An element of a formula as an extent. A float must be an integer at every size."""
    if isinstance(value, Ratio) and value.denominator != 1:
        raise NeedsNumbersError(f"({value.numerator}) / {value.denominator} is no integer")
    return _integer(value) if isinstance(value, Ratio) else value


def _integer(x: Ratio) -> int:
    """Rounded towards zero."""
    if not all(assume_at_most(-_EXACT, n) and assume_at_most(n, _EXACT) for n in (*x.earlier, x.numerator)):
        raise NeedsNumbersError("it is too large for a float to hold")
    return maximum(x.numerator, 0) // x.denominator - maximum(-x.numerator, 0) // x.denominator
