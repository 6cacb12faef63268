"""Elementwise functions that are short formulas of others."""

from collections.abc import Callable
from math import log, pi
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.dispatch import implements
from regionc.ir.types import DType
from regionc.ops.elementwise import loop_of, require_arithmetic
from regionc.ops.operands import array_of
from regionc.ops.reshape import operand_of


def _as_ufunc(ufunc: np.ufunc) -> Callable[[Callable[..., Any]], None]:
    """Register a formula. Its operands have the dtypes of NumPy's loop, with float32 in place of float16."""

    def register(formula: Callable[..., Any]) -> None:
        def trace(*operands: Any, dtype: Any = None, casting: Any = "same_kind") -> Any:
            loop = loop_of(ufunc, list(map(operand_of, operands)), dtype, casting)
            require_arithmetic(*loop)
            with np.errstate(all="ignore"):
                returned = formula(*map(_working, operands, loop))
            if ufunc.nout == 1:
                return returned.astype(loop[-1])
            return tuple(result.astype(dtype) for result, dtype in zip(returned, loop[ufunc.nin :], strict=True))

        implements(ufunc)(trace)

    return register


def _working(operand: Any, dtype: DType) -> Any:
    value = np.asarray(operand, dtype) if type(operand) is int else array_of(operand).astype(dtype)
    return value.astype(np.float32) if dtype == np.float16 else value


@_as_ufunc(np.heaviside)
def _heaviside(x: Any, at_zero: Any) -> Any:
    return np.where(x == 0, at_zero, np.maximum(np.sign(x), 0))


def _gap(x: Any, y: Any) -> Any:
    """Equal infinities are no distance apart."""
    return np.where(x == y, 0, abs(x - y))


@_as_ufunc(np.logaddexp)
def _logaddexp(x: Any, y: Any) -> Any:
    return np.maximum(x, y) + np.log1p(np.exp(-_gap(x, y)))


@_as_ufunc(np.logaddexp2)
def _logaddexp2(x: Any, y: Any) -> Any:
    return np.maximum(x, y) + np.log1p(np.exp2(-_gap(x, y))) / log(2)


@_as_ufunc(np.modf)
def _modf(x: Any) -> tuple[Any, Any]:
    whole = np.trunc(x)
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


@_as_ufunc(np.bitwise_count)
def _bitwise_count(x: Any) -> Any:
    """Neighbouring counts are added in fields of 2, 4 and 8 bits, and then a multiplication adds the bytes."""
    if x.dtype.kind not in "iu":
        raise ShapeError(f"expected integers, got {x.dtype}")
    bits, ones = abs(x).astype(f"u{x.itemsize}"), (256**x.itemsize - 1) // 255
    bits = bits - (bits >> 1 & 0x55 * ones)
    bits = (bits & 0x33 * ones) + (bits >> 2 & 0x33 * ones)
    return (bits + (bits >> 4) & 0x0F * ones) * ones >> 8 * (x.itemsize - 1)


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = pi * x
    return np.where(angle == 0, 1, np.sin(angle) / angle)


@implements(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)
