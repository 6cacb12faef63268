"""ONNX's elementwise ops and reductions. They are lowered where that saves a pass, and else left to onnxruntime."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from regionc.graph.formula import is_arithmetic
from regionc.graph.tensor import Tensor
from regionc.onnx.lowering import NotLoweredError, Site, lowers
from regionc.onnx.types import dtype_of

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
_REDUCTIONS = {"ReduceSum": "sum", "ReduceMean": "mean", "ReduceProd": "prod", "ReduceMin": "min", "ReduceMax": "max"}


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
    return site.arithmetic(0).clip(*(site.arithmetic(k).reshape(()) if site.has(k) else None for k in (1, 2)))


@lowers("LeakyRelu", optional=True)
def leaky_relu(site: Site) -> Any:
    x = site.arithmetic(0)
    return np.where(x < 0, x * site.attribute("alpha", 0.01), x)


@lowers(*_REDUCTIONS, optional=True)
def reduction(site: Site) -> Any:
    x, axes, name = site.arithmetic(0), site.numbers(1, "axes"), _REDUCTIONS[site.op_type]
    if not axes and site.attribute("noop_with_empty_axes", 0):
        return x
    if x.size == 0:
        raise NotLoweredError("its input is empty")
    return getattr(x, name)(axes or None, keepdims=bool(site.attribute("keepdims", 1))).astype(x.dtype)
