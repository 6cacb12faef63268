"""The address arithmetic of sampling: from coordinates to taps. Indices stay floats until a tap is made."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from regionc.ir.loops import Expr

FAR = 2.0**24
"""Coordinates are clamped to this, beyond which a float32 has no fraction."""
PERIODS = {"wrap": 1, "mirror": 2}
"""After how many textures a boundary repeats."""


class Tap(NamedTuple):
    """A flat texel index, its weight if that is not 1, and whether it counts if it may not."""

    texel: Expr
    weight: Expr | None
    counts: Expr | None
    shift: int = 0
    """Added to the index. Taps that differ only in this share their address arithmetic."""


def both(first: Expr | None, second: Expr | None, ufunc: str) -> Expr | None:
    return second if first is None else first if second is None else first.apply(ufunc, second)


def is_finite(values: Sequence[Expr]) -> Expr:
    return reduce(Expr.__and__, (value.apply("absolute") < np.inf for value in values))


def bounded(value: Expr, low: Any, high: Any) -> Expr:
    """As `clip`, but NaN becomes `low`."""
    value = value.where(value > low, low)
    return value.where(value < high, high)


def _modulo(index: Expr, period: Expr | float) -> Expr:
    return index - (index / period).apply("floor") * period


def _place(index: Expr, extent: Any, boundary: str) -> tuple[Expr, Expr | None]:
    """A tap's index on its axis, and for `zero` whether it was there already. `reflect` does not repeat the edge."""
    inside = (index >= 0) & (index < extent) if boundary == "zero" else None
    if boundary == "wrap":
        index = _modulo(index, extent)
    elif boundary in ("mirror", "reflect"):
        period = 2 * extent if boundary == "mirror" else max(1, 2 * extent - 2)
        index = _modulo(index, period)
        index = index.where(index < extent, period - (boundary == "mirror") - index)
    return bounded(index, 0, extent - 1).astype(np.int32), inside


def _around(position: Expr, mode: str) -> list[tuple[Expr, Expr | None]]:
    """The indices and weights around a position, where texel centres are whole numbers."""
    if mode == "nearest":
        return [(position, None)]
    first = position.apply("floor")
    t = position - first
    if mode == "linear":
        return [(first, 1 - t), (first + 1, t)]
    a = -0.75
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
    return [
        (first - 1, a * t * (1 - t) * (1 - t)),
        (first, near[0]),
        (first + 1, near[1]),
        (first + 2, a * t * t * (1 - t)),
    ]


def _whole(extent: Expr | int) -> Expr | int:
    return extent.astype(np.int32) if isinstance(extent, Expr) else extent


def grid_taps(positions: Sequence[Expr], extents: Sequence[Any], mode: str, boundary: str) -> list[Tap]:
    """The taps in a C-order grid. For `nearest`, the positions are the indices themselves."""
    per_axis = [
        [(*_place(index, extent, boundary), weight) for index, weight in _around(position, mode)]
        for position, extent in zip(positions, extents, strict=True)
    ]
    taps = []
    for (texel, counts, weight), *inner in product(*per_axis):
        for (index, inside, share), extent in zip(inner, extents[1:], strict=True):
            texel = texel * _whole(extent) + index
            weight, counts = both(weight, share, "multiply"), both(counts, inside, "bitwise_and")
        taps.append(Tap(texel, weight, counts))
    return taps


def _lesser(x: Expr, y: Expr) -> Expr:
    return x.where(x < y, y)


class Neighbour(NamedTuple):
    """One of the two texels around a position on an axis. It lies at `start + shift`."""

    start: Expr
    shift: int
    weight: Expr


def cell(position: Expr, extent: int, boundary: str) -> list[Neighbour]:
    """Adjacent texels. Past an edge, that one has all the weight, or for `zero` what is left of its own."""
    if boundary == "mirror":  # the position is less than a period away, and both folds are exact
        position = position.where(position > -1 - position, -1 - position)
        position = _lesser(position, 2 * extent - 1 - position)
    first = bounded(position, 0, max(0, extent - 2)).astype(np.int32)
    if boundary == "zero":
        t = position - first.astype(position.dtype)
        weights = [each.where(each > 0, 0) for each in (_lesser(1 - t, 1 + t), _lesser(t, 2 - t))]
    else:
        t = bounded(position, 0, extent - 1) - first.astype(position.dtype)
        weights = [1 - t, t]
    return [Neighbour(first, shift, weight) for shift, weight in enumerate(weights[:extent])]


def _wrapped(position: Expr, extent: int, has_seams: bool) -> list[Neighbour]:
    """The position is less than a period away, so this takes no division."""
    floor = position.apply("floor")
    t, first = position - floor, floor.astype(np.int32)
    t = t.where(t > 0, 0)  # not NaN, which would spoil a weight of 0
    first = (first + extent).where(first < 0, first)
    first = first.where(first >= 0, extent - 1).apply("minimum", extent - 1)
    if has_seams:
        return [Neighbour(first, 0, 1 - t), Neighbour(first, 1, t)]
    second = first + 1
    return [Neighbour(first, 0, 1 - t), Neighbour(second.where(second <= extent - 1, 0), 0, t)]


