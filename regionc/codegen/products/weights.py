"""Constants in the order in which a kernel reads them. All the plans of a graph share one packed copy."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any
from weakref import WeakValueDictionary

import attrs
import numpy as np
from numpy.lib.stride_tricks import as_strided

from regionc.host.mappings import PIECE_BYTES, evict
from regionc.ir.buffer import Buffer
from regionc.ir.program import ALIGNMENT
from regionc.ir.types import Array
from regionc.regions.box import Affine, Box


@attrs.frozen(eq=False)
class PackedWeights:
    original: Array
    """Kept so that no other constant can come to lie at its address."""
    data: Array
    address: int
    """That of `data`."""


_alive: WeakValueDictionary[Hashable, PackedWeights] = WeakValueDictionary()


def packed_weights(constant: Buffer, regions: Sequence[Box], size: int) -> PackedWeights:
    """They are shared for as long as anything holds the result."""
    original = constant.data
    assert original is not None
    key = constant.address, original.dtype, tuple(regions)
    if weights := _alive.get(key):
        return weights
    block = np.zeros(size * original.itemsize + ALIGNMENT, np.uint8)  # emitted C spells the gaps too
    data = np.ndarray(size, original.dtype, block, -block.ctypes.data % ALIGNMENT)
    for region in regions:
        dst, src = _view(data, region, region.dst), _view(original.reshape(-1), region, region.src)
        for piece in _pieces(src):
            dst[piece] = src[piece]
            evict(original)
    return _alive.setdefault(key, PackedWeights(original, data, data.ctypes.data))


def _pieces(src: Array) -> Iterator[Any]:
    """Indices that cut it where its elements lie furthest apart, so that each piece reads pages of its own."""
    if src.nbytes <= PIECE_BYTES:
        yield ...
        return
    axis = max(range(src.ndim), key=lambda axis: abs(src.strides[axis]) if src.shape[axis] > 1 else -1)
    step = max(1, src.shape[axis] * PIECE_BYTES // src.nbytes)
    for start in range(0, src.shape[axis], step):
        yield *[slice(None)] * axis, slice(start, start + step)


def _view(flat: Array, region: Box, side: Affine) -> Array:
    return as_strided(flat[side.offset :], region.counts, [stride * flat.itemsize for stride in side.strides])
