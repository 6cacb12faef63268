"""Where a program's tensors lie on the device. A kernel gets a table of slots, each the address of one allocation."""

from typing import NamedTuple

import numpy as np

from regionc.errors import RegioncError
from regionc.ir.program import ALIGNMENT, Program
from regionc.ir.types import Array

ARENA, CONSTANTS, FLAG, SCRATCH, FIRST_ARRAY = range(5)
MAX_ARRAYS = 4000
"""A kernel's arguments may take 32,764 bytes."""


class Place(NamedTuple):
    """A byte on the device."""

    slot: int
    offset: int

    def moved(self, nbytes: int) -> "Place":
        return Place(self.slot, self.offset + nbytes)


class Memory:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._arrays = program.slots
        if len(self._arrays) > MAX_ARRAYS:
            raise RegioncError(f"a plan on a GPU has at most {MAX_ARRAYS} inputs and outputs, got {len(self._arrays)}")
        self.slots = FIRST_ARRAY + len(self._arrays)
        self._constants: dict[str, int] = {}
        self._constant_bytes = 0
        for name, buffer in program.tensors.items():
            if buffer.data is not None:
                self._constants[name] = self._constant_bytes
                self._constant_bytes += -(-buffer.type.nbytes // ALIGNMENT) * ALIGNMENT

    def locate(self, name: str | None, offset: int = 0) -> Place:
        """A byte of a tensor, counted from its lowest. With no name, the flag."""
        if name is None:
            return Place(FLAG, 0)
        if name in self._constants:
            return Place(CONSTANTS, self._constants[name] + offset)
        arena = self._program.tensors[name].arena
        return Place(FIRST_ARRAY + self._arrays[name], offset) if arena is None else Place(ARENA, arena + offset)

    def constants(self) -> Array:
        """The bytes behind the slot `CONSTANTS`."""
        block = np.zeros(self._constant_bytes, np.uint8)
        for name, start in self._constants.items():
            data = self._program.tensors[name].data
            assert data is not None
            block[start : start + data.nbytes] = data.reshape(-1).view(np.uint8)
        return block
