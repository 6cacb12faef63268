"""Warps and box crops, one image and one map at a time, in float64."""

from collections.abc import Callable, Sequence
from itertools import permutations, product
from math import prod
from typing import Any

import numpy as np

from regionc.ir.rounding import Bounds, around, hull, rounded
from regionc.ir.types import Array, DType

_UINT8 = np.dtype(np.uint8)
_BLEND_ERROR = 255 * 8 * float(np.finfo(np.float32).eps)
"""In levels, of a sum of four pixels in float32."""


def _for_each(images: Array, maps: Array, size: Sequence[int], function: Callable[[Array, Array], Any]) -> Array:
    """[B, K, h, w, C] from images [B, H, W, C] and maps [B or 1, K, ...]."""
    result = np.zeros((len(images), maps.shape[1], *size, images.shape[3]))
    with np.errstate(all="ignore"):
        for b, k in np.ndindex(result.shape[:2]):
            result[b, k] = function(images[b], maps[b % len(maps), k].astype(np.float64))
    return result


def _inverse(matrix: Array) -> Array:
    """3 × 3, and all NaN if there is none."""
    square = np.eye(3)
    square[: len(matrix)] = matrix
    products = sum(abs(prod(square[range(3), order])) for order in permutations(range(3)))
    if not (np.isfinite(square).all() and abs(np.linalg.det(square)) > products * 2.0**-48):
        return np.full((3, 3), np.nan)
    return np.linalg.inv(square)


def _result_points(size: Sequence[int]) -> Array:
    """[h, w, 3]: x, y and 1."""
    rows, columns = np.indices(size)
    return np.stack([columns, rows, np.ones(size)], -1)


def _sources(matrix: Array, size: Sequence[int]) -> Array:
    """[h, w, 2]: the x and y that each pixel comes from."""
    points = _result_points(size) @ _inverse(matrix).T
    return np.asarray(points[..., :2] / points[..., 2:])


def _source_errors(matrix: Array, size: Sequence[int], precision: DType) -> Array:
    """How far those may be off, if they are evaluated in that precision from an inverse in float64."""
    inverse, points = _inverse(matrix), _result_points(size)
    slack = 4 * np.finfo(precision).eps * abs(inverse)
    slack += 8 * np.finfo(np.float64).eps * abs(inverse[:, : len(matrix)]) @ abs(matrix) @ abs(inverse)
    errors, depths = points @ slack.T, abs(points @ inverse[2])[..., None]
    return np.asarray((errors[..., :2] + abs(_sources(matrix, size)) * errors[..., 2:]) / depths)


def _pixels(image: Array, points: Array, fill: Sequence[int]) -> Array:
    """At whole x and y."""
    is_inside = ((points >= 0) & (points < image.shape[1::-1])).all(-1, keepdims=True)
    columns, rows = np.unstack(np.where(is_inside, points, 0).astype(np.intp), axis=-1)
    return np.where(is_inside, image[rows, columns], np.array(fill, np.float64))


def _bilinear(image: Array, points: Array, fill: Sequence[int]) -> Array:
    points = np.where(abs(points) < 2.0**52, points, -2)
    corners = [np.floor(points) + corner for corner in product((0, 1), repeat=2)]
    return np.asarray(sum(_pixels(image, at, fill) * (1 - abs(points - at)).prod(-1, keepdims=True) for at in corners))


def warped(images: Array, matrices: Array, size: Sequence[int], mode: str, fill: Sequence[int]) -> Array:
    def one(image: Array, matrix: Array) -> Array:
        points = _sources(matrix, size)
        if mode == "linear":
            return _bilinear(image, points, fill)
        return _pixels(image, np.floor(points + 0.5) if len(matrix) == 2 else np.rint(points), fill)

    return rounded(_for_each(images, matrices, size, one), _UINT8)


