"""Operands of the NumPy functions that are built from others. Each may be a Tensor, an array or a list of either."""

from math import prod
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import are_numbers, as_array, axes_of
from regionc.graph.graph import graph_of
from regionc.graph.tensor import Tensor
from regionc.ir.types import Shape
from regionc.regions.extent import any_named


def array_of(value: Any) -> Any:
    """What `np.asarray` would give, as a Tensor if any part of it is one."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, tuple | list) and not are_numbers(value):
        items = list(map(array_of, value))
        if any(isinstance(item, Tensor) for item in items):
            return np.stack(items)
    return as_array(value)


def stretched(array: Any, shape: Shape, beside: Any) -> Any:
    """`np.broadcast_to`. For a named shape, an array first joins the graph of the Tensors `beside` it."""
    return np.broadcast_to(graph_of(beside)._own(array) if any_named(shape) else array, shape)


def inexact(value: Any) -> Any:
    """Bools and integers as float64."""
    array = array_of(value)
    return array if array.dtype.kind in "fc" else array.astype(np.float64)


def vector_of(value: Any, what: str) -> Any:
    array = np.atleast_1d(array_of(value))
    if array.ndim != 1:
        raise ShapeError(f"expected {what} to have one axis, got shape {array.shape}")
    return array


def along(a: Any, axis: int, start: int | None, stop: int | None) -> Any:
    """A slice of one axis, which is counted from the front."""
    return a[(*[slice(None)] * axis, slice(start, stop))]


def lying_along(vector: Any, axis: int, rank: int) -> Any:
    """A vector that broadcasts along all other axes."""
    return vector.reshape([vector.size if k == axis else 1 for k in range(rank)])


def reduced_axes(a: Any, axis: Any) -> tuple[int, ...]:
    return axes_of(range(a.ndim) if axis is None else axis, a.ndim)


def reduced_count(a: Any, axis: Any) -> int:
    return prod(a.shape[k] for k in reduced_axes(a, axis))


def squared_size(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
