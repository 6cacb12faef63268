"""Cutting boxes that are data out of an image, and resizing each."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Op
from regionc.ir.loops import Expr, Loops
from regionc.ir.rounding import Bounds
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value
from regionc.ops.image import sampling
from regionc.ops.image.formats import frame_of
from regionc.ops.image.geometry import size_of
from regionc.ops.image.sampling import COLUMN, IMAGE, MAP, ROW
from regionc.ops.meanings import warps as meaning
from regionc.ops.render.addressing import bounded, cell
from regionc.regions.conditions import assume_equal


@attrs.frozen
class CropResize(Op):
    """Each of the images [B, H, W, C] within each of its boxes [B or 1, K, 4], as [B, K, h, w, C]."""

    is_approximate: ClassVar[bool] = True
    takes_a_stack: ClassVar[bool] = True

    size: tuple[int, int]

    def shape(self, images: TensorType, boxes: TensorType) -> TensorType:
        return sampling.result_type(images, boxes, self.size)

    def geometry(self, images: Value, boxes: Value) -> Value:
        (height, width), loops = sampling.sides_of(images), Loops(self.shape(images.type, boxes.type).shape)
        row = loops.along(_positions(boxes, 1, self.size[0], height), [IMAGE, MAP, ROW])
        column = loops.along(_positions(boxes, 0, self.size[1], width), [IMAGE, MAP, COLUMN])
        # The rows of a box with no area lie outside the image, and so have no weight.
        rows, columns = cell(row, height, "zero"), cell(column, width, "clamp")
        return loops.result(sampling.as_pixel(sampling.blended(images, rows, columns)))

    def reference(self, images: Array, boxes: Array) -> Array:
        return meaning.cropped(images, boxes, self.size)

    def bounds(self, images: Array, boxes: Array) -> Bounds:
        return meaning.crop_bounds(images, boxes, self.size)


def _positions(boxes: Value, coordinate: int, count: int, extent: int) -> Value:
    """Where each box's `count` samples lie along x (0) or y (1), within the image; or −1 if it has no area."""
    loops = Loops((*boxes.shape[:2], count))
    corners = [sampling.entry(loops, boxes, k).astype(np.float64) for k in range(4)]
    lengths = corners[2] - corners[0], corners[3] - corners[1]
    has_area = reduce(Expr.__and__, ((length > 0) & (length < np.inf) for length in lengths))
    length = lengths[coordinate]
    # Samples keep half a pixel from the box's edges, as its outermost pixels do.
    margin = bounded(length * 0.5, 0, 0.5)
    inside = bounded(loops.along((np.arange(count) + 0.5) / count, [2]) * length, margin, length - margin)
    position = bounded(corners[coordinate] + inside - 0.5, 0, extent - 1).where(has_area, -1)
    return loops.result(position.astype(sampling.coordinate_dtype(extent)))


@operation("x", "boxes", meaning=meaning.crop_resize)
def crop_resize(x: Any, boxes: Any, size: Sequence[int]) -> Any:
    """Cut out the boxes [K, 4] of x0, y0, x1, y1, and resize each to (height, width), giving [K, h, w, C].

    A box is in pixels, and excludes x1 and y1. Beyond the image, its edge is repeated. A box with no area gives zeros.
    A batch takes the same boxes for every image, or [B, K, 4], and gives [B, K, h, w, C].
    """
    frame = frame_of(x, None)
    images, batch = sampling.as_batch(frame), frame.planes[0].shape[:-3]
    sampling.require_real(boxes, "boxes")
    if boxes.shape == (0,):  # an empty list
        boxes = boxes.reshape(0, 4)
    if not (2 <= boxes.ndim <= 2 + len(batch) and assume_equal(boxes.shape[-1], 4)):
        expected = "[K, 4] or [B, K, 4]" if batch else "[K, 4]"
        raise ShapeError(f"expected boxes as {expected}, each x0, y0, x1, y1; got shape {boxes.shape}")
    if boxes.ndim == 3:
        sampling.require_one_for_each(images, boxes, "boxes")
    crops = apply(CropResize(size_of(size)), images, boxes if boxes.ndim == 3 else boxes[None])
    return sampling.in_form_of(frame, crops, (*batch, boxes.shape[-2]))
