"""The order in which a kernel visits its tiles, and the way that their stores take to memory.

An ordinary store first reads the line that it writes, and the line then pushes something else out of the cache.
For a large result that is a third of the traffic. So each of its blocks is put together in scratch, where
alignment does not matter, and is then streamed to memory in whole lines.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Address, Var
from regionc.codegen.form.tiling import LINE_BYTES, PREFETCH_FROM, Tiling, Walk, choose_block
from regionc.ir.types import DType

_CACHED_RUNS, _CACHED_BLOCK = (256, 256), 4096
_STREAMED_RUNS, _STREAMED_BLOCK = (1024, 256), 2048
"""The bytes aimed for in a block's runs of writes and of reads, and in the whole block."""
_SHORTEST_STREAM, _MAX_STAGED = 448, 128 << 10


class Sweep:
    """Visits every tile of a box, with stores that go straight to the result."""

    def __init__(self, tiling: Tiling, write: Walk) -> None:
        self.tiling = tiling
        self._write = write
        self.units = tiling.units
        self.strides = write.strides
        """Those of the memory that a tile stores to."""

    @contextmanager
    def loops(self, b: Builder, unit: Var, start: Address, dtype: DType) -> Iterator[tuple[list[Var], Address]]:
        """Open the loops over a unit's tiles. Gives the index of a tile's first point, and where it goes."""
        with self.tiling.tiles(b, self.tiling.block(b, unit)) as corner:
            yield corner, start._replace(base=b.dot(corner, self.strides, start.base))

    def prefetch(self, b: Builder, at: Address, offsets: Iterable[int], strides: Sequence[int], dtype: DType) -> None:
        """Ask for the lines that the same tile of the next unit will touch, which the hardware cannot foresee."""
        ahead = self.tiling.advance(strides)
        if not ahead or prod(self.tiling.counts) * self._write.width * self._write.itemsize < PREFETCH_FROM:
            return
        last = None
        for offset in sorted(offsets):
            if last is None or (offset - last) * dtype.itemsize >= LINE_BYTES:
                b.prefetch(at._replace(offset=at.offset + offset + ahead), dtype)
                last = offset

    def prefetch_stores(self, b: Builder, at: Address, offsets: Iterable[int], dtype: DType) -> None:
        self.prefetch(b, at, offsets, self.strides, dtype)


class _Streaming(Sweep):
    """Tiles store to scratch that holds one block, densely."""

    def __init__(self, tiling: Tiling, write: Walk) -> None:
        super().__init__(tiling, write)
        strides, self._run = [0] * len(tiling.counts), list[int]()
        self._elements = self.run_elements = write.width
        contiguous = True
        for axis in sorted(range(len(strides)), key=lambda axis: abs(write.strides[axis])):
            if tiling.counts[axis] > 1:
                contiguous &= write.strides[axis] == self._elements
                strides[axis] = self._elements
                self._elements *= tiling.extents[axis]
                if contiguous:
                    self._run, self.run_elements = [*self._run, axis], self._elements
                contiguous &= tiling.extents[axis] == tiling.counts[axis]
        self.strides = tuple(strides)
        self.nbytes = self._elements * write.itemsize

    @contextmanager
    def loops(self, b: Builder, unit: Var, start: Address, dtype: DType) -> Iterator[tuple[list[Var], Address]]:
        staged = b.scratch(self.nbytes)
        block = self.tiling.block(b, unit)
        origin, extents = self.tiling.span(b, block)
        first = b.dot(origin, self._write.strides, start.base)
        length = b.linear([(extents[self._run[-1]], self.strides[self._run[-1]])])
        if self._is_ragged(start.offset):
            with self._runs(b, extents) as index:
                at = b.linear([(i, self._write.strides[axis]) for axis, i in index], first)
                b.prefetch(start._replace(base=at), dtype)
                b.prefetch(Address(start.pointer, b.arithmetic("add", at, length), start.offset - 1), dtype)
        with self.tiling.tiles(b, block) as corner:
            within = [b.arithmetic("subtract", *pair) for pair in zip(corner, origin, strict=True)]
            yield corner, Address(staged, b.dot(within, self.strides))
        with self._runs(b, extents) as index:
            at = b.linear([(i, self._write.strides[axis]) for axis, i in index], first)
            source = Address(staged, b.linear([(i, self.strides[axis]) for axis, i in index]))
            b.stream(start._replace(base=at), source, length, dtype)

    def _is_ragged(self, offset: int) -> bool:
        """Whether runs start or end inside a line. Such a line gets ordinary stores, so it has to be fetched."""
        outer = (stride for axis, stride in enumerate(self._write.strides) if axis not in self._run)
        return any(n * self._write.itemsize % LINE_BYTES for n in (offset, self.run_elements, *outer))

    @contextmanager
    def _runs(self, b: Builder, extents: Sequence[Var]) -> Iterator[list[tuple[int, Var]]]:
        with ExitStack() as stack:
            axes = [axis for axis, n in enumerate(self.tiling.extents) if n > 1 and axis not in self._run]
            yield [(axis, stack.enter_context(b.loop(0, extents[axis]))) for axis in axes]

    def prefetch_stores(self, b: Builder, at: Address, offsets: Iterable[int], dtype: DType) -> None:
        """Scratch is in the cache."""


def choose_sweep(
    counts: Sequence[int], write: Walk, reads: Sequence[Walk], tile: Sequence[int], streamed: bool, effort: int = 1
) -> Sweep:
    """To be `streamed`, the `write.width` elements of a point must be neighbours with no gap."""
    if streamed:
        # Streamed lines may go out in any order, so the units follow the reads.
        order = sorted(range(len(counts)), key=lambda axis: -max((abs(r.strides[axis]) for r in reads), default=0))
        block = choose_block(counts, write, reads, tile, _STREAMED_RUNS, _STREAMED_BLOCK)
        sweep = _Streaming(Tiling(counts, tile, block, order), write)
        if sweep.run_elements * write.itemsize >= _SHORTEST_STREAM and sweep.nbytes <= _MAX_STAGED:
            return sweep
    # A long reduction needs no neighbours to repay the set-up of a block, and threads need blocks to share.
    runs = _CACHED_RUNS if effort < 512 else (0, 0)
    block = choose_block(counts, write, reads, tile, runs, _CACHED_BLOCK // effort)
    return Sweep(Tiling(counts, tile, block, range(len(counts))), write)
