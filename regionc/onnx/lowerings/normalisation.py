"""ONNX's softmax and normalisations. Each multiplies by one reciprocal for a row, as a division costs far more."""

from math import ceil, log, prod
from operator import index
from typing import Any

import numpy as np

from regionc import ops
from regionc.errors import ShapeError
from regionc.graph.arguments import axes_of, axis_of
from regionc.graph.graph import arange
from regionc.graph.shapes import assume_same_shape
from regionc.graph.tensor import Tensor
from regionc.onnx.lowering import NotLoweredError, Placement, Site, lowers
from regionc.onnx.lowerings.reductions import extreme_of, norm, place_of_extreme
from regionc.onnx.lowerings.shapes import along, broadcastable
from regionc.onnx.types import dtype_of
from regionc.regions.conditions import assume_equal


def _softmax_rows(site: Site, x: Tensor) -> tuple[Any, int]:
    """Before opset 13, a row is all the axes from `axis` on."""
    axis = axis_of(site.attribute("axis", -1 if site.opset >= 13 else 1), x.ndim)
    return (x if site.opset >= 13 else x.reshape(*x.shape[:axis], prod(x.shape[axis:]))), axis


@lowers("Softmax", "LogSoftmax", placement=Placement.OPTIONAL)
def softmax(site: Site) -> Any:
    x = site.real(0)
    rows, axis = _softmax_rows(site, x)
    if not x.size:
        return site.tensor()
    shifted = rows - extreme_of("max", rows, axis, keepdims=True)
    if site.op_type == "LogSoftmax":
        return site.narrowed((shifted - _log_total(shifted, axis)).reshape(x.shape))
    weights = _exp_or_zero(shifted)
    return site.narrowed((weights * (1 / weights.sum(axis, keepdims=True))).reshape(x.shape))


def _exp_or_zero(x: Any) -> Any:
    """Masked scores would give subnormal weights, on which x86 multiplies a hundred times as slowly."""
    is_negligible = x < ceil(log(np.finfo(x.dtype).tiny))
    return np.where(is_negligible, 0, np.exp(np.where(is_negligible, 0, x)))


def _log_total(shifted: Any, axis: int) -> Any:
    """The greatest element's weight is 1. Added to that, the others would lose the digits that a small loss has."""
    is_greatest = shifted == 0
    ties = is_greatest.sum(axis, np.int32, keepdims=True) - 1
    others = np.where(is_greatest, 0, np.exp(shifted)).sum(axis, keepdims=True)
    return np.log1p(others + ties.astype(others.dtype))


@lowers("Hardmax", placement=Placement.OPTIONAL)
def hardmax(site: Site) -> Any:
    x = site.arithmetic(0)
    rows, axis = _softmax_rows(site, x)
    if not x.size:
        return x
    places = along(arange(site.graph, rows.shape[axis]), axis, rows.ndim)
    return (place_of_extreme(rows, axis, "max") == places).astype(x.dtype).reshape(x.shape)


def _standardised(site: Site, x: Any, axes: tuple[int, ...]) -> tuple[Any, Any, Any]:
    """With its mean, and the reciprocal of its deviation."""
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    inverse = _inverse_root(site, (centred * centred).mean(axes, keepdims=True))
    return centred * inverse, mean, inverse


def _inverse_root(site: Site, variance: Any) -> Any:
    return 1 / np.sqrt(variance + site.number("epsilon", 1e-5, variance.dtype))


def _last_axes(site: Site, x: Tensor) -> tuple[int, ...]:
    return tuple(range(axis_of(site.attribute("axis", -1), x.ndim), x.ndim))


def _parameter(site: Site, position: int, x: Tensor) -> Any:
    parameter = site.real(position)
    row = tuple(x.shape[axis] for axis in _last_axes(site, x))
    if len(row) > 1 and parameter.ndim == 1 and index(parameter.size) == index(prod(row)):  # as onnxruntime takes it
        parameter = parameter.reshape(row)
    return broadcastable(parameter, x.shape).astype(x.dtype)


@lowers("LayerNormalization", placement=Placement.OPTIONAL)
def layer_normalization(site: Site) -> Any:
    x, stash = site.real(0), dtype_of(site.attribute("stash_type", 1))
    if stash is None or stash not in (np.float32, np.float64):
        raise NotLoweredError("its stash_type is neither float32 nor float64")
    x = x.astype(np.promote_types(x.dtype, stash))
    y, mean, inverse = _standardised(site, x, _last_axes(site, x))
    y = y * _parameter(site, 1, x)
    if site.has(2):
        y = y + _parameter(site, 2, x)
    return site.narrowed(y), mean.astype(stash), inverse.astype(stash)


@lowers("RMSNormalization", placement=Placement.OPTIONAL)
def rms_normalization(site: Site) -> Any:
    x = site.real(0)
    if dtype_of(site.attribute("stash_type", 1)) == np.float64:
        x = x.astype(np.float64)
    inverse = _inverse_root(site, (x * x).mean(_last_axes(site, x), keepdims=True))
    return site.narrowed(x * inverse * _parameter(site, 1, x), site.tensor(1).dtype)


