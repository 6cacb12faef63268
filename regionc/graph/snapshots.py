"""The arrays behind constants. Graphs that hold the same large one, such as a function's traces, share it."""

import weakref
from collections.abc import Hashable

import numpy as np

from regionc.ir.types import Array, DType

_SHARED_FROM = 1 << 16
_SAMPLED_BYTES = 251
_living: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


def snapshot(data: Array, dtype: DType) -> Array:
    """A read-only, C-contiguous array with the present bits of `data`."""
    copy = np.array(data, dtype, order="C")
    copy.flags.writeable = False
    if copy.nbytes < _SHARED_FROM or dtype.hasobject:
        return copy
    bits = _bytes_of(copy)
    key = copy.shape, dtype, bits[:: len(bits) // _SAMPLED_BYTES | 1].tobytes()
    earlier = _living.get(key)
    if earlier is not None and np.array_equal(_bytes_of(earlier), bits):
        return earlier
    _living[key] = copy
    return copy


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
