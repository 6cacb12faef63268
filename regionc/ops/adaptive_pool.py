"""Average pooling to a given size, with torch's bins."""

from collections.abc import Iterable
from functools import reduce
from math import prod
from operator import mul
from typing import Any, ClassVar

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extents
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Op
from regionc.ir.loops import Loops
from regionc.ir.rounding import Bounds, around, rounded, unless_overflowing
from regionc.ir.types import Array, Shape, TensorType
from regionc.ir.value import Value
from regionc.ops.bins import Bins, binned, binned_type
from regionc.ops.composite import for_each_shape
from regionc.ops.meanings import bins as meaning
from regionc.ops.pool import AveragePool, spatial_axes
from regionc.ops.reduce import accumulator, sum_error
from regionc.ops.sliding import slides
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import any_named


@attrs.frozen
class AdaptiveAveragePool(Op):
    """Along each axis of `sizes`, bin i of o is the elements from ⌊i · n / o⌋ up to ⌈(i + 1) · n / o⌉."""

    is_approximate: ClassVar[bool] = True

    sizes: tuple[tuple[int, int], ...]

    def shape(self, x: TensorType) -> TensorType:
        return binned_type(x, self.sizes)

    def bins(self, shape: Shape) -> dict[int, Bins]:
        bins = {}
        for axis, size in self.sizes:
            edges = np.arange(size + 1) * shape[axis]
            bins[axis] = Bins.between(edges[:-1] // size, -(-edges[1:] // size), 1)
        return bins

    def geometry(self, x: Value) -> Value:
        bins = self.bins(x.shape)
        wide = accumulator(np.promote_types(x.type.dtype, np.float32), "sum", _tap_count(bins))
        sums = binned(x, bins, wide)
        loops = Loops(sums.shape)
        counts = [loops.along(each.totals.astype(wide), [axis]) for axis, each in bins.items()]
        return loops.result((loops.operand(sums) / reduce(mul, counts)).rounded(x.type.dtype))

    def reference(self, x: Array) -> Array:
        return rounded(meaning.bin_means(x, self.sizes), x.dtype)

    def bounds(self, x: Array) -> Bounds:
        exact, size = (meaning.bin_means(each, self.sizes) for each in (x, np.abs(x.astype(np.float64))))
        count = _tap_count(self.bins(x.shape))
        return unless_overflowing(around(exact, sum_error(count, x.dtype) * size, x.dtype), exact, count * size)


def _tap_count(bins: dict[int, Bins]) -> int:
    return prod(len(each.indices) for each in bins.values())


def _sizes(x: Any, size: Any, layout: str) -> dict[int, int]:
    """By axis, where they differ from the extents."""
    axes = range(x.ndim)[-1:] if x.ndim < 3 and layout == "NCHW" else spatial_axes(x, layout)
    given = list(size) if isinstance(size, Iterable) else [size] * len(axes)
    if not 1 <= len(given) <= axes.stop:
        raise ShapeError(f"expected at least one size and at most {axes.stop} for shape {x.shape}, got {size!r}")
    chosen = {axis: n for axis, n in enumerate(given, axes.stop - len(given)) if n is not None}
    if not all(assume_at_most(1, x.shape[axis]) for axis in chosen):
        raise ShapeError(f"expected at least one element along each pooled axis, got shape {x.shape}")
    sizes = zip(chosen, extents(chosen.values(), "size"), strict=True)
    return {axis: n for axis, n in sizes if n != x.shape[axis]}


def _pooled(x: Any, sizes: dict[int, int]) -> Any:
    if not sizes:
        return x
    if 0 in (*x.shape, *sizes.values()):
        return np.zeros_like(x, shape=[sizes.get(axis, n) for axis, n in enumerate(x.shape)])
    if x.dtype.kind == "f" and set(sizes.values()) == {1}:
        return x.mean(tuple(sizes), keepdims=True)
    if any_named(n for axis, size in sizes.items() for n in (x.shape[axis], size)):
        return for_each_shape("adaptive_average_pool", _pooled, x, sizes, {"sizes": sizes})
    if not any(x.shape[axis] % size for axis, size in sizes.items()):
        kernel = [x.shape[axis] // size for axis, size in sizes.items()]
        window = slides({axis: x.shape[axis] for axis in sizes}, kernel, kernel, 1, "valid")
        return apply(AveragePool(window, count_padding=False), x)
    return apply(AdaptiveAveragePool(tuple(sizes.items())), x)


@operation("x", meaning=meaning.adaptive_average_pool)
def adaptive_average_pool(x: Any, size: Any, *, layout: str = "NCHW") -> Any:
    """The means of torch's bins. Integers are rounded to the nearest.

    `size` is a sequence for the last spatial axes, in which None keeps an extent, or one number for all of them.
    """
    if x.dtype.kind not in "iuf" or x.dtype.itemsize > 8:
        raise ShapeError(f"expected integers, float16, float32 or float64, got {x.dtype}")
    return _pooled(x, _sizes(x, size, layout))
