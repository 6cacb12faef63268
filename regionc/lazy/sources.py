"""Dask and Zarr arrays as tensors, and handing one to Dask where windows cut across its chunks."""

from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import getter
from dask.tokenize import tokenize

from regionc.errors import TraceError
from regionc.graph.foreign import is_dask_array, is_lazy, type_of_lazy
from regionc.lazy.cuts import Cuts, Grid
from regionc.lazy.tensors import Chunked


class Sources:
    """`arrays` has those whose chunks tasks are handed, by key."""

    def __init__(self) -> None:
        self.arrays: dict[str, da.Array] = {}

    def argument(self, array: Any, name: str) -> Chunked:
        if not is_dask_array(array):
            return _stored(array, name, tokenize(array))
        if type(array._meta) is not np.ndarray:
            kind = type(array._meta).__name__
            raise TraceError(f"the chunks of {name} are of type {kind}; expected plain NumPy arrays")
        store = _store_behind(array)
        return self.handed(array, name) if store is None else _stored(store, name, array.name)

    def handed(self, array: da.Array, name: str) -> Chunked:
        self.arrays[array.name] = array
        return Chunked(type_of_lazy(array), name, array.name, tuple(map(Cuts.of, array.chunks)))

    def through_dask(self, tensor: Chunked, grid: Grid | None = None) -> Chunked:
        """Dask reads each chunk once. With a `grid`, it then rechunks."""
        if tensor.store is None:
            array = self.arrays[tensor.key]
        else:
            array = da.from_array(tensor.store, tensor.store.chunks, name=f"read-{tensor.key}")
        if grid is not None:
            array = array.rechunk(tuple(cuts.sizes for cuts in grid))
        return self.handed(array, tensor.name)


def _stored(store: Any, name: str, key: str) -> Chunked:
    return Chunked(type_of_lazy(store), name, key, tuple(map(Cuts.even, store.shape, store.chunks)), store)


def _store_behind(array: da.Array) -> Any:
    """The Zarr array that it only reads, as from `da.from_zarr`, with no lock and no getter of the user's."""
    original = f"original-{array.name}"
    layers = array.dask.layers
    if original not in layers or layers[array.name].annotations:
        return None
    task = getattr(layers[array.name], "task", None)
    store = layers[original][original]
    is_plain = task is not None and task.func is getter and not task.kwargs.get("lock")
    return store if is_plain and is_lazy(store) else None
