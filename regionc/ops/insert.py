"""Inserting slices at places that are fixed in the trace."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError, TraceError
from regionc.graph.arguments import axis_of
from regionc.graph.dispatch import implements
from regionc.graph.graph import graph_of, known_value
from regionc.ir.types import Array
from regionc.ops.assign import converted, fitted
from regionc.ops.operands import along, array_of
from regionc.ops.reshape import with_rank
from regionc.regions.conditions import assume_at_most


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    a = graph_of([arr, obj, array_of(values)])._own(arr)
    a, axis = (a.ravel(), 0) if axis is None else (a, axis_of(axis, a.ndim))
    length, new = a.shape[axis], converted(a, values)
    places = _places(obj, length)
    if places.size == 1:
        new = with_rank(new, a.ndim)
        new = np.moveaxis(new, 0, axis) if places.ndim == 0 else new
        at, new = places.item(), fitted(new, a._type.with_extent(axis, new.shape[axis]).shape)
        return np.concatenate([along(a, axis, None, at), new, along(a, axis, at, None)], axis)
    joined = np.concatenate([a, fitted(new, a._type.with_extent(axis, places.size).shape)], axis)
    return np.take(joined, np.insert(np.arange(length), places, length + np.arange(places.size)), axis)


def _places(obj: Any, length: int) -> Array:
    places = np.arange(*obj.indices(length)) if isinstance(obj, slice) else known_value(obj)
    if places is None:
        raise TraceError("the places must be fixed in the trace; for those that are data, assign to an index array")
    if places.dtype == bool and places.ndim == 1:
        return np.flatnonzero(places)
    if places.ndim > 1 or (places.size and places.dtype.kind not in "iu"):
        raise ShapeError(f"expected an integer, a slice or a list of integers as the places, got {obj!r}")
    places = places.astype(np.intp)
    if not assume_at_most(int(abs(places).max(initial=0)), length):
        raise ShapeError(f"expected places from {-length} to {length}, got {obj!r}")
    return places
