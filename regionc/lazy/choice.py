"""Choosing windows: start from the inputs' chunks, split them until a task fits, and join them while that pays."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil, log
from typing import Any, NamedTuple

import numpy as np

from regionc.ir.types import INT64, Array
from regionc.lazy.boxes import Boxes
from regionc.lazy.cuts import Cuts, Grid
from regionc.lazy.footprints import Footprints, windows_at
from regionc.lazy.grain import grains
from regionc.lazy.tensors import Batched, Chunked, InMemory, Nested, Tensors
from regionc.ops.reduce import Reduce

_SAMPLES = 24
"""A grid is judged by so many of its windows."""
_CHUNKS_UNSPLIT = 6
"""A task may hold so many times an input's chunk whatever the configured size, as one that widens uint16 must."""
_CHUNKS_IN_FLIGHT = 10
"""By default, Zarr fetches so many at once."""
_TOLERANCE = 1.25
"""A window that follows the inputs' chunks is split only if it is so much over the configured size."""
_LEAST_TASKS, _ENOUGH_TASKS = 4, 16
"""Windows are joined to read less until the first are left, and only to save tasks until the second."""
_GAIN = 0.95
"""A smaller change in what is read or held may be an accident of the sample."""


class Estimate(NamedTuple):
    grid: Grid
    memory: int
    """The bytes of all the boxes of the largest task."""
    result_bytes: int
    """Those of its outputs alone."""
    chunk_bytes: int
    """The most that a task holds of whole chunks besides."""
    traffic: float
    """The bytes that all tasks read and store."""
    nbytes: dict[int, float]
    """For each tensor, what all tasks read of it, in whole chunks, or compute of it."""


