"""Pixel formats, and reading a buffer as the planes of one."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import integers, one_of
from regionc.graph.shapes import assume_multiple, assume_same_shape, require_numbers
from regionc.ir.types import DType
from regionc.regions.conditions import assume_at_most, assume_equal
from regionc.regions.extent import always, is_named

PACKED = {"gray": "y", "rgb": "rgb", "bgr": "bgr", "rgba": "rgba", "bgra": "bgra"}
"""Each packed format's channels, in order."""


class Yuv(NamedTuple):
    """How a YUV format holds its samples."""

    chroma: tuple[str, ...]
    """The channels of each plane after Y, in order."""
    block: tuple[int, int] = (2, 2)
    """The rows and columns of pixels that share one U and one V."""
    luma_byte: int | None = None
    """Where a pixel is two bytes, of which the other is U and V in turn: which of them is Y."""
    bits: int = 8
    """Of a sample. More than 8 are the high bits of a uint16."""

    @property
    def dtype(self) -> DType:
        return np.dtype(np.uint8 if self.bits == 8 else np.uint16)

    @property
    def unused_bits(self) -> int:
        return 8 * self.dtype.itemsize - self.bits

    def chroma_size(self, size: Sequence[int]) -> tuple[int, int]:
        return -(-size[0] // self.block[0]), -(-size[1] // self.block[1])


YUV = {
    "nv12": Yuv(("UV",)),
    "nv21": Yuv(("VU",)),
    "i420": Yuv(("U", "V")),
    "yv12": Yuv(("V", "U")),
    "p010": Yuv(("UV",), bits=10),
    "yuyv": Yuv(("UV",), block=(1, 2), luma_byte=0),
    "uyvy": Yuv(("UV",), block=(1, 2), luma_byte=1),
}
_PLANAR = [name for name, yuv in YUV.items() if yuv.luma_byte is None]


def format_of(name: Any, what: str, choices: Any = (*PACKED, *YUV)) -> str:
    return one_of(name.lower() if isinstance(name, str) else name, what, choices)


def fill_levels(fill: Any, channels: int) -> tuple[int, ...]:
    """One level, or one for each channel."""
    levels = integers(fill, "fill")
    is_enough = len(levels) == 1 or assume_equal(len(levels), channels)
    if not (is_enough and all(0 <= level <= 255 for level in levels)):
        raise ShapeError(f"expected fill as 1 or {channels} levels from 0 to 255, got {fill!r}")
    return levels


class Frame(NamedTuple):
    """An image as planes of shape [..., H, W, C]: one if it is packed, else luma and then subsampled chroma."""

    format: str | None
    planes: tuple[Any, ...]
    given: Any
    """The buffer as the caller passed it. Results take its form."""

    @property
    def size(self) -> tuple[int, int]:
        height, width = self.planes[0].shape[-3:-1]
        return height, width

    @property
    def yuv(self) -> Yuv | None:
        return YUV.get(self.format or "")

    def with_planes(self, planes: list[Any]) -> Any:
        """Other planes, in the form of the given buffer."""
        if self.yuv is None:
            return planes[0] if planes[0].ndim == self.given.ndim else planes[0][..., 0]
        if isinstance(self.given, tuple):
            return tuple(p if p.ndim == old.ndim else _merged(p) for p, old in zip(planes, self.given, strict=True))
        *batch, height, width, _ = planes[0].shape
        if self.yuv.luma_byte is not None:
            if not assume_multiple(width, 2):
                raise ShapeError(f"a {self.format} frame cannot be {height}×{width}, as its width must be even")
            luma, chroma = planes[0], planes[1].reshape(planes[0].shape)
            return np.concatenate([chroma, luma] if self.yuv.luma_byte else [luma, chroma], -1)
        if not (assume_multiple(height, 2) and assume_multiple(width, 2)):
            raise ShapeError(f"a one-piece {self.format} frame cannot be {height}×{width}; pass a tuple of planes")
        whole = np.concatenate([plane.reshape(*batch, prod(plane.shape[-3:])) for plane in planes], -1)
        return whole.reshape(*batch, height * 3 // 2, width)


def _merged(plane: Any) -> Any:
    return plane.reshape(*plane.shape[:-2], prod(plane.shape[-2:]))


def frame_of(x: Any, format: str | None) -> Frame:
    """Without a format, an array of rank 3 is one image of up to 4 channels, or else a batch of grey ones."""
    format = None if format is None else format_of(format, "format")
    dtype = YUV[format].dtype if format in YUV else np.dtype(np.uint8)
    for part in x if isinstance(x, tuple) else (x,):
        if part.dtype != dtype:
            raise ShapeError(f"expected {format or 'an image'} as {dtype} pixels, got {part.dtype}")
        if not all(assume_at_most(1, n) for n in (part.shape[1:] if _is_packed_batch(part, format) else part.shape)):
            raise ShapeError(f"expected at least one pixel, got shape {part.shape}")
    if format in _PLANAR:
        return Frame(format, _planes(x, format) if isinstance(x, tuple) else _split(x, format), x)
    if isinstance(x, tuple):
        raise ShapeError(f"a tuple of planes needs one of the formats {', '.join(_PLANAR)}, got {format!r}")
    if format in YUV:
        return Frame(format, _deinterleaved(x, format), x)
    channels = {len(PACKED[format])} if format else {1, 2, 3, 4}
    if x.ndim in (3, 4) and _has_channels(x, channels):
        return Frame(format, (x,), x)
    if x.ndim in (2, 3) and 1 in channels:
        return Frame(format, (x[..., None],), x)
    expected = {None: "[H, W] or [H, W, C] with C up to 4", "gray": "[H, W]"}.get(format, f"[H, W, {max(channels)}]")
    raise ShapeError(f"expected {format or 'an image'} as {expected}, with an optional batch axis; got shape {x.shape}")


def _is_packed_batch(x: Any, format: str | None) -> bool:
    """Such a batch may be empty, as the crops of no boxes are."""
    return bool(x.ndim == 4 or (x.ndim == 3 and format in (None, "gray") and always(x.shape[-1] - 5)))


def _has_channels(x: Any, counts: set[int]) -> bool:
    last = x.shape[-1]
    if is_named(last) and x.ndim == 3 and counts == {1}:
        return not assume_at_most(2, last)
    if x.ndim == 3 and 1 in counts:
        require_numbers((last,), "with no format given, the last axis holds channels only if it is at most 4 long")
    return assume_at_most(min(counts), last) and assume_at_most(last, max(counts))


def _deinterleaved(x: Any, format: str) -> tuple[Any, ...]:
    if x.ndim not in (3, 4) or not (assume_equal(x.shape[-1], 2) and assume_multiple(x.shape[-2], 2)):
        raise ShapeError(f"expected {format} as [H, W, 2] with W even, and an optional batch axis; got shape {x.shape}")
    *outer, width, _ = x.shape
    luma, chroma = (x[..., 1], x[..., 0]) if YUV[format].luma_byte else (x[..., 0], x[..., 1])
    return luma[..., None], chroma.reshape(*outer, width // 2, 2)


def _split(x: Any, format: str) -> tuple[Any, ...]:
    if x.ndim not in (2, 3) or not (assume_multiple(x.shape[-2], 3) and assume_multiple(x.shape[-1], 2)):
        raise ShapeError(
            f"expected a one-piece {format} frame as [3H/2, W] with H and W even, got shape {x.shape}; "
            "pass a frame of odd size as a tuple of planes"
        )
    *batch, rows, width = x.shape
    height = rows // 3 * 2
    luma, chroma = x[..., :height, :, None], x[..., height:, :]
    if len(YUV[format].chroma) == 1:
        return luma, chroma.reshape(*batch, height // 2, width // 2, 2)
    return luma, *np.unstack(chroma.reshape(*batch, 2, height // 2, width // 2, 1), axis=len(batch))


def _planes(x: tuple[Any, ...], format: str) -> tuple[Any, ...]:
    names = ["Y", *YUV[format].chroma]
    if len(x) != len(names) or x[0].ndim not in (2, 3):
        shapes = [plane.shape for plane in x]
        raise ShapeError(f"expected {format} as the planes {', '.join(names)}, with Y as [H, W]; got shapes {shapes}")
    *batch, height, width = x[0].shape
    planes = [x[0][..., None]]
    for name, plane in zip(names[1:], x[1:], strict=True):
        shape = (*batch, *YUV[format].chroma_size((height, width)), len(name))
        flat = (*shape[:-2], shape[-2] * shape[-1])
        if not assume_same_shape(plane.shape, shape if plane.ndim == len(shape) else flat):
            raise ShapeError(
                f"expected the {name} plane of a {height}×{width} frame as {flat} or {shape} for {format}, "
                f"got {plane.shape}"
            )
        planes.append(plane.reshape(shape))
    return tuple(planes)
