"""Resizing by area, as OpenCV's INTER_AREA does it, in exact integers."""

from collections.abc import Sequence
from math import prod
from typing import Any

import attrs
import numpy as np

from regionc.graph.graph import apply
from regionc.graph.op import Op
from regionc.ir.loops import Loops
from regionc.ir.types import INT32, INT64, Array, DType, Shape, TensorType
from regionc.ir.value import Value
from regionc.ops.bins import Bins, binned, binned_type
from regionc.ops.composite import for_each_shape
from regionc.ops.meanings import bins as meaning
from regionc.regions.extent import any_named


def _covered(extent: int, size: int) -> Bins:
    edges = np.arange(size + 1) * extent
    return Bins.between(edges[:-1], edges[1:], size)


def _first_two(extent: int, size: int) -> Bins:
    """The first pixel that a bin covers has its share, and the next has all the rest.

    OpenCV finds the first in float64, and so takes the one before, alone, for some bins that start just on an edge.
    """
    bins = np.arange(size)
    first = np.floor(bins * (1 / (size / extent))).astype(INT64)
    rest = ((bins + 1) * extent - (first + 1) * size).clip(0) % extent
    return Bins(np.stack([first, first + 1]).clip(max=extent - 1), np.stack([extent - rest, rest])).in_lowest_terms()


@attrs.frozen
class AreaResize(Op):
    """Each pixel of [..., H, W, C] becomes the mean of what it covers, with halves rounded up."""

    size: tuple[int, int]

    @property
    def kind(self) -> str:
        return "resize"

    def shape(self, x: TensorType) -> TensorType:
        return binned_type(x, enumerate(self.size, x.rank - 3))

    def bins(self, shape: Shape) -> dict[int, Bins]:
        """Of the axes that change. If either grows, OpenCV takes two taps along both."""
        sides = [(axis, shape[axis], size) for axis, size in enumerate(self.size, len(shape) - 3)]
        rule = _first_two if any(size > extent for _, extent, size in sides) else _covered
        return {axis: rule(extent, size) for axis, extent, size in sides if size != extent}

    def geometry(self, x: Value) -> Value:
        bins = self.bins(x.shape)
        weight, wide = weighing(bins, x.type.dtype)
        sums = binned(x, bins, wide)
        loops = Loops(sums.shape)
        total = loops.operand(sums) + weight // 2
        return loops.result(total.apply("floor_divide", weight).astype(x.type.dtype))

    def reference(self, x: Array) -> Array:
        return meaning.area(x, self.size)


def weighing(bins: dict[int, Bins], dtype: DType) -> tuple[int, DType]:
    """What each pixel's taps weigh together, and a dtype that holds their sum."""
    weight = prod(int(each.totals[0]) for each in bins.values())
    return weight, INT32 if weight * (np.iinfo(dtype).max + 1) <= 2**31 else INT64


def resized_by_area(x: Any, size: Sequence[int]) -> Any:
    if any_named(x.shape[-3:-1]):
        return for_each_shape("resize", resized_by_area, x, dict(enumerate(size, x.ndim - 3)), {"size": size})
    return x if x.shape[-3:-1] == tuple(size) else apply(AreaResize((size[0], size[1])), x)