class Chooser:
    """For outputs of one shape. `size` is Dask's configured size of a chunk, in bytes."""

    def __init__(self, tensors: Tensors, outputs: Sequence[int], size: int) -> None:
        self.tensors, self._outputs, self._size = tensors, outputs, size
        self.grains = grains(tensors)
        grain = self.grains[outputs[0]]
        self.largest_chunk = max((x.chunk_bytes for x in tensors.values() if isinstance(x, Chunked)), default=0)
        self.ceiling = max(_TOLERANCE * size, _CHUNKS_UNSPLIT * self.largest_chunk)
        self.whole, self.natural = self.estimates([tuple(Cuts.even(c.length, c.length) for c in grain), grain])
        self.budget = min(size, self.whole.memory // _LEAST_TASKS)

    def best(self) -> Estimate:
        return self._joined(self._split(self.natural) if self.natural.memory > self.ceiling else self.natural)

    def sampled(self, grids: Sequence[Grid]) -> Footprints:
        """Each grid has `_SAMPLES` windows among them, the first one included."""
        # Multiples of irrational numbers fill the grid evenly.
        roots = np.sqrt(np.arange(len(grids[0])) + np.pi)
        places = np.outer(np.arange(_SAMPLES), roots) % 1
        each = [windows_at(grid, (places * [cuts.blocks for cuts in grid]).astype(INT64)) for grid in grids]
        first, last = np.concatenate([x.first for x in each]), np.concatenate([x.last for x in each])
        return Footprints(self.tensors, self._outputs, Boxes(np.arange(len(first)), first, last))

    def estimates(self, grids: Sequence[Grid]) -> list[Estimate]:
        if not grids:
            return []
        footprints = self.sampled(grids)
        first, held = self._outputs[0], held_bytes(footprints, self._outputs)
        shares = _by_grid(footprints.volumes(first)).sum(1) / self.tensors[first].type.size
        reads = {number: footprints.chunk_bytes(number) for number, x in self.tensors.items() if isinstance(x, Chunked)}
        nbytes = {number: footprints.nbytes(number) for number in self.tensors} | reads
        totals = {number: _by_grid(each).sum(1) / shares for number, each in nbytes.items()}
        memory = _by_grid(sum(held.values())).max(1)
        results = _by_grid(sum(held[number] for number in self._outputs)).max(1)
        chunks = _by_grid(chunks_held(footprints)).max(1)
        traffic = _by_grid(sum((held | reads).values())).sum(1) / shares
        by_tensor = [{number: each[k] for number, each in totals.items()} for k in range(len(grids))]
        return list(map(Estimate, grids, map(int, memory), map(int, results), map(int, chunks), traffic, by_tensor))

    def _split(self, best: Estimate) -> Estimate:
        while best.memory > _TOLERANCE * self._size:
            smaller = self.estimates([_with(best.grid, axis, cuts) for axis, cuts in self._halves(best.grid)])
            smaller = [each for each in smaller if each.memory < _GAIN * best.memory]
            if not smaller:
                break
            best = min(smaller, key=partial(_price, best))
        return best

    def _halves(self, grid: Grid) -> Iterator[tuple[int, Cuts]]:
        output = self.tensors[self._outputs[0]]
        for axis, cuts in enumerate(grid):
            if cuts.size > 1 and not (isinstance(output, Batched) and output.factors[axis] is None):
                strides = output.nests[0].write[axis].strides if isinstance(output, Nested) else ()
                yield axis, Cuts.even(cuts.length, _half(cuts.size, strides))

    def _joined(self, best: Estimate) -> Estimate:
        plenty = min(self._size // 2, self.whole.memory // _ENOUGH_TASKS)
        # Where splitting did not help, every window needs the same large box, and few windows are best.
        most = 2 * best.memory if best.memory > self.ceiling else max(self.budget, best.memory)

        def pays(other: Estimate) -> bool:
            if other.chunk_bytes > best.chunk_bytes and other.memory + other.chunk_bytes > _TOLERANCE * self._size:
                return False
            return other.memory <= (most if other.traffic < _GAIN * best.traffic else plenty)

        while True:
            axes = [(axis, cuts) for axis, cuts in enumerate(best.grid) if cuts.blocks > 1]
            grids = [_with(best.grid, axis, cuts.joined(ceil(cuts.blocks / 2))) for axis, cuts in reversed(axes)]
            larger = list(filter(pays, self.estimates(grids)))
            if not larger:
                return best
            least = min(each.traffic for each in larger)
            best = next(each for each in larger if _GAIN * each.traffic <= least)  # the innermost axis of the best


def held_bytes(footprints: Footprints, outputs: Sequence[int]) -> dict[int, Array]:
    """For each tensor that is likely to be stored, its bytes in each window."""
    tensors = footprints.tensors
    views = {number for x in tensors.values() if isinstance(x, Batched) for number in x.operands}
    reduced = {k for x in tensors.values() if isinstance(x, Batched) and isinstance(x.op, Reduce) for k in x.operands}
    stored = {*outputs, *(k for number, x in tensors.items() if number not in reduced for k in x.operands)} - views
    held = {}
    for number, tensor in tensors.items():
        if number in stored or not isinstance(tensor, Nested):
            held[number] = footprints.nbytes(number)
        if isinstance(tensor, InMemory):  # only a part is copied
            held[number] *= held[number] < tensor.type.nbytes
        if isinstance(tensor, Batched) and tensor.partial_axes:
            held[number] //= footprints.demands[number].slots[0].counts[:, -tensor.partial_axes :].prod(1)
    return held


def chunks_held(footprints: Footprints) -> Array:
    """Their bytes in each window, beside the boxes that are copied out of them."""
    total = np.zeros(footprints.count, INT64)
    for number, tensor in footprints.tensors.items():
        if isinstance(tensor, Chunked):
            touched = footprints.chunk_bytes(number)
            total += touched if tensor.store is None else np.minimum(touched, _CHUNKS_IN_FLIGHT * tensor.chunk_bytes)
    return total


def _price(whole: Estimate, split: Estimate) -> float:
    """What splitting adds to the traffic, for what it saves of the memory."""
    return log(max(split.traffic / whole.traffic, 1) / _GAIN) / log(whole.memory / split.memory)


def _by_grid(values: Any) -> Array:
    return np.asarray(values, np.float64).reshape(-1, _SAMPLES)


def _with(grid: Grid, axis: int, cuts: Cuts) -> Grid:
    return (*grid[:axis], cuts, *grid[axis + 1 :])


def _half(size: int, strides: Sequence[int]) -> int:
    """A smaller block. If it has whole turns of the loops that write the axis, and divides this one, few differ."""
    unit = max((abs(stride) for stride in strides if 0 < abs(stride) < size), default=1)
    turns = ceil(size / unit)
    return unit * next((turns // parts for parts in (2, 3, 5) if turns % parts == 0), ceil(turns / 2))
