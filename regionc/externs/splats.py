"""Blending Gaussian splats, near to far."""

from collections.abc import Sequence

import numpy as np

from regionc.codegen.form.arithmetic import ufunc
from regionc.codegen.form.numbers import Number
from regionc.externs.canvas import Paint, Painter, Pixels, Planes
from regionc.externs.drawing import Drawing, clipped_boxes
from regionc.ir.rounding import Bounds, around, hull, last_place
from regionc.ir.target import Target
from regionc.ir.types import FLOAT32, Array

MAX_ALPHA = np.float32(0.99)
MIN_TRANSMITTANCE = np.float32(1e-4)


class Splats(Drawing):
    """A record is x, y, A, B, C, opacity, red, green, blue, and the least exponent at which the splat counts."""

    name = "splats"
    record = (10,)

    @property
    def is_approximate(self) -> bool:
        return True

    def reference(self, operands: Sequence[Array]) -> Sequence[Array]:
        return [self._blended(operands, MIN_TRANSMITTANCE)]

    def bounds(self, operands: Sequence[Array]) -> Sequence[Bounds]:
        """Each opacity is off by the last places of `exp`, so a pixel may become opaque one splat sooner or later."""
        colours = np.abs(operands[0][..., 6:9])
        brightest = colours.max(initial=0, where=np.isfinite(colours))
        error = 256 * last_place(FLOAT32) * np.array([brightest, brightest, brightest, 1])
        ends = []
        for factor in 0.999, 1.001:
            image = self._blended(operands, MIN_TRANSMITTANCE * factor)
            bounds = around(image, error * (image[..., 3:] > 0), FLOAT32)
            ends += [bounds.low, bounds.high]
        return [hull(ends)]

    def _blended(self, operands: Sequence[Array], opaque: np.floating) -> Array:
        records, boxes = operands
        result = np.zeros((len(records), *self.size, 4), np.float32)
        for image, splats, bounds in zip(result, records, boxes, strict=True):
            clear, is_open = np.ones(self.size, np.float32), np.ones(self.size, bool)
            for splat, (top, left, rows, columns) in zip(splats, clipped_boxes(bounds, self.size).T, strict=True):
                x, y, a, b, c, opacity, *colour, least = splat
                box = np.s_[top : top + rows, left : left + columns]
                u = np.arange(left, left + columns, dtype=np.float32) + 0.5 - x
                v = np.arange(top, top + rows, dtype=np.float32)[:, None] + 0.5 - y
                exponent = (a * u * u + c * v * v) * -0.5 - b * u * v
                alpha = np.minimum(MAX_ALPHA, opacity * np.exp(exponent))
                counts = is_open[box] & (exponent >= least)
                after = clear[box] * (1 - alpha)
                blends = counts & (after >= opaque)
                is_open[box] &= blends | ~counts
                light = (clear[box] * alpha)[..., None] * np.array(colour)
                image[box][..., :3] += np.where(blends[..., None], light, 0)
                clear[box] = np.where(blends, after, clear[box])
            image[..., 3] = 1 - clear
        return result

    def painter(self, target: Target) -> Painter:
        """The planes are red, green, blue, the transmittance, and whether the pixel is still open."""
        return Painter(target.vectors.move_lanes(4), (0, 0, 0, 1, 1), _paint, _finish)


def _paint(record: list[Number], label: Number) -> Paint:
    x, y, a, b, c, opacity, *colour, least = record

    def paint(pixels: Pixels) -> None:
        *sums, clear, is_open = pixels.load()
        u = pixels.columns.to(FLOAT32) + 0.5 - x
        v = pixels.row.to(FLOAT32) + 0.5 - y
        exponent = (a * u * u + c * v * v) * -0.5 - b * u * v
        alpha = ufunc("minimum", opacity * ufunc("exp", exponent), a.like(MAX_ALPHA))
        counts = pixels.inside & (is_open > 0) & (exponent >= least)
        after = clear * (alpha.like(1) - alpha)
        blends = counts & (after >= MIN_TRANSMITTANCE)
        sums = [(total + clear * alpha * level).where(blends, total) for total, level in zip(sums, colour, strict=True)]
        pixels.store([*sums, after.where(blends, clear), is_open.where(blends | ~counts, 0)])

    return paint


def _finish(planes: Planes) -> Planes:
    *colour, clear, _ = planes
    return [*colour, clear.like(1) - clear]
