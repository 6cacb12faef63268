"""Resize, one axis at a time, with positions in integers of any size."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import ceil, floor
from typing import Any, TypeAlias

import numpy as np

from regionc.graph.arguments import exact
from regionc.ir.rounding import rounded
from regionc.ir.types import Array

Line: TypeAlias = tuple[int, Fraction, Fraction]
"""The number of positions along an axis, their distance, and the first."""
Kernel: TypeAlias = tuple[str, Fraction, float, bool]
"""`linear` or `cubic`, its widening, the cubic's `a`, and whether taps outside the axis are dropped."""

_HALF = Fraction(1, 2)


def _split(line: Line) -> tuple[Array, Array, int]:
    """Each position's whole part, and its fraction as a numerator and the common denominator."""
    size, step, start = line
    denominator = step.denominator * start.denominator
    numerators = np.arange(size, dtype=object) * int(step * denominator) + int(start * denominator)
    return numerators // denominator, numerators % denominator, denominator


def nearest(x: Array, axis: int, line: Line, rounding: str) -> Array:
    whole, rest, denominator = _split(line)
    goes_up = {
        "floor": rest < 0,
        "ceil": rest > 0,
        "round_prefer_floor": 2 * rest > denominator,
        "round_prefer_ceil": 2 * rest >= denominator,
    }
    return x.take((whole + goes_up[rounding]).clip(0, x.shape[axis] - 1).astype(np.int64), axis)


def _weight(distance: Array, mode: str, a: float) -> Array:
    if mode == "linear":
        return np.asarray(np.maximum(1 - distance, 0))
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def blended(x: Array, axis: int, line: Line, kernel: Kernel, weigh: Callable[[Array], Array] = np.positive) -> Array:
    """`x` is float64. `weigh` changes the weights [tap, position]."""
    mode, stretch, a, drops_outside = kernel
    whole, rest, denominator = _split(line)
    extent, radius = x.shape[axis], ceil(stretch * {"linear": 1, "cubic": 2}[mode])
    offsets = np.arange(-radius + 1, radius + 1)[:, None]
    indices = whole.clip(-radius - 1, extent + radius).astype(np.int64) + offsets
    weights = _weight(np.abs(offsets - (rest / denominator).astype(np.float64)) / float(stretch), mode, a)
    if drops_outside:
        weights[(indices < 0) | (indices >= extent)] = 0
    weights = np.divide(weights, weights.sum(0), out=weights, where=weights.sum(0) != 0)
    used = weights.any(1)
    x = np.moveaxis(x, axis, -1)
    total = np.zeros((*x.shape[:-1], line[0]))
    for row, weight in zip(indices[used], weigh(weights[used]), strict=True):
        total += x.take(row, -1, mode="clip") * weight
    return np.moveaxis(total, -1, axis)


def _resampled(x: Array, lines: dict[int, Line], rounding: str, kernels: dict[int, Kernel]) -> Array:
    """Nearest if there are no kernels."""
    result = x
    for axis, line in sorted(lines.items()):
        if not kernels:
            result = nearest(result, axis, line, rounding)
        elif line != (x.shape[axis], Fraction(1), Fraction(0)) or kernels[axis][1] != 1:
            result = blended(result.astype(np.float64), axis, line, kernels[axis])
    return result if result.dtype == x.dtype else rounded(result, x.dtype)


def _position(i: int, coordinates: str, n: int, size: int, scale: Fraction, roi: Sequence[Fraction]) -> Fraction:
    """Of output `i`, as ONNX's specification of Resize gives it."""
    match coordinates:
        case "half_pixel_symmetric":
            return Fraction(n, 2) * (1 - size / (scale * n)) + (i + _HALF) / scale - _HALF
        case "pytorch_half_pixel" | "align_corners" if size == 1:
            return Fraction(0)
        case "half_pixel" | "pytorch_half_pixel":
            return (i + _HALF) / scale - _HALF
        case "align_corners":
            return Fraction(i * (n - 1), size - 1)
        case "tf_half_pixel_for_nn":
            return (i + _HALF) / scale
        case "tf_crop_and_resize":
            along = Fraction(i, size - 1) if size > 1 else _HALF
            return (roi[0] + along * (roi[1] - roi[0])) * (n - 1)
    return i / scale


def _fractions(values: Any) -> list[Fraction]:
    return [exact(value, "a number") for value in (values if isinstance(values, Sequence) else [values])]


def _targets(extents: list[int], sizes: Any, scales: Any, policy: str) -> list[tuple[int, Fraction]]:
    """Each axis's new extent and its scale."""
    if sizes is None:
        return [(floor(n * scale), scale) for n, scale in zip(extents, _fractions(scales), strict=True)]
    ratios = [size / max(n, 1) for n, size in zip(extents, _fractions(sizes), strict=True)]
    if policy != "stretch" and ratios:
        ratios = [min(ratios) if policy == "not_larger" else max(ratios)] * len(ratios)
    return [(floor(n * ratio + _HALF), ratio) for n, ratio in zip(extents, ratios, strict=True)]


def resize(
    x: Array,
    sizes: Any,
    axes: Any,
    mode: str,
    scales: Any = None,
    coordinates: str = "half_pixel",
    rounding: str = "floor",
    antialias: bool = False,
    cubic_coeff_a: float = 0,
    exclude_outside: bool = False,
    roi: Any = None,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Array:
    count = np.size(scales if sizes is None else sizes)
    axes = list(range(x.ndim - count, x.ndim)) if axes is None else [axis % x.ndim for axis in np.ravel(axes).tolist()]
    is_cropped = coordinates == "tf_crop_and_resize" and roi is not None
    box = _fractions(roi if is_cropped else [0] * count + [1] * count)
    targets = _targets([x.shape[axis] for axis in axes], sizes, scales, keep_aspect_ratio_policy)
    lines: dict[int, Line] = {}
    kernels: dict[int, Kernel] = {}
    for k, (axis, (size, scale)) in enumerate(zip(axes, targets, strict=True)):
        n, ends = x.shape[axis], box[k::count]
        if size == 0 or [size, scale, *ends] == [n, 1, 0, 1]:
            first, second = Fraction(0), Fraction(1)
        else:
            first, second = (_position(i, coordinates, n, size, scale, ends) for i in (0, 1))
        lines[axis] = size, second - first if size > 1 else Fraction(1), first
        if mode != "nearest":
            stretch = max(1 / scale, Fraction(1)) if antialias and scale else Fraction(1)
            kernels[axis] = mode, stretch, float(exact(cubic_coeff_a, "a")), exclude_outside
    result = np.array(_resampled(x, lines, rounding, kernels))
    for axis in axes if is_cropped else ():
        whole, rest, _ = _split(lines[axis])
        np.moveaxis(result, axis, 0)[(whole < 0) | (whole + (rest > 0) >= x.shape[axis])] = extrapolation_value
    return result


def interp3d(x: Array, sizes: Sequence[int], mode: str, scale: Any, offset: Any) -> Array:
    ratios = [Fraction(n, max(size, 1)) for n, size in zip(x.shape[2:], sizes, strict=True)]
    steps, starts = (ratios if scale is None else _fractions(scale)) * 3, _fractions(offset) * 3
    lines = dict(enumerate(zip(sizes, steps, starts, strict=False), 2))
    kernels = dict.fromkeys(lines, (mode, Fraction(1), -0.75, False)) if mode in ("linear", "cubic") else {}
    return _resampled(x, lines, "round_prefer_floor" if mode == "nearest_round" else "floor", kernels)
