"""ONNX's pooling, Col2Im and GridSample."""

from typing import Any

import numpy as np

from regionc import ops
from regionc.graph.arguments import one_of
from regionc.graph.graph import apply
from regionc.onnx.lowering import NotLoweredError, Site, lowers
from regionc.onnx.lowerings.reductions import order_of
from regionc.onnx.lowerings.windows import padding_of
from regionc.ops.pool import AveragePool, MaxPool, MaxPoolIndices, pool_window
from regionc.ops.render.grid_sample import GridSample
from regionc.ops.sliding import Fit, Slide, tap_count
from regionc.regions.box import dense_strides


def _window(site: Site) -> tuple[Slide, ...]:
    x, kernel = site.arithmetic(0), site.attribute("kernel_shape")
    strides, dilations, padding = (
        site.attribute("strides", 1),
        site.attribute("dilations", 1),
        padding_of(site, len(kernel)),
    )
    ceil_mode = site.attribute("ceil_mode", 0) and padding != "valid"
    fit = Fit(bool(ceil_mode), overhangs=True)
    return pool_window(x, kernel, strides, dilations, padding, fit, "NCHW")


def _past_the_pads(window: tuple[Slide, ...]) -> tuple[Slide, ...]:
    """The same windows, with enough padding to hold the last."""
    return tuple(slide._replace(after=slide.after + slide.stride) for slide in window)


@lowers("AveragePool")
def average_pool(site: Site) -> Any:
    window = _window(site)
    # With ceil_mode, the last window may reach past the pads. onnxruntime and torch do not count those taps as
    # padding, and ONNX's own cases do. Those cases are dilated, which torch's pools never are.
    if any(slide.dilation > 1 for slide in window):
        window = _past_the_pads(window)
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


@lowers("LpPool")
def lp_pool(site: Site) -> Any:
    order, window = order_of(site), _past_the_pads(_window(site))
    mean = apply(AveragePool(window, count_padding=True), np.absolute(site.real(0)) ** order)
    return site.narrowed((mean * tap_count(window)) ** (1 / order))


@lowers("Col2Im")
def col2im(site: Site) -> Any:
    size, kernel = site.numbers(1), site.numbers(2)
    strides, dilations = site.attribute("strides", 1), site.attribute("dilations", 1)
    padding = padding_of(site, len(size))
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
