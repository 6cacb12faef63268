"""Ops over a sliding window, one tap at a time."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from math import ceil, floor
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from regionc.ir.rounding import rounded
from regionc.ir.types import Array, DType, Shape


class Side(NamedTuple):
    """A window along one axis of a tensor that has `before` and `after` elements of padding."""

    axis: int
    extent: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int


Window: TypeAlias = Sequence[tuple[int, int, int, int, int, int, int, int]]
"""The fields of a Side, for each axis that the window slides along."""


def window_of(
    extents: Mapping[int, int], kernel: Any, strides: Any, dilations: Any, padding: Any, ceil_mode: bool = False
) -> list[Side]:
    count = len(extents)
    kernel, strides, dilations = (np.broadcast_to(value, count).tolist() for value in (kernel, strides, dilations))
    rule = padding.lower() if isinstance(padding, str) else "given"
    widths = _flat(padding if rule == "given" else 0)
    pairs = np.broadcast_to(widths.reshape(-1, 2 if len(widths) == 2 * count else 1), (count, 2)).tolist()
    sides = []
    for (axis, n), size, stride, dilation, (before, after) in zip(
        extents.items(), kernel, strides, dilations, pairs, strict=True
    ):
        span = dilation * size - dilation + 1
        if rule.startswith("same"):
            outputs = ceil(n / stride)
            total = max((outputs - 1) * stride + span - n, 0)
            before = ceil(total / 2) if rule == "same_lower" else floor(total / 2)
            after = total - before
        elif ceil_mode:
            outputs = ceil((before + n + after - span) / stride) + 1
            outputs -= (outputs - 1) * stride >= before + n
        else:
            outputs = int((before + n + after - span) / stride) + 1
        sides.append(Side(axis, n, size, stride, dilation, before, after, outputs))
    return sides


def _flat(widths: Any) -> Array:
    return np.hstack(widths) if isinstance(widths, Sequence) else np.ravel(widths)


def taps(x: Array, window: Window, fill: Any) -> Iterator[tuple[Shape, Array]]:
    """Each tap's place in the kernel, and the strided slice of the padded array that it sees."""
    sides = list(map(Side._make, window))
    shape, inside = list(x.shape), [slice(None)] * x.ndim
    for side in sides:
        shape[side.axis] = max(side.before + side.extent, _last_tap(side) + 1)
        inside[side.axis] = slice(side.before, side.before + side.extent)
    padded = np.full(shape, fill, x.dtype)
    padded[tuple(inside)] = x
    for tap in np.ndindex(*(side.kernel for side in sides)):
        key = [slice(None)] * x.ndim
        for side, place in zip(sides, tap, strict=True):
            start = place * side.dilation
            key[side.axis] = slice(start, start + side.outputs * side.stride, side.stride)
        yield tap, padded[tuple(key)]


def _last_tap(side: Side) -> int:
    return (side.outputs - 1) * side.stride + (side.kernel - 1) * side.dilation


def _real_taps(x: Array, window: Window) -> Iterator[Array]:
    return (seen for _, seen in taps(np.ones(x.shape, bool), window, False))


def _range_of(dtype: DType) -> tuple[Any, Any]:
    """The least and the greatest finite value."""
    if dtype == np.bool_:
        return np.False_, np.True_
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return dtype.type(info.min), dtype.type(info.max)


def _extreme(values: Iterator[Array], real: Iterator[Array], is_max: bool, dtype: DType) -> Array:
    """The greatest or the least of the values that are real; with none, the other end of the dtype's range."""
    result, found = next(values), next(real)
    for value, counts in zip(values, real, strict=True):
        both = np.maximum(result, value) if is_max else np.minimum(result, value)
        result = np.where(counts, np.where(found, both, value), result)
        found = found | counts
    lowest, highest = _range_of(dtype)
    if result.dtype != dtype:
        result = result.clip(int(lowest), int(highest)).astype(dtype)
    return np.where(found, result, lowest if is_max else highest)


def greatest(x: Array, window: Window) -> Array:
    return _extreme((seen for _, seen in taps(x, window, 0)), _real_taps(x, window), True, x.dtype)


