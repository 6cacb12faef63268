"""Triangles, points and splats. Every primitive is tried at every pixel, so a large scene is judged on some pixels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from regionc.ir.types import Array

_PAIRS, _FEWEST_PIXELS = 1 << 20, 8
"""The most pairs of a primitive and a pixel in one image, unless that leaves fewer pixels than these."""


class _Fragments(NamedTuple):
    """Each is [primitive, pixel], and `weights` has the corner as one more axis."""

    covered: Array
    depth: Array
    weights: Array
    is_marginal: Array


def _pixels(size: Sequence[int], primitives: int) -> tuple[Array, Array]:
    total = size[0] * size[1]
    count = min(total, max(_FEWEST_PIXELS, _PAIRS // max(primitives, 1)))
    return np.divmod(np.random.default_rng(0).choice(total, count, replace=False), size[1])


def _drawn(
    positions: Array, corners: Array, size: Sequence[int], attributes: Any, shade: Callable[..., _Fragments]
) -> list[Array]:
    """`corners` has each primitive's vertices. `shade` takes an image's number, rows and columns."""
    given = () if attributes is None else attributes if isinstance(attributes, tuple) else (attributes,)
    tables = [np.broadcast_to(x.astype(np.float32), (len(positions), *x.shape[-2:])) for x in given]
    results = [np.ma.masked_all((len(positions), *size, x.shape[-1]), np.float32) for x in (positions, *tables)]
    rows, columns = _pixels(size, len(corners))
    for image in range(len(positions)):
        for result in results:
            result[image, rows, columns] = 0
        if not len(corners):
            continue
        covered, depth, weights, is_marginal = shade(image, rows, columns)
        stored = depth.astype(np.float32)
        covered = covered & (np.abs(stored) <= 1)
        winner = len(corners) - 1 - np.where(covered, stored, np.inf)[::-1].argmin(0)
        won = winner, np.arange(len(winner))
        gap = np.abs(depth - depth[won])
        is_close = np.flatnonzero((is_marginal | (covered & (gap > 0) & (gap < 3e-7))).any(0))
        shares = weights[won]
        stored_shares = shares[:, :2] if corners.shape[1] == 3 else np.zeros((len(winner), 2))
        values = [np.column_stack([stored_shares, stored[won], winner + 1])]
        values += [(table[image][corners[winner]] * shares[..., None]).sum(1) for table in tables]
        for result, value in zip(results, values, strict=True):
            result[image, rows, columns] = np.where(covered[won][:, None], value, 0)
            result[image, rows[is_close], columns[is_close]] = np.ma.masked
    return list(results)


def rasterize(positions: Array, triangles: Array, size: Sequence[int], attributes: Any, viewport: Any) -> list[Array]:
    left, top, width, height = (0, 0, size[1], size[0]) if viewport is None else viewport
    clip, triangles = positions.astype(np.float32).astype(np.float64), triangles.astype(np.int64)

    def shade(image: int, rows: Array, columns: Array) -> _Fragments:
        vertices = clip[image][triangles]
        x, y, z, w = np.moveaxis(vertices, -1, 0)[:, :, None]
        # In units of 1 / width and 1 / height, where a sample's place is a whole number.
        across, down = 2 * (columns - left) + 1 - width, 2 * (rows - top) + 1 - height
        qx, qy = x * width - across[:, None] * w, y * height - down[:, None] * w
        forward, backward = np.roll(qx, -1, -1) * np.roll(qy, -2, -1), np.roll(qy, -1, -1) * np.roll(qx, -2, -1)
        areas = forward - backward
        projective = vertices[..., [0, 1, 3]]
        normals = np.cross(np.roll(projective, -1, 1), np.roll(projective, -2, 1))
        facing = np.sign((normals[:, 0] * projective[:, 0]).sum(-1))[:, None, None]
        inward_x, inward_y = np.moveaxis(facing * normals, -1, 0)[:2, :, None]
        owns_edge = np.where(inward_x == 0, inward_y > 0, inward_x > 0)
        is_inside = np.where(areas == 0, owns_edge, facing * areas > 0)
        is_near = (areas != 0) & (np.abs(areas) < 1e-12 * np.abs(forward))
        is_shown = (np.abs(across) < width) & (np.abs(down) < height) & np.isfinite(vertices).all((1, 2))[:, None]
        return _Fragments(
            is_shown & is_inside.all(-1),
            (areas * z).sum(-1) / (areas * w).sum(-1),
            areas / areas.sum(-1, keepdims=True),
            is_shown & is_near.any(-1) & (is_inside | is_near).all(-1),
        )

    return _drawn(positions, triangles, size, attributes, shade)


def rasterize_points(positions: Array, radii: Array, size: Sequence[int], attributes: Any) -> list[Array]:
    clip = positions.astype(np.float32).astype(np.float64)
    radii = np.broadcast_to(radii.astype(np.float32), positions.shape[:2])

    def shade(image: int, rows: Array, columns: Array) -> _Fragments:
        x, y, z, w = clip[image].T[..., None]
        radius = radii[image][:, None]
        offsets = np.stack([columns + 0.5 - (x / w + 1) * size[1] / 2, rows + 0.5 - (y / w + 1) * size[0] / 2])
        is_shown = np.isfinite(clip[image]).all(-1)[:, None] & np.isfinite(radius) & (w > 0)
        covered = is_shown & ((-radius <= offsets) & (offsets < radius)).all(0)
        margin = np.abs(np.abs(offsets) - radius)
        is_marginal = ((margin > 0) & (margin < 1e-9)).any(0)
        return _Fragments(covered, np.broadcast_to(z / w, covered.shape), np.ones((*covered.shape, 1)), is_marginal)

    return _drawn(positions, np.arange(positions.shape[1])[:, None], size, attributes, shade)


def depth_sort(points: Array, matrix: Array) -> tuple[Array, Array]:
    homogeneous = np.column_stack([points.astype(np.float32), np.ones(len(points))])
    _, _, z, w = (homogeneous[:, :, None] * matrix.astype(np.float32)).sum(1).T
    kept = sorted((int(65535 * (z[k] / w[k])), k) for k in np.flatnonzero((w > 0) & (z >= 0) & (z / w <= 1)))
    rows = np.full((len(points), 2), -1, np.int32)
    rows[: len(kept)] = np.array(kept).reshape(-1, 2)
    return np.array(len(kept), np.int32), rows


def setup_splats(positions: Array, radii: Array, colors: Array, conics: Array, size: Sequence[int]) -> list[Array]:
    positions, radii, colors, conics = (x.astype(np.float32) for x in (positions, radii, colors, conics))
    extents, w = np.array(size[::-1], np.float32), positions[:, 3]
    places = (positions[:, :2] / w[:, None] + 1) * (extents / 2)
    tables = [np.column_stack([places, positions[:, 2] / w, radii]), colors, conics]
    touches = ((places + radii[:, None] > 0) & (places - radii[:, None] < extents)).all(1) & (radii >= 0)
    kept = np.isfinite(np.column_stack([*tables, w])).all(1) & (w > 0) & (np.abs(tables[0][:, 2]) <= 1) & touches
    after = np.zeros((np.count_nonzero(~kept), 4), np.float32)
    return [np.array(np.count_nonzero(kept), np.int32), *(np.concatenate([table[kept], after]) for table in tables)]


def blend_splats(count: Array, centres: Array, colors: Array, conics: Array, size: Sequence[int]) -> Array:
    splats = np.column_stack([centres[:, :3], conics, colors[:, :3]]).astype(np.float32)[: max(count.item(), 0)]
    splats = splats[np.isfinite(np.delete(splats, 2, 1)).all(1) & ~np.isnan(splats[:, 2])]
    splats = splats[splats[:, 2].argsort(kind="stable")].astype(np.float64)
    rows, columns = _pixels(size, len(splats))
    x, y, _, a, b, c, opacity = splats.T[:7, :, None]
    u, v = columns + 0.5 - x, rows + 0.5 - y
    terms = np.stack([a * u * u / 2, c * v * v / 2, b * u * v])
    unclipped = np.where(opacity > 0, opacity * np.exp(-terms.sum(0)), 0)
    alpha = np.where(unclipped < 1 / 255, 0, np.minimum(unclipped, 0.99))
    clear = np.cumprod(1 - alpha, 0)
    shares = np.where(clear < 1e-4, 0, clear / (1 - alpha) * alpha)

    # The executors work in float32, which decides near either threshold, and where large terms cancel.
    is_marginal = np.abs(255 * unclipped - 1) < 1e-4
    is_marginal |= np.abs(1e4 * clear - 1) < 1e-3
    is_marginal |= (np.abs(terms).sum(0) > 100) & (unclipped > 1e-3) & (unclipped < 10)
    is_judged = ~is_marginal.any(0)
    result: Array = np.ma.masked_all((*size, 4), np.float32)
    result[rows[is_judged], columns[is_judged]] = np.column_stack([shares.T @ splats[:, 7:], shares.sum(0)])[is_judged]
    return result
