"""The image functions, on planes of shape [..., H, W, C]."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import ceil
from typing import Any

import numpy as np

from regionc.ir.rounding import rounded
from regionc.ir.types import Array
from regionc.ops.meanings.bins import area
from regionc.ops.meanings.resize import resize as resize_axes

_LUMA = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722)}
_PAIRED = {"yuyv": ([0, 2], [1, 3]), "uyvy": ([1, 3], [0, 2])}
"""Which of the four bytes of two pixels are their Y, and which are U and V."""
_YUV = ("nv12", "nv21", "i420", "yv12", "p010", *_PAIRED)

Steps = tuple[int, int]
"""The rows and columns of pixels that one sample of a plane serves."""


def _planes(x: Any, format: str | None) -> list[Array]:
    """One plane of a packed image. Luma and then chroma of a YUV frame."""
    format = format and format.lower()
    if format not in _YUV:
        has_channels = x.ndim == 4 or (x.ndim == 3 and x.shape[-1] <= (1 if format == "gray" else 4))
        return [x if has_channels else x[..., None]]
    if format in _PAIRED:
        pairs, (luma, chroma) = x.reshape(*x.shape[:-2], -1, 4), _PAIRED[format]
        return [pairs[..., luma].reshape(*x.shape[:-1], 1), pairs[..., chroma]]
    if not isinstance(x, tuple):
        top, bottom = np.split(x, [x.shape[-2] * 2 // 3], -2)
        x = top, *np.split(bottom.reshape(*x.shape[:-2], -1), 2 if format in ("i420", "yv12") else 1, -1)
    *batch, height, width = x[0].shape
    return [x[0][..., None], *(plane.reshape(*batch, ceil(height / 2), ceil(width / 2), -1) for plane in x[1:])]


def _chroma_steps(format: str | None) -> Steps:
    return (1, 2) if format in _PAIRED else (2, 2)


def _each_plane(x: Any, format: str | None, function: Callable[[Array, Steps], Array]) -> Any:
    """Apply a function of a plane and its subsampling, and give the results the form of `x`."""
    format = format and format.lower()
    planes = [function(plane, _chroma_steps(format) if k else (1, 1)) for k, plane in enumerate(_planes(x, format))]
    if format in _PAIRED:
        pairs, (luma, chroma) = np.empty((*planes[1].shape[:-1], 4), np.uint8), _PAIRED[format]
        pairs[..., luma], pairs[..., chroma] = planes[0].reshape(planes[1].shape), planes[1]
        return pairs.reshape(*pairs.shape[:-2], -1, 2)
    if isinstance(x, tuple):
        return tuple(plane.reshape(*plane.shape[: old.ndim - 1], -1) for plane, old in zip(planes, x, strict=True))
    if len(planes) == 1:
        return planes[0].reshape(planes[0].shape[: x.ndim])
    *batch, _, width, _ = planes[0].shape
    return np.concatenate([plane.reshape(*batch, -1) for plane in planes], -1).reshape(*batch, -1, width)


def _in_eight_bits(levels: Array, full_range: bool) -> Array:
    """Levels of ten bits, unrounded."""
    return levels * 255.0 / 1023 if full_range else levels / 4


def _rgb_of_yuv(planes: list[Array], src: str, matrix: str, full_range: bool) -> Array:
    """By solving the standard's equations for Y, U and V."""
    rows, columns = (np.arange(n) // step for n, step in zip(planes[0].shape[-3:-1], _chroma_steps(src), strict=True))
    luma, chroma = planes[0].astype(np.float64), np.concatenate(planes[1:], -1).take(rows, -3).take(columns, -2)
    if src == "p010":
        luma, chroma = _in_eight_bits(luma // 64, full_range), _in_eight_bits(chroma // 64 - 512.0, full_range)
    else:
        luma, chroma = luma.clip(0 if full_range else 16), chroma - 128.0
    if not full_range:
        luma, chroma = (luma - 16) * 255 / 219, chroma * 255 / 224
    y = np.array(_LUMA[matrix.lower()])
    u, v = (([0, 0, 1] - y) / (2 - 2 * y[2]), ([1, 0, 0] - y) / (2 - 2 * y[0]))
    encoding = np.stack([y, v, u] if src in ("nv21", "yv12") else [y, u, v])
    return rounded(np.concatenate([luma, chroma], -1) @ np.linalg.inv(encoding).T, np.dtype(np.uint8))


def convert(x: Any, src: str, dst: str, matrix: str, full_range: bool) -> Array:
    src, dst, planes = src.lower(), dst.lower(), _planes(x, src)
    if dst == "gray" and src == "p010":
        return rounded(_in_eight_bits(planes[0][..., 0] // 64, full_range), np.dtype(np.uint8))
    if dst == "gray" and src in ("gray", *_YUV):
        return planes[0][..., 0]
    if src in _YUV:
        channels = dict(zip("rgb", np.unstack(_rgb_of_yuv(planes, src, matrix, full_range), axis=-1), strict=True))
    elif src == "gray":
        channels = dict.fromkeys("rgb", planes[0][..., 0])
    else:
        channels = dict(zip(src, np.unstack(planes[0], axis=-1), strict=True))
    if dst == "gray":
        return rounded(np.stack([channels[name] for name in "rgb"], -1) @ _LUMA["bt601"], np.dtype(np.uint8))
    channels.setdefault("a", np.full_like(channels["r"], 255))
    return np.stack([channels[name] for name in dst], -1)


def _resized(plane: Array, size: Sequence[int], mode: str) -> Array:
    if mode == "area":
        return area(plane, size)
    return resize_axes(plane, size, (-3, -2), mode, coordinates="half_pixel" if mode == "linear" else "asymmetric")


def resize(x: Any, size: Sequence[int], format: str | None, mode: str) -> Any:
    unit = 64 if format and format.lower() == "p010" else 1

    def resized(plane: Array, steps: Steps) -> Array:
        return _resized(plane // unit, [ceil(n / step) for n, step in zip(size, steps, strict=True)], mode) * unit

    return _each_plane(x, format, resized)


def rotate(x: Any, degrees: int, format: str | None) -> Any:
    def turned(plane: Array, _: Steps) -> Array:
        for _turn in range(int(degrees % 360) // 90):  # the bottom row becomes the first column
            plane = plane[..., ::-1, :, :].swapaxes(-3, -2)
        return plane

    return _each_plane(x, format, turned)


def flip(x: Any, direction: str, format: str | None) -> Any:
    down, across = (1 if direction == kept else -1 for kept in ("horizontal", "vertical"))
    return _each_plane(x, format, lambda plane, _: plane[..., ::down, ::across, :])


def crop(x: Any, top: int, left: int, height: int, width: int, format: str | None) -> Any:
    def cropped(plane: Array, steps: Steps) -> Array:
        down, across = steps
        return plane[..., top // down :, left // across :, :][..., : ceil(height / down), : ceil(width / across), :]

    return _each_plane(x, format, cropped)


def letterbox(x: Array, size: Sequence[int], fill: Any) -> Any:
    def boxed(plane: Array, _: Steps) -> Array:
        *batch, rows, columns, channels = plane.shape
        scale = min(Fraction(int(size[0]), rows), Fraction(int(size[1]), columns))
        height, width = max(round(rows * scale), 1), max(round(columns * scale), 1)
        top, left = (size[0] - height) // 2, (size[1] - width) // 2
        result = np.full((*batch, *size, channels), fill, np.uint8)
        result[..., top : top + height, left : left + width, :] = _resized(plane, (height, width), "linear")
        return result

    return _each_plane(x, None, boxed)


def to_tensor(x: Array, mean: Any, scale: Any, layout: str) -> Array:
    (plane,) = _planes(x, None)
    pixels = plane.reshape(-1, *plane.shape[-3:])[..., :3]
    return np.moveaxis((pixels - np.float32(mean)) * np.float32(scale), -1, layout.index("C"))
