"""What warps and box crops share: a stack of maps for each image, and reading pixels at positions that are data."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.shapes import require_numbers
from regionc.ir.loops import Expr, Loops
from regionc.ir.types import FLOAT32, DType, Shape, TensorType, stretches
from regionc.ir.value import Value
from regionc.ops.image.formats import Frame
from regionc.ops.render.addressing import Neighbour
from regionc.regions.conditions import assume_equal

IMAGE, MAP, ROW, COLUMN, CHANNEL = range(5)
"""The axes of a result."""
_FLOAT32_SIDE = 2**14
"""Up to here, a float32 position is within 1/256 of a pixel, which is a level at the sharpest edge."""


def result_type(images: TensorType, maps: TensorType, size: tuple[int, int]) -> TensorType:
    """Images [B, H, W, C] and maps [B or 1, K, ...] give [B, K, h, w, C]."""
    return images.with_shape((images.shape[0], maps.shape[1], *size, images.shape[3]))


def coordinate_dtype(*sides: int) -> DType:
    return np.dtype(np.float32 if max(sides) <= _FLOAT32_SIDE else np.float64)


def sides_of(images: Value) -> Shape:
    require_numbers(images.shape[1:3], "it keeps its taps within the image's sides")
    return images.shape[1:3]


def entry(loops: Loops, maps: Value, offset: int) -> Expr:
    """One number of each map."""
    return loops.read(maps, (0 if stretches(maps.shape[0]) else maps.strides[0], maps.strides[1]), offset)


def pixels(images: Value, row: Expr, column: Expr, shape: tuple[int, int] = (1, 1)) -> list[list[Expr]]:
    """The rows of a block of pixels, from the indices of its corner. They differ by constant offsets."""
    (_, height, width, _), (image_step, row_step, column_step, _) = images.shape, images.strides
    at = [
        (row.astype(np.int32).index(height - shape[0] + 1, wraps=False), row_step),
        (column.astype(np.int32).index(width - shape[1] + 1, wraps=False), column_step),
    ]
    return [
        [row.loops.read(images, (image_step, 0, 0, 0, 1), i * row_step + j * column_step, at) for j in range(shape[1])]
        for i in range(shape[0])
    ]


def blended(images: Value, rows: Sequence[Neighbour], columns: Sequence[Neighbour]) -> Expr:
    """The weighted sum of a cell's pixels, in float32."""
    block = pixels(images, rows[0].start, columns[0].start, (len(rows), len(columns)))
    first, *others = (
        block[row.shift][column.shift].astype(FLOAT32) * (row.weight.astype(FLOAT32) * column.weight.astype(FLOAT32))
        for row, column in product(rows, columns)
    )
    return sum(others, first)


def as_pixel(level: Expr) -> Expr:
    """A mean of pixels needs no saturation."""
    return level.apply("rint").astype(np.uint8)


def as_batch(frame: Frame) -> Any:
    """A packed image's pixels, as [B, H, W, C]."""
    (plane,) = frame.planes
    return plane if plane.ndim == 4 else plane[None]


def require_real(maps: Any, what: str) -> None:
    if maps.dtype.kind not in "iuf" or maps.dtype.itemsize > 8:
        raise ShapeError(f"expected {what} as integers or floats of up to 64 bits, got {maps.dtype}")


def require_one_for_each(images: Any, maps: Any, what: str) -> None:
    if maps.shape[0] != 1 and not assume_equal(maps.shape[0], images.shape[0]):
        raise ShapeError(f"expected {what} for each of {images.shape[0]} images, or for all, got shape {maps.shape}")


def in_form_of(frame: Frame, result: Any, outer: Shape) -> Any:
    """A result [B, K, h, w, C] with these outer axes, and with a channel axis only if the image has one."""
    has_channels = frame.planes[0].ndim == frame.given.ndim
    return result.reshape(*outer, *result.shape[ROW : None if has_channels else CHANNEL])
