"""Sharing a box among a GPU's threads: a tile for each, and blocks of tiles in which neighbours touch neighbours."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from math import prod
from operator import and_

import numpy as np

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Var
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.tiling import MAX_GAP, Tiling, Walk, grow
from regionc.ir.target import Target, Vectors
from regionc.ir.types import DType

THREADS, WARP = 256, 32
ACCESS_BYTES = 16
"""The widest load or store. Its address must be a multiple of its width."""
GPU = Target(Vectors(ACCESS_BYTES, (ACCESS_BYTES,) * 4))
"""It is fixed, so that the source is the same on every machine."""
READ_RUN = 64
"""Reads in runs of this many bytes use all that the memory fetches for them."""


def index_dtype_for(reaches: Iterable[int]) -> DType:
    """32 bits, if sums of two such counts or addresses fit them. A GPU has no wider integer arithmetic."""
    return np.dtype(np.int32) if max(reaches, default=0) < 2**30 else INDEX


def aligned_tile(counts: Sequence[int], access: Walk, offset: int, lanes: int) -> tuple[list[int], int]:
    """A tile of the widest vectors, up to `lanes`, that are aligned wherever it lies, and their lanes."""
    while True:
        tile = [1] * len(counts)
        grow(tile, counts, access, lanes, 1, exact=True)
        steps = (t * stride for n, t, stride in zip(counts, tile, access.strides, strict=True) if t < n)
        divides = not any(n % t for n, t in zip(counts, tile, strict=True))
        if lanes == 1 or (divides and not any(step % lanes for step in (offset, *steps))):
            return tile, lanes
        lanes //= 2


def widen(extents: list[int], counts: Sequence[int], reads: Iterable[Walk], nbytes: int) -> None:
    """Lengthen `extents` until each access has runs of `nbytes`, or has no more."""
    for read in reads:
        grow(extents, counts, read, nbytes // read.itemsize, 2 * MAX_GAP, exact=False)


def fill(extents: list[int], counts: Sequence[int], points: int) -> None:
    """Lengthen `extents`, innermost first, to about that many points."""
    for axis in reversed(range(len(counts))):
        extents[axis] = min(counts[axis], max(extents[axis], extents[axis] * points // prod(extents)))


class Grid(Tiling):
    """Each thread does `turns` tiles of a block. Successive threads step along the last axis."""

    def __init__(self, counts: Sequence[int], tile: Sequence[int], block: Sequence[int]) -> None:
        super().__init__(counts, tile, block, range(len(counts)))
        self.turns = -(-self.block_tiles // THREADS)

    def share(self, b: Builder, unit: Var, turn: Var | int) -> tuple[list[Var], AbstractContextManager[None]]:
        """The first point of the thread's tile, and a guard for its stores.

        A thread that has no tile in this turn gets another's, so its loads need no guard and can all go out first.
        """
        number = b.arithmetic("add", b.parameter("thread"), b.arithmetic("multiply", turn, THREADS))
        corner, bounds = self.nth(b, self.block(b, unit), number)
        if self.block_tiles % THREADS and (isinstance(turn, Var) or turn == self.turns - 1):
            bounds.append((number, self.block_tiles))
        if not bounds:
            return corner, nullcontext()
        has_tile = reduce(and_, (Number(b, x) < bound for x, bound in bounds))
        return corner, b.when(has_tile.var)


def each(b: Builder, count: int) -> Iterator[Var]:
    """Open a loop, unless it would run once."""
    if count == 1:
        yield b.index(0)
    else:
        with b.loop(0, count) as counter:
            yield counter
