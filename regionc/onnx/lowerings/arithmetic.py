"""ONNX's elementwise ops. They are lowered where that saves a pass, and else left to onnxruntime."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from regionc.graph.arguments import one_of
from regionc.graph.tensor import Tensor
from regionc.ir.operators import is_arithmetic
from regionc.onnx.lowering import NotLoweredError, Placement, Site, lowers
from regionc.onnx.types import dtype_of

_EXACT: dict[str, Callable[..., Any]] = {
    **{"Neg": np.negative, "Abs": np.absolute, "Sign": np.sign, "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint},
    **{"Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal, "IsNaN": np.isnan},
    **{"Greater": np.greater, "GreaterOrEqual": np.greater_equal},
    **{"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Not": np.logical_not},
    **{"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor, "BitwiseNot": np.invert},
    "Relu": lambda x: np.maximum(x, 0),
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Max": lambda *operands: reduce(np.maximum, operands),
}
"""They round nothing, and see float16 as it is."""
_ROUNDING: dict[str, Callable[..., Any]] = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Reciprocal": np.reciprocal, "Sqrt": np.sqrt},
    **{"Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Sin": np.sin, "Cos": np.cos, "Tan": np.tan},
    **{"Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan, "Log1p": np.log1p, "Expm1": np.expm1},
    **{"Sinh": np.sinh, "Cosh": np.cosh, "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh},
    "Div": lambda x, y: x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y,  # integers round towards zero
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sum": lambda *operands: reduce(np.add, operands),
    "Mean": lambda *operands: reduce(np.add, operands) / len(operands),
}
"""They compute float16 in float32."""


@lowers(*_EXACT, placement=Placement.OPTIONAL)
def exact_function(site: Site) -> Any:
    return _EXACT[site.op_type](*site.all_arithmetic())


@lowers(*_ROUNDING, placement=Placement.OPTIONAL)
def rounding_function(site: Site) -> Any:
    return site.narrowed(_ROUNDING[site.op_type](*site.all_widened()))


@lowers("Where", placement=Placement.OPTIONAL)
def where(site: Site) -> Any:
    condition, x, y = site.tensors()
    if x.dtype != y.dtype:
        raise NotLoweredError("its operands differ in dtype")
    if site.is_unrounded(1) or site.is_unrounded(2):
        return site.narrowed(np.where(condition, site.widened(1), site.widened(2)), x.dtype)
    return np.where(condition, x, y)


@lowers("Cast", "CastLike", placement=Placement.OPTIONAL)
def cast(site: Site) -> Any:
    target = dtype_of(site.attribute("to")) if site.op_type == "Cast" else site.dtype(1)
    if target is not None and target == site.tensor().dtype:
        return site.narrowed(site.widened(0)) if site.is_unrounded(0) else site.tensor()
    if target is None or not is_arithmetic(target):
        raise NotLoweredError("regionc does no arithmetic in the dtype that it gives")
    return site.arithmetic(0).astype(target)


@lowers("Pow", placement=Placement.OPTIONAL)
def power(site: Site) -> Any:
    """The operands may differ in dtype. The power is taken in one that holds both, and has the base's."""
    x, y = site.widened(0), site.widened(1)
    if x.dtype.kind != "f" and y.dtype.kind != "f":
        return _integer_power(x, y)
    known = site.operand(1)
    with np.errstate(over="ignore"):
        fits = x.dtype.kind == "f" and isinstance(known, np.ndarray) and np.array_equal(known.astype(x.dtype), known)
    dtype = x.dtype if fits else np.promote_types(x.dtype, y.dtype)
    return site.narrowed(x.astype(dtype) ** y.astype(dtype))


def _integer_power(x: Any, y: Any) -> Any:
    """It wraps. With a negative exponent it rounds towards zero, which leaves only the powers of 1 and −1."""
    magnitude = np.absolute(y).astype(f"u{y.dtype.itemsize}")
    wrapped = (x.astype(np.uint64) ** magnitude).astype(x.dtype)
    return np.where((y < 0) & (np.absolute(x) != 1), np.zeros((), x.dtype), wrapped)


@lowers("Mod", placement=Placement.OPTIONAL)
def mod(site: Site) -> Any:
    x, y = site.all_arithmetic()
    return np.fmod(x, y) if site.attribute("fmod", 0) else x % y


@lowers("BitShift", placement=Placement.OPTIONAL)
def bit_shift(site: Site) -> Any:
    x, y = site.all_arithmetic()
    return x << y if one_of(site.attribute("direction"), "direction", ["LEFT", "RIGHT"]) == "LEFT" else x >> y


@lowers("Clip", placement=Placement.OPTIONAL)
def clip(site: Site) -> Tensor:
    """A bound that is left out is the last finite number, of float32 where the bounds are attributes."""
    x = site.arithmetic(0)
    if site.opset < 11:
        most = float(np.finfo(np.float32).max)
        return x.clip(site.number("min", -most, x.dtype), site.number("max", most, x.dtype))
    defaults = (np.finfo(x.dtype).min, np.finfo(x.dtype).max) if x.dtype.kind == "f" else (None, None)
    return x.clip(*(site.arithmetic(k).reshape(()) if site.has(k) else defaults[k - 1] for k in (1, 2)))


@lowers("IsInf", placement=Placement.OPTIONAL)
def is_inf(site: Site) -> Any:
    x = site.arithmetic(0)
    above = (x == np.inf) & bool(site.attribute("detect_positive", 1))
    below = (x == -np.inf) & bool(site.attribute("detect_negative", 1))
    return above | below
