"""The maths functions that ONNX lacks, or that engines have only for float32. They take float32 and float64."""

from collections.abc import Callable
from math import log, pi
from typing import Any

import numpy as np

from regionc.ir.types import FLOAT32
from regionc.onnx.export.ops.spelling import cast, node

_LARGE = 2.0**30
"""Beyond it, a square no longer changes when 1 is added."""


def _log1p(x: Any) -> Any:
    """The rounding of `1 + x` cancels in the quotient."""
    whole = 1 + x
    return np.where((whole == 1) | (x == np.inf), x, np.log(whole) * (x / (whole - 1)))


def _expm1(x: Any) -> Any:
    """The rounding of the exponential cancels in the quotient."""
    whole = np.exp(x)
    return np.where(whole == 1, x, np.where(abs(x) > 1, whole - 1, (whole - 1) * (x / np.log(whole))))


def _cbrt(x: Any) -> Any:
    """A third is not exact, which one step of Newton's method repairs."""
    size = abs(x)
    root = size ** (1 / 3)
    return np.copysign(np.where((size == 0) | (size == np.inf), size, root + (size / root / root - root) / 3), x)


def _hypot(x: Any, y: Any) -> Any:
    small, large = np.minimum(abs(x), abs(y)), np.maximum(abs(x), abs(y))
    scaled = np.where(large == 0, 0, large * np.sqrt(1 + np.square(small / large)))
    return np.where(np.isinf(x) | np.isinf(y), np.inf, scaled)


def _arctan(x: Any) -> Any:
    """What float32 misses is so small that it is its own tangent."""
    x = np.clip(x, -(_LARGE**2), _LARGE**2)
    rough = cast(np.arctan(cast(x, FLOAT32)), x.dtype)
    sine, cosine = np.sin(rough), np.cos(rough)
    return rough + (x * cosine - sine) / (cosine + x * sine)


def _arctan2(y: Any, x: Any) -> Any:
    slope = np.where(y == 0, np.minimum(abs(x), 0), abs(y / x))
    acute = np.arctan(np.where(np.isinf(x) & np.isinf(y), 1, slope))
    return np.copysign(np.where(np.signbit(x), pi - acute, acute), y)


def _half_exp(x: Any) -> Any:
    """It is finite for as long as the result is."""
    root = np.exp(x / 2)
    return root / 2 * root


def _sinh(x: Any) -> Any:
    grown = np.expm1(abs(x))
    return np.copysign(np.where(abs(x) > log(_LARGE), _half_exp(abs(x)), (grown + grown / (grown + 1)) / 2), x)


def _arcsinh(x: Any) -> Any:
    size = abs(x)
    near = np.log1p(size + size * size / (1 + np.sqrt(1 + size * size)))
    return np.copysign(np.where(size > _LARGE, np.log(size) + log(2), near), x)


def _arccosh(x: Any) -> Any:
    return np.where(x > _LARGE, np.log(x) + log(2), np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1)))


def _arctanh(x: Any) -> Any:
    return np.copysign(np.log1p(2 * abs(x) / (1 - abs(x))) / 2, x)


def _or_in_float64(op_type: str, formula: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: node(op_type, x) if x.dtype == FLOAT32 else formula(x)


MATHS: dict[str, Callable[..., Any]] = {
    "exp2": lambda x: np.power(x.dtype.type(2), x),
    "expm1": _expm1,
    "log2": lambda x: np.log(x) / log(2),
    "log10": lambda x: np.log(x) / log(10),
    "log1p": _log1p,
    "cbrt": _cbrt,
    "hypot": _hypot,
    "arctan2": _arctan2,
    "tan": _or_in_float64("Tan", lambda x: np.sin(x) / np.cos(x)),
    "arcsin": _or_in_float64("Asin", lambda x: np.arctan(x / np.sqrt((1 - x) * (1 + x)))),
    "arccos": _or_in_float64("Acos", lambda x: 2 * np.arctan(np.sqrt((1 - x) / (1 + x)))),
    "arctan": _or_in_float64("Atan", _arctan),
    "sinh": _or_in_float64("Sinh", _sinh),
    "cosh": _or_in_float64("Cosh", lambda x: _half_exp(x) + _half_exp(-x)),
    "arcsinh": _or_in_float64("Asinh", _arcsinh),
    "arccosh": _or_in_float64("Acosh", _arccosh),
    "arctanh": _or_in_float64("Atanh", _arctanh),
}
