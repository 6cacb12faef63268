"""NumPy's meaning of each ufunc and cast, in terms of the machine's operations, for every renderer."""

import numpy as np

from regionc.codegen.form.kernel import Constant, Var
from regionc.codegen.form.maths import FUNCTIONS
from regionc.codegen.form.maths.division import floor_divide_by, fmod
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
    if divisor := y.known:
        if name == "fmod":
            return x.like(0) if divisor == -1 else x.op(name, y)
        quotient = floor_divide_by(x, int(divisor))
        return quotient if name == "floor_divide" else x - quotient * y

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
    if name == "fmod":
        return fmod(x, *rest)
    return FUNCTIONS[name](x, *rest) if name in FUNCTIONS else x.op(name, *rest)


def _floor_division(x: Number, y: Number) -> tuple[Number, Number]:
    """Python's `divmod`: the quotient is recovered from the exact remainder."""
    left = fmod(x, y)
    opposite = left.ne(0) & ((y < 0) ^ (left < 0))
    remainder = (left + y).where(opposite, left).where(left.ne(0), x.like(0).op("copysign", y))
    quotient = (x - left) / y - opposite.to(x.dtype)
    whole = quotient.op("floor")
    whole = (whole + 1).where(quotient - whole > 0.5, whole).where(quotient.ne(0), x.like(0).op("copysign", x / y))
    return whole.where(y.ne(0), x / y), remainder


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
    limit = _limit(wide)
    result = x.to(wide).where(x.op("absolute") < limit, -int(limit)).to(dtype)
    return x.to(dtype).where((x >= limit) & (x < 2 * limit), result) if dtype == np.uint64 else result


def _limit(signed: DType) -> float:
    return 2.0 ** (8 * signed.itemsize - 1)


def truncated_operand(var: Var) -> Var | None:
    """The float of which this is the `cast` to int32 or int64, if it is one."""
    if var.op != "where" or var.dtype not in (np.int32, np.int64):
        return None
    fits, converted, otherwise = var.args
    if (fits.op, converted.op) != ("less", "convert") or fits.args[0].op != "absolute":
        return None
    (size, bound), limit = fits.args, _limit(var.dtype)
    is_cast = size.args == converted.args and _is_all(bound, limit) and _is_all(otherwise, -int(limit))
    return converted.args[0] if is_cast else None


def _is_all(var: Var, value: float) -> bool:
    return isinstance(var, Constant) and bool((var.values == value).all())


def _rounded_to_odd(x: Number) -> Number:
    """A float64 as the float32 that rounds to the same float16: if inexact, the neighbour whose last bit is set."""
    nearest = x.to(np.float32)
    back = nearest.to(np.float64)
    towards_zero = nearest.bits(np.int32) - (back.op("absolute") > x.op("absolute")).to(np.int32)
    return (towards_zero | back.ne(x).to(np.int32)).bits(np.float32)
