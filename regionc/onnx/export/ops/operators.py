"""The operators of terms, with NumPy's meaning. The operands of each have one dtype."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from regionc.graph.graph import known_value
from regionc.ir.operators import COMPARISONS
from regionc.ir.types import BOOL, INT64
from regionc.onnx.export.draft import NotWrittenError
from regionc.onnx.export.ops.maths import MATHS
from regionc.onnx.export.ops.spelling import cast, node, ordered, working

_ARITHMETIC = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "minimum": "Min", "maximum": "Max"}
_OF_FLOATS = _ARITHMETIC | {
    **{"divide": "Div", "negative": "Neg", "absolute": "Abs", "sqrt": "Sqrt", "floor": "Floor", "ceil": "Ceil"},
    **{"rint": "Round", "exp": "Exp", "log": "Log", "sin": "Sin", "cos": "Cos", "tanh": "Tanh", "power": "Pow"},
}
_OF_INTEGERS = _ARITHMETIC | {"bitwise_and": "BitwiseAnd", "bitwise_or": "BitwiseOr", "bitwise_xor": "BitwiseXor"}
_OF_BOOLS = {
    **dict.fromkeys(["add", "maximum", "bitwise_or"], "Or"),
    **dict.fromkeys(["multiply", "minimum", "bitwise_and"], "And"),
    **{"bitwise_xor": "Xor", "invert": "Not"},
}
_RELATIONS = {
    **{"equal": "Equal", "less": "Less", "greater": "Greater"},
    **{"less_equal": "LessOrEqual", "greater_equal": "GreaterOrEqual"},
}
_WRAPPING = {"add", "subtract", "multiply", "negative", "invert", "bitwise_and", "bitwise_or", "bitwise_xor"}
"""They give the same bits whatever the sign of their dtype."""


def applied(name: str, *operands: Any) -> Any:
    """`where`, or one of `UFUNCS`."""
    dtype = operands[-1].dtype
    if name == "where":
        return _where(*operands)
    if name in COMPARISONS:
        return _compared(name, *operands)
    if dtype == BOOL and name in _OF_BOOLS:
        return node(_OF_BOOLS[name], *operands)
    if dtype.kind == "f" and name in _OF_FLOATS:
        return node(_OF_FLOATS[name], *operands)
    wide = dtype if dtype == np.uint64 and name not in _WRAPPING else working(dtype)
    rule = (_FLOAT_RULES if dtype.kind == "f" else _INTEGER_RULES)[name]
    return cast(rule(*(cast(x, wide) for x in operands)), BOOL if name == "signbit" else dtype)


def _where(condition: Any, x: Any, y: Any) -> Any:
    if x.dtype == BOOL:
        return (condition & x) | (~condition & y)
    if x.dtype.kind not in "iuf":
        raise NotWrittenError(f"ONNX cannot choose among {x.dtype} elements")
    wide = x.dtype if x.dtype.kind == "f" or x.dtype == np.uint8 else working(x.dtype)
    return cast(node("Where", condition, cast(x, wide), cast(y, wide)), x.dtype)


def _compared(name: str, x: Any, y: Any) -> Any:
    if name == "not_equal":
        return ~_compared("equal", x, y)
    return node(_RELATIONS[name], ordered(x), ordered(y), dtype=BOOL)


def _is_positive(x: Any) -> bool:
    """Whether that is known of every element."""
    value = known_value(x)
    return value is not None and bool((value > 0).all())


def _divisor(y: Any) -> Any:
    """1 in place of those that would stop the engine: 0, and the −1 by which the least integer overflows."""
    if _is_positive(y):
        return y
    return np.where((y == 0) | (y == -1), 1, y)


def _integer_floor_divide(x: Any, y: Any) -> Any:
    divisor = _divisor(y)
    quotient = node("Div", x, divisor)
    if x.dtype.kind == "i":  # Div rounds towards 0
        rest = x - quotient * divisor
        quotient = quotient - (rest < 0 if _is_positive(y) else (rest != 0) & ((rest < 0) != (y < 0)))
    return quotient if _is_positive(y) else np.where(y == 0, 0, np.where(y == -1, -x, quotient))


def _integer_fmod(x: Any, y: Any) -> Any:
    return x - node("Div", x, divisor := _divisor(y)) * divisor


def _shifted(direction: str, x: Any, count: Any) -> Any:
    """With zeros coming in. ONNX shifts only unsigned integers, and by less than their width."""
    bits, value = 8 * x.dtype.itemsize, known_value(count)
    shift = partial(node, "BitShift", cast(x, f"u{x.dtype.itemsize}"), direction=direction)
    if value is not None and ((value >= 0) & (value < bits)).all():
        return cast(shift(cast(count, f"u{x.dtype.itemsize}")), x.dtype)
    fits = (count >= 0) & (count < bits)
    return np.where(fits, cast(shift(cast(np.where(fits, count, 0), f"u{x.dtype.itemsize}")), x.dtype), 0)


def _right_shift(x: Any, count: Any) -> Any:
    if x.dtype.kind == "u":
        return _shifted("RIGHT", x, count)
    shifted = _shifted("RIGHT", np.where(is_negative := x < 0, ~x, x), count)
    return np.where(is_negative, ~shifted, shifted)


def _is_one_short(rest: Any, y: Any) -> Any:
    """Whether a remainder with the dividend's sign lacks the divisor's."""
    return (rest != 0) & ((rest < 0) != (y < 0))


def _remainder(x: Any, y: Any) -> Any:
    rest = np.fmod(x, y)
    return np.where(_is_one_short(rest, y), rest + y, rest)


def _floor_divide(x: Any, y: Any) -> Any:
    """The quotient that goes with `_remainder`, which the floor of a rounded quotient need not be."""
    rest = np.fmod(x, y)
    nearly_whole = (x - rest) / y - _is_one_short(rest, y)
    floor = np.floor(nearly_whole)
    return np.where(y == 0, x / y, floor + (nearly_whole - floor > 0.5))


_INTEGER_RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(node, op_type) for name, op_type in _OF_INTEGERS.items()},
    "minimum": lambda x, y: np.where(x < y, x, y) if x.dtype.itemsize == INT64.itemsize else node("Min", x, y),
    "maximum": lambda x, y: np.where(x > y, x, y) if x.dtype.itemsize == INT64.itemsize else node("Max", x, y),
    "negative": partial(node, "Neg"),
    "invert": lambda x: -1 - x,
    "absolute": lambda x: x if x.dtype.kind == "u" else node("Abs", x),
    "sign": lambda x: cast(x > 0, x.dtype) - cast(x < 0, x.dtype),
    "floor_divide": _integer_floor_divide,
    "remainder": lambda x, y: node("Mod", x, _divisor(y)),
    "fmod": _integer_fmod,
    "left_shift": partial(_shifted, "LEFT"),
    "right_shift": _right_shift,
}
_FLOAT_RULES: dict[str, Callable[..., Any]] = {
    **MATHS,
    "sign": lambda x: np.where(np.isnan(x), x, node("Sign", x)),
    "signbit": lambda x: (x < 0) | (1 / x < 0),
    "copysign": lambda x, y: abs(x) * np.where(np.signbit(y), x.dtype.type(-1), x.dtype.type(1)),
    "trunc": lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
    "fmod": partial(node, "Mod", fmod=1),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
}
