"""The memory of one run."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from regionc.ir.buffer import Buffer
from regionc.ir.program import Program
from regionc.ir.types import Array, DType, Shape

Executor: TypeAlias = Callable[[list[Array], int], None]
"""Runs a program on its inputs and then its outputs, in the program's order, with a number of threads.

The arrays have the program's types and layouts. An output whose shape depends on data is replaced in the list.
"""


def bits_dtype(itemsize: int) -> DType:
    """A dtype whose assignment copies every bit, NaN payloads and a record's padding included."""
    return np.dtype(f"u{itemsize}" if itemsize in (1, 2, 4, 8) else f"V{itemsize}")


def flattened(array: Array, buffer: Buffer) -> Array:
    """The memory that an array with the buffer's layout spans, from its lowest element."""
    if buffer.layout is None:
        return array.reshape(-1)
    ascending = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)]
    bits = ascending.view(bits_dtype(array.itemsize))
    return as_strided(bits, (buffer.extent,), (array.itemsize,), writeable=array.flags.writeable).view(array.dtype)


def empty_like(buffer: Buffer) -> Array:
    return laid_out(np.empty(buffer.extent, buffer.type.dtype), buffer)


def copy_of(array: Array, buffer: Buffer) -> Array:
    """With the buffer's layout."""
    copy = empty_like(buffer)
    copy[...] = array
    return copy


def laid_out(flat: Array, buffer: Buffer) -> Array:
    """The inverse of `flattened`."""
    if buffer.layout is None or flat.size == 0:
        return flat.reshape(buffer.type.shape)
    offset, strides = buffer.layout
    size = flat.itemsize
    return np.ndarray(buffer.type.shape, flat.dtype, flat.view(np.uint8), offset * size, [s * size for s in strides])


class Frame:
    """Gives each tensor of a program as a flat array that Regions can address."""

    def __init__(self, program: Program, slots: dict[str, int], arrays: list[Array], arena: Array) -> None:
        self._program = program
        self._slots = slots
        self._arrays = arrays
        self._arena = arena

    def flat(self, name: str) -> Array:
        buffer = self._program.tensors[name]
        if buffer.arena is not None:
            return np.ndarray(buffer.extent, buffer.type.dtype, self._arena, buffer.arena)
        return flattened(self._arrays[self._slots[name]] if buffer.data is None else buffer.data, buffer)

    def shaped(self, name: str, shape: Shape) -> Array:
        buffer = self._program.tensors[name]
        if buffer.arena is not None:
            return np.ndarray(shape, buffer.type.dtype, self._arena, buffer.arena)
        return self.flat(name).reshape(shape)

    def replace(self, name: str, array: Array) -> None:
        """Hand over an output whose shape depends on data."""
        self._arrays[self._slots[name]] = array
