"""Area resize and adaptive pooling, one bin at a time."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import ceil, floor
from typing import Any

import numpy as np

from regionc.ir.rounding import rounded
from regionc.ir.types import Array


def _integrals(lines: Array, size: int) -> Array:
    """Over each of `size` equal parts of the first axis, times `size`."""
    before, parts = lines.cumsum(0) - lines, []
    for edge in range(size):
        whole, part = divmod(edge * len(lines), size)
        parts.append(before[whole] * size + lines[whole] * part)
    return np.diff(np.stack([*parts, lines.sum(0) * size]), axis=0)


def _two_taps(lines: Array, size: int) -> Array:
    """Means along the first axis, times its extent."""
    extent, parts = len(lines), []
    for i in range(size):
        first = floor(i * (1 / (size / extent)))
        share = min((first + 1) * size - i * extent, extent) or extent
        parts.append(lines[first] * share + lines[min(first + 1, extent - 1)] * (extent - share))
    return np.stack(parts)


def area(x: Array, size: Sequence[int]) -> Array:
    """`x` is [..., H, W, C]."""
    height, width = x.shape[-3:-1]
    along = _integrals if size[0] <= height and size[1] <= width else _two_taps
    sums = x.astype(np.int64)
    for axis, n in zip((-3, -2), size, strict=True):
        sums = np.moveaxis(along(np.moveaxis(sums, axis, 0), n), 0, axis)
    return np.asarray((2 * sums + height * width) // (2 * height * width), x.dtype)


def bin_means(x: Array, sizes: Iterable[tuple[int, int]]) -> Array:
    """In float64."""
    means = x.astype(np.float64)
    for axis, size in sizes:
        lines = np.moveaxis(means, axis, 0)
        result = np.empty((size, *lines.shape[1:]))
        for i in range(size):
            step = Fraction(len(lines), size)
            result[i] = lines[floor(i * step) : ceil((i + 1) * step)].mean(0)
        means = np.moveaxis(result, 0, axis)
    return means


def adaptive_average_pool(x: Array, size: Any, layout: str) -> Array:
    sizes = list(size) if np.ndim(size) else [size] * max(1, x.ndim - 2)
    stop = x.ndim if layout.startswith("NC") else x.ndim - 1
    changed = [(axis, n) for axis, n in enumerate(sizes, stop - len(sizes)) if n not in (None, x.shape[axis])]
    return rounded(bin_means(x, changed), x.dtype) if changed else x
