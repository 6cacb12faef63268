"""Sampling a grid or a cube. A tap is a flat texel index and a weight."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from regionc.ir.types import Array

FAR = 2.0**24
"""Beyond this a float32 has no fraction, and coordinates count as if they were here."""

# For each face, the directions across it, down it and out through it.
_FACES = np.array(
    [
        [[0, 0, -1], [0, -1, 0], [1, 0, 0]],
        [[0, 0, 1], [0, -1, 0], [-1, 0, 0]],
        [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
        [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
        [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
        [[-1, 0, 0], [0, -1, 0], [0, 0, -1]],
    ],
    np.float32,
)

Taps = list[tuple[Array, Array]]


def position(coordinate: Array, extent: Any, mode: str, boundary: str = "clamp") -> Array:
    near = np.nan_to_num(coordinate).clip(-FAR, FAR)
    near = np.fmod(near, 1 if boundary == "wrap" else 2) if boundary in ("wrap", "mirror") else near
    scaled = near * np.asarray(extent, coordinate.dtype)
    return np.asarray(np.floor(scaled) if mode == "nearest" else scaled - 0.5)


def _around(place: Array, mode: str) -> Taps:
    first = np.floor(place)
    taps = []
    for k in {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}[mode]:
        d = np.abs((place - first).astype(np.float64) - k)
        cubic = np.where(d < 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
        taps.append((first.astype(np.int64) + k, cubic if mode == "cubic" else 1 - d))
    return taps


def _placed(index: Array, extent: Any, boundary: str) -> Array:
    if boundary == "wrap":
        return np.asarray(index % extent)
    if boundary in ("mirror", "reflect"):
        period = 2 * extent if boundary == "mirror" else max(1, 2 * extent - 2)
        return np.asarray(np.minimum(index % period, period - (boundary == "mirror") - index % period))
    return np.asarray(np.clip(index, 0, extent - 1))


def grid_taps(places: Sequence[Array], extents: Sequence[Any], mode: str, boundary: str) -> Taps:
    taps = []
    for corner in product(*(_around(place, mode) for place in places)):
        texel, weight = np.zeros((), np.int64), np.ones(())
        for (index, share), extent in zip(corner, extents, strict=True):
            texel = texel * extent + _placed(index, extent, boundary)
            weight = weight * share * (boundary != "zero" or (index >= 0) & (index < extent))
        taps.append((texel, weight))
    return taps


def face_of(direction: Array) -> Array:
    axis = np.abs(direction).argmax(-1)
    return np.asarray(2 * axis + (np.take_along_axis(direction, axis[..., None], -1)[..., 0] < 0))


def on_face(face: Array, vector: Array) -> Array:
    """The components across, down and out, as the first axis."""
    axes = _FACES[face]
    return np.asarray(np.moveaxis((axes * np.where(axes != 0, vector[..., None, :], 0)).sum(-1), -1, 0))


def cube_taps(direction: Array, side: Any, mode: str) -> Taps:
    def locate(direction: Array) -> tuple[Array, Array, Array]:
        face = face_of(direction)
        s, t, out = on_face(face, direction)
        return face, (t / out + 1) / 2, (s / out + 1) / 2

    face, v, u = locate(np.nan_to_num(direction))
    taps, corners = [], []
    for (row, down), (column, across) in product(*(_around(position(c, side, mode), mode) for c in (v, u))):
        if mode == "nearest":
            return [((face * side + np.minimum(row, side - 1)) * side + np.minimum(column, side - 1), down)]
        centre = np.stack([(2 * column + 1) / side - 1, (2 * row + 1) / side - 1, np.ones(row.shape)], -1)
        other, *where = locate((centre[..., None] * _FACES[face]).sum(-2))
        row_there, column_there = (np.clip(np.floor(c * side).astype(np.int64), 0, side - 1) for c in where)
        taps.append(((other * side + row_there) * side + column_there, down * across))
        corners.append((np.abs(centre[..., :2]) > 1).all(-1))
    spare = sum(weight * corner for (_, weight), corner in zip(taps, corners, strict=True)) / 3
    return [(texel, np.where(corner, 0, weight + spare)) for (texel, weight), corner in zip(taps, corners, strict=True)]
