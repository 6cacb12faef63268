"""Triangle coverage.

In float64, the products that place a corner relative to a sample are exact, and an edge's function is exactly
opposite for the two triangles that share it. So no sample falls between them, or into both.
"""

from collections.abc import Sequence

import numpy as np

from regionc.codegen.form.arithmetic import ufunc
from regionc.codegen.form.numbers import Number
from regionc.externs.canvas import Paint, Pixels
from regionc.externs.drawing import DepthTested, Fragments, paint_if_nearer
from regionc.ir.types import FLOAT32, Array

_EDGES = (1, 2), (2, 0), (0, 1)
"""The one opposite each corner."""


class Triangles(DepthTested):
    """A record is three corners in clip space. The last four parameters are the viewport's x, y, width and height."""

    name = "triangles"
    record = (3, 4)
    parameter_count = 6

    def shade(self, records: Array, row: Array, column: Array) -> Fragments:
        left, top, across, down = self.parameters[2:]
        x, y, z, w = records.astype(np.float64).T
        i, j = np.transpose(_EDGES)
        along_x = y[i] * w[j] - w[i] * y[j]
        along_y = w[i] * x[j] - x[i] * w[j]
        side = np.sign(x[0] * along_x[0] + x[1] * along_x[1] + x[2] * along_x[2])
        qx = x * across - (2 * (column - left) + 1 - across) * w
        qy = y * down - (2 * (row - top) + 1 - down) * w
        a = qx[i] * qy[j] - qy[i] * qx[j]
        owns_edge = (side * along_x > 0) | ((along_x == 0) & (side * along_y > 0))
        covered = ((side * a > 0) | ((a == 0) & owns_edge)).all(0)
        depth = (a[0] * z[0] + a[1] * z[1] + a[2] * z[2]) / (a[0] * w[0] + a[1] * w[1] + a[2] * w[2])
        share = 1 / (a[0] + a[1] + a[2])
        return Fragments(covered, *(value.astype(np.float32) for value in (a[0] * share, a[1] * share, depth)))

    def paint(self, record: list[Number], label: Number) -> Paint:
        left, top, across, down = self.parameters[2:]
        x, y, z, w = ([value.to(np.float64) for value in record[k::4]] for k in range(4))
        along_x = [y[i] * w[j] - w[i] * y[j] for i, j in _EDGES]
        along_y = [w[i] * x[j] - x[i] * w[j] for i, j in _EDGES]
        side = ufunc("sign", _dot(x, along_x))
        # An edge that owns its samples accepts 0. Any other needs the least number above it.
        owned = [(side * dx > 0) | (dx.eq(0) & (side * dy > 0)) for dx, dy in zip(along_x, along_y, strict=True)]
        least = [side.like(0).where(owns, np.finfo(np.float64).smallest_normal) for owns in owned]

        def paint(pixels: Pixels) -> None:
            b, covered = label.b, pixels.inside
            sample_x = (pixels.columns * 2 + (1 - across - 2 * left)).to(np.float64)
            sample_y = (pixels.row * 2 + (1 - down - 2 * top)).to(np.float64)
            qx = [xk * across - sample_x * wk for xk, wk in zip(x, w, strict=True)]
            qy = [yk * down - sample_y * wk for yk, wk in zip(y, w, strict=True)]
            a = [qx[i] * qy[j] - qy[i] * qx[j] for i, j in _EDGES]
            for value, bound in zip(a, least, strict=True):
                covered &= value * side >= bound
            with b.when(covered.any()):
                a = [Number(b, b.pinned(value.var)) for value in a]
                share = a[0].like(1) / (a[0] + a[1] + a[2])
                exact = a[0] * share, a[1] * share, _dot(a, z) / _dot(a, w)
                b0, b1, depth = (value.to(FLOAT32) for value in exact)
                paint_if_nearer(pixels, covered, b0, b1, depth, label)

        return paint


def _dot(first: Sequence[Number], second: Sequence[Number]) -> Number:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]
