"""Sliding windows."""

from typing import Any

import attrs
from numpy.lib.stride_tricks import sliding_window_view

from regionc.errors import ShapeError
from regionc.graph.arguments import axis_of, extents, integers
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply
from regionc.graph.op import Strides
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array, Shape, TensorType
from regionc.ir.value import Value
from regionc.regions.conditions import assume_at_most


@attrs.frozen
class Windows(Strides):
    """Every window of extent `window[k]` along `axes[k]`. The axes within a window come last."""

    window: Shape
    axes: tuple[int, ...]

    def shape(self, x: TensorType) -> TensorType:
        if len(self.window) != len(self.axes):
            raise ShapeError(f"expected a window extent for each of the axes {self.axes}, got {self.window}")
        positions = list(x.shape)
        for axis, extent in zip(self.axes, self.window, strict=True):
            if not assume_at_most(extent, positions[axis]):
                raise ShapeError(f"a window of {extent} does not fit axis {axis}, of extent {positions[axis]}")
            positions[axis] -= extent - 1
        return x.with_shape((*positions, *self.window))

    def geometry(self, x: Value) -> Value:
        return x.view(self.shape(x.type).shape, (*x.strides, *(x.strides[axis] for axis in self.axes)))

    def reference(self, x: Array) -> Array:
        return sliding_window_view(x, self.window, self.axes)


@implements(sliding_window_view)
def windows(x: Tensor, window_shape: Any, axis: Any = None, *, subok: bool = False) -> Tensor:
    axes = range(x.ndim) if axis is None else (axis_of(k, x.ndim) for k in integers(axis, "axes"))
    return apply(Windows(extents(window_shape, "the window shape"), tuple(axes)), x)
