"""Transpose and its kin: the same axes in another order."""

from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axes_of, axis_of, integer
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply
from regionc.graph.op import Strides
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value


@attrs.frozen
class Transpose(Strides):
    """Result axis `k` is operand axis `axes[k]`."""

    axes: tuple[int, ...]

    def shape(self, x: TensorType) -> TensorType:
        if sorted(self.axes) != list(range(x.rank)):
            raise ShapeError(f"expected a permutation of {x.rank} axes, got {self.axes}")
        return x.with_shape(x.shape[axis] for axis in self.axes)

    def geometry(self, x: Value) -> Value:
        return x.permute(self.axes)

    def reference(self, x: Array) -> Array:
        return x.transpose(self.axes)


@implements(np.transpose)
def transpose(a: Tensor, axes: Any = None) -> Tensor:
    return apply(Transpose(axes_of(range(a.ndim)[::-1] if axes is None else axes, a.ndim)), a)


@implements(np.swapaxes)
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    first, second = axis_of(axis1, a.ndim), axis_of(axis2, a.ndim)
    return transpose(a, [{first: second, second: first}.get(k, k) for k in range(a.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Tensor) -> Tensor:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Tensor, source: Any, destination: Any) -> Tensor:
    sources, destinations = axes_of(source, a.ndim), axes_of(destination, a.ndim)
    if len(sources) != len(destinations):
        raise ShapeError(f"expected as many destinations as sources, got {destination} for {source}")
    moved = dict(zip(destinations, sources, strict=True))
    others = (k for k in range(a.ndim) if k not in sources)
    return transpose(a, [moved[k] if k in moved else next(others) for k in range(a.ndim)])


@implements(np.rollaxis)
def rollaxis(a: Tensor, axis: int, start: int = 0) -> Tensor:
    axis = axis_of(axis, a.ndim)
    start = a.ndim if integer(start, "start") == a.ndim else axis_of(start, a.ndim)
    return moveaxis(a, axis, start - 1 if axis < start else start)
