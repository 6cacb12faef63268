"""Read-only bytes in a temporary file, which are among the process's memory only while they are read.

The file has no name, so nothing can change it or cut it short under the mapping.
"""

import mmap
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

MAPPED_FROM = 8 << 20
"""A mapping holds a file descriptor, which fewer bytes are not worth."""
PIECE_BYTES = 4 << 20
"""How much of a mapping to read before evicting it."""


class _Mapping(mmap.mmap):
    """Tells these mappings from the user's, whose bytes may change."""


def read_only(chunks: Callable[[], Iterable[bytes]], nbytes: int) -> NDArray[np.uint8]:
    """The chunks, joined: mapped if they are large, and if a temporary folder has room for them."""
    if nbytes >= MAPPED_FROM:
        with suppress(OSError), tempfile.TemporaryFile() as file:
            file.writelines(chunks())
            file.flush()
            return np.ndarray(nbytes, np.uint8, _Mapping(file.fileno(), nbytes, access=mmap.ACCESS_READ))
    data, start = np.empty(nbytes, np.uint8), 0
    for chunk in chunks():
        data[start : start + len(chunk)] = np.frombuffer(chunk, np.uint8)
        start += len(chunk)
    data.flags.writeable = False
    return data


def is_mapped(array: NDArray[Any]) -> bool:
    """Whether it is a view of such a mapping, and so can never change."""
    return isinstance(_root(array).base, _Mapping)


def evict(array: NDArray[Any]) -> None:
    """Give back the pages of a mapped array. Reading it brings them in again. Any other array is left alone."""
    root = _root(array)
    if not (isinstance(root.base, _Mapping) and array.size and hasattr(mmap, "MADV_DONTNEED")):
        return  # Windows has no such advice, and trims unused pages when it needs them
    low, high = (address - root.ctypes.data for address in byte_bounds(array))
    # The system maps a page together with its neighbours.
    start = low - low % PIECE_BYTES
    with suppress(OSError):  # the process has locked its memory
        root.base.madvise(mmap.MADV_DONTNEED, start, high + -high % PIECE_BYTES - start)


def _root(array: NDArray[Any]) -> NDArray[Any]:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
