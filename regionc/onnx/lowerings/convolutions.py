"""ONNX's Conv and ConvTranspose."""

from math import prod
from typing import Any

from regionc import ops
from regionc.errors import ShapeError
from regionc.graph.shapes import assume_same_shape
from regionc.graph.tensor import Tensor
from regionc.onnx.lowering import NotLoweredError, Placement, Site, lowers
from regionc.onnx.lowerings.windows import padding_of, per_axis
from regionc.ops.convolution import MAX_PHASES
from regionc.regions.extent import maximum, minimum


def _spatial_axes(site: Site, x: Tensor, weight: Tensor) -> int:
    if x.ndim > 5:
        raise NotLoweredError("it has more than 3 spatial axes")
    kernel = weight.shape[2:]
    if not 3 <= x.ndim == weight.ndim:
        raise ShapeError(f"expected an input and weights of one rank, 3 or more; got {x.shape} and {weight.shape}")
    if not assume_same_shape(given := tuple(site.attribute("kernel_shape") or kernel), kernel):
        raise ShapeError(f"kernel_shape is {list(given)}, but the weights have shape {weight.shape}")
    return len(kernel)


def convolved(site: Site, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """By the attributes that every forward convolution has."""
    axes = _spatial_axes(site, x, weight)
    return ops.conv(
        x,
        weight,
        bias,
        strides=per_axis(site, "strides", 1, axes),
        dilations=per_axis(site, "dilations", 1, axes),
        padding=padding_of(site, axes),
        groups=site.attribute("group", 1),
    )


@lowers("Conv", placement=Placement.CONTRACTION)
def conv(site: Site) -> Any:
    return site.narrowed(convolved(site, *site.all_widened()))


@lowers("ConvTranspose", placement=Placement.CONTRACTION)
def conv_transpose(site: Site) -> Any:
    x, weight, *bias = site.all_widened()
    axes = _spatial_axes(site, x, weight)
    strides, dilations = per_axis(site, "strides", 1, axes), per_axis(site, "dilations", 1, axes)
    if prod(strides) > MAX_PHASES:
        raise NotLoweredError(f"the product of its strides is above {MAX_PHASES:,}")
    output_padding = per_axis(site, "output_padding", 0, axes)
    uncropped = [
        (x.shape[2 + k] - 1) * strides[k] + (weight.shape[2 + k] - 1) * dilations[k] + 1 + output_padding[k]
        for k in range(axes)
    ]
    y = ops.conv_transpose(
        x,
        weight,
        *bias,
        strides=strides,
        dilations=dilations,
        padding=_crops(site, x, strides, uncropped),
        output_padding=output_padding,
        groups=site.attribute("group", 1),
    )
    return site.narrowed(y)


def _crops(site: Site, x: Tensor, strides: list[int], uncropped: list[int]) -> Any:
    """What is cut from the two ends of each axis. An `output_shape` may instead extend it at its end."""
    axes = len(strides)
    padding, wanted = padding_of(site, axes), site.attribute("output_shape", [])[-axes:]
    if not wanted and padding not in ("same", "same_lower"):
        return padding
    if not wanted:  # as in onnxruntime, a kernel that is shorter than its stride gives a shorter result
        wanted = [minimum(n * stride, most) for n, stride, most in zip(x.shape[2:], strides, uncropped, strict=True)]
    if len(wanted) != axes:
        raise ShapeError(f"expected an output_shape for {axes} spatial axes, got {wanted}")
    totals = [most - length for most, length in zip(uncropped, wanted, strict=True)]
    befores = [maximum(0, total // 2 if padding == "same" else total - total // 2) for total in totals]
    return [(before, total - before) for before, total in zip(befores, totals, strict=True)]
