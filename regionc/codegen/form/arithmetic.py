"""NumPy's meaning of each ufunc and cast, in terms of the machine's operations, for every renderer."""

from math import factorial, log

import numpy as np

from regionc.codegen.form.numbers import Number
from regionc.ir.types import BOOL, DType

_ON_BOOLS = {"add": "bitwise_or", "maximum": "bitwise_or", "multiply": "bitwise_and", "minimum": "bitwise_and"}


def ufunc(name: str, x: Number, *rest: Number) -> Number:
    if x.dtype == np.float16:  # NumPy too computes in float32 and rounds each result
        result = ufunc(name, *(operand.to(np.float32) for operand in (x, *rest)))
        return result if result.dtype == BOOL else result.to(np.float16)
    if name == "invert":
        return ~x
    if x.dtype == BOOL:
        return x if name == "absolute" else x.op(_ON_BOOLS.get(name, name), *rest)
    if name == "sign":
        return x.like(1).where(
            x > 0, x.like(-1 if x.dtype.kind != "u" else 0).where(x < 0, x.like(0).where(x.eq(0), x))
        )
    return _on_floats(name, x, *rest) if x.dtype.kind == "f" else _on_integers(name, x, *rest)


def _on_integers(name: str, x: Number, *rest: Number) -> Number:
    signed, bits = x.dtype.kind == "i", 8 * x.dtype.itemsize
    if name == "negative":
        return x.like(0) - x
    if name == "absolute":
        return (x.like(0) - x).where(x < 0, x) if signed else x
    (y,) = rest
    if name in ("left_shift", "right_shift"):
        # A count that is negative or too large shifts everything out.
        fits = y.bits(f"u{x.dtype.itemsize}") < bits
        if name == "right_shift" and signed:
            return x >> y.where(fits, bits - 1)
        return x.op(name, y.where(fits, 0)).where(fits, 0)
    if name not in ("floor_divide", "remainder", "fmod"):
        return x.op(name, y)

    # The machine traps on division by 0, and on the lowest integer over -1.
    traps = y.eq(0) | y.eq(-1) if signed else y.eq(0)
    safe = y.where(~traps, 1)
    left = x.op("fmod", safe)
    if name == "fmod":
        return left
    rounds_up = left.ne(0) & ((left ^ y) < 0)
    if name == "remainder":
        return (left + y).where(rounds_up, left)
    return (x / safe - rounds_up.to(x.dtype)).where(~traps, x * y)


def _on_floats(name: str, x: Number, *rest: Number) -> Number:
    if name == "signbit":
        return x.bits(f"i{x.dtype.itemsize}") < 0
    if name in ("minimum", "maximum"):
        # The choice falls on the second operand if either is NaN, so only the first needs a test of its own.
        first, second = (rest[0], x) if rest[0].is_constant else (x, rest[0])
        chosen = first.where(first < second if name == "minimum" else first > second, second)
        return first.where(first.ne(first), chosen)
    if name in ("floor_divide", "remainder"):
        return _floor_division(x, *rest)[name == "remainder"]
    if x.dtype == np.float32 and name in _VECTORISED:
        return _VECTORISED[name](x)
    return x.op(name, *rest)


def _floor_division(x: Number, y: Number) -> tuple[Number, Number]:
    """Python's `divmod`: the quotient is recovered from the exact remainder."""
    left = x.op("fmod", y)
    opposite = left.ne(0) & ((y < 0) ^ (left < 0))
    remainder = (left + y).where(opposite, left).where(left.ne(0), x.like(0).op("copysign", y))
    quotient = (x - left) / y - opposite.to(x.dtype)
    whole = quotient.op("floor")
    whole = (whole + 1).where(quotient - whole > 0.5, whole).where(quotient.ne(0), x.like(0).op("copysign", x / y))
    return whole.where(y.ne(0), x / y), remainder


def _polynomial(x: Number, coefficients: list[float]) -> Number:
    """Constant term first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.op("multiply_add", x, coefficient)
    return total


_LN2_HIGH = 355 / 512  # so short that its multiples are exact
_LN2_LOW = log(2) - _LN2_HIGH


def _exponential_parts(x: Number) -> tuple[Number, Number]:
    """k and p such that exp(x) = 2**k · (1 + p), for a float32 that is finite and within ±104."""
    k = (x * (1 / log(2))).op("rint")
    r = k.op("multiply_add", -_LN2_LOW, k.op("multiply_add", -_LN2_HIGH, x))
    return k.to(np.int32), (r * r).op("multiply_add", _polynomial(r, [1 / factorial(n) for n in range(2, 8)]), r)


def _power_of_two(k: Number) -> Number:
    return ((k + 127) << 23).bits(np.float32)


def _exp(x: Number) -> Number:
    k, p = _exponential_parts(x.where(x < 89, 89).where(x > -104, -104))
    # Two factors, as 2**k alone would leave the normal range at either end.
    return ((p + 1) * _power_of_two(k >> 1) * _power_of_two(k - (k >> 1))).where(x.eq(x), x)


def _tanh(x: Number) -> Number:
    size = x.op("absolute")
    k, p = _exponential_parts(size.where(size < 10, 10) * 2)
    scale = _power_of_two(k)
    expm1 = scale.op("multiply_add", p, scale - 1)
    return (expm1 / (expm1 + 2)).op("copysign", x).where(x.eq(x), x)


def _log(x: Number) -> Number:
    subnormal = x < np.finfo(np.float32).tiny
    raw = (x * 2**23).where(subnormal, x).bits(np.int32)
    exponent = (raw - int(np.float32(0.5**0.5).view(np.int32))) >> 23
    m = (raw - (exponent << 23)).bits(np.float32)  # within a factor of √2 of 1
    s = (m - 1) / (m + 1)
    log_m = (s * s * s).op("multiply_add", _polynomial(s * s, [2 / n for n in (3, 5, 7, 9)]), s + s)
    k = (exponent - 23).where(subnormal, exponent).to(np.float32)
    result = k.op("multiply_add", _LN2_HIGH, k.op("multiply_add", _LN2_LOW, log_m))
    special = x.like(-np.inf).where(x.eq(0), x.like(np.nan).where(x < 0, x))
    return result.where((x > 0) & (x < np.inf), special)


_VECTORISED = {"exp": _exp, "log": _log, "tanh": _tanh}
"""The C library does the other functions, one lane at a time."""


def cast(x: Number, dtype: DType) -> Number:
    if x.dtype == dtype:
        return x
    if x.dtype == np.float16:
        return cast(x.to(np.float32), dtype)
    if dtype == BOOL:
        return x.ne(0)
    if dtype == np.float16:
        return (_rounded_to_odd(x) if x.dtype == np.float64 else x.to(np.float32)).to(dtype)
    if x.dtype.kind != "f" or dtype.kind == "f":
        return x.to(dtype)
    # NumPy leaves a float that is out of range to the machine. This is x86's answer, on every machine.
    wide = np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
    limit = 2.0 ** (8 * wide.itemsize - 1)
    result = x.to(wide).where(x.op("absolute") < limit, -int(limit)).to(dtype)
    return x.to(dtype).where((x >= limit) & (x < 2 * limit), result) if dtype == np.uint64 else result


def _rounded_to_odd(x: Number) -> Number:
    """A float64 as the float32 that rounds to the same float16: if inexact, the neighbour whose last bit is set."""
    nearest = x.to(np.float32)
    back = nearest.to(np.float64)
    towards_zero = nearest.bits(np.int32) - (back.op("absolute") > x.op("absolute")).to(np.int32)
    return (towards_zero | back.ne(x).to(np.int32)).bits(np.float32)
