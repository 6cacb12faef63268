"""ONNX's movement ops, with the meanings that its specification gives them."""

from math import prod
from typing import Any

import numpy as np
from onnx import numpy_helper

from regionc.errors import NeedsNumbersError, ShapeError
from regionc.graph.arguments import axes_of, axis_of, extents, one_of
from regionc.graph.shapes import broadcast_shape
from regionc.graph.tensor import Tensor
from regionc.ir.spans import Span, from_front, span_of
from regionc.ir.types import MAX_BYTES
from regionc.onnx.lowering import NotLoweredError, Site, lowers
from regionc.onnx.requirements import plainest
from regionc.onnx.types import dtype_of
from regionc.ops import depth_to_space, space_to_depth
from regionc.ops.indexing import slice_axes
from regionc.ops.join import split_sizes
from regionc.regions.conditions import assume_at_most, assume_equal
from regionc.regions.extent import always, is_named, long_division, maximum, minimum

_FAR = 10**9


@lowers("Identity")
def identity(site: Site) -> Tensor:
    return site.tensor()


@lowers("Dropout")
def dropout(site: Site) -> Any:
    x = site.tensor()
    if any(site.numbers(2, default=[False])) and any(site.numbers(1, default=[0.5])):
        raise NotLoweredError("it draws random numbers")
    if not any(site.outputs[1:]):
        return x
    if site.opset < 12:
        raise NotLoweredError("its mask is undefined before opset 12")
    return x, np.broadcast_to(site.graph.constant(True), x.shape)


@lowers("Reshape")
def reshape(site: Site) -> Tensor:
    x, shape = site.tensor(), site.numbers(1)
    if not site.attribute("allowzero", 0):
        if 0 in shape[x.ndim :]:
            raise ShapeError(f"a 0 in shape {shape} copies an axis that the input, of shape {x.shape}, lacks")
        shape = [_unless_zero(n, x.shape[axis] if axis < x.ndim else 1) for axis, n in enumerate(shape)]
    return x.reshape(shape)


def _unless_zero(extent: int, copied: int) -> int:
    """In a Reshape, 0 stands for the input's extent. So a named one may be 0 only where that is 0 too."""
    if not is_named(extent):
        return extent or copied
    if long_division(copied, extent)[1]:
        factor, rest = long_division(extent, copied)
        if not assume_at_most(1, extent if rest else factor):
            raise NeedsNumbersError(f"{extent} is 0 or -1 in its shape")
    return extent


@lowers("Flatten")
def flatten(site: Site) -> Tensor:
    x, axis = site.tensor(), site.attribute("axis", 1)
    axis = axis if axis == x.ndim else axis_of(axis, x.ndim)
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


@lowers("Squeeze")
def squeeze(site: Site) -> Any:
    return site.tensor().squeeze(site.numbers(1, "axes") or None)  # as in onnxruntime, no axes means all


@lowers("Unsqueeze")
def unsqueeze(site: Site) -> Any:
    x: Any = site.tensor()
    return np.expand_dims(x, site.numbers(1, "axes"))


@lowers("Transpose")
def transpose(site: Site) -> Tensor:
    return site.tensor().transpose(site.attribute("perm"))


@lowers("Tile")
def tile(site: Site) -> Any:
    x, repeats = site.tensor(), site.numbers(1)
    if len(repeats) != x.ndim:
        raise ShapeError(f"expected {x.ndim} repeats for shape {x.shape}, got {repeats}")
    return np.tile(x, repeats)


@lowers("Expand")
def expand(site: Site) -> Any:
    x = site.tensor()
    return np.broadcast_to(x, broadcast_shape(x.shape, extents(site.numbers(1), "the shape")))


@lowers("ConstantOfShape")
def constant_of_shape(site: Site) -> Any:
    value = site.attribute("value")
    if value is not None and (dtype_of(value.data_type) is None or prod(value.dims) != 1):
        raise NotLoweredError("its value is not one element of a fixed-size type")
    fill = np.float32(0) if value is None else numpy_helper.to_array(value).reshape(())
    return np.broadcast_to(site.graph.constant(fill), site.numbers(0))


@lowers("Concat")
def concat(site: Site) -> Any:
    parts = site.tensors()
    # Exporters pass empty placeholders of any shape, and onnxruntime skips them.
    return np.concatenate([part for part in parts if part.size] or parts, site.attribute("axis"))


