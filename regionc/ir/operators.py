"""The operators that terms apply, and the dtypes that they take."""

from collections.abc import Sequence

import numpy as np

from regionc.ir.types import BOOL, Array, DType

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
TRANSCENDENTALS = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "power", "hypot", "arctan2"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
UFUNCS = frozenset(
    (
        *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "negative", "absolute"),
        *("minimum", "maximum", "sign", "copysign", "sqrt", "floor", "ceil", "trunc", "rint", "signbit"),
        *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
        *COMPARISONS,
        *TRANSCENDENTALS,
    )
)
REDUCTIONS = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}
"""Each reduction, and the ufunc that it folds with."""
PARTS = ("real", "imag")
RECASTS = frozenset({*PARTS, "complex", "bitcast"})
"""They keep every bit: a part of a complex number, one from its parts, and a number as another of its size."""
SUM_RUN = 64
"""An executor adds at most this many floats one after another, so that a sum's error does not grow with its length."""


def is_arithmetic(dtype: DType) -> bool:
    return dtype.kind in "biu" or dtype in (np.float16, np.float32, np.float64)


def part_dtype(dtype: DType) -> DType | None:
    """That of the parts of complex64 or complex128."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" and dtype.itemsize <= 16 else None


def can_recast(op: str, operands: Sequence[DType], result: DType) -> bool:
    if op == "complex":
        return (floats := part_dtype(result)) is not None and list(operands) == [floats, floats]
    if len(operands) != 1:
        return False
    if op in PARTS:
        return (floats := part_dtype(operands[0])) is not None and floats == result
    are_numbers = all(is_arithmetic(dtype) and dtype != BOOL for dtype in (*operands, result))
    return are_numbers and operands[0].itemsize == result.itemsize


def result_dtype(ufunc: str, operands: Sequence[DType]) -> DType | None:
    """What a ufunc gives on operands of one arithmetic dtype; None if it has no loop for exactly that."""
    function, first = getattr(np, ufunc), operands[0]
    if len(operands) != function.nin or not is_arithmetic(first) or any(dtype != first for dtype in operands):
        return None
    try:
        *inputs, output = function.resolve_dtypes((*operands, None))
    except TypeError:
        return None
    if (ufunc in TRANSCENDENTALS or ufunc in ("floor", "ceil", "trunc")) and first.kind != "f":
        return None
    return np.dtype(output) if inputs == list(operands) else None


def identity_of(reduction: str, dtype: DType) -> Array:
    """The value that a reduction starts from."""
    if reduction in ("sum", "prod"):
        return np.array(reduction == "prod", dtype)
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).max if reduction == "min" else np.iinfo(dtype).min, dtype)
    return np.array(reduction == "min" if dtype == BOOL else np.inf if reduction == "min" else -np.inf, dtype)
