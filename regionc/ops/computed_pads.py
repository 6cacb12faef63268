"""The modes of `np.pad` that compute their borders. As in NumPy, each axis also pads the borders of those before it."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.ir.types import Array, DType
from regionc.ops.operands import along
from regionc.regions.conditions import assume_at_most

STATISTICS = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}


def _rounded(values: Any, dtype: DType) -> Any:
    return (np.round(values) if dtype.kind in "iu" else values).astype(dtype)


def with_statistic(x: Any, axis: int, widths: tuple[int, int], mode: str, lengths: Array) -> Any:
    """Each border repeats a statistic of the nearest `lengths` elements, or for None of all."""
    first, last = (x.shape[axis] if length is None else int(np.round(length)) for length in lengths)
    if not (assume_at_most(1, first) and assume_at_most(1, last)):
        raise ShapeError(f"expected a stat_length of at least 1, got {lengths.tolist()}")
    nearest = along(x, axis, None, first), along(x, axis, -last, None)
    levels = (_rounded(STATISTICS[mode](part, axis, keepdims=True), x.dtype) for part in nearest)  # type: ignore[operator]
    before, after = (np.repeat(level, width, axis) for level, width in zip(levels, widths, strict=True))
    return np.concatenate([before, x, after], axis)


def with_ramps(x: Any, axis: int, widths: tuple[int, int], ends: Array) -> Any:
    edges = (np.take(x, position, axis) for position in (0, -1))
    before, after = (
        np.linspace(end, edge, width, endpoint=False, dtype=x.dtype, axis=axis)
        for end, edge, width in zip(ends, edges, widths, strict=True)
    )
    return np.concatenate([before, x, np.flip(after, axis)], axis)


def with_odd_reflections(x: Any, axis: int, widths: tuple[int, int], mode: str) -> Any:
    """Each border is the mirror image, turned upside down about the edge."""
    length, (before, after) = x.shape[axis], widths
    skipped = int(mode == "reflect")
    if not assume_at_most(max(widths), length - skipped):
        raise ShapeError(f"an odd reflection of axis {axis} is at most {length - skipped} wide, got {max(widths)}")
    mirrored = np.flip(x, axis)
    first = 2 * along(x, axis, 0, 1) - along(mirrored, axis, length - skipped - before, length - skipped)
    last = 2 * along(x, axis, -1, None) - along(mirrored, axis, skipped, skipped + after)
    return np.concatenate([first.astype(x.dtype), x, last.astype(x.dtype)], axis)
