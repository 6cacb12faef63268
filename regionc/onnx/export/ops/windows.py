"""Convolutions and pools, as ONNX's own where engines have those, and else by their geometry."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from regionc.ir.types import FLOAT32
from regionc.onnx.export.ops.nests import by_geometry
from regionc.onnx.export.ops.spelling import node, spells
from regionc.ops.convolution import Conv, ConvTranspose
from regionc.ops.pool import AveragePool, MaxPool
from regionc.ops.sliding import Slide
from regionc.regions.extent import any_named

_MAX_AXES = 3


@spells(Conv)
def conv(op: Conv, x: Any, weight: Any) -> Any:
    type = op.shape(x._type, weight._type)
    if op.dtype != FLOAT32 or 0 in (*x.shape, *type.shape):
        return by_geometry(op, x, weight)
    widths = [(slide.before, slide.after) for slide in op.window]
    if any_named(n for pair in widths for n in pair):
        padding = dict(zip((slide.axis for slide in op.window), widths, strict=True))
        x, widths = np.pad(x, [padding.get(axis, (0, 0)) for axis in range(x.ndim)]), [(0, 0) for _ in widths]
    return _sliding("Conv", op.window, widths, type.shape, x, weight, group=op.groups)


@spells(ConvTranspose)
def conv_transpose(op: ConvTranspose, x: Any, weight: Any) -> Any:
    type = op.shape(x._type, weight._type)
    crops = [(slide.before, _overhang(slide)) for slide in op.window]
    # What no window reaches is output padding, of which there may be less than a stride.
    fits = all(before >= 0 and -after < slide.stride for (before, after), slide in zip(crops, op.window, strict=True))
    if op.dtype != FLOAT32 or 0 in (*x.shape, *type.shape) or not fits:
        return by_geometry(op, x, weight)
    widths, extra = [(before, max(after, 0)) for before, after in crops], [max(-after, 0) for _, after in crops]
    return _sliding("ConvTranspose", op.window, widths, type.shape, x, weight, group=op.groups, output_padding=extra)


@spells(MaxPool)
def max_pool(op: MaxPool, x: Any) -> Any:
    widths = _pool_widths(op.window, x)
    if widths is None or not (x.dtype.kind == "f" or x.dtype in (np.int8, np.uint8)):
        return by_geometry(op, x)
    return _sliding("MaxPool", op.window, widths, op.shape(x._type).shape, x)


@spells(AveragePool)
def average_pool(op: AveragePool, x: Any) -> Any:
    widths = _pool_widths(op.window, x)
    is_dilated = any(slide.dilation > 1 for slide in op.window)
    counts_more = op.count_padding and widths != [(slide.before, slide.after) for slide in op.window]
    if widths is None or x.dtype not in (np.float16, FLOAT32) or is_dilated or counts_more:
        return by_geometry(op, x)
    shape = op.shape(x._type).shape
    return _sliding("AveragePool", op.window, widths, shape, x, count_include_pad=int(op.count_padding))


def _overhang(slide: Slide) -> int:
    """How far the last window reaches beyond the axis."""
    return (slide.outputs - 1) * slide.stride + slide.reach - slide.before - slide.extent


def _pool_widths(window: Sequence[Slide], x: Any) -> list[tuple[int, int]] | None:
    """The padding with which whole windows give the same outputs. None unless an engine takes it."""
    widths = []
    for slide in window:
        whole = (slide.before + slide.extent + slide.after - slide.reach) // slide.stride + 1
        widths.append(pair := (slide.before, slide.after if slide.outputs == whole else _overhang(slide)))
        if any_named(pair) or not all(0 <= n < slide.kernel for n in pair) or slide.outputs == 0:
            return None
        if slide.dilation > 1 and (slide.is_named or not slide.taps_within(0, slide.extent).all()):
            return None
    return widths if len(window) <= _MAX_AXES and x.size != 0 else None


def _sliding(
    op_type: str,
    window: Sequence[Slide],
    widths: Sequence[tuple[int, int]],
    shape: Sequence[int],
    x: Any,
    *others: Any,
    **parameters: Any,
) -> Any:
    """ONNX has a batch and channels, and then the axes that slide. A pool may have more or fewer that do not."""
    axes = [slide.axis for slide in window]
    outer = [axis for axis in range(x.ndim) if axis not in axes]
    order = [*outer, *axes]
    x, result = x.transpose(order), tuple(shape[axis] for axis in order)
    batch = result[: len(outer)]
    if len(outer) != 2:
        batch = 1, prod(batch)
        x = x.reshape(*batch, *x.shape[len(outer) :])
    dilations = [slide.dilation for slide in window]
    y = node(
        op_type,
        x,
        *others,
        shape=(*batch, *result[len(outer) :]),
        kernel_shape=[slide.kernel for slide in window],
        strides=[slide.stride for slide in window],
        dilations=dilations if max(dilations) > 1 else None,
        pads=[pair[side] for side in (0, 1) for pair in widths],
        **parameters,
    )
    return y.reshape(result).transpose(np.argsort(order).tolist())
