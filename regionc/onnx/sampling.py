"""ONNX's pooling, depthwise Conv, Col2Im and GridSample."""

from typing import Any

import numpy as np

from regionc import ops
from regionc.errors import ShapeError
from regionc.graph.arguments import one_of
from regionc.graph.graph import apply
from regionc.onnx.lowering import NotLoweredError, Site, lowers
from regionc.ops.pool import AveragePool, MaxPool, MaxPoolIndices, pool_window
from regionc.ops.render.grid_sample import GridSample
from regionc.ops.sliding import Fit, Slide
from regionc.regions.box import dense_strides

_MAX_TAPS = 64


def _padding(site: Site, axes: int) -> Any:
    automatic = {"NOTSET": "", "": "", "VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}
    pads = site.attribute("pads", [0] * 2 * axes)
    if len(pads) != 2 * axes:
        raise ShapeError(f"expected {2 * axes} pads for {axes} spatial axes, got {pads}")
    mode = one_of(site.attribute("auto_pad", "NOTSET"), "auto_pad", automatic)
    return automatic[mode] or list(zip(pads[:axes], pads[axes:], strict=True))


def _window(site: Site, kernel: Any = None) -> tuple[Slide, ...]:
    x, kernel = site.arithmetic(0), kernel or site.attribute("kernel_shape")
    strides, dilations, padding = (
        site.attribute("strides", 1),
        site.attribute("dilations", 1),
        _padding(site, len(kernel)),
    )
    ceil_mode = site.attribute("ceil_mode", 0) and padding != "valid"
    fit = Fit(bool(ceil_mode), overhangs=site.op_type != "Conv")
    return pool_window(x, kernel, strides, dilations, padding, fit, "NCHW")


@lowers("AveragePool")
def average_pool(site: Site) -> Any:
    window = _window(site)
    # With ceil_mode, the last window may reach past the pads. onnxruntime and torch do not count those taps as
    # padding, and ONNX's own cases do. Those cases are dilated, which torch's pools never are.
    if any(slide.dilation > 1 for slide in window):
        window = tuple(slide._replace(after=slide.after + slide.stride) for slide in window)
    return apply(AveragePool(window, bool(site.attribute("count_include_pad", 0))), site.tensor())


@lowers("MaxPool")
def max_pool(site: Site) -> Any:
    x, window = site.tensor(), _window(site)
    greatest = apply(MaxPool(window), x)
    if len(site.outputs) < 2 or not site.outputs[1]:
        return greatest
    indices: Any = apply(MaxPoolIndices(window), x, greatest)
    if site.attribute("storage_order", 0):  # the spatial axes count in Fortran order
        space, strides = x.shape[2:], dense_strides(x.shape)
        places = (indices // stride % extent for stride, extent in zip(strides[2:], space, strict=True))
        moved = (place * stride for place, stride in zip(places, dense_strides(space[::-1])[::-1], strict=True))
        indices = np.where(indices < 0, indices, sum(moved, indices - indices % strides[1]))
    return greatest, indices


@lowers("Conv", optional=True)
def depthwise_conv(site: Site) -> Any:
    x, weight, groups = site.widened(0), site.widened(1), site.attribute("group", 1)
    if groups == 1 or weight.shape[:2] != (groups, 1) or not 3 <= x.ndim <= 5:
        raise NotLoweredError("only a depthwise convolution is geometry")
    if x.dtype.kind != "f":
        raise NotLoweredError("its input holds no floats")
    if x.dtype != np.float64 and weight.size > _MAX_TAPS * groups:  # onnxruntime has no Conv of float64
        raise NotLoweredError(f"it has more than {_MAX_TAPS} taps")
    bias, padding = site.widened(2) if site.has(2) else None, _padding(site, x.ndim - 2)
    strides, dilations = site.attribute("strides", 1), site.attribute("dilations", 1)
    y = ops.conv(x, weight, bias, strides=strides, dilations=dilations, padding=padding, groups=groups)
    return site.narrowed(y)


@lowers("Col2Im")
def col2im(site: Site) -> Any:
    size, kernel = site.numbers(1), site.numbers(2)
    strides, dilations = site.attribute("strides", 1), site.attribute("dilations", 1)
    padding = _padding(site, len(size))
    return site.narrowed(
        ops.col2im(site.widened(0), size, kernel, strides=strides, dilations=dilations, padding=padding)
    )


@lowers("GridSample")
def grid_sample(site: Site) -> Any:
    x, grid = site.arithmetic(0), site.arithmetic(1)
    mode = one_of(site.attribute("mode", "linear").removeprefix("bi"), "mode", ["nearest", "linear", "cubic"])
    if x.dtype.kind != "f" or (2 if mode == "linear" else 4 if mode == "cubic" else 1) ** (x.ndim - 2) > 64:
        raise NotLoweredError("its input holds no floats, or it has more than 64 taps")
    aligned = bool(site.attribute("align_corners", 0))
    boundaries = {"zeros": "zero", "border": "clamp", "reflection": "reflect" if aligned else "mirror"}
    boundary = boundaries[one_of(site.attribute("padding_mode", "zeros"), "padding_mode", boundaries)]
    return apply(GridSample(mode, boundary, aligned), x, grid)
