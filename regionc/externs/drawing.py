"""What the algorithms share that draw T primitives, in order, into float32 [B, H, W, 4].

Their operands are a float32 record for each primitive, and its box: int32 [B, 4, T] of first row, last row, first
column and last column. A primitive touches only its box, clipped to the image. Their parameters start with H and W.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from regionc.codegen.extern import Compiled
from regionc.codegen.form.kernel import Kernel
from regionc.codegen.form.numbers import Number
from regionc.errors import ShapeError
from regionc.externs.algorithm import Algorithm
from regionc.externs.canvas import Paint, Painter, Pixels, Planes, Scene, draw
from regionc.ir.target import Target
from regionc.ir.types import FLOAT32, INT32, Array, Shape, TensorType

MAX_SIDE = 1 << 15
MAX_PRIMITIVES = (1 << 24) - 1
"""An index plus 1 is stored as a float32."""
_FRAGMENTS = 1 << 19


class Drawing(Algorithm, Compiled):
    record: ClassVar[Shape]
    """The shape of one primitive's record."""
    parameter_count: ClassVar[int] = 2

    def types(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        batch, count, *_ = (*operands[0].shape, 0, 0) if operands else (0, 0)
        expected = [TensorType((batch, count, *self.record), FLOAT32), TensorType((batch, 4, count), INT32)]
        if list(operands) != expected or not (batch and 0 < count <= MAX_PRIMITIVES):
            raise ShapeError(f"expected {' and '.join(map(str, expected))}, of 1 to {MAX_PRIMITIVES} primitives")
        given = self.parameters
        image, viewport = given[:2], given[4:]
        if len(given) != self.parameter_count or min(image + viewport) < 1 or max(map(abs, given)) > MAX_SIDE:
            raise ShapeError(
                f"expected {self.parameter_count} sizes and offsets of at most {MAX_SIDE} pixels, got {given}"
            )
        return [TensorType((batch, *image, 4), FLOAT32)]

    @property
    def size(self) -> tuple[int, int]:
        height, width, *_ = self.parameters
        return height, width

    def kernel(self, operands: Sequence[TensorType], target: Target) -> tuple[Kernel, int]:
        batch, count, *_ = operands[0].shape
        return draw(self.painter(target), Scene(batch, count, prod(self.record), *self.size))

    @abstractmethod
    def painter(self, target: Target) -> Painter: ...


class Fragments(NamedTuple):
    """Pixels of primitives: whether each is covered, its first two barycentric coordinates, and its depth."""

    covered: Array
    b0: Array
    b1: Array
    depth: Array


class DepthTested(Drawing):
    """The least depth in [−1, 1] wins a pixel, and the later primitive a tie.

    A pixel is b0, b1, depth and index + 1.
    """

    @abstractmethod
    def shade(self, records: Array, row: Array, column: Array) -> Fragments:
        """In NumPy, for one pixel of each record."""

    @abstractmethod
    def paint(self, record: list[Number], label: Number) -> Paint:
        """The same in a kernel. `label` is the primitive's index + 1."""

    def reference(self, operands: Sequence[Array]) -> Sequence[Array]:
        records, boxes = operands
        result = np.zeros((len(records), *self.size, 4), np.float32)
        for image, primitives, bounds in zip(result, records, boxes, strict=True):
            winners = self._winners(primitives, bounds)
            row, column = np.nonzero(winners >= 0)
            winner = winners[row, column]
            _, b0, b1, depth = self.shade(primitives[winner], row, column)
            image[row, column] = np.stack([b0, b1, depth, winner + 1], -1)
        return [result]

    def _winners(self, records: Array, boxes: Array) -> Array:
        """Each pixel's primitive, or −1. A fragment's depth and index make one integer, of which the least wins."""
        nothing = np.iinfo(np.int64).max
        best = np.full(self.size, nothing)
        for primitive, row, column in _pixels(clipped_boxes(boxes, self.size)):
            covered, _, _, depth = self.shade(records[primitive], row, column)
            bits = (depth + np.float32(0)).view(np.int32).astype(np.int64)  # -0 becomes 0
            ordered = np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
            key = (ordered << 32) | (MAX_PRIMITIVES - primitive)
            kept = covered & (np.abs(depth) <= 1)
            np.minimum.at(best, (row[kept], column[kept]), key[kept])
        return np.where(best == nothing, -1, MAX_PRIMITIVES - (best & MAX_PRIMITIVES))

    def painter(self, target: Target) -> Painter:
        def finish(planes: Planes) -> Planes:
            b0, b1, depth, label = planes
            return [b0, b1, depth.where(label > 0, 0), label]

        # The background's depth is the far plane's until the end.
        return Painter(target.vectors.move_lanes(8), (0, 0, 1, 0), self.paint, finish)


def paint_if_nearer(pixels: Pixels, covered: Number, b0: Number, b1: Number, depth: Number, label: Number) -> None:
    old = pixels.load()
    _, _, old_depth, _ = old
    wins = covered & (depth >= -1) & (depth <= old_depth)
    pixels.store([new.where(wins, kept) for new, kept in zip((b0, b1, depth, label), old, strict=True)])


def clipped_boxes(boxes: Array, size: tuple[int, int]) -> Array:
    """As [4, T]: each box's first row, first column, rows and columns."""
    height, width = size
    top, bottom, left, right = boxes.astype(np.int64)
    top, left = np.maximum(top, 0), np.maximum(left, 0)
    rows = np.minimum(bottom, height - 1) - top + 1
    columns = np.minimum(right, width - 1) - left + 1
    return np.stack([top, left, np.maximum(rows, 0), np.maximum(columns, 0)])


def _pixels(clipped: Array) -> Iterator[tuple[Array, Array, Array]]:
    """The primitive, row and column of each pixel of each box, some at a time."""
    top, left, rows, columns = clipped
    ends = np.cumsum(rows * columns)
    for first in range(0, ends[-1], _FRAGMENTS):
        number = np.arange(first, min(first + _FRAGMENTS, ends[-1]))
        primitive = np.searchsorted(ends, number, side="right")
        row, column = np.divmod(ends[primitive] - 1 - number, columns[primitive])
        yield primitive, top[primitive] + row, left[primitive] + column
