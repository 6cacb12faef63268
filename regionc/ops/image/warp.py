"""Affine and perspective warps, by matrices that are data."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any, ClassVar

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import one_of
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Op
from regionc.ir.loops import Expr, Loops
from regionc.ir.rounding import Bounds
from regionc.ir.types import FLOAT32, Array, DType, TensorType
from regionc.ir.value import Value
from regionc.ops.image import sampling
from regionc.ops.image.formats import fill_levels, frame_of
from regionc.ops.image.geometry import size_of
from regionc.ops.image.sampling import CHANNEL, COLUMN, ROW
from regionc.ops.meanings import warps as meaning
from regionc.ops.render.addressing import Neighbour, bounded, cell
from regionc.regions.conditions import assume_equal
from regionc.regions.extent import is_named

_SINGULAR = 2.0**-48
"""A determinant that is this small against its own products is their rounding."""


@attrs.frozen
class Warp(Op):
    """Each of the images [B, H, W, C] under each of its matrices [B or 1, K, 2 or 3, 3], as [B, K, h, w, C]."""

    is_approximate: ClassVar[bool] = True
    takes_a_stack: ClassVar[bool] = True

    size: tuple[int, int]
    mode: str
    fill: tuple[int, ...]
    """One level, or one for each channel."""

    def shape(self, images: TensorType, matrices: TensorType) -> TensorType:
        return sampling.result_type(images, matrices, self.size)

    def geometry(self, images: Value, matrices: Value) -> Value:
        sides, is_affine = sampling.sides_of(images), matrices.shape[2] == 2
        loops = Loops(self.shape(images.type, matrices.type).shape)
        positions = self._positions(loops, _inverses(matrices, sampling.coordinate_dtype(*sides, *self.size)))
        if self.mode == "linear":
            rows, columns = (cell(position, side, "zero") for position, side in zip(positions, sides, strict=True))
            return loops.result(self._linear(images, rows, columns))
        # Ties fall as they do in OpenCV.
        row, column = ((p + 0.5).apply("floor") if is_affine else p.apply("rint") for p in positions)
        return loops.result(self._nearest(images, row, column))

    def _positions(self, loops: Loops, inverses: Value) -> tuple[Expr, Expr]:
        """The row and the column that each pixel comes from."""
        y, x = (loops.along(np.arange(loops.shape[axis], dtype=inverses.type.dtype), [axis]) for axis in (ROW, COLUMN))

        def component(k: int) -> Expr:
            across, down, origin = (sampling.entry(loops, inverses, 3 * k + j) for j in range(3))
            return across * x + (down * y + origin)

        if inverses.shape[2] == 2:
            return component(1), component(0)
        return component(1) / component(2), component(0) / component(2)

    def _nearest(self, images: Value, row: Expr, column: Expr) -> Expr:
        near_row, near_column = bounded(row, 0, images.shape[1] - 1), bounded(column, 0, images.shape[2] - 1)
        ((pixel,),) = sampling.pixels(images, near_row, near_column)
        is_inside = near_row.apply("equal", row) & near_column.apply("equal", column)
        return pixel.where(is_inside, self._levels(row.loops, pixel.dtype))

    def _linear(self, images: Value, rows: Sequence[Neighbour], columns: Sequence[Neighbour]) -> Expr:
        level = sampling.blended(images, rows, columns)
        if any(self.fill):
            down, across = (reduce(Expr.__add__, (each.weight for each in side)) for side in (rows, columns))
            level += self._levels(level.loops, FLOAT32) * (1 - down * across).astype(FLOAT32)
        return sampling.as_pixel(level)

    def _levels(self, loops: Loops, dtype: DType) -> Expr:
        if len(set(self.fill)) == 1:
            return loops.constant(self.fill[0], dtype)
        return loops.along(np.array(self.fill, dtype), [CHANNEL])

    def reference(self, images: Array, matrices: Array) -> Array:
        return meaning.warped(images, matrices, self.size, self.mode, self.fill)

    def bounds(self, images: Array, matrices: Array) -> Bounds:
        precision = sampling.coordinate_dtype(*images.shape[1:3], *self.size)
        return meaning.warp_bounds(images, matrices, self.size, self.mode, self.fill, precision)


def _inverses(matrices: Value, dtype: DType) -> Value:
    """By cofactors in float64, scaled so that the last row's largest entry is ±1. NaN where there is no inverse."""
    *outer, rows, _ = matrices.shape
    loops = Loops((*outer, rows * 3))
    entries = [sampling.entry(loops, matrices, k).astype(np.float64) for k in range(rows * 3)]
    entries += [entries[0].like(number) for number in (0, 0, 1) if rows == 2]

    def products(i: int, j: int) -> tuple[Expr, Expr]:
        """Their difference is the cofactor of entry i, j."""
        (a, b), (c, d) = ([entries[(i + down) % 3 * 3 + (j + across) % 3] for across in (1, 2)] for down in (1, 2))
        return a * d, b * c

    adjugate = [Expr.__sub__(*products(j, i)) for i, j in product(range(3), repeat=2)]
    determinant = reduce(Expr.__add__, (entries[j] * adjugate[3 * j] for j in range(3)))
    magnitude = reduce(Expr.__add__, ((entries[j] * p).apply("absolute") for j in range(3) for p in products(0, j)))
    scale = determinant
    if rows == 3:
        scale = reduce(lambda a, b: a.apply("maximum", b), (each.apply("absolute") for each in adjugate[6:]))
    place, chosen = loops.position(2), adjugate[0]
    for k in range(1, rows * 3):
        chosen = adjugate[k].where(place.apply("equal", k), chosen)
    inverse = (chosen / scale).where(determinant.apply("absolute") > magnitude * _SINGULAR, np.nan)
    return loops.result(inverse.astype(dtype)).reshape(matrices.shape)


@operation("x", "matrix", meaning=meaning.warp)
def warp(x: Any, matrix: Any, size: Sequence[int], *, mode: str = "linear", fill: int | Sequence[int] = 0) -> Any:
    """Map an image to (height, width) by a 2×3 or 3×3 matrix, from source to result, as OpenCV does.

    A stack of K matrices gives K images of one. A batch takes one matrix, one for each image, or a stack for each.
    `mode` is `linear` or `nearest`, and `fill` is the level, or the colour, of all that lies outside the image.
    """
    frame = frame_of(x, None)
    images, batch = sampling.as_batch(frame), frame.planes[0].shape[:-3]
    sampling.require_real(matrix, "matrix")
    if matrix.shape == (0,):  # an empty list
        matrix = matrix.reshape((1, 0, 2, 3) if batch else (0, 2, 3))
    stack = matrix.shape[:-2]
    has_rows = matrix.ndim >= 2 and not is_named(matrix.shape[-2]) and matrix.shape[-2] in (2, 3)
    if not (has_rows and assume_equal(matrix.shape[-1], 3) and len(stack) <= len(batch) + 1):
        stacks = "[B, ...] or [B, K, ...]" if batch else "[K, ...]"
        raise ShapeError(f"expected matrix as [2, 3] or [3, 3], or a stack {stacks} of them, got shape {matrix.shape}")
    if batch and stack:
        sampling.require_one_for_each(images, matrix, "matrices")
    own = stack[len(batch) :]
    matrices = matrix.reshape(stack[0] if batch and stack else 1, *(own or (1,)), matrix.shape[-2], 3)
    op = Warp(size_of(size), one_of(mode, "mode", ["linear", "nearest"]), fill_levels(fill, images.shape[-1]))
    return sampling.in_form_of(frame, apply(op, images, matrices), (*batch, *own))
