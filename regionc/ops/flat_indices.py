"""Between an element's flat position and its coordinates."""

from math import prod
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extents, one_of
from regionc.graph.dispatch import implements
from regionc.ir.types import Shape
from regionc.ops.choices import in_range
from regionc.ops.operands import array_of
from regionc.regions.box import dense_strides
from regionc.regions.conditions import assume_at_most


def _strides(shape: Shape, order: str | None) -> Shape:
    if not shape or not all(assume_at_most(1, n) for n in shape):
        raise ShapeError(f"expected a shape with axes and elements, got {shape}")
    return dense_strides(shape) if one_of(order or "C", "order", "CF") == "C" else dense_strides(shape[::-1])[::-1]


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    shape = extents(dims, "dims")
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(shape):
        raise ShapeError(f"expected coordinates and a mode for each of {len(shape)} axes")
    axes = zip(multi_index, shape, modes, _strides(shape, order), strict=True)
    return sum(in_range(array_of(index), extent, rule) * stride for index, extent, rule, stride in axes)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    shape = extents(shape, "the shape")
    strides, flat = _strides(shape, order), in_range(indices, prod(shape), "raise")
    return tuple(flat // stride % extent for stride, extent in zip(strides, shape, strict=True))
