"""The few irregular algorithms that a `kernel` step can name: their types, and their meanings in NumPy.

Three of them draw T primitives, in order, into [B, H, W, 4]. Each primitive touches only its box, given in int32
[B, 4, T] as first row, last row, first column and last column, and clipped to the image.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import ShapeError
from regionc.ir.rounding import Bounds, around, hull, last_place
from regionc.ir.types import Array, TensorType

FLOAT32, INT32 = np.dtype(np.float32), np.dtype(np.int32)
MAX_SIDE = 1 << 15
MAX_PRIMITIVES = (1 << 24) - 1
"""An index plus 1 is stored as a float32."""
MAX_ALPHA, MIN_TRANSMITTANCE = np.float32(0.99), np.float32(1e-4)
_FRAGMENTS = 1 << 19


class Algorithm(NamedTuple):
    types: Callable[[Sequence[TensorType], Sequence[int]], tuple[TensorType, ...]]
    """The results' types from the operands' and the parameters. Raises ShapeError for any that do not fit."""
    run: Callable[..., tuple[Array, ...]]
    """Takes the operands and then the parameters."""
    bounds: Callable[..., tuple[Bounds, ...]] | None = None
    """The same, for one that has more than one right answer."""


def _drawing(record: tuple[int, ...], parameters: int) -> Any:
    def types(operands: Sequence[TensorType], given: Sequence[int]) -> tuple[TensorType, ...]:
        batch, count = (*operands[0].shape, 0, 0)[:2] if operands else (0, 0)
        expected = [TensorType((batch, count, *record), FLOAT32), TensorType((batch, 4, count), INT32)]
        if list(operands) != expected or not (batch and 0 < count <= MAX_PRIMITIVES):
            raise ShapeError(f"expected {' and '.join(map(str, expected))}, of 1 to {MAX_PRIMITIVES} primitives")
        if len(given) != parameters or min((*given[:2], *given[4:])) < 1 or max(map(abs, given)) > MAX_SIDE:
            raise ShapeError(
                f"expected {parameters} sizes and offsets of at most {MAX_SIDE} pixels, got {tuple(given)}"
            )
        return (TensorType((batch, *given[:2], 4), FLOAT32),)

    return types


def _clipped(boxes: Array, height: int, width: int) -> Array:
    """As [4, T]: each box's first row, first column, rows and columns."""
    top, left = np.maximum(boxes[::2], 0).astype(np.int64)
    rows, columns = np.minimum(boxes[1], height - 1) - top + 1, np.minimum(boxes[3], width - 1) - left + 1
    return np.stack([top, left, np.maximum(rows, 0), np.maximum(columns, 0)])


def _fragments(boxes: Array, height: int, width: int) -> Iterator[tuple[Array, Array, Array]]:
    """The primitive, row and column of each pixel of each box, some at a time."""
    top, left, rows, columns = _clipped(boxes, height, width)
    ends = np.cumsum(rows * columns)
    for first in range(0, ends[-1], _FRAGMENTS):
        number = np.arange(first, min(first + _FRAGMENTS, ends[-1]))
        primitive = np.searchsorted(ends, number, side="right")
        row, column = np.divmod(ends[primitive] - 1 - number, columns[primitive])
        yield primitive, top[primitive] + row, left[primitive] + column


def _nearest(records: Array, boxes: Array, height: int, width: int, shade: Callable[..., Any]) -> tuple[Array]:
    """`shade` gives a fragment's coverage, b0, b1 and depth. The least depth wins, and the later primitive a tie."""
    result = np.zeros((len(records), height, width, 4), np.float32)
    nothing = np.iinfo(np.int64).max
    for image, primitives, bounds in zip(result, records, boxes, strict=True):
        best = np.full((height, width), nothing)
        for primitive, row, column in _fragments(bounds, height, width):
            covered, _, _, depth = shade(primitives[primitive], row, column)
            bits = (depth + np.float32(0)).view(np.int32).astype(np.int64)
            key = np.where(bits < 0, bits ^ 0x7FFFFFFF, bits) << 32 | MAX_PRIMITIVES - primitive
            kept = covered & (np.abs(depth) <= 1)
            np.minimum.at(best, (row[kept], column[kept]), key[kept])
        row, column = np.nonzero(best != nothing)
        winner = MAX_PRIMITIVES - (best[row, column] & MAX_PRIMITIVES)
        image[row, column] = np.stack(np.broadcast_arrays(*shade(primitives[winner], row, column)[1:], winner + 1), -1)
    return (result,)


