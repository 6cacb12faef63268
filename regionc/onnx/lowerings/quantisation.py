"""ONNX's quantised ops, on integers of 8 bits and more. Their sums are exact, in int32."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axis_of
from regionc.graph.shapes import assume_same_shape
from regionc.graph.tensor import Tensor
from regionc.ir.operators import is_arithmetic
from regionc.ir.types import DType
from regionc.onnx.lowering import NotLoweredError, Placement, Site, lowers
from regionc.onnx.lowerings.convolutions import convolved
from regionc.onnx.lowerings.shapes import along, broadcastable
from regionc.onnx.types import dtype_of


def _dtype_attribute(site: Site, attribute: str, default: DType) -> DType:
    dtype = dtype_of(number) if (number := site.attribute(attribute, 0)) else default
    if dtype is None or not is_arithmetic(dtype):
        raise NotLoweredError(f"regionc does no arithmetic in its {attribute}")
    return dtype


def _spread(site: Site, position: int) -> Any:
    """A scale or a zero point, for a whole tensor, an axis or blocks, shaped to broadcast with the first input."""
    x, parameter, block = site.tensor(), site.arithmetic(position), site.attribute("block_size", 0)
    if parameter.size == 1 and not block:
        return parameter.reshape(())
    axis = axis_of(site.attribute("axis", 1), x.ndim)
    extent = x.shape[axis]
    expected = (*x.shape[:axis], -(-extent // block), *x.shape[axis + 1 :]) if block else (extent,)
    if not assume_same_shape(parameter.shape, expected):
        raise ShapeError(f"expected {site.inputs[position]!r} to have shape {expected}, got {parameter.shape}")
    if not block:
        return along(parameter, axis, x.ndim)
    return np.repeat(parameter, min(block, extent), axis)[(*[slice(None)] * axis, slice(extent))]


def _saturated(steps: Any, zero: Any, dtype: DType) -> Any:
    """The nearest whole number of steps from the zero point. As in onnxruntime, NaN becomes the lowest integer."""
    if dtype.kind not in "iu" or dtype.itemsize > 2:
        raise NotLoweredError(f"regionc does not quantise to {dtype}")
    level = np.rint(steps).astype(np.promote_types(steps.dtype, np.float32)) + zero
    return np.minimum(np.fmax(level, np.iinfo(dtype).min), np.iinfo(dtype).max).astype(dtype)


@lowers("QuantizeLinear", placement=Placement.FALLBACK)
def quantize_linear(site: Site) -> Any:
    x, scale = site.arithmetic(0), _spread(site, 1)
    dtype = site.dtype(2) if site.has(2) else _dtype_attribute(site, "output_dtype", np.dtype(np.uint8))
    precision = _dtype_attribute(site, "precision", scale.dtype if site.opset >= 23 else np.dtype(np.float32))
    if precision.kind != "f":
        raise NotLoweredError("it divides in integers")
    return _saturated(x.astype(precision) / scale.astype(precision), _spread(site, 2) if site.has(2) else 0, dtype)


@lowers("DequantizeLinear", placement=Placement.FALLBACK)
def dequantize_linear(site: Site) -> Any:
    steps = _steps(site.arithmetic(0), _spread(site, 2) if site.has(2) else None)
    scale = _spread(site, 1)
    dtype = _dtype_attribute(site, "output_dtype", scale.dtype)
    return (steps.astype(np.float32) * scale.astype(np.float32)).astype(dtype)


@lowers("DynamicQuantizeLinear", placement=Placement.FALLBACK)
def dynamic_quantize_linear(site: Site) -> Any:
    x, dtype = site.real(0), np.dtype(np.uint8)
    if not x.size:
        raise NotLoweredError("its input is empty")
    low, high = np.minimum(x.min(), 0), np.maximum(x.max(), 0)
    scale = np.where(high == low, 1, (high - low) / 255)
    zero = _saturated(-low / scale, 0, dtype)
    return _saturated(x / scale, zero, dtype), scale, zero


def _steps(x: Tensor, zero: Any) -> Any:
    """How far each integer lies from the zero point, in int32."""
    if x.dtype.kind not in "iu":
        raise NotLoweredError(f"regionc does not dequantise {x.dtype}")
    if zero is None:
        return x.astype(np.int32)
    return x.astype(np.int32) - broadcastable(zero, x.shape).astype(np.int32)


def _parameter(site: Site, position: int, trailing: int = 0) -> Any:
    """None if it is left out. A vector runs along the axis that has `trailing` axes after it."""
    if not site.has(position):
        return None
    parameter = site.arithmetic(position)
    if parameter.size == 1:
        return parameter.reshape(())
    return along(parameter, 0, trailing + 1) if parameter.ndim == 1 else parameter


def _requantised(site: Site, sums: Tensor, left_trailing: int, right_trailing: int) -> Any:
    """The scales of both QLinear ops are inputs 1, 4 and 6, and the result's zero point is input 7."""
    left, right, result = (
        _parameter(site, position, trailing).astype(np.float32)
        for position, trailing in ((1, left_trailing), (4, right_trailing), (6, 0))
    )
    factor = broadcastable(left * right / result, sums.shape)
    zero = broadcastable(_parameter(site, 7), sums.shape)
    return _saturated(sums.astype(np.float32) * factor, zero, zero.dtype)


@lowers("MatMulInteger", placement=Placement.FALLBACK)
def matmul_integer(site: Site) -> Any:
    return np.matmul(_steps(site.tensor(0), _parameter(site, 2, 1)), _steps(site.tensor(1), _parameter(site, 3)))


@lowers("QLinearMatMul", placement=Placement.FALLBACK)
def qlinear_matmul(site: Site) -> Any:
    sums = np.matmul(_steps(site.tensor(0), _parameter(site, 2, 1)), _steps(site.tensor(3), _parameter(site, 5)))
    return _requantised(site, sums, 1, 0)


@lowers("ConvInteger", placement=Placement.FALLBACK)
def conv_integer(site: Site) -> Any:
    x, weight = site.tensor(0), site.tensor(1)
    return convolved(site, _steps(x, _parameter(site, 2)), _steps(weight, _parameter(site, 3, x.ndim - 1)))


@lowers("QLinearConv", placement=Placement.FALLBACK)
def qlinear_conv(site: Site) -> Any:
    x, weight, bias = site.tensor(0), site.tensor(3), site.arithmetic(8) if site.has(8) else None
    sums = convolved(site, _steps(x, _parameter(site, 2)), _steps(weight, _parameter(site, 5, x.ndim - 1)), bias)
    return _requantised(site, sums, 0, x.ndim - 2)
