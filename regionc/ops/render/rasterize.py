"""Triangles and points. Coverage is a kernel; gathering corners and interpolating attributes are indexed reads."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.externs.drawing import MAX_SIDE
from regionc.externs.squares import Squares
from regionc.externs.triangles import Triangles
from regionc.graph.arguments import integers
from regionc.graph.eager import operation
from regionc.graph.graph import apply, known_value
from regionc.ops.composite import composite
from regionc.ops.extern import run_algorithm
from regionc.ops.gather import Gather
from regionc.ops.meanings import drawing as meaning
from regionc.ops.render.operands import all_finite, boxes, floats, image_size, images
from regionc.regions.conditions import assume_at_most, assume_equal
from regionc.regions.extent import typical

_SLACK = 1 / 64
"""In pixels. A box only has to hold the triangle; the kernel decides each sample."""
_MAX_RANDOM_SAMPLES = 1 << 27
"""Random positions make each triangle as large as the image. NumPy takes seconds for this many samples."""


def _per_vertex(attributes: Any, batch: int, count: int) -> list[Any]:
    if attributes is None:
        return []
    given = attributes if isinstance(attributes, tuple) else (attributes,)
    return [floats(x, "each attribute", (count, "C"), (batch, count, "C"), (1, count, "C")) for x in given]


def _look_up(attribute: Any, vertices: Any) -> Any:
    """[V, C] or [B, V, C] at [B, H, W]."""
    batched = attribute.ndim == 3 and len(attribute) > 1
    attribute = attribute if batched else attribute.reshape(attribute.shape[-2:])
    gather = Gather((0, None, 3) if batched else (None, 3), (*vertices.shape, attribute.shape[-1]))
    return apply(gather, attribute, vertices[..., None])


def _background(positions: Any, size: tuple[int, int], attributes: Sequence[Any]) -> list[Any]:
    return [np.zeros_like(x, shape=(len(positions), *size, x.shape[-1])) for x in (positions, *attributes)]


def _winners(buffer: Any) -> tuple[Any, Any]:
    """Each pixel's primitive, or 0 for the background, and whether it has one."""
    return np.maximum(buffer[..., 3].astype(np.int32) - 1, 0), buffer[..., 3:] > 0


def _over_corners(ufunc: np.ufunc, values: Any) -> Any:
    """[B, T, 3, ...] reduced to [B, T, ...]. Written out, so that all of a box is one formula."""
    return reduce(ufunc, np.unstack(values, axis=2))


def _triangle_boxes(corners: Any, viewport: tuple[int, ...]) -> Any:
    corners = corners.astype(np.float64)
    xyz, w = corners[..., :3], corners[..., 3]
    in_front = _over_corners(np.logical_and, w > 0)
    # A triangle that is wholly beyond one plane of the frustum is not drawn.
    reach = w[..., None]
    slack = 1e-6 * abs(reach)
    meets = _over_corners(np.logical_or, xyz - reach <= slack) & _over_corners(np.logical_or, -xyz - reach <= slack)
    zeros = _over_corners(np.add, corners * 0)
    drawn = reduce(np.logical_and, np.unstack(meets, axis=-1)) & np.isfinite(reduce(np.add, np.unstack(zeros, axis=-1)))

    def span(axis: int) -> tuple[Any, Any]:
        """A triangle that reaches behind the eye may cover any part of the viewport."""
        start, extent = viewport[axis], viewport[2 + axis]
        places = (corners[..., axis] / w + 1) * (extent / 2) - 0.5
        first = np.where(in_front, np.maximum(np.ceil(_over_corners(np.minimum, places) - _SLACK), 0), 0)
        last = np.minimum(np.floor(_over_corners(np.maximum, places) + _SLACK), extent - 1)
        return first + start, np.where(in_front, last, extent - 1) + start

    return boxes(drawn, span(1), span(0))


def _rasterize(
    size: tuple[int, int], viewport: tuple[int, ...], positions: Any, triangles: Any, *attributes: Any
) -> list[Any]:
    if not (len(positions) and len(triangles)):
        return _background(positions, size, attributes)
    gather = Gather((0, None, 3), (len(positions), *triangles.shape, 4), wraps=False)
    corners = apply(gather, positions, triangles[..., None])
    (buffer,) = run_algorithm(Triangles((*size, *viewport)), corners, _triangle_boxes(corners, viewport))
    results = [buffer]
    winner, covered = _winners(buffer)
    b0, b1 = buffer[..., 0:1], buffer[..., 1:2]
    for attribute in attributes:
        a0, a1, a2 = (_look_up(attribute, triangles[winner, k]) for k in range(3))
        results.append(np.where(covered, b0 * a0 + b1 * a1 + (1 - b0 - b1) * a2, 0))
    return results


