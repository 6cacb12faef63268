"""ONNX's elementwise ops and reductions. They are lowered where that saves a pass, and else left to onnxruntime."""

from collections.abc import Callable
from functools import reduce
from math import pi, sqrt
from typing import Any

import numpy as np

from regionc.graph.formula import is_arithmetic
from regionc.graph.graph import apply
from regionc.graph.tensor import Tensor
from regionc.onnx.lowering import NotLoweredError, Site, lowers
from regionc.onnx.types import dtype_of
from regionc.ops.special import Erf

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative, "Abs": np.absolute},
    **{"Sqrt": np.sqrt, "Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Reciprocal": np.reciprocal},
    **{"Sin": np.sin, "Cos": np.cos, "Sign": np.sign, "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint},
    **{"Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal, "IsNaN": np.isnan},
    **{"Greater": np.greater, "GreaterOrEqual": np.greater_equal, "Where": np.where},
    **{"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Not": np.logical_not},
    **{"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor, "BitwiseNot": np.invert},
    "Div": lambda x, y: x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y,  # integers round towards zero
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Max": lambda *operands: reduce(np.maximum, operands),
    "Sum": lambda *operands: reduce(np.add, operands),
    "Mean": lambda *operands: reduce(np.add, operands) / len(operands),
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceMin": np.min,
    "ReduceMax": np.max,
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(np.square(x.astype(np.promote_types(x.dtype, np.float32))), **how)),
}


def _operands(site: Site) -> list[Tensor]:
    return [site.arithmetic(position) for position in range(len(site.inputs))]


@lowers(*_FUNCTIONS, optional=True)
def function(site: Site) -> Any:
    operands = _operands(site)
    if len({x.dtype for x in operands[site.op_type == "Where" :]}) > 1:
        raise NotLoweredError("its operands differ in dtype")
    return _FUNCTIONS[site.op_type](*operands)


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
    x, y = _operands(site)
    if x.dtype.kind != "f":
        raise NotLoweredError("its base is an integer")
    return x ** y.astype(x.dtype)


@lowers("Mod", optional=True)
def mod(site: Site) -> Any:
    x, y = _operands(site)
    return np.fmod(x, y) if site.attribute("fmod", 0) else x % y


@lowers("BitShift", optional=True)
def bit_shift(site: Site) -> Any:
    x, y = _operands(site)
    return x << y if site.attribute("direction") == "LEFT" else x >> y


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
    x = site.arithmetic(0)
    return np.where(x < 0, x * site.attribute("alpha", 0.01), x)


@lowers("Erf", optional=True)
def erf(site: Site) -> Tensor:
    return _erf(site.tensor())


@lowers("Gelu", optional=True)
def gelu(site: Site) -> Any:
    x = site.arithmetic(0)
    if site.attribute("approximate") == "tanh":
        return 0.5 * x * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + _erf(x * sqrt(0.5)))


def _erf(x: Tensor) -> Tensor:
    if x.dtype not in (np.float16, np.float32):
        raise NotLoweredError(f"regionc has no error function in {x.dtype}")
    return apply(Erf(), x)


@lowers(*_REDUCTIONS, optional=True)
def reduction(site: Site) -> Any:
    x, axes = site.arithmetic(0), site.numbers(1, "axes")
    if x.size == 0:
        raise NotLoweredError("its input is empty")
    axis = tuple(axes or ()) if axes or site.attribute("noop_with_empty_axes", 0) else None
    return _REDUCTIONS[site.op_type](x, axis=axis, keepdims=bool(site.attribute("keepdims", 1))).astype(x.dtype)
