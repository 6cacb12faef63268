"""Sorting points by depth, and culling and blending Gaussian splats."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.externs.sort import Sort
from regionc.externs.splats import Splats
from regionc.graph.eager import operation
from regionc.ir.types import INT32, TensorType
from regionc.ops.composite import composite
from regionc.ops.extern import run_algorithm
from regionc.ops.meanings import drawing as meaning
from regionc.ops.render.operands import all_finite, boxes, floats, image_size, images

_COUNT = TensorType((), INT32)


def _sorted(kept: Any, keys: Any, *tables: Any, fill: int = 0) -> tuple[Any, Any, list[Any]]:
    """How many rows are kept, their positions in stable order of their keys, and the tables' rows in that order."""
    if len(kept) == 0:
        return np.zeros((), np.int32), kept.astype(np.int32), list(tables)
    count, order = run_algorithm(Sort(), np.where(kept, keys, np.nan).astype(np.float32))
    return count, order, [np.where(order[:, None] >= 0, table[order], fill) for table in tables]


def _depth_sort(points: Any, matrix: Any) -> list[Any]:
    x, y, z = np.unstack(points.astype(np.float64), axis=1)
    depth, w = (x * matrix[0, k] + y * matrix[1, k] + z * matrix[2, k] + matrix[3, k] for k in (2, 3))
    key = np.trunc(65535 * (depth / w))
    count, order, (keys,) = _sorted(
        (w > 0) & (depth >= 0) & (depth / w <= 1), key, key.astype(np.int32)[:, None], fill=-1
    )
    return [count, np.concatenate([keys, order[:, None]], 1)]


@operation("points", "matrix", meaning=meaning.depth_sort)
def depth_sort(points: Any, matrix: Any) -> tuple[Any, ...]:
    """Sort points [P, 3] near to far, where clip = [x, y, z, 1] @ matrix. Those with w > 0 and 0 ≤ z/w ≤ 1 are kept.

    Returns an int32 count, and int32 [P, 2] rows of (trunc(65535 · z/w), index), stably sorted, with −1 after count.
    """
    operands = floats(points, "points", ("P", 3)), floats(matrix, "matrix", (4, 4))
    return composite("depth_sort", _depth_sort, operands, [_COUNT, TensorType((points.shape[0], 2), INT32)])


def _setup_splats(size: tuple[int, int], positions: Any, radii: Any, colors: Any, conics: Any) -> list[Any]:
    x, y, z, w = np.unstack(positions, axis=1)
    height, width = size
    cx, cy, depth = (x / w + 1) * (width / 2), (y / w + 1) * (height / 2), z / w
    kept = all_finite(cx, cy, w, radii, *np.unstack(colors, axis=1), *np.unstack(conics, axis=1))
    kept = kept & (w > 0) & (abs(depth) <= 1) & (radii >= 0)
    kept = kept & (cx + radii > 0) & (cx - radii < width) & (cy + radii > 0) & (cy - radii < height)
    count, _, tables = _sorted(kept, np.float32(0), np.stack([cx, cy, depth, radii], 1), colors, conics)
    return [count, *tables]


@operation("positions", "radii", "colors", "conics", meaning=meaning.setup_splats)
def setup_splats(positions: Any, radii: Any, colors: Any, conics: Any, size: Sequence[int]) -> tuple[Any, ...]:
    """Keep the splats that are finite, have w > 0 and −1 ≤ z/w ≤ 1, and whose radius touches the image.

    Takes clip positions [P, 4], radii in pixels [P], RGBA [P, 4] and (A, B, C, opacity) [P, 4]. Returns a count and,
    in input order with zeros after it, centres (x, y, z/w, radius) in pixels, colours and conics.
    """
    positions = floats(positions, "positions", ("P", 4))
    count = positions.shape[0]
    rest = floats(radii, "radii", (count,)), floats(colors, "colors", (count, 4)), floats(conics, "conics", (count, 4))
    results = [_COUNT, *[positions._type] * 3]
    return composite("setup_splats", partial(_setup_splats, image_size(size)), (positions, *rest), results)


def _blend_splats(size: tuple[int, int], count: Any, centres: Any, colors: Any, conics: Any) -> list[Any]:
    if len(centres) == 0:
        return [np.zeros_like(colors, shape=(*size, 4))]
    fields = np.concatenate([centres[:, :2], conics, colors[:, :3]], 1)
    kept = (np.arange(len(centres)) < count) & all_finite(*np.unstack(fields, axis=1))
    _, _, (fields,) = _sorted(kept, centres[:, 2], fields)

    # Alpha reaches 1/255 inside an ellipse, whose box holds every pixel that counts. Any other conic has no bound.
    x, y, a, b, c, opacity = np.unstack(fields[:, :6].astype(np.float64), axis=1)
    level = np.log(255 * opacity)
    determinant = a * c - b * b
    is_ellipse = (determinant > 0) & (a > 0)

    def span(centre: Any, other: Any) -> tuple[Any, Any]:
        reach = np.where(is_ellipse, np.sqrt(2 * np.maximum(level, 0) * other / determinant) * 1.01 + 1, np.inf)
        return np.floor(centre - reach)[None], np.ceil(centre + reach)[None]

    records = np.concatenate([fields, -level.astype(np.float32)[:, None]], 1)
    (image,) = run_algorithm(Splats(size), records[None], boxes(opacity[None] > 0, span(y, a), span(x, c)))
    return [image[0]]


@operation("count", "centres", "colors", "conics", meaning=meaning.blend_splats)
def blend_splats(count: Any, centres: Any, colors: Any, conics: Any, size: Sequence[int]) -> Any:
    """Composite the first `count` splats of `setup_splats` near to far, into [H, W, 4]: RGB, and 1 − transmittance."""
    if count.size != 1 or count.dtype.kind not in "iu":
        raise ShapeError(f"expected count as one integer, got {count.dtype}{list(count.shape)}")
    centres = floats(centres, "centres", ("P", 4))
    operands = (
        count.reshape(()),
        centres,
        floats(colors, "colors", centres.shape),
        floats(conics, "conics", centres.shape),
    )
    sides = image_size(size)
    return composite("blend_splats", partial(_blend_splats, sides), operands, images((), sides, [4]))[0]
