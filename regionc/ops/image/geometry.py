"""Resizing, turning, flipping and cropping an image, and making it a network's tensor."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import integer, integers, one_of
from regionc.graph.dispatch import called_as
from regionc.graph.eager import operation
from regionc.graph.graph import graph_of
from regionc.graph.shapes import require_numbers
from regionc.ir.types import Array
from regionc.ops.image.area import resized_by_area
from regionc.ops.image.formats import fill_levels, frame_of
from regionc.ops.meanings import image as meaning
from regionc.ops.resample import resize as resize_axes
from regionc.regions.conditions import assume_at_most

DIRECTIONS = {"vertical": (-3,), "horizontal": (-2,), "both": (-3, -2)}
MODES: dict[str, Callable[[Any, Sequence[int]], Any]] = {
    "linear": partial(resize_axes, axes=(-3, -2), mode="linear"),
    "nearest": partial(resize_axes, axes=(-3, -2), coordinates="asymmetric", rounding="floor"),
    "area": resized_by_area,
}


def size_of(size: Any, what: str = "size") -> tuple[int, int]:
    values = integers(size, what)
    if len(values) != 2 or min(values) < 1:
        raise ShapeError(f"expected {what} as (height, width), each at least 1, got {size!r}")
    return values[0], values[1]


def turns_of(degrees: Any) -> int:
    if not isinstance(degrees, int | float | np.integer | np.floating) or degrees % 90:
        raise ShapeError(f"expected an angle that is a multiple of 90 degrees, got {degrees!r}")
    return int(degrees // 90) % 4


def _resized(plane: Any, size: Sequence[int], mode: str) -> Any:
    return MODES[one_of(mode, "mode", MODES)](plane, size)


@operation("x", several="x", meaning=meaning.resize)
def resize(x: Any, size: Sequence[int], *, format: str | None = None, mode: str = "linear") -> Any:
    """Resize to (height, width): `linear` is half-pixel bilinear with no antialiasing, `nearest` is floor(i·n/o).

    `area` is OpenCV's INTER_AREA. With a YUV `format`, luma and chroma are resized apart.
    """
    frame, box = frame_of(x, format), size_of(size)
    if frame.yuv is None:
        return frame.with_planes([_resized(frame.planes[0], box, mode)])
    unused, planes = frame.yuv.unused_bits, []
    for k, plane in enumerate(frame.planes):
        resized = _resized(plane >> unused if unused else plane, frame.yuv.chroma_size(box) if k else box, mode)
        planes.append(resized << unused if unused else resized)
    return frame.with_planes(planes)


@operation("x", several="x", meaning=meaning.rotate)
def rotate(x: Any, degrees: int, *, format: str | None = None) -> Any:
    """Turn clockwise by a multiple of 90 degrees."""
    frame, turns = frame_of(x, format), turns_of(degrees)
    if turns % 2 and frame.yuv and frame.yuv.block[0] != frame.yuv.block[1]:
        raise ShapeError(
            f"a {frame.format} frame cannot be turned by {degrees} degrees, as its chroma is shared along rows alone; "
            "convert it first"
        )
    return frame.with_planes([np.rot90(plane, -turns, (-3, -2)) for plane in frame.planes])


@operation("x", several="x", meaning=meaning.flip)
def flip(x: Any, direction: str, *, format: str | None = None) -> Any:
    """`vertical` reverses the rows, `horizontal` the columns, and `both` both."""
    frame, axes = frame_of(x, format), DIRECTIONS[one_of(direction, "direction", DIRECTIONS)]
    return frame.with_planes([np.flip(plane, axes) for plane in frame.planes])


@operation("x", several="x", meaning=meaning.crop)
def crop(x: Any, top: int, left: int, height: int, width: int, *, format: str | None = None) -> Any:
    """A box inside the image. In a YUV frame it starts where a block of shared chroma does."""
    frame = frame_of(x, format)
    top, left = integer(top, "top"), integer(left, "left")
    height, width = size_of((height, width))
    if min(top, left) < 0 or not all(map(assume_at_most, (top + height, left + width), frame.size)):
        raise ShapeError(
            f"expected a box inside the {frame.size[0]}×{frame.size[1]} image, "
            f"got {height}×{width} at row {top} and column {left}"
        )
    down, across = frame.yuv.block if frame.yuv else (1, 1)
    if top % down or left % across:
        where = "row and column" if down > 1 else "column"
        raise ShapeError(f"expected a {frame.format} box to start at an even {where}, got row {top} and column {left}")
    luma, *chroma = frame.planes
    rows, columns = slice(top // down, -(-(top + height) // down)), slice(left // across, -(-(left + width) // across))
    whole = luma[..., top : top + height, left : left + width, :]
    return frame.with_planes([whole, *(plane[..., rows, columns, :] for plane in chroma)])


def _fitted(size: tuple[int, int], box: tuple[int, int]) -> list[int]:
    """The size of an image inside its letterbox."""
    scale = min(Fraction(limit, n) for limit, n in zip(box, size, strict=True))
    return [max(1, round(n * scale)) for n in size]


@operation("x", several="x", meaning=meaning.letterbox)
def letterbox(x: Any, size: Sequence[int], *, fill: int | Sequence[int] = 114) -> Any:
    """Resize to fit (height, width), keeping the aspect, and pad evenly with `fill`; an odd pixel goes last.

    `fill` is one level, or one for each channel.
    """
    frame, box = frame_of(x, None), size_of(size)
    (plane,) = frame.planes
    levels = fill_levels(fill, plane.shape[-1])
    require_numbers(frame.size, "the image's aspect decides where the padding lies")
    plane = _resized(plane, _fitted(frame.size, box), "linear")
    colour: Any = graph_of([plane]).constant(np.array(levels, np.uint8))
    for axis, limit in (-2, box[1]), (-3, box[0]):
        spare = limit - plane.shape[axis]
        before, after = (
            np.broadcast_to(colour, (*plane.shape[:axis], n, *plane.shape[axis + 1 :]))
            for n in (spare // 2, spare - spare // 2)
        )
        plane = np.concatenate([before, plane, after], axis) if spare else plane
    return frame.with_planes([plane])


def letterbox_matrix(image_size: Sequence[int], size: Sequence[int]) -> Array:
    """The float64 2×3 map of (x, y, 1) from an image of (H, W) to its `letterbox` of (h, w).

    It acts on the edges of pixels, as boxes do: (0, 0) and (W, H) go to the corners of the picture within the padding.
    """
    with called_as("letterbox_matrix"):
        source, box = size_of(image_size, "image_size"), size_of(size)
    height, width = _fitted(source, box)
    top, left = (box[0] - height) // 2, (box[1] - width) // 2
    return np.array([[width / source[1], 0, left], [0, height / source[0], top]])


def per_channel(values: Any, channels: int, what: str) -> Any:
    numbers = np.asarray(values, np.float32)
    if numbers.shape not in ((), (channels,)) or np.isnan(numbers).any():
        raise ShapeError(
            f"expected {what} as one number or {channels}, one for each channel without alpha; got {values!r}"
        )
    return numbers


@operation("x", several="x", meaning=meaning.to_tensor)
def to_tensor(x: Any, mean: Any, scale: Any, *, layout: str = "NCHW") -> Any:
    """float32 `(pixel − mean[c]) · scale[c]`, as NCHW or NHWC. A batch axis is added, and alpha is dropped."""
    one_of(layout, "layout", ["NCHW", "NHWC"])
    plane = frame_of(x, None).planes[0][..., :3]
    mean, scale = (per_channel(values, plane.shape[-1], what) for values, what in ((mean, "mean"), (scale, "scale")))
    tensor = ((plane if plane.ndim == 4 else plane[None]).astype(np.float32) - mean) * scale
    return tensor.transpose(0, 3, 1, 2) if layout == "NCHW" else tensor
