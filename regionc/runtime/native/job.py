"""Jobs: tables that let one native call run many steps on several threads.

A job is a list of chunks, phase after phase. A chunk holds what every Region writes to about the same part of a
step's output: Regions that interleave then meet in the cache. Each thread starts on its own share of a phase, which
is in its cache if it did that part last time. It then takes from the others, so that a late thread costs nothing.

    job:    number of chunks, address of the first, where scratch starts in the arena, its bytes a thread
    chunk:  chunks before its phase, chunks in its phase, address of its first task, address after its last
    task:   kernel, address of its record, first unit, end of its units
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from regionc.codegen.tasks import Task
from regionc.ir.buffer import Buffer
from regionc.ir.target import Target
from regionc.ir.types import Array

CHUNK_WORDS, TASK_WORDS = 4, 4
MAX_CHUNKS = 512
"""Of a phase, unless they would then be worth more than `LONGEST_CHUNK_BYTES`."""
LONGEST_CHUNK_BYTES = 16 << 20
"""Ctrl-C is seen between chunks."""
_MOST_CHUNKS = 1 << 18
_POSITIONS = [1, 4, 6]
"""The columns of a table's calls that count from its first record, its first cut and its first phase."""
ARENA_SLOT = 1
"""Slot 0 is address 0, and the arrays follow the arena."""


def place_of(name: str, buffer: Buffer, slots: Mapping[str, int]) -> tuple[int, int]:
    """A tensor's first byte, as a slot and an offset. Scratch has no place yet, and gets the arena's."""
    if buffer.data is not None:
        return 0, buffer.address
    if buffer.arena is not None or buffer.scratch:
        return ARENA_SLOT, buffer.arena or 0
    return ARENA_SLOT + 1 + slots[name], -buffer.first_byte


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

    @staticmethod
    def of(calls: Sequence[KernelCall], tasks: Sequence[Task]) -> "Phase":
        return Phase(calls, sum(task.nbytes for task in tasks), tasks[0].tiles if tasks else None)


def _chunk_count(nbytes: int, target: Target) -> int:
    usual = min(nbytes // target.tile_bytes, MAX_CHUNKS)
    return max(1, usual, min(nbytes // LONGEST_CHUNK_BYTES, _MOST_CHUNKS))


class Table(NamedTuple):
    """Phases that run one after another, as arrays."""

    records: Array
    calls: Array
    """A row for each: its kernel, where its record starts, its units, their number of parts, the first and the number
    of the cuts that those are spread over, and its phase. A cut that gets a part is a chunk."""
    cuts: list[int]
    """How many each phase has."""

    @staticmethod
    def of(phases: Iterable[Phase], target: Target) -> "Table":
        records: list[int] = []
        calls: list[int] = []
        cuts: list[int] = []
        before = 0
        for phase in phases:
            count = phase.tiles or _chunk_count(phase.nbytes, target)
            for kernel, record, units, start, end in phase.calls:
                first = min(count - 1, int(start * count))
                spanned = max(1, round(end * count) - first)
                calls += kernel, len(records), units, min(units, spanned), before + first, spanned, len(cuts)
                records += record
            cuts.append(count)
            before += count
        return Table(np.array(records, np.int64), np.array(calls, np.int64).reshape(-1, 7), cuts)

    @staticmethod
    def joined(tables: Sequence["Table"]) -> "Table":
        """One after another, in new arrays. There must be at least one."""
        records, calls, cuts = zip(*tables, strict=True)
        lengths = np.array([list(map(len, records)), list(map(sum, cuts)), list(map(len, cuts))], np.int64).T
        joined = np.concatenate(calls)
        joined[:, _POSITIONS] += (lengths.cumsum(0) - lengths).repeat(list(map(len, calls)), axis=0)
        return Table(np.concatenate(records), joined, list(chain.from_iterable(cuts)))


def _tasks(calls: Array) -> tuple[Array, Array, Array]:
    """The tasks in order; where those of each chunk start, and the last end; and the number of each chunk's phase."""
    parts = calls[:, 3]
    part = np.arange(parts.sum()) - (parts.cumsum() - parts).repeat(parts)
    kernel, record, units, parts, first, spanned, phase = calls.T.repeat(parts, axis=1)
    cut = first + part * spanned // parts
    order = cut.argsort(kind="stable")
    tasks = _table(kernel, record, part * units // parts, (part + 1) * units // parts).take(order, axis=0)
    cut = np.concatenate([[-1], cut[order], [-2]])
    firsts = (cut[1:] != cut[:-1]).nonzero()[0]
    return tasks, firsts, phase[order[firsts[:-1]]]


def _table(*columns: Array) -> Array:
    return np.array(columns, np.int64).T.copy()


class Job:
    """A table, as the workers read it."""

    def __init__(self, table: Table, scratch_start: int, scratch_bytes: int) -> None:
        self._records = table.records
        self._tasks, firsts, numbers = _tasks(table.calls)
        sizes = np.bincount(numbers, minlength=len(table.cuts))
        widest = int(np.minimum(table.cuts, 2 * sizes).max(initial=0))

        # The tables point into each other, so positions become addresses.
        self._tasks[:, 1] = self._records.ctypes.data + 8 * self._tasks[:, 1]
        bounds = self._tasks.ctypes.data + 8 * TASK_WORDS * firsts
        self._chunks = chunks = _table((sizes.cumsum() - sizes)[numbers], sizes[numbers], bounds[:-1], bounds[1:])
        self._head = np.array([len(chunks), self._chunks.ctypes.data, scratch_start, scratch_bytes], np.int64)
        self.address = self._head.ctypes.data
        self.width = max(1, min(widest // 2, len(chunks)))
        """How many threads are worth waking."""
