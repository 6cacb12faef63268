"""Scatter, and reversed sequences."""

from typing import Any

import numpy as np

from regionc.ir.types import Array

_UFUNCS = {"sum": np.add, "mean": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


def scatter(x: Array, indices: Array, updates: Array, axis: int, reduction: str) -> Array:
    indices, updates = np.broadcast_arrays(indices.astype(np.int64), updates.astype(x.dtype))
    places = list(np.indices(indices.shape).reshape(x.ndim, -1))
    places[axis] = indices.ravel()
    key, values = tuple(places), updates.ravel()
    if reduction == "mean":
        total: Array = x.astype({"f": np.float64, "i": np.int64}.get(x.dtype.kind, np.uint64))
        count = np.ones_like(total)
        np.add.at(total, key, values.astype(total.dtype))
        np.add.at(count, key, total.dtype.type(1))
        return np.asarray(total / count if x.dtype.kind == "f" else total // count).astype(x.dtype)
    result = x.copy()
    if reduction == "none":
        result[key] = values
    else:
        _UFUNCS[reduction].at(result, key, values)
    return result


def reverse_sequence(x: Array, lengths: Array, time_axis: int, batch_axis: int) -> Array:
    result = x.copy()
    sequences = np.moveaxis(result, (batch_axis, time_axis), (0, 1))
    for sequence, length in zip(sequences, lengths.tolist(), strict=True):
        sequence[:length] = sequence[:length][::-1].copy()
    return result


def dynamic_slice(x: Array, starts: Any, shape: Any) -> Array:
    key: list[Any] = []
    for start, size, extent in zip(map(int, starts), np.atleast_1d(shape), x.shape, strict=True):
        if not 0 <= start <= extent - size:
            raise IndexError(f"start {start} is out of range for {size} of {extent} elements")
        key.append(slice(start, start + size))
    return x[(*key, ...)]