def morphed(x: Array, weight: Array, window: Window, channels: int, is_dilation: bool) -> Array:
    """The greatest tap plus weight, or the least tap minus weight. Weights are [C, kh, kw]."""
    wide = x if x.dtype.kind == "f" or x.itemsize == 8 else x.astype(np.int64)
    offsets = weight.reshape(*weight.shape, *[1] * (3 - channels))
    combine = np.add if is_dilation else np.subtract
    values = (combine(seen, offsets[:, row, column]) for (row, column), seen in taps(wide, window, 0))
    return _extreme(values, _real_taps(x, window), is_dilation, x.dtype)


def mean(x: Array, window: Window, counts_padding: bool) -> Array:
    """In float64."""
    total = reduce(np.add, (seen for _, seen in taps(x.astype(np.float64), window, 0)))
    for side in map(Side._make, window):
        counted = np.zeros(max(side.before + side.extent + side.after, _last_tap(side) + 1), np.int64)
        if counts_padding:
            counted[: side.before + side.extent + side.after] = 1
        counted[side.before : side.before + side.extent] = 1
        along = side._replace(axis=0, extent=len(counted), before=0)
        count = sum(seen for _, seen in taps(counted, [along], 0))
        total = total / np.maximum(count, 1).reshape(-1, *[1] * (x.ndim - side.axis - 1))
    return total


def columns_of(x: Array, window: Window) -> Array:
    stacked = np.stack([seen for _, seen in taps(x, window, np.zeros((), x.dtype))], 2)
    batch, channels, count, *places = stacked.shape
    return stacked.reshape(batch, channels * count, int(np.prod(places)))


def folded(columns: Array, window: Window) -> Array:
    """The sum of the taps that fall on each element. Floats are summed in float64, and stay so."""
    sides = list(map(Side._make, window))
    channels = columns.shape[1] // int(np.prod([side.kernel for side in sides]))
    shape = len(columns), channels, *(side.extent for side in sides)
    size = int(np.prod(shape))
    addresses = np.stack([seen for _, seen in taps(np.arange(size).reshape(shape), window, size)], 2)
    total = np.zeros(size + 1, np.float64 if columns.dtype.kind == "f" else columns.dtype)
    np.add.at(total, addresses.ravel(), columns.ravel())
    return total[:-1].reshape(shape)


def _pooled(x: Array, kernel: Any, strides: Any, layout: str, **options: Any) -> list[Side]:
    axes = range(2, x.ndim) if layout[1] == "C" else range(1, x.ndim - 1)
    return window_of({axis: x.shape[axis] for axis in axes}, kernel, kernel if strides is None else strides, **options)


def max_pool(x: Array, **options: Any) -> Array:
    return greatest(x, _pooled(x, **options))


def average_pool(x: Array, count_include_pad: bool, **options: Any) -> Array:
    return rounded(mean(x, _pooled(x, **options), count_include_pad), x.dtype)


def _morphology(x: Array, weight: Array, is_dilation: bool, layout: str, **options: Any) -> Array:
    weight = np.moveaxis(weight, 0 if layout == "NCHW" else 2, 0).astype(x.dtype)
    extents = {layout.index(name): x.shape[layout.index(name)] for name in "HW"}
    window = window_of(extents, weight.shape[1:], **options)
    return morphed(x, weight if is_dilation else np.flip(weight, (1, 2)), window, layout.index("C"), is_dilation)


def dilation2d(x: Array, weight: Array, **options: Any) -> Array:
    return _morphology(x, weight, True, **options)


def erosion2d(x: Array, weight: Array, **options: Any) -> Array:
    return _morphology(x, weight, False, **options)


def im2col(x: Array, **options: Any) -> Array:
    return columns_of(x, window_of(dict(enumerate(x.shape[2:], 2)), **options))


def col2im(columns: Array, size: Any, **options: Any) -> Array:
    return folded(columns, window_of(dict(enumerate(np.ravel(size).tolist(), 2)), **options)).astype(columns.dtype)
