"""Checking the operands of rendering ops, and boxes of pixels."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.externs.drawing import MAX_SIDE
from regionc.graph.arguments import integers
from regionc.ir.types import FLOAT32, Shape, TensorType
from regionc.regions.conditions import assume_equal
from regionc.regions.extent import is_named


def floats(x: Any, what: str, *layouts: Sequence[int | str]) -> Any:
    """`x` as float32, if it has one of the layouts. In a layout, a letter stands for any extent."""
    pairs = [
        [(n, m) for n, m in zip(layout, x.shape, strict=True) if not isinstance(n, str) and n != m]
        for layout in layouts
        if len(layout) == x.ndim
    ]
    possible = [unequal for unequal in pairs if all(is_named(n - m) for n, m in unequal)]
    if not (possible and all(assume_equal(*pair) for pair in min(possible, key=len))) or x.dtype.kind not in "fiu":
        expected = " or ".join(f"[{', '.join(map(str, layout))}]" for layout in dict.fromkeys(layouts))
        raise ShapeError(f"expected {what} as numbers of shape {expected}, got {x.dtype}{list(x.shape)}")
    return x.astype(np.float32)


def image_size(size: Any) -> tuple[int, int]:
    values = integers(size, "size")
    if len(values) != 2 or not all(1 <= n <= MAX_SIDE for n in values):
        raise ShapeError(f"expected size as (height, width), each from 1 to {MAX_SIDE}, got {size!r}")
    return values[0], values[1]


def images(batch: Shape, size: tuple[int, int], channels: Iterable[int]) -> list[TensorType]:
    return [TensorType((*batch, *size, count), FLOAT32) for count in channels]


def all_finite(*columns: Any) -> Any:
    return np.isfinite(sum((column * 0 for column in columns[1:]), columns[0]))


def boxes(drawn: Any, rows: tuple[Any, Any], columns: tuple[Any, Any]) -> Any:
    """[B, 4, T] from the first and the last row and column of each primitive. One that is not `drawn` is empty."""
    ends = [np.clip(end, -1, MAX_SIDE).astype(np.int32) for end in (*rows, *columns)]
    return np.stack([ends[0], np.where(drawn, ends[1], -1), *ends[2:]], 1)
