"""ONNX's GridSample, on the taps of `texture`."""

from math import prod
from typing import ClassVar

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.op import Op
from regionc.graph.shapes import assume_same_shape, require_numbers
from regionc.ir.loops import Expr, Loops
from regionc.ir.rounding import Bounds, around, last_place
from regionc.ir.types import Array, Shape, TensorType
from regionc.ir.value import Value
from regionc.ops.meanings import sampling as meaning
from regionc.ops.render import addressing
from regionc.regions.conditions import assume_at_most


@attrs.frozen
class GridSample(Op):
    """[N, C, ...] at a grid [N, ..., r] of coordinates from −1 to 1, last axis first.

    A coordinate that is nowhere counts as −1, as in onnxruntime: NaN, or an infinite one that is to be reflected.
    """

    is_approximate: ClassVar[bool] = True

    mode: str
    boundary: str
    align_corners: bool

    def shape(self, x: TensorType, grid: TensorType) -> TensorType:
        if (
            x.rank < 3
            or grid.rank != x.rank
            or not assume_same_shape((grid.shape[0], grid.shape[-1]), (x.shape[0], x.rank - 2))
        ):
            raise ShapeError("expected [N, C, ...] and a grid [N, ..., r], with r spatial axes each")
        if not (assume_at_most(1, prod(x.shape[2:])) and assume_at_most(prod(x.shape[2:]), 2**31 - 1)):
            raise ShapeError("expected 1 to 2**31 − 1 elements in each channel")
        return x.with_shape((*x.shape[:2], *grid.shape[1:-1]))

    def _position(self, coordinate: Expr, extent: int) -> Expr:
        size = coordinate.apply("absolute")
        is_somewhere = size <= np.inf if self.boundary in ("zero", "clamp") else size < np.inf
        near = addressing.bounded(coordinate.where(is_somewhere, -1), -addressing.FAR, addressing.FAR)
        position = near * ((extent - self.align_corners) / 2) + (extent - 1) / 2
        return position.apply("rint") if self.mode == "nearest" else position

    def geometry(self, x: Value, grid: Value) -> Value:
        loops, space = Loops(self.shape(x.type, grid.type).shape), x.shape[2:]
        require_numbers(space, "it scales coordinates by the image's sides")
        strides = grid.strides[0], 0, *grid.strides[1:-1]
        coordinates = [
            loops.read(grid, strides, k).astype(np.promote_types(grid.type.dtype, "f4")) for k in range(len(space))
        ][::-1]
        positions = list(map(self._position, coordinates, space))
        taps = addressing.grid_taps(positions, space, self.mode, self.boundary)
        values = [loops.read(x, x.strides[:2], at=[(tap.texel.index(prod(space)), 1)]) for tap in taps]
        wide = [value.astype(np.promote_types(value.dtype, "f4")) for value in values]
        return loops.result(addressing.blend(taps, wide, None).astype(x.type.dtype))

    def reference(self, x: Array, grid: Array) -> Array:
        return self._sum(x, self._plain_taps(x.shape[2:], grid)).astype(x.dtype)

    def bounds(self, x: Array, grid: Array) -> Bounds:
        taps = self._plain_taps(x.shape[2:], grid)
        # A weight is off by a few last places of 1, however small it is itself.
        size = self._sum(np.abs(x), [(texel, weight != 0) for texel, weight in taps])
        error = 16 * max(last_place(x.dtype), last_place(grid.dtype)) * size
        return around(self._sum(x, taps), error, x.dtype)

    def _plain_taps(self, space: Shape, grid: Array) -> meaning.Taps:
        grid = grid.astype(np.promote_types(grid.dtype, "f4"))
        is_nowhere = ~np.isfinite(grid) if self.boundary in ("mirror", "reflect") else np.isnan(grid)
        coordinates = np.moveaxis(np.where(is_nowhere, -1, grid).clip(-meaning.FAR, meaning.FAR), -1, 0)[::-1]
        spans = [n - 1 if self.align_corners else n for n in space]
        places = [c * (span / 2) + (n - 1) / 2 for c, span, n in zip(coordinates, spans, space, strict=True)]
        places = [np.rint(place) if self.mode == "nearest" else place for place in places]
        return meaning.grid_taps(places, space, self.mode, self.boundary)

    def _sum(self, x: Array, taps: meaning.Taps) -> Array:
        flat = x.astype(np.float64).reshape(*x.shape[:2], prod(x.shape[2:]))
        batch = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 2))
        terms = ((flat[batch, :, texel], weight[..., None]) for texel, weight in taps)
        total = sum(np.where(weight != 0, values * weight, 0) for values, weight in terms)
        return np.moveaxis(np.asarray(total), -1, 1)
