"""ONNX's GridSample, on the taps of `texture`."""

from math import prod

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.loops import Loops
from regionc.graph.op import Op
from regionc.graph.types import Array, TensorType
from regionc.graph.value import Value
from regionc.ops.render import addressing, meaning
from regionc.ops.render.addressing import FAR


@attrs.frozen
class GridSample(Op):
    """[N, C, ...] at a grid [N, ..., r] of coordinates from −1 to 1, last axis first. Non-finite ones give 0."""

    mode: str
    boundary: str
    align_corners: bool

    def shape(self, x: TensorType, grid: TensorType) -> TensorType:
        if x.rank < 3 or grid.rank != x.rank or (grid.shape[0], grid.shape[-1]) != (x.shape[0], x.rank - 2):
            raise ShapeError("expected [N, C, ...] and a grid [N, ..., r], with r spatial axes each")
        if not 0 < prod(x.shape[2:]) < 2**31:
            raise ShapeError("expected 1 to 2**31 − 1 elements in each channel")
        return x.with_shape((*x.shape[:2], *grid.shape[1:-1]))

    def _scale(self, extent: int) -> float:
        return (extent - self.align_corners) / 2

    def geometry(self, x: Value, grid: Value) -> Value:
        loops, space = Loops(self.shape(x.type, grid.type).shape), x.shape[2:]
        strides = grid.strides[0], 0, *grid.strides[1:-1]
        coordinates = [
            loops.read(grid, strides, k).astype(np.promote_types(grid.type.dtype, "f4")) for k in range(len(space))
        ][::-1]
        positions = [
            addressing.bounded(c, -FAR, FAR) * self._scale(n) + (n - 1) / 2
            for c, n in zip(coordinates, space, strict=True)
        ]
        positions = [position.apply("rint") if self.mode == "nearest" else position for position in positions]
        taps = addressing.grid_taps(positions, space, self.mode, self.boundary)
        values = [loops.read(x, x.strides[:2], at=[(tap.texel.index(prod(space)), 1)]) for tap in taps]
        wide = [value.astype(np.promote_types(value.dtype, "f4")) for value in values]
        return loops.result(addressing.blend(taps, wide, addressing.is_finite(coordinates)).astype(x.type.dtype))

    def reference(self, x: Array, grid: Array) -> Array:
        space, valid = x.shape[2:], np.isfinite(grid).all(-1)
        coordinates = np.moveaxis(
            np.nan_to_num(grid.astype(np.promote_types(grid.dtype, "f4"))).clip(-FAR, FAR), -1, 0
        )[::-1]
        places = [c * self._scale(n) + (n - 1) / 2 for c, n in zip(coordinates, space, strict=True)]
        places = [np.rint(place) if self.mode == "nearest" else place for place in places]
        flat, batch = x.reshape(*x.shape[:2], prod(space)), np.arange(len(x)).reshape(-1, *[1] * len(space))
        taps = [
            (flat[batch, :, texel], (weight * valid)[..., None])
            for texel, weight in meaning.grid_taps(places, space, self.mode, self.boundary)
        ]
        total = np.asarray(sum(np.where(weight != 0, values * weight, 0) for values, weight in taps))
        return np.moveaxis(total, -1, 1).astype(x.dtype)
