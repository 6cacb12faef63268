"""A virtual tensor from hand-written Regions."""

from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extents
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Movement
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array, Shape, TensorType
from regionc.ir.value import Value, virtual
from regionc.ops.repeat import fill_array
from regionc.regions.box import Box
from regionc.regions.cover import complement, covers_once, split_nested
from regionc.regions.cut import Budget, OverBudgetError
from regionc.regions.region import Region, box_of

MAX_SPLITS = 4096
"""How many parts a Region whose destination is not nested may be split into."""


@attrs.frozen
class Raster(Movement):
    """Copy Regions, in order, over a tensor filled with the first operand.

    A Region's origin is its position among the other operands.
    """

    regions: tuple[Region[int], ...]
    target: Shape

    def shape(self, fill: TensorType, *origins: TensorType) -> TensorType:
        if fill.shape:
            raise ShapeError(f"expected one fill value, got shape {fill.shape}")
        result = fill.with_shape(self.target)
        for number, region in enumerate(self.regions):
            try:
                _check(box_of(region), origins[region.origin], result)
            except ShapeError as error:
                raise ShapeError(f"Region {number} {error}") from None
        return result

    def geometry(self, fill: Value, *origins: Value) -> Value:
        result = fill.broadcast(self.target)
        copies = [
            (box, origins[region.origin])
            for region in self.regions
            if box_of(region).volume
            for box in split_nested(box_of(region), Budget(MAX_SPLITS))
        ]
        if covers_once((box for box, _ in copies), result.type.size):
            return virtual(result.type, copies)
        for layer in _layers(copies):
            gaps = complement([box for box, _ in layer], result.type.size)
            result = virtual(result.type, [*layer, *((gap, result) for gap in gaps)])
        return result

    def reference(self, fill: Array, *origins: Array) -> Array:
        result = np.full(self.target, fill, fill.dtype)
        for region in self.regions:
            counts, addresses = box_of(region)
            index = np.indices(counts).reshape(len(counts), -1)
            dst, src = (offset + np.dot(strides, index) for offset, strides in addresses)
            np.put(result, dst, np.take(origins[region.origin], src))
        return result


def _check(box: Box, origin: TensorType, result: TensorType) -> None:
    if origin.dtype != result.dtype:
        raise ShapeError(f"reads {origin.dtype}; expected {result.dtype}, as the first Region does")
    if min(box.counts) < 0:
        raise ShapeError(f"has a negative size: {box.counts}")
    if box.volume == 0:
        return
    for address, verb, tensor in ((box.src, "reads", origin), (box.dst, "writes", result)):
        low, high = address.bounds(box.counts)
        if low < 0 or high >= tensor.size:
            raise ShapeError(f"{verb} elements {low} to {high}, but {tensor} has 0 to {tensor.size - 1}")
    if any(length > 1 and strides[0] == 0 for length, strides in box.axes):
        raise ShapeError("has a destination stride of 0; only source strides may be 0")
    try:
        split_nested(box, Budget(MAX_SPLITS))
    except OverBudgetError:
        raise ShapeError(
            f"has interleaved destination strides {box.dst.strides} that need more than {MAX_SPLITS} "
            "parts; make each stride exceed the reach of the smaller ones, or put the shortest axis first"
        ) from None


def _layers(copies: list[tuple[Box, Value]]) -> Iterator[list[tuple[Box, Value]]]:
    """Runs of copies with disjoint, ascending ranges, so that no copy of a run overwrites another."""
    layer: list[tuple[Box, Value]] = []
    end = 0
    for box, origin in copies:
        low, high = box.bounds(0)
        if low < end:
            yield layer
            layer = []
        layer.append((box, origin))
        end = high + 1
    yield layer


def raster(regions: Iterable[Region[Any]], shape: Iterable[int], fill: Any = 0) -> Any:
    """A tensor of `shape` made of Regions whose origins are Tensors or arrays, read in C order.

    A later Region overwrites an earlier one, and elements that none writes are `fill`.
    """
    given = list(regions) if isinstance(regions, Iterable) else []
    if not given or not all(isinstance(region, Region) for region in given):
        raise ShapeError(f"raster: expected a list of at least one Region, got {regions!r}")
    origins = {id(region.origin): region.origin for region in given}
    position = {key: k for k, key in enumerate(origins)}
    numbered = tuple(attrs.evolve(region, origin=position[id(region.origin)], ops=()) for region in given)
    data = tuple(origin if hasattr(origin, "shape") else np.asarray(origin) for origin in origins.values())
    return _raster(data, numbered, shape, fill)


@operation("origins", several="origins")
def _raster(origins: tuple[Any, ...], regions: tuple[Region[int], ...], shape: Any, fill: Any) -> Tensor:
    value = fill if isinstance(fill, Tensor) else fill_array(fill, origins[0].dtype)
    return apply(Raster(regions, extents(shape, "the shape")), value, *origins)