def warp_bounds(
    images: Array, matrices: Array, size: Sequence[int], mode: str, fill: Sequence[int], precision: DType
) -> Bounds:
    def errors(image: Array, matrix: Array) -> Array:
        """In pixels. What is surely outside the image is exact."""
        points, error = _sources(matrix, size), _source_errors(matrix, size, precision)
        may_be_inside = ((points + error > -1) & (points - error < image.shape[1::-1])).all(-1, keepdims=True)
        return np.where(may_be_inside, error, 0)

    def nearest(direction: Sequence[int]) -> Array:
        def one(image: Array, matrix: Array) -> Array:
            return _pixels(image, np.rint(_sources(matrix, size) + errors(image, matrix) * direction), fill)

        return rounded(_for_each(images, matrices, size, one), _UINT8)

    distance = _for_each(images, matrices, size, lambda image, matrix: errors(image, matrix).sum(-1, keepdims=True))
    if mode == "linear":
        exact = _for_each(images, matrices, size, lambda image, matrix: _bilinear(image, _sources(matrix, size), fill))
        return around(exact, 255 * distance + _BLEND_ERROR, _UINT8)
    near = hull([nearest(direction) for direction in product((-1, 1), repeat=2)])
    return Bounds(np.where(distance < 0.5, near.low, 0), np.where(distance < 0.5, near.high, 255))


def _samples(start: float, stop: float, count: int, extent: int) -> Array:
    """Half-pixel centres, between the centres of the box's first and last pixels, and of the image's."""
    middle = start / 2 + stop / 2 - 0.5
    centres = start + (np.arange(count) + 0.5) * ((stop - start) / count) - 0.5
    return np.asarray(centres.clip(min(start, middle), max(stop - 1, middle)).clip(0, extent - 1))


def _crop_levels(images: Array, boxes: Array, size: Sequence[int]) -> Array:
    def one(image: Array, box: Array) -> Array | int:
        x0, y0, x1, y1 = box
        if not (0 < x1 - x0 < np.inf and 0 < y1 - y0 < np.inf):
            return 0
        columns, rows = _samples(x0, x1, size[1], image.shape[1]), _samples(y0, y1, size[0], image.shape[0])
        return _bilinear(image, np.stack(np.meshgrid(columns, rows), -1), [0])

    return _for_each(images, boxes, size, one)


def cropped(images: Array, boxes: Array, size: Sequence[int]) -> Array:
    return rounded(_crop_levels(images, boxes, size), _UINT8)


def crop_bounds(images: Array, boxes: Array, size: Sequence[int]) -> Bounds:
    """Positions are computed in float64, and may then be rounded to float32."""
    reach = _for_each(images, boxes, size, lambda _, box: abs(box).sum())
    distance = np.finfo(np.float32).eps * sum(images.shape[1:3]) + 4 * np.finfo(np.float64).eps * reach
    return around(_crop_levels(images, boxes, size), 255 * distance + _BLEND_ERROR, _UINT8)


def _mapped(x: Array, maps: Array, rank: int, function: Callable[[Array, Array], Array]) -> Array:
    """`function` of the images in `x` and their maps, each of that rank, with the outer axes of both."""
    has_channels = x.ndim == 4 or (x.ndim == 3 and x.shape[-1] <= 4)
    images = x if has_channels else x[..., None]
    if images.ndim == 3:
        outer, images, maps = maps.shape[:-rank], images[None], maps[None]
    else:
        outer = (len(images), *maps.shape[1:-rank])
    result = function(images, maps.reshape(len(maps), prod(maps.shape[1:-rank]), *maps.shape[-rank:]))
    return result.reshape(*outer, *result.shape[2 : 5 if has_channels else 4])


def _is_batch(x: Array) -> bool:
    return x.ndim == 4 or (x.ndim == 3 and x.shape[-1] > 4)


def warp(x: Array, matrix: Array, size: Sequence[int], mode: str, fill: Any) -> Array:
    if matrix.ndim == 1:
        matrix = matrix.reshape((1, 0, 2, 3) if _is_batch(x) else (0, 2, 3))
    matrix = matrix[None] if _is_batch(x) and matrix.ndim == 2 else matrix
    return _mapped(x, matrix, 2, lambda images, matrices: warped(images, matrices, size, mode, fill))


def crop_resize(x: Array, boxes: Array, size: Sequence[int]) -> Array:
    boxes = boxes.reshape(0, 4) if boxes.ndim == 1 else boxes
    boxes = boxes[None] if _is_batch(x) and boxes.ndim == 2 else boxes
    return _mapped(x, boxes, 1, lambda images, each: cropped(images, each, size))