def bilinear_taps(
    coordinates: Sequence[Expr], extents: Sequence[int], boundary: str, valid: Expr, *, has_seams: bool = False
) -> list[Tap]:
    """As linear `grid_taps` at the `texel_position` of v and u, with no weight where `valid` is false.

    They are the corners of one cell, so all four are read from one address. For `wrap` that takes a grid which
    `has_seams`: its first row and column again, after the last.
    """

    def neighbours(coordinate: Expr, extent: int) -> list[Neighbour]:
        position = _within_period(coordinate, boundary) * extent - 0.5
        return _wrapped(position, extent, has_seams) if boundary == "wrap" else cell(position, extent, boundary)

    rows, columns = map(neighbours, coordinates, extents)
    width = extents[1] + has_seams
    return [
        Tap(row * width + column, down.where(valid, 0) * across, None, i * width + j)
        for (row, i, down), (column, j, across) in product(rows, columns)
    ]


def weighed(tap: Tap) -> Tap:
    """The tap, not counting where its weight is 0. There, a texel that is not finite would spoil the sum."""
    if tap.weight is None:
        return tap
    return tap._replace(counts=both(tap.counts, tap.weight.apply("not_equal", 0), "bitwise_and"))


def _within_period(coordinate: Expr, boundary: str) -> Expr:
    """Dropping whole periods is exact. Scaling them too would round the place within the texture."""
    period = PERIODS.get(boundary)
    return coordinate - (coordinate * (1 / period)).apply("trunc") * period if period else coordinate


def texel_position(coordinate: Expr, extent: Expr | float, mode: str, boundary: str = "clamp") -> Expr:
    scaled = bounded(_within_period(coordinate, boundary), -FAR, FAR) * extent
    return scaled.apply("floor") if mode == "nearest" else scaled - 0.5


class Face(NamedTuple):
    """Which face of a cube a direction points at."""

    is_x: Expr
    is_y: Expr
    """Of those that are not on X."""
    is_negative: Expr

    @staticmethod
    def of(x: Expr, y: Expr, z: Expr) -> "Face":
        ax, ay, az = (c.apply("absolute") for c in (x, y, z))
        is_x, is_y = (ax >= ay) & (ax >= az), ay >= az
        return Face(is_x, is_y, x.where(is_x, y.where(is_y, z)) < 0)

    def _pick(self, on_x: Expr, on_y: Expr, on_z: Expr) -> Expr:
        return on_x.where(self.is_x, on_y.where(self.is_y, on_z))

    def _signed(self, value: Expr) -> Expr:
        return (-value).where(self.is_negative, value)

    @property
    def number(self) -> Expr:
        zero = self.is_x.loops.constant(0, np.int32)
        return self._pick(zero, zero.like(2), zero.like(4)) + self.is_negative.astype(np.int32)

    def project(self, x: Expr, y: Expr, z: Expr) -> tuple[Expr, Expr, Expr]:
        """A vector's components across the face, down it, and out through it."""
        signed = self._signed
        return self._pick(signed(-z), x, signed(x)), self._pick(-y, signed(z), -y), signed(self._pick(x, y, z))

    def unproject(self, s: Expr, t: Expr, out: Expr) -> tuple[Expr, Expr, Expr]:
        signed = self._signed
        out = signed(out)
        return self._pick(out, s, signed(s)), self._pick(-t, out, -t), self._pick(signed(-s), signed(t), out)


def cube_taps(face: Face, u: Expr, v: Expr, side: Any, mode: str) -> list[Tap]:
    """Seamless taps in six faces of `side` × `side`."""

    def texel(face: Face, row: Expr, column: Expr) -> Expr:
        row, column = (bounded(index, 0, side - 1).astype(np.int32) for index in (row, column))
        return (face.number * _whole(side) + row) * _whole(side) + column

    rows, columns = (_around(texel_position(c, side, mode), mode) for c in (v, u))
    if mode == "nearest":
        return [Tap(texel(face, rows[0][0], columns[0][0]), None, None)]
    found = []
    for (row, down), (column, across) in product(rows, columns):
        # In half texels from the cube's centre, a tap off the face is beyond the next face. Drawing it in by half
        # a texel puts it on that face's edge texel, with no division.
        s, t = 2 * column + 1 - side, 2 * row + 1 - side
        off_s, off_t = s.apply("absolute") > side, t.apply("absolute") > side
        direction = face.unproject(s, t, side - (off_s | off_t).astype(s.dtype))
        other = Face.of(*direction)
        s, t, _ = other.project(*direction)
        weight = both(down, across, "multiply")
        assert weight is not None
        found.append((texel(other, (t + side - 1) * 0.5, (s + side - 1) * 0.5), weight, off_s & off_t))
    # Only three texels meet at a corner. They share the weight of the fourth tap.
    spare = reduce(Expr.__add__, (weight.where(is_corner, 0) for _, weight, is_corner in found)) * (1 / 3)
    return [Tap(index, weight + spare, ~is_corner) for index, weight, is_corner in found]


def blend(taps: Sequence[Tap], values: Sequence[Expr], valid: Expr | None) -> Expr:
    """A tap that does not count adds 0, whatever its texel holds. None counts where `valid` is false."""
    terms = []
    for (_, weight, counts, _), value in zip(taps, values, strict=True):
        value = value if weight is None else value * weight.astype(value.dtype)
        terms.append(value if counts is None else value.where(counts, 0))
    total = reduce(Expr.__add__, terms)
    return total if valid is None else total.where(valid, 0)
