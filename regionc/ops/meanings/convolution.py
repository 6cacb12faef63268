"""Convolution and its transpose, as one matrix product for each tap."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from regionc.ir.types import Array, Shape
from regionc.ops.meanings.products import settled, widened
from regionc.ops.meanings.windows import Side, Window, taps, window_of


def _mixed(matrices: Array, x: Array) -> Array:
    """[groups, out, in] applied to the channels of [N, groups * in, *space]."""
    groups, outputs, inputs = matrices.shape
    columns = np.ascontiguousarray(x).reshape(len(x), groups, inputs, prod(x.shape[2:]))
    product = matrices * columns if inputs == 1 else np.ascontiguousarray(matrices) @ columns
    return np.asarray(product).reshape(len(x), groups * outputs, *x.shape[2:])


def _at(grouped: Array, tap: Shape) -> Array:
    return np.asarray(np.moveaxis(grouped, (0, 1, 2), (-3, -2, -1))[tap])


def _channels_second(x: Array, window: Window) -> tuple[Array, list[Side], int]:
    """The array and the window with channels as axis 1, and the axis that they were."""
    sides = list(map(Side._make, window))
    channel = 1 if sides[0].axis == 2 else x.ndim - 1
    return np.moveaxis(x, channel, 1), [side._replace(axis=2 + k) for k, side in enumerate(sides)], channel


def gathered(x: Array, weight: Array, window: Window, groups: int) -> Array:
    """Each result sums the taps of its window. Floats are summed in float64, and stay so."""
    x, sides, channel = _channels_second(x, window)
    wide, weight = widened(x, weight, prod(weight.shape[1:]))
    grouped = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])
    total = np.zeros((len(x), len(weight), *(side.outputs for side in sides)), wide.dtype)
    for tap, seen in taps(wide, sides, 0):
        total += _mixed(_at(grouped, tap), seen)
    return np.moveaxis(settled(total, x), 1, channel)


def scattered(x: Array, weight: Array, window: Window, groups: int) -> Array:
    """Each input adds to the taps of its window, where those lie in the result. Floats stay in float64."""
    x, sides, channel = _channels_second(x, window)
    wide, weight = widened(x, weight, len(weight) * prod(weight.shape[2:]))
    grouped = weight.reshape(groups, len(weight) // groups, *weight.shape[1:]).swapaxes(1, 2)
    total = np.zeros((len(x), groups * weight.shape[1], *(side.extent for side in sides)), wide.dtype)
    for tap in np.ndindex(weight.shape[2:]):
        inputs, results = zip(*map(_landing, sides, tap), strict=True)
        total[(..., *results)] += _mixed(_at(grouped, tap), wide[(..., *inputs)])
    return np.moveaxis(settled(total, x), 1, channel)


def _landing(side: Side, tap: int) -> tuple[slice, slice]:
    """The inputs whose tap lies in the result, and where it does."""
    places = np.arange(side.outputs) * side.stride + tap * side.dilation - side.before
    (inside,) = np.nonzero((places >= 0) & (places < side.extent))
    if not inside.size:
        return slice(0), slice(0)
    return slice(inside[0], inside[-1] + 1), slice(places[inside[0]], places[inside[-1]] + 1, side.stride)


def _space(x: Array, layout: str) -> dict[int, int]:
    return {axis: x.shape[axis] for axis in (range(2, x.ndim) if layout[1] == "C" else range(1, x.ndim - 1))}


def _layer(
    product: Callable[..., Array], x: Array, weight: Array, bias: Array | None, window: Window, groups: int
) -> Array:
    dtype = np.result_type(x, weight) if bias is None else np.result_type(x, weight, bias)
    total = product(x.astype(dtype), weight.astype(dtype), window, groups)
    if bias is not None:
        is_second = Side._make(window[0]).axis == 2
        total = total + bias.astype(dtype).reshape(len(bias), *[1] * (len(window) if is_second else 0))
    return total.astype(dtype)


def conv(x: Array, weight: Array, bias: Array | None, groups: int, layout: str, **options: Any) -> Array:
    return _layer(gathered, x, weight, bias, window_of(_space(x, layout), weight.shape[2:], **options), groups)


def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array | None,
    strides: Any,
    dilations: Any,
    padding: Any,
    output_padding: Any,
    groups: int,
    layout: str,
) -> Array:
    rule = padding.lower() if isinstance(padding, str) else "given"
    given = window_of(_space(x, layout), weight.shape[2:], strides, dilations, padding if rule == "given" else 0)
    sides = []
    for side, extra in zip(given, np.broadcast_to(output_padding, len(given)).tolist(), strict=True):
        n, before = side.extent, side.before
        length = side.stride * (n - 1) + side.dilation * (side.kernel - 1) + 1 + extra - before - side.after
        if rule.startswith("same"):
            excess, length = max(length - n * side.stride, 0), n * side.stride
            before = (excess + (rule == "same_lower")) // 2
        sides.append(side._replace(extent=length, before=before, outputs=n))
    return _layer(scattered, x, weight, bias, sides, groups)
