"""Memory that is kept between runs, since fresh pages cost more in faults than a copy does. All plans share it."""

import os
import pickle
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from regionc.ir.program import ALIGNMENT
from regionc.ir.types import Array, DType, Shape

_RECYCLED_BYTES = range(30 << 20, 1 << 30)
"""The C library gives blocks this large back to the system."""
_idle_blocks: deque[Array] = deque(maxlen=2)
"""The memory of large results that have been freed."""
_released_sizes: list[int] = []
"""Of the blocks that were last released to make room."""
_idle_arenas: deque[Array] = deque(maxlen=os.cpu_count() or 1)
"""As many as there have been runs at once."""


def aligned_empty(shape: Shape, dtype: DType, nbytes: int) -> Array:
    """An uninitialised array that starts on a cache line, so that no vector store straddles two."""
    size = nbytes + ALIGNMENT
    block = _large_block(size) if size >= _RECYCLED_BYTES.start else np.empty(size, np.uint8)
    memory: Any = block
    if size in _RECYCLED_BYTES:
        # Every view of the result keeps this object alive, so the block is idle exactly when it is freed.
        memory = pickle.PickleBuffer(memory)
        weakref.finalize(memory, _idle_blocks.append, block)
    return np.ndarray(shape, dtype, memory, _padding(block))


def _padding(block: Array) -> int:
    address: int = block.__array_interface__["data"][0]
    return -address % ALIGNMENT


def _large_block(size: int) -> Array:
    """Idle blocks make room for a new size. They stay for one that has just made room itself: the two take turns."""
    block = _idle_block(size)
    if block is not None:
        return block
    if size not in _released_sizes:
        _release_blocks()
    return np.empty(size, np.uint8)


def _idle_block(size: int) -> Array | None:
    with suppress(IndexError):  # another thread took the last
        for _ in range(len(_idle_blocks)):
            block = _idle_blocks.popleft()
            if len(block) == size:
                return block
            _idle_blocks.append(block)
    return None


def _release_blocks() -> None:
    _released_sizes[:] = map(len, _idle_blocks.copy())
    _idle_blocks.clear()


def borrow_arena(nbytes: int) -> Array:
    """At least that many bytes, from the start of a cache line, for one run."""
    try:
        arena = _idle_arenas.pop()
        if len(arena) >= nbytes:
            return arena
        del arena  # before its successor is allocated
    except IndexError:
        pass
    if nbytes >= _RECYCLED_BYTES.start:
        _release_blocks()
    block = np.empty(nbytes + ALIGNMENT, np.uint8)
    return block[_padding(block) :]


return_arena = _idle_arenas.append


def release_arenas() -> None:
    _idle_arenas.clear()


def release_idle_memory() -> None:
    _release_blocks()
    release_arenas()
