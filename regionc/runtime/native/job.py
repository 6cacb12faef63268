"""Jobs: tables that let one native call run many steps on several threads.

A job is a list of chunks, phase after phase. A chunk holds what every Region writes to about the same part of a
step's output: Regions that interleave then meet in the cache. Each thread starts on its own share of a phase, which
is in its cache if it did that part last time. It then takes from the others, so that a late thread costs nothing.

    job:    number of chunks, address of the first, where scratch starts in the arena, its bytes a thread
    chunk:  chunks before its phase, chunks in its phase, address of its first task, address after its last
    task:   kernel, address of its record, first unit, end of its units
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regionc.ir.target import Target

CHUNK_WORDS, TASK_WORDS = 4, 4
MAX_CHUNKS = 512
"""Of a phase, unless they would then be worth more than `LONGEST_CHUNK_BYTES`."""
LONGEST_CHUNK_BYTES = 16 << 20
"""Ctrl-C is seen between chunks."""
_MOST_CHUNKS = 1 << 18


class KernelCall(NamedTuple):
    """All the units of one kernel, and the part of the step's output that they write, as fractions of it."""

    kernel: int
    record: Sequence[int]
    units: int
    start: float = 0.0
    end: float = 1.0


class Phase(NamedTuple):
    """Calls that may run in any order, and how many bytes it is worth."""

    calls: Sequence[KernelCall]
    nbytes: int
    tiles: int | None = None
    """If given, each call's units are so many equal shares. The shares of one tile are a chunk, and run in order."""


def _chunk_count(nbytes: int, target: Target) -> int:
    usual = min(nbytes // target.tile_bytes, MAX_CHUNKS)
    return max(1, usual, min(nbytes // LONGEST_CHUNK_BYTES, _MOST_CHUNKS))


class Job:
    """Phases that run one after another."""

    def __init__(self, phases: Sequence[Phase], scratch_start: int, scratch_bytes: int, target: Target) -> None:
        records: list[int] = []
        chunks: list[tuple[int, int, int, int]] = []
        tasks: list[tuple[int, int, int, int]] = []
        widest = 0
        for phase in phases:
            count = phase.tiles or _chunk_count(phase.nbytes, target)
            cuts: list[list[tuple[int, int, int, int]]] = [[] for _ in range(count)]
            for kernel, record, units, start, end in phase.calls:
                first = min(count - 1, int(start * count))
                spanned = max(1, round(end * count) - first)
                parts = min(units, spanned)
                for k in range(parts):
                    task = kernel, len(records), k * units // parts, (k + 1) * units // parts
                    cuts[first + k * spanned // parts].append(task)
                records += record
            cuts = [cut for cut in cuts if cut]
            earlier, widest = len(chunks), max(widest, min(count, 2 * len(cuts)))
            for cut in cuts:
                chunks.append((earlier, len(cuts), len(tasks), len(tasks) + len(cut)))
                tasks += cut

        # The tables point into each other, so positions become addresses.
        self._records = np.array(records, np.int64)
        self._tasks = np.array(tasks, np.int64).reshape(-1, TASK_WORDS)
        self._tasks[:, 1] = self._records.ctypes.data + 8 * self._tasks[:, 1]
        self._chunks = np.array(chunks, np.int64).reshape(-1, CHUNK_WORDS)
        self._chunks[:, 2:] = self._tasks.ctypes.data + 8 * TASK_WORDS * self._chunks[:, 2:]
        self._head = np.array([len(chunks), self._chunks.ctypes.data, scratch_start, scratch_bytes], np.int64)
        self.address = self._head.ctypes.data
        self.width = max(1, min(widest // 2, len(chunks)))
        """How many threads are worth waking."""
