"""The inputs that a plan changes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from regionc.errors import RegioncError
from regionc.ir.types import Array
from regionc.runtime.arrays import as_array, may_overlap


def memory_of(given: Any, converted: Array) -> Array:
    """The caller's own elements, of which `converted` may be a copy."""
    if isinstance(given, np.ndarray):
        return given
    return as_array(given, "an input") if hasattr(given, "__dlpack__") else converted


def check_changeable(changed: Iterable[str], arrays: Mapping[str, Array], subject: str) -> None:
    """`subject` is the start of a sentence that a name continues."""
    for name in changed:
        if not arrays[name].flags.writeable:
            raise RegioncError(f"{subject} {name!r}, which is read-only; pass a copy")
        for other, array in arrays.items():
            if other != name and np.may_share_memory(arrays[name], array) and may_overlap(arrays[name], array):
                raise RegioncError(f"{subject} {name!r}, which overlaps {other!r}; pass a copy")


def write_back(memory: Array, converted: Array) -> None:
    """An input that had to be converted was changed in its copy."""
    if memory is not converted and not np.may_share_memory(memory, converted):
        is_plain_bytes = memory.dtype == f"V{converted.itemsize}"
        memory[...] = converted.view(memory.dtype) if is_plain_bytes else converted
