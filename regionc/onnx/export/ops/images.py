"""Resizing, adaptive pooling and colour conversion."""

from fractions import Fraction
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from regionc.ir.loops import float_range
from regionc.ir.types import FLOAT32, INT32, Array, DType
from regionc.onnx.export.ops.spelling import cast, node, spells
from regionc.ops import taps
from regionc.ops.adaptive_pool import AdaptiveAveragePool
from regionc.ops.bins import Bins
from regionc.ops.image.area import AreaResize, weighing
from regionc.ops.image.colour import FRACTION_BITS, Mix
from regionc.ops.resample import Resize

_COORDINATES = "half_pixel", "align_corners", "asymmetric"
_WHOLE = Fraction(0), Fraction(1)


@spells(Resize)
def resize(op: Resize, x: Any) -> Any:
    """An engine's Resize computes its weights in float32. Integers would then round otherwise, so they take taps."""
    shape, dtype = op.shape(x._type).shape, x.dtype
    wide = np.promote_types(dtype, FLOAT32)
    if 0 in shape:
        return np.zeros_like(x, shape=shape)
    if dtype in (np.float16, FLOAT32) and (coordinates := _coordinates(op, x)):
        return cast(_resized_planes(op, cast(x, wide), shape, coordinates), dtype)
    for (axis, grid), filter in zip(op.grids, op.filters, strict=True):
        indices, weights = taps.taps(grid, x.shape[axis], filter)
        weights = _along(weights.astype(wide), axis, x.ndim)
        first, *others = (cast(np.take(x, row, axis), wide) * w for row, w in zip(indices, weights, strict=True))
        x = sum(others, first)
    return _rounded(x, dtype)


def _coordinates(op: Resize, x: Any) -> str | None:
    """Those with which ONNX's Resize does the same, on at most two axes and without antialiasing."""
    if len(op.grids) > 2 or x.ndim < 2 or len(set(op.filters)) > 1 or op.filters[0].stretch != 1:
        return None
    for name in _COORDINATES:
        sides = ((x.shape[axis], grid) for axis, grid in op.grids)
        if all(grid == taps.grid(name, n, grid.size, Fraction(grid.size, n), _WHOLE) for n, grid in sides):
            return name
    return None


def _resized_planes(op: Resize, x: Any, shape: tuple[int, ...], coordinates: str) -> Any:
    """Engines resize the last two of four axes."""
    axes, filter = [axis for axis, _ in op.grids], op.filters[0]
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    planes, result = x.transpose(order), [shape[axis] for axis in order]
    outer = prod(result[:-3]), prod(result[-3:-2])
    sizes = (*outer, *result[-2:])
    parameters: dict[str, Any] = {"mode": filter.mode, "coordinate_transformation_mode": coordinates}
    if filter.mode == "cubic":
        parameters |= {"cubic_coeff_a": filter.cubic_a, "exclude_outside": int(filter.exclude_outside)}
    y = node("Resize", planes.reshape(*outer, *planes.shape[-2:]), shape=sizes, sizes=sizes, **parameters)
    return y.reshape(result).transpose(np.argsort(order).tolist())


@spells(AreaResize)
def area_resize(op: AreaResize, x: Any) -> Any:
    bins = op.bins(x.shape)
    weight, wide = weighing(bins, x.dtype)
    return cast((_binned(cast(x, wide), bins) + weight // 2) // weight, x.dtype)


@spells(AdaptiveAveragePool)
def adaptive_average_pool(op: AdaptiveAveragePool, x: Any) -> Any:
    bins, wide = op.bins(x.shape), np.promote_types(x.dtype, FLOAT32)
    counts = reduce(np.multiply, (_along(each.totals, axis, x.ndim) for axis, each in bins.items()))
    return _rounded(_binned(cast(x, wide), bins) / counts.astype(wide), x.dtype)


def _binned(x: Any, bins: dict[int, Bins]) -> Any:
    """Along each axis, one Gather of all the taps, and their sum."""
    for axis, (indices, weights) in bins.items():
        taps, factors = np.take(x, indices, axis), _along(weights, axis, x.ndim)
        if (weights != 1).any():
            taps = np.where(factors > 0, taps, 0) if x.dtype.kind == "f" else taps * factors.astype(x.dtype)
        x = taps.sum(axis, dtype=x.dtype)
    return x


def _along(table: Array, axis: int, rank: int) -> Array:
    """With its last axis where `axis` is in a tensor of that rank."""
    return table.reshape(*table.shape, *[1] * (rank - 1 - axis))


@spells(Mix)
def mix(op: Mix, first: Any, *others: Any) -> Any:
    """In the fixed point of its geometry, so that it rounds alike."""
    levels = [cast(plane, INT32)[..., None] for plane in (first, *others)]
    if op.unused_bits:
        levels = [level // 2**op.unused_bits for level in levels]
    if op.clamps:
        levels[0] = np.maximum(levels[0], op.zeros[0])
    rows = [op.fixed_point(row) for row in op.rows]
    if op.adds_alpha:
        rows.append(([0] * len(levels), 255 << FRACTION_BITS))
    weights, biases = (np.array(part, INT32) for part in zip(*rows, strict=True))
    luma, *terms = (level * column for level, column in zip(levels, weights.T, strict=True))
    rest = sum(terms, biases)
    if op.block != (1, 1):
        rest = rest.repeat(op.block[0], -3).repeat(op.block[1], -2)[..., : first.shape[-2], : first.shape[-1], :]
    return cast(np.clip(luma + rest, 0, 255 << FRACTION_BITS) // 2**FRACTION_BITS, np.dtype(np.uint8))


def _rounded(x: Any, dtype: DType) -> Any:
    """An integer dtype takes the nearest value that it has."""
    if dtype.kind == "f":
        return cast(x, dtype)
    low, high = float_range(dtype, x.dtype)
    return cast(np.rint(node("Clip", x, min=low, max=high)), dtype)
