"""ONNX's elementwise ops and reductions. They are lowered where that saves a pass, and else left to onnxruntime."""

from collections.abc import Callable
from functools import reduce
from math import pi, sqrt
from typing import Any

import numpy as np

from regionc.graph.arguments import one_of
from regionc.graph.graph import apply
from regionc.graph.tensor import Tensor
from regionc.ir.operators import identity_of, is_arithmetic
from regionc.ir.types import Array, DType
from regionc.onnx.lowering import NotLoweredError, Site, lowers
from regionc.onnx.types import dtype_of
from regionc.ops.special import Erf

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
    **{"Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Sin": np.sin, "Cos": np.cos},
    "Div": lambda x, y: x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y,  # integers round towards zero
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sum": lambda *operands: reduce(np.add, operands),
    "Mean": lambda *operands: reduce(np.add, operands) / len(operands),
}
"""They compute float16 in float32."""
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceMin": np.min,
    "ReduceMax": np.max,
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(np.square(x.astype(np.promote_types(x.dtype, np.float32))), **how)),
}
_EXTREMES = {"ReduceMin": "min", "ReduceMax": "max"}


def _operands(site: Site) -> list[Tensor]:
    operands = [site.arithmetic(position) for position in range(len(site.inputs))]
    if len({x.dtype for x in operands}) > 1:
        raise NotLoweredError("its operands differ in dtype")
    return operands


@lowers(*_EXACT, optional=True)
def exact_function(site: Site) -> Any:
    return _EXACT[site.op_type](*_operands(site))


@lowers(*_ROUNDING, optional=True)
def rounding_function(site: Site) -> Any:
    operands = map(site.widened, range(len(_operands(site))))
    return site.narrowed(_ROUNDING[site.op_type](*operands))


@lowers("Where", optional=True)
def where(site: Site) -> Any:
    condition, x, y = site.tensors()
    if x.dtype != y.dtype:
        raise NotLoweredError("its operands differ in dtype")
    return np.where(condition, x, y)


@lowers("Cast", optional=True)
def cast(site: Site) -> Tensor:
    target = dtype_of(site.attribute("to"))
    if target is not None and target == site.tensor().dtype:
        return site.tensor()
    if target is None or not is_arithmetic(target):
        raise NotLoweredError("regionc does no arithmetic in the dtype that it gives")
    return site.arithmetic(0).astype(target)


@lowers("Pow", optional=True)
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


@lowers("Mod", optional=True)
def mod(site: Site) -> Any:
    x, y = _operands(site)
    return np.fmod(x, y) if site.attribute("fmod", 0) else x % y


@lowers("BitShift", optional=True)
def bit_shift(site: Site) -> Any:
    x, y = _operands(site)
    return x << y if one_of(site.attribute("direction"), "direction", ["LEFT", "RIGHT"]) == "LEFT" else x >> y


@lowers("Clip", optional=True)
def clip(site: Site) -> Tensor:
    """A bound that is left out is the last finite number, of float32 where the bounds are attributes."""
    x = site.arithmetic(0)
    if site.opset < 11:
        most = float(np.finfo(np.float32).max)
        return x.clip(site.number("min", -most, x.dtype), site.number("max", most, x.dtype))
    defaults = (np.finfo(x.dtype).min, np.finfo(x.dtype).max) if x.dtype.kind == "f" else (None, None)
    return x.clip(*(site.arithmetic(k).reshape(()) if site.has(k) else defaults[k - 1] for k in (1, 2)))


@lowers("LeakyRelu", optional=True)
def leaky_relu(site: Site) -> Any:
    x = site.widened(0)
    return site.narrowed(np.where(x < 0, x * site.number("alpha", 0.01, x.dtype), x))


@lowers("Erf", optional=True)
def erf(site: Site) -> Any:
    return site.narrowed(_erf(site.widened(0)))


@lowers("Gelu", optional=True)
def gelu(site: Site) -> Any:
    x = site.widened(0)
    if one_of(site.attribute("approximate", "none"), "approximate", ["none", "tanh"]) == "tanh":
        return site.narrowed(0.5 * x * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x))))
    return site.narrowed(0.5 * x * (1 + _erf(x * sqrt(0.5))))


def _erf(x: Tensor) -> Tensor:
    if x.dtype != np.float32:
        raise NotLoweredError(f"regionc has no error function in {x.dtype}")
    return apply(Erf(), x)


@lowers(*_REDUCTIONS, optional=True)
def reduction(site: Site) -> Any:
    x = site.arithmetic(0) if site.op_type in _EXTREMES else site.widened(0)
    axes, keepdims = site.numbers(1, "axes"), bool(site.attribute("keepdims", 1))
    axis = tuple(axes or ()) if axes or site.attribute("noop_with_empty_axes", 0) else None
    if x.size == 0:
        shape = np.sum(x, axis=axis, keepdims=keepdims).shape
        return np.broadcast_to(site.graph.constant(_of_nothing(site.op_type, site.tensor().dtype)), shape)
    result = _REDUCTIONS[site.op_type](x, axis=axis, keepdims=keepdims)
    return result if site.op_type in _EXTREMES else site.narrowed(result)


def _of_nothing(op_type: str, dtype: DType) -> Array:
    """The specification leaves the mean undefined, and onnxruntime gives 0."""
    if op_type in _EXTREMES:
        return np.array(identity_of(_EXTREMES[op_type], dtype), dtype)
    return np.array(op_type == "ReduceProd", dtype)
