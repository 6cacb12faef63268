"""The arrays behind constants. Graphs that hold the same large one, such as a function's traces, share it."""

import weakref
from collections.abc import Hashable

import numpy as np

from regionc.host.mappings import PIECE_BYTES, evict, is_mapped
from regionc.ir.types import Array, DType

_LARGE_BYTES = 1 << 16
_SAMPLES = 251
_living: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


def snapshot(data: Array, dtype: DType) -> Array:
    """A read-only, C-contiguous array with the present bits of `data`."""
    frozen = np.array(data, dtype, order="C", copy=None if is_mapped(data) else True)
    frozen.flags.writeable = False
    evict(data)
    if not _is_large(frozen):
        return frozen
    key = _fingerprint(frozen)
    earlier = _living.get(key)
    if earlier is not None and Bits(earlier) == Bits(frozen):
        return earlier
    _living[key] = frozen
    return frozen


class Bits:
    """An array as a key: equal to another if their shapes, dtypes and bits are. A large one is never copied whole."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __hash__(self) -> int:
        return hash(_fingerprint(self._array))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Bits):
            return NotImplemented
        a, b = self._array, other._array
        return a is b or (a.shape == b.shape and a.dtype == b.dtype and _same_bits(a, b))


def _is_large(array: Array) -> bool:
    return array.nbytes >= _LARGE_BYTES and not array.dtype.hasobject


def _fingerprint(array: Array) -> Hashable:
    sample = _opaque(array).flat[:: array.size // _SAMPLES | 1] if _is_large(array) else array
    evict(array)
    return array.shape, array.dtype, sample.tobytes()


def _same_bits(a: Array, b: Array) -> bool:
    if not _is_large(a):
        return a.tobytes() == b.tobytes()
    size = max(1, PIECE_BYTES // a.itemsize)
    for left, right in np.nditer([_opaque(a), _opaque(b)], ["external_loop", "buffered"], buffersize=size):
        is_same = left.tobytes() == right.tobytes()
        evict(a)
        evict(b)
        if not is_same:
            return False
    return True


def _opaque(array: Array) -> Array:
    """Copies of these elements keep every bit, a record's padding included."""
    return array.view(f"V{array.itemsize}")