def _triangles(corners: Array, boxes: Array, height: int, width: int, *viewport: int) -> tuple[Array]:
    """Corners are clip-space [B, T, 3, 4], and the viewport is (x, y, width, height).

    In float64, the products that place a corner relative to a sample are exact, and an edge's function is exactly
    opposite for the two triangles that share it. So no sample falls between them, or into both.
    """
    left, top, across, down = viewport

    def shade(corners: Array, row: Array, column: Array) -> tuple[Array, ...]:
        x, y, z, w = corners.astype(np.float64).T
        i, j = [1, 2, 0], [2, 0, 1]
        along_x, along_y = y[i] * w[j] - w[i] * y[j], w[i] * x[j] - x[i] * w[j]
        side = np.sign(x[0] * along_x[0] + x[1] * along_x[1] + x[2] * along_x[2])
        qx, qy = x * across - (2 * (column - left) + 1 - across) * w, y * down - (2 * (row - top) + 1 - down) * w
        a = qx[i] * qy[j] - qy[i] * qx[j]
        owns_edge = (side * along_x > 0) | ((along_x == 0) & (side * along_y > 0))
        covered = ((side * a > 0) | ((a == 0) & owns_edge)).all(0)
        depth = (a[0] * z[0] + a[1] * z[1] + a[2] * z[2]) / (a[0] * w[0] + a[1] * w[1] + a[2] * w[2])
        share = 1 / (a[0] + a[1] + a[2])
        return covered, *(value.astype(np.float32) for value in (a[0] * share, a[1] * share, depth))

    return _nearest(corners, boxes, height, width, shade)


def _squares(depths: Array, boxes: Array, height: int, width: int) -> tuple[Array]:
    """Each primitive fills its box at one depth."""
    return _nearest(depths, boxes, height, width, lambda depth, row, column: (True, 0, 0, depth))


def _splats(records: Array, boxes: Array, height: int, width: int, opaque: Any = MIN_TRANSMITTANCE) -> tuple[Array]:
    """A record is x, y, A, B, C, opacity, red, green, blue, and the least exponent at which the splat counts."""
    result = np.zeros((len(records), height, width, 4), np.float32)
    for image, splats, bounds in zip(result, records, boxes, strict=True):
        clear, open_ = np.ones((height, width), np.float32), np.ones((height, width), bool)
        for splat, (top, left, rows, columns) in zip(splats, _clipped(bounds, height, width).T, strict=True):
            x, y, a, b, c, opacity, *colour, least = splat
            box = np.s_[top : top + rows, left : left + columns]
            v, u = (
                np.arange(k, k + n, dtype=np.float32) + 0.5 - at for k, n, at in ((top, rows, y), (left, columns, x))
            )
            v = v[:, None]
            exponent = (a * u * u + c * v * v) * -0.5 - b * u * v
            alpha = np.minimum(MAX_ALPHA, opacity * np.exp(exponent))
            counts, after = open_[box] & (exponent >= least), clear[box] * (1 - alpha)
            blends = counts & (after >= opaque)
            open_[box] &= blends | ~counts
            image[box][..., :3] += np.where(blends[..., None], (clear[box] * alpha)[..., None] * np.array(colour), 0)
            clear[box] = np.where(blends, after, clear[box])
        image[..., 3] = 1 - clear
    return (result,)


def _splat_bounds(records: Array, boxes: Array, height: int, width: int) -> tuple[Bounds]:
    """Each opacity is off by the last places of `exp`, so a pixel may become opaque one splat sooner or later."""
    colours = np.abs(records[..., 6:9])
    error = 256 * last_place(FLOAT32) * np.array([*[colours.max(initial=0, where=np.isfinite(colours))] * 3, 1])
    ends = []
    for factor in 0.999, 1.001:
        (image,) = _splats(records, boxes, height, width, MIN_TRANSMITTANCE * factor)
        bounds = around(image, error * (image[..., 3:] > 0), FLOAT32)
        ends += [bounds.low, bounds.high]
    return (hull(ends),)


def _sort_types(operands: Sequence[TensorType], given: Sequence[int]) -> tuple[TensorType, ...]:
    if given or [(keys.rank, keys.dtype) for keys in operands] != [(1, FLOAT32)] or not 0 < operands[0].size < 2**31:
        raise ShapeError("expected one list of 1 to 2**31 − 1 float32 keys, and no parameter")
    return TensorType((), INT32), TensorType(operands[0].shape, INT32)


def _sort(keys: Array) -> tuple[Array, Array]:
    """How many keys are not NaN, and their positions in stable ascending order, with −1 after them."""
    count = np.count_nonzero(~np.isnan(keys))
    return np.array(count, np.int32), np.where(np.arange(len(keys)) < count, keys.argsort(kind="stable"), -1).astype(
        np.int32
    )


ALGORITHMS = {
    "triangles": Algorithm(_drawing((3, 4), 6), _triangles),
    "squares": Algorithm(_drawing((), 2), _squares),
    "splats": Algorithm(_drawing((10,), 2), _splats, _splat_bounds),
    "sort": Algorithm(_sort_types, _sort),
}
