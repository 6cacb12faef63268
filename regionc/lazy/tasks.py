"""What a task does: it reads the footprint of its window, and runs the plan for that. It has no machine code."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

import attrs
import numpy as np

from regionc.errors import DataError
from regionc.host.forks import fork_deferred
from regionc.ir.types import INT64, Array
from regionc.lazy.cuts import Cuts, Grid
from regionc.lazy.footprints import Footprints, windows_at
from regionc.lazy.tensors import Batched, Chunked, Counting, InMemory, Tensors
from regionc.lazy.window import Wanted, Window
from regionc.runtime.arrays import as_array

Block: TypeAlias = tuple[int, ...]
"""A place in a grid of windows or chunks."""

_compiling = threading.Lock()
"""A worker's threads start on windows that are alike. One compiles their plan, and the others wait for it."""


@attrs.frozen(eq=False)
class Sweep:
    """Outputs of one shape, with a task for each window of the grid."""

    tensors: Tensors
    outputs: tuple[int, ...]
    grid: Grid
    backend: str
    threads: int

    @property
    def blocks(self) -> Block:
        return tuple(cuts.blocks for cuts in self.grid)

    @property
    def partial_axes(self) -> int:
        output = self.tensors[self.outputs[0]]
        return output.partial_axes if isinstance(output, Batched) else 0

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        """Of its Dask arrays."""
        kept = len(self.grid) - self.partial_axes
        return *(cuts.sizes for cuts in self.grid[:kept]), *((1,) * cuts.blocks for cuts in self.grid[kept:])

    def footprints(self, blocks: Sequence[Block] | Array) -> Footprints:
        places = np.array(blocks, INT64).reshape(len(blocks), len(self.grid))
        return Footprints(self.tensors, self.outputs, windows_at(self.grid, places))


def run_task(sweep: Sweep, block: Block, names: Sequence[tuple[int, Block]], *chunks: Any) -> Any:
    """`names` has the tensor and the place of each chunk. Gives an array, or one for each of several outputs."""
    footprints = sweep.footprints([block])
    window, handed = Window(footprints, sweep.outputs), dict(zip(names, chunks, strict=True))
    inputs = [_read(each, sweep.tensors, handed) if isinstance(each, Wanted) else each for each in window.inputs]
    with fork_deferred(), _compiling:
        plan = window.plan
        plan._executor(sweep.backend)
    results = plan._execute(inputs, sweep.backend, sweep.threads, {})
    shape = footprints.demands[sweep.outputs[0]].slots[0].counts[0]
    shape[len(shape) - sweep.partial_axes :] = 1
    arrays = tuple(result.reshape(shape) for result in results)
    return arrays if arrays[1:] else arrays[0]


def _read(wanted: Wanted, tensors: Tensors, handed: Mapping[tuple[int, Block], Any]) -> Array:
    """As a C-contiguous array."""
    tensor, ranges = tensors[wanted.tensor], wanted.ranges
    slices = tuple(slice(each.start, each.stop, each.step) for each in ranges)
    if isinstance(tensor, InMemory):
        return np.ascontiguousarray(tensor.constant.data.reshape(tensor.type.shape)[slices])
    if isinstance(tensor, Counting):
        return np.arange(ranges[0].start, ranges[0].stop, dtype=INT64)
    assert isinstance(tensor, Chunked)
    if tensor.store is not None:
        return np.asarray(tensor.store[slices], tensor.type.dtype, order="C")
    parts = []
    for pieces in product(*map(pieces_of, tensor.chunks, ranges)):
        block, within, into = zip(*pieces, strict=True) if pieces else ((), (), ())
        parts.append((into, _checked(handed[wanted.tensor, block], tensor, block)[(*within, ...)]))
    if len(parts) == 1:
        return np.asarray(parts[0][1], order="C")
    box = np.empty(tuple(map(len, ranges)), tensor.type.dtype)
    for into, part in parts:
        box[into] = part
    return box


def pieces_of(cuts: Cuts, wanted: range) -> Iterator[tuple[int, slice, slice]]:
    """Each chunk along an axis that has some of these indices, with where they lie in it and among them."""
    done = 0
    while done < len(wanted):
        block = int(cuts.block_of(wanted[done]))
        start, stop = int(cuts.start(block)), min(wanted.stop, int(cuts.start(block + 1)))
        count = len(range(wanted[done], stop, wanted.step))
        yield block, slice(wanted[done] - start, stop - start, wanted.step), slice(done, done + count)
        done += count


def _checked(chunk: Any, tensor: Chunked, block: Block) -> Array:
    """Dask takes an array's dtype and chunks on trust."""
    array = as_array(chunk, f"a chunk of {tensor.name}")
    shape = tuple(int(cuts.start(k + 1) - cuts.start(k)) for cuts, k in zip(tensor.chunks, block, strict=True))
    if array.shape != shape or array.dtype != tensor.type.dtype:
        raise DataError(
            f"chunk {block} of {tensor.name} is {array.dtype}{list(array.shape)}, but its Dask array says "
            f"{tensor.type.with_shape(shape)}; correct the dtype or the chunks where that array is made"
        )
    return array