@lowers("Split")
def split(site: Site) -> list[Tensor]:
    x, count = site.tensor(), len(site.outputs)
    axis = axis_of(site.attribute("axis", 0), x.ndim)
    sizes = site.numbers(1, "split")
    if not sizes:
        n = x.shape[axis]
        if site.opset < 18 and not assume_equal(n, n // count * count):
            raise ShapeError(f"extent {n} of axis {axis} does not split into {count} equal parts")
        each = -(-n // count)
        sizes = [each if site.opset < 18 else maximum(0, minimum(each, n - k * each)) for k in range(count)]
    if len(sizes) != count:
        raise ShapeError(f"expected a size for each of {count} outputs, got {sizes}")
    return split_sizes(x, sizes, axis)


@lowers("Slice")
def slice_(site: Site) -> Tensor:
    x, starts, ends = site.tensor(), site.numbers(1, "starts"), site.numbers(2, "ends")
    axes = axes_of(site.numbers(3, "axes", range(len(starts))), x.ndim)
    steps = site.numbers(4, default=[1] * len(starts))
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise ShapeError(
            f"expected as many starts, ends, axes and non-zero steps; got {starts}, {ends}, {axes}, {steps}"
        )
    spans = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        n = x.shape[axis]
        start, end = _endless(start, n), _endless(end, n)
        if step < 0 and start != MAX_BYTES:  # ONNX clamps a start that is too small to 0, where Python gives nothing
            start = 0 if start == -MAX_BYTES else maximum(from_front(start, n), 0)
        spans[axis] = Span(*map(plainest, span_of(n, start, end, step)))
    return slice_axes(x, spans)


def _endless(bound: int, extent: int) -> int:
    """Exporters write "to the end" as one large number or another. Each becomes one that no axis reaches."""
    if is_named(bound) or abs(bound) < _FAR:
        return bound
    is_beyond = abs(bound) >= MAX_BYTES or assume_at_most(extent + 1, abs(bound))
    return (MAX_BYTES if bound > 0 else -MAX_BYTES) if is_beyond else bound


@lowers("Pad")
def pad(site: Site) -> Any:
    x, pads = site.tensor(), site.numbers(1, "pads")
    axes = axes_of(site.numbers(3, default=range(x.ndim)), x.ndim)
    if len(pads) != 2 * len(axes):
        raise ShapeError(f"expected {2 * len(axes)} pads for {len(axes)} axes, got {pads}")
    mode: Any = one_of(site.attribute("mode", "constant"), "mode", ["constant", "reflect", "edge", "wrap"])
    kept, widths = {}, [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        n = x.shape[axis]
        if not assume_at_most(0, n + before + after):
            raise ShapeError(f"pads ({before}, {after}) remove more than the extent {n} of axis {axis}")
        # Negative pads crop first. A crop past the far end takes the rest from that end's padding.
        kept[axis] = Span(*map(plainest, span_of(n, maximum(0, -before), maximum(0, n + minimum(0, after)))))
        added = n + before + after - kept[axis].length
        leading = minimum(maximum(before, 0), added)
        widths[axis] = (plainest(leading), plainest(added - leading))
    if not all(map(always, pads)):
        x = slice_axes(x, kept)
    if not any(map(any, widths)):
        return x
    if mode != "constant":
        return np.pad(x, widths, mode)
    fill = site.tensor(2) if site.has(2) else None
    given = fill.reshape(()) if fill is not None and fill.size else np.zeros((), x.dtype)
    if site.opset < 11:
        given = site.number("value", 0, x.dtype)
    return np.pad(x, widths, constant_values=given)


@lowers("CenterCropPad")
def center_crop_pad(site: Site) -> Any:
    x, sizes = site.tensor(), extents(site.numbers(1), "the shape")
    axes = axes_of(site.attribute("axes", range(x.ndim)), x.ndim)
    if len(sizes) != len(axes):
        raise ShapeError(f"expected a size for each of the axes {axes}, got {sizes}")
    kept, widths = {}, [(0, 0)] * x.ndim
    for axis, size in zip(axes, sizes, strict=True):
        cut, added = maximum(0, x.shape[axis] - size), maximum(0, size - x.shape[axis])
        kept[axis], widths[axis] = Span(cut // 2, size - added), (added // 2, added - added // 2)
    return np.pad(slice_axes(x, kept), widths)


@lowers("DepthToSpace")
def depth_to_space_(site: Site) -> Any:
    return depth_to_space(site.tensor(), site.attribute("blocksize"), mode=site.attribute("mode", "DCR"))


@lowers("SpaceToDepth")
def space_to_depth_(site: Site) -> Any:
    return space_to_depth(site.tensor(), site.attribute("blocksize"), mode=site.attribute("mode", "DCR"))