def _per_channel(parameter: Any, x: Tensor) -> Any:
    """Before opset 9, a batch normalisation may also have parameters for each place in a channel."""
    if not parameter.ndim or not assume_same_shape(parameter.shape, x.shape[1 : 1 + parameter.ndim] or (1,)):
        raise ShapeError(f"expected a parameter for each channel of shape {x.shape}, got shape {parameter.shape}")
    return parameter.reshape(*parameter.shape, *[1] * (x.ndim - 1 - parameter.ndim))


def _scaled_channels(site: Site, x: Any) -> Any:
    scale, bias = (_per_channel(site.real(position).astype(x.dtype), x) for position in (1, 2))
    return x * scale + bias


@lowers("InstanceNormalization", placement=Placement.OPTIONAL)
def instance_normalization(site: Site) -> Any:
    x = site.real(0)
    y, _, _ = _standardised(site, x, tuple(range(2, x.ndim)))
    return site.narrowed(_scaled_channels(site, y))


@lowers("GroupNormalization", placement=Placement.OPTIONAL)
def group_normalization(site: Site) -> Any:
    """Before opset 21, the scale and the bias have one element for each group."""
    x, groups = site.real(0), site.attribute("num_groups")
    if x.ndim < 2 or groups < 1 or not assume_equal(x.shape[1] % groups, 0):
        raise ShapeError(f"the channels of shape {x.shape} do not split into {groups} groups")
    y, _, _ = _standardised(site, x.reshape(x.shape[0], groups, prod(x.shape[1:]) // groups), (2,))
    if site.opset < 21:
        return site.narrowed(_scaled_channels(site, y).reshape(x.shape))
    return site.narrowed(_scaled_channels(site, y.reshape(x.shape)))


@lowers("BatchNormalization", placement=Placement.OPTIONAL)
def batch_normalization(site: Site) -> Any:
    x = site.real(0)
    if site.attribute("training_mode", 0):
        return _train(site, x)
    if any(site.outputs[1:]):
        raise NotLoweredError("it is in the training mode of an opset before 14")
    scale, bias, mean, variance = (_per_channel(_in_float64(site, position), x) for position in range(1, 5))
    with np.errstate(all="ignore"):
        factor = scale * _inverse_root(site, variance)
        shift = bias - mean * factor
        return site.narrowed(x * factor.astype(x.dtype) + shift.astype(x.dtype))


def _in_float64(site: Site, position: int) -> Any:
    """An array if the input is constant, so that what is computed from such inputs is constant too."""
    known = site.operand(position)
    return (known if isinstance(known, np.ndarray) else site.real(position)).astype(np.float64)


def _train(site: Site, x: Tensor) -> list[Any]:
    axes = (0, *range(2, x.ndim))
    y, mean, _ = _standardised(site, x, axes)
    momentum = site.number("momentum", 0.9, x.dtype)

    def running(position: int, batch: Any) -> Any:
        updated = site.real(position) * momentum + batch.ravel() * (1 - momentum)
        return updated.astype(site.tensor(position).dtype)

    return [site.narrowed(_scaled_channels(site, y)), running(3, mean), running(4, x.var(axes))]


@lowers("LpNormalization", placement=Placement.OPTIONAL)
def lp_normalization(site: Site) -> Any:
    x, order = site.real(0), site.attribute("p", 2)
    if order not in (1, 2):
        raise NotLoweredError("its p is neither 1 nor 2")
    length = norm(x, order, axis=axis_of(site.attribute("axis", -1), x.ndim), keepdims=True)
    if order == 1:  # the length may be subnormal, and have no finite reciprocal
        return site.narrowed(x / np.where(length == 0, 1, length))
    return site.narrowed(x * np.where(length == 0, 0, 1 / length))


@lowers("MeanVarianceNormalization", placement=Placement.OPTIONAL)
def mean_variance_normalization(site: Site) -> Any:
    x = site.real(0)
    axes = tuple(axes_of(site.attribute("axes", [0, 2, 3]) or range(x.ndim), x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    deviation = np.sqrt((centred * centred).mean(axes, keepdims=True))
    return site.narrowed(centred * (1 / (deviation + site.number("epsilon", 1e-9, x.dtype))))


@lowers("LRN", placement=Placement.OPTIONAL)
def local_response_normalization(site: Site) -> Any:
    x, size = site.real(0), site.attribute("size")
    if x.ndim < 2 or not x.size:
        raise NotLoweredError("its input has no channels, or is empty")
    squares = (x * x).reshape(x.shape[0], 1, x.shape[1], -1)
    around = [((size - 1) // 2, size // 2), (0, 0)]
    mean = ops.average_pool(squares, (size, 1), strides=1, padding=around, count_include_pad=True).reshape(x.shape)
    base = site.number("bias", 1, x.dtype) + site.number("alpha", 1e-4, x.dtype) * mean
    return site.narrowed(x * base ** -site.number("beta", 0.75, x.dtype))
