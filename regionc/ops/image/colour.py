"""Colour conversion. Reordering channels is plain Regions, and the rest is one affine map of each pixel."""

from collections.abc import Callable
from functools import partial, reduce
from operator import or_
from typing import Any, ClassVar

import attrs
import numpy as np

from regionc.graph.arguments import one_of
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Op
from regionc.ir.loops import Expr, Loops
from regionc.ir.rounding import Bounds, around, rounded
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value, concatenate, literal
from regionc.ops.image.formats import PACKED, Yuv, format_of, frame_of
from regionc.ops.meanings import image as meaning
from regionc.regions.extent import always

MATRICES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}
"""The shares of red and of blue in luma."""
FRACTION_BITS = 20
"""Of the int32 in which a channel is summed."""
_GRAY = (0.299, 0.587, 0.114)
_BYTE = np.dtype(np.uint8)

Rows = tuple[tuple[float, ...], ...]
_Formula = Callable[[list[Expr]], Expr]


@attrs.frozen
class Mix(Op):
    """Channel `k` is `rows[k] · (operands − zeros)`, rounded and saturated. Operands are planes [..., H, W].

    Each element of those after the first serves a `block` of rows and columns. The operands' lowest `unused_bits` are
    shifted out. If it `clamps`, the first counts as no less than its zero, as luma below black does in OpenCV.
    If it `adds_alpha`, one more channel is 255.
    """

    is_approximate: ClassVar[bool] = True

    rows: Rows
    zeros: tuple[int, ...]
    block: tuple[int, int] = (1, 1)
    unused_bits: int = 0
    clamps: bool = False
    adds_alpha: bool = False

    @property
    def kind(self) -> str:
        return "convert"

    def shape(self, first: TensorType, *others: TensorType) -> TensorType:
        return TensorType((*first.shape, len(self.rows) + self.adds_alpha), _BYTE)

    def fixed_point(self, row: tuple[float, ...]) -> tuple[list[int], int]:
        """A row's weights, and what is added for its zeros and its rounding, in units of 2 ** -FRACTION_BITS."""
        weights = [round(weight * 2**FRACTION_BITS) for weight in row]
        return weights, 2 ** (FRACTION_BITS - 1) - int(np.dot(weights, self.zeros))

    def geometry(self, *planes: Value) -> Value:
        halves = [
            None if always(-(n % side)) else literal(np.arange(n, dtype=np.int32) // side)
            for n, side in zip(planes[0].shape[-2:], self.block, strict=True)
        ]
        formulas: list[_Formula] = [partial(self._mixed, row) for row in self.rows]
        if self.adds_alpha:
            formulas.append(_opaque)
        return concatenate([self._channel(formula, planes, halves) for formula in formulas], planes[0].type.rank)

    def _channel(self, formula: _Formula, planes: tuple[Value, ...], halves: list[Value | None]) -> Value:
        """An even axis is pairs, within which chroma has stride 0. An odd one looks its chroma up in `halves`."""
        *batch, height, width = planes[0].shape
        pairs = [side if table is None else 1 for side, table in zip(self.block, halves, strict=True)]
        loops = Loops((*batch, height // pairs[0], pairs[0], width // pairs[1], pairs[1]))

        def sample(plane: Value, is_chroma: bool) -> Expr:
            strides, at = list(plane.strides[:-2]), []
            for table, pair, stride, extent in zip(halves, pairs, plane.strides[-2:], plane.shape[-2:], strict=True):
                if not is_chroma:
                    strides += [pair * stride, stride]
                elif table is None:
                    strides += [stride, 0]
                else:
                    at.append((loops.along(table, [len(strides)]).index(extent), stride))
                    strides += [0, 0]
            return loops.read(plane, strides, at=at)

        samples = [sample(plane, k > 0) for k, plane in enumerate(planes)]
        return loops.result(formula(samples)).reshape((*planes[0].shape, 1))

    def _mixed(self, row: tuple[float, ...], samples: list[Expr]) -> Expr:
        levels = [sample.astype(np.int32) for sample in samples]
        if self.unused_bits:
            levels = [level >> self.unused_bits for level in levels]
        if self.clamps:
            levels[0] = levels[0].apply("maximum", self.zeros[0])
        weights, bias = self.fixed_point(row)
        *terms, last = (level * weight for level, weight in zip(levels, weights, strict=True) if weight)
        # Chroma is summed first, so that the pixels of a block share that sum.
        total = sum(reversed(terms), last + bias)
        return (total >> FRACTION_BITS).clip(0, 255).astype(_BYTE)

    def reference(self, *planes: Array) -> Array:
        return rounded(self._exact(self._levels(*planes)), _BYTE)

    def bounds(self, *planes: Array) -> Bounds:
        levels = self._levels(*planes)
        return around(self._exact(levels), np.abs(levels).sum(-1, keepdims=True) / 2**FRACTION_BITS, _BYTE)

    def _exact(self, levels: Array) -> Array:
        mixed: Array = levels @ np.transpose(self.rows)
        return np.insert(mixed, len(self.rows), 255, -1) if self.adds_alpha else mixed

    def _levels(self, first: Array, *others: Array) -> Array:
        rows, columns = (np.arange(n) // side for n, side in zip(first.shape[-2:], self.block, strict=True))
        samples = np.stack([first, *(plane.take(rows, -2).take(columns, -1) for plane in others)], -1)
        levels = np.asarray(samples // 2**self.unused_bits - np.array(self.zeros, np.float64))
        if self.clamps:
            levels[..., 0] = levels[..., 0].clip(0)
        return levels


def _opaque(samples: list[Expr]) -> Expr:
    """255, over the loops of the other channels: one kernel then stores whole pixels, as a fill could not."""
    return reduce(or_, samples).astype(_BYTE) | 255


def _from_yuv(planes: tuple[Any, ...], yuv: Yuv, channels: str, matrix: str, full_range: bool) -> Any:
    luma, *chroma = (plane[..., k] for plane in planes for k in range(plane.shape[-1]))
    level, peak = 2 ** (yuv.bits - 8), 2**yuv.bits - 1
    if channels == "y" and yuv.bits == 8:
        return luma[..., None]
    if channels == "y":
        return apply(Mix(((255 / peak if full_range else 1 / level,),), (0,), unused_bits=yuv.unused_bits), luma)
    red, blue = MATRICES[matrix]
    green = 1 - red - blue
    y, c = (255 / peak, 255 / peak) if full_range else (255 / (219 * level), 255 / (224 * level))
    u, v = 2 * (1 - blue) * c, 2 * (1 - red) * c
    rows = {"r": (y, 0.0, v), "g": (y, -u * blue / green, -v * red / green), "b": (y, u, 0.0)}
    zeros = 0 if full_range else 16 * level, 128 * level, 128 * level
    clamps = yuv.bits == 8 and not full_range
    colours = tuple(rows[name] for name in channels.removesuffix("a"))
    mix = Mix(colours, zeros, yuv.block, yuv.unused_bits, clamps, adds_alpha="a" in channels)
    return apply(mix, luma, *(chroma[::-1] if yuv.chroma[0].startswith("V") else chroma))


def _from_packed(x: Any, have: str, channels: str) -> Any:
    if "a" in channels and "a" not in have:
        pixels = _from_packed(x, have, channels.removesuffix("a"))
        return np.concatenate([pixels, np.full_like(pixels[..., :1], 255)], -1)
    if have == "y":
        return np.broadcast_to(x, (*x.shape[:-1], len(channels)))
    if channels == "y":
        return apply(Mix((_GRAY,), (0, 0, 0)), *(x[..., have.index(name)] for name in "rgb"))
    return x[..., [have.index(name) for name in channels]]


@operation("x", several="x", meaning=meaning.convert)
def convert(x: Any, src: str, dst: str, *, matrix: str = "bt601", full_range: bool = False) -> Any:
    """Convert from any format to a packed one: `gray`, `rgb`, `bgr`, `rgba` or `bgra`.

    `matrix` (`bt601` or `bt709`) and `full_range` describe a YUV source, whose grey is its Y plane. New alpha is 255.
    """
    source, target = format_of(src, "src"), format_of(dst, "dst", PACKED)
    matrix = one_of(matrix.lower() if isinstance(matrix, str) else matrix, "matrix", MATRICES)
    frame, channels = frame_of(x, source), PACKED[target]
    if frame.yuv:
        pixels = _from_yuv(frame.planes, frame.yuv, channels, matrix, bool(full_range))
    else:
        pixels = _from_packed(frame.planes[0], PACKED[source], channels)
    return pixels[..., 0] if target == "gray" else pixels