@operation("positions", "triangles", "attributes", several="attributes", meaning=meaning.rasterize)
def rasterize(
    positions: Any, triangles: Any, size: Sequence[int], attributes: Any = (), *, viewport: Sequence[int] | None = None
) -> tuple[Any, ...]:
    """Draw triangles [T, 3] of clip-space positions [B, V, 4] into (height, width), with a depth test.

    Returns [B, H, W, 4] = (b0, b1, z/w, triangle + 1), and then each attribute, [V, C] or [B, V, C], interpolated
    with perspective to [B, H, W, C]. The background is 0. `viewport` is (x, y, width, height).
    """
    positions, (height, width) = floats(positions, "positions", ("B", "V", 4)), image_size(size)
    batch, vertices, _ = positions.shape
    if (
        triangles.ndim != 2
        or not assume_equal(triangles.shape[1], 3)
        or (triangles.dtype.kind not in "iu" and triangles.size)
    ):
        raise ShapeError(
            f"expected triangles as integers of shape [T, 3], got {triangles.dtype}{list(triangles.shape)}"
        )
    known = known_value(triangles)
    if known is not None and known.size and not (known.min() >= 0 and assume_at_most(int(known.max()) + 1, vertices)):
        bad = known.min() if known.min() < 0 else known.max()
        raise ShapeError(f"vertex index {bad} is out of range; expected 0 to {vertices - 1}")
    if triangles.size and not vertices:
        raise ShapeError("there are no vertices, so every vertex index is out of range")
    port = (0, 0, width, height) if viewport is None else integers(viewport, "viewport")
    if len(port) != 4 or min(port[2:]) < 1 or max(map(abs, port)) > MAX_SIDE:
        raise ShapeError(
            f"expected viewport as (x, y, width, height), not empty and within ±{MAX_SIDE}; got {viewport!r}"
        )
    body = partial(_rasterize, (height, width), port)
    operands = positions, triangles, *_per_vertex(attributes, batch, vertices)
    is_large = typical(batch * triangles.shape[0] * height * width) > _MAX_RANDOM_SAMPLES
    results = images((batch,), (height, width), [4, *(x.shape[-1] for x in operands[2:])])
    return composite("rasterize", body, operands, results, needs_real_data=is_large)


def _rasterize_points(size: tuple[int, int], positions: Any, radii: Any, *attributes: Any) -> list[Any]:
    if positions.size == 0:
        return _background(positions, size, attributes)
    x, y, z, w = np.unstack(positions.astype(np.float64), axis=-1)

    def span(c: Any, extent: int) -> tuple[Any, Any]:
        centre = (c / w + 1) * (extent / 2) - 0.5
        return np.ceil(centre - radii), np.ceil(centre + radii) - 1

    bounds = boxes(all_finite(x, y, z, w, radii) & (w > 0), span(y, size[0]), span(x, size[1]))
    (buffer,) = run_algorithm(Squares(size), (z / w).astype(np.float32), bounds)
    winner, covered = _winners(buffer)
    return [buffer, *(np.where(covered, _look_up(attribute, winner), 0) for attribute in attributes)]


@operation("positions", "radii", "attributes", several="attributes", meaning=meaning.rasterize_points)
def rasterize_points(positions: Any, radii: Any, size: Sequence[int], attributes: Any = ()) -> tuple[Any, ...]:
    """Draw positions [B, P, 4] as squares of half-width `radii` pixels, one for all, [P] or [B, P].

    Returns (0, 0, z/w, point + 1) and the attributes, copied, in the buffers of `rasterize`.
    """
    positions = floats(positions, "positions", ("B", "P", 4))
    batch, count, _ = positions.shape
    radii = floats(radii, "radii", (), (count,), (batch, count), (1, count))
    body = partial(_rasterize_points, image_size(size))
    operands = positions, radii, *_per_vertex(attributes, batch, count)
    results = images((batch,), image_size(size), [4, *(x.shape[-1] for x in operands[2:])])
    return composite("rasterize_points", body, operands, results)
