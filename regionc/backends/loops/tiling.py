"""Cutting a box into tiles that fit the registers, and blocks of tiles that fit the cache."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from math import gcd, prod
from typing import NamedTuple

from regionc.backends.loops.kernel import Address, Builder, Var
from regionc.graph.types import DType

MAX_TILE_VECTORS = 32
MAX_GAP = 4
"""A read whose stride is at most this many elements still loads whole vectors, and drops the gaps."""
RUN_BYTES = 512
"""A block reads and writes runs of about this length, so that whole lines are used on both sides."""
BLOCK_BYTES = 4096
LINE_BYTES = 64
PREFETCH_FROM = 1 << 20
"""Work on fewer bytes than this is likely to find them in the cache."""


class Access(NamedTuple):
    """How one stream of reads or writes walks a box. Each point touches `width` neighbouring elements."""

    strides: tuple[int, ...]
    itemsize: int
    width: int = 1


def grow(extents: list[int], counts: Sequence[int], access: Access, goal: int, gap: int, exact: bool) -> None:
    """Lengthen `extents`, densest axis first, until the access spans runs of `goal` elements or has no more.

    With `exact`, the run becomes a multiple of `goal`, which wastes no lane.
    """
    span = access.width
    for stride, axis in sorted((abs(stride), axis) for axis, stride in enumerate(access.strides) if stride):
        if span >= goal or stride > span * gap:
            return
        step = max(span, stride) if stride >= span else stride
        needed = goal // gcd(step, goal) if exact and step == span else max(1, -(-goal // step))
        extents[axis] = max(extents[axis], min(counts[axis], needed))
        if extents[axis] < counts[axis]:
            return
        span = max(span, stride * counts[axis])


def choose_tile(counts: Sequence[int], write: Access, reads: Sequence[Access], lanes: int) -> tuple[list[int], int]:
    """Extents of a tile with runs of whole vectors on every side, and the lanes of those vectors."""
    while True:
        for exact in (True, False):
            extents = [1] * len(counts)
            grow(extents, counts, write, lanes, 1, exact)
            if prod(extents) * write.width > 1:
                for read in reads:
                    grow(extents, counts, read, lanes, MAX_GAP, exact)
            if lanes == 1 or prod(extents) * write.width <= MAX_TILE_VECTORS * lanes:
                return extents, lanes
        lanes //= 2


def choose_block(
    counts: Sequence[int], write: Access, reads: Sequence[Access], tile: Sequence[int], effort: int = 1
) -> list[int]:
    """Extents of a block, the unit of work: long runs on every side, and enough bytes to repay its set-up.

    `effort` is how many points are reduced into each one.
    """
    extents = list(tile)
    for access in (write, *reads) if effort < RUN_BYTES else ():
        grow(extents, counts, access, RUN_BYTES // access.itemsize, 2 * MAX_GAP, exact=False)
    for axis in reversed(range(len(counts))):
        missing = BLOCK_BYTES // (prod(extents) * write.width * write.itemsize * effort)
        extents[axis] = min(counts[axis], extents[axis] * max(1, missing))
    return extents


class Tiling:
    """The loops that visit every tile of a box, block by block.

    A tile that would stick out is moved back to end with its axis. It then repeats some of its neighbour's
    writes, with the same values, and no code is needed for tails.
    """

    def __init__(self, counts: Sequence[int], tile: Sequence[int], block: Sequence[int]) -> None:
        self._counts, self._tile = counts, tile
        self._tiles = [-(-n // t) for n, t in zip(counts, tile, strict=True)]
        wanted = [max(1, round(n / extent)) for n, extent in zip(counts, block, strict=True)]
        self._per_block = [-(-tiles // blocks) for tiles, blocks in zip(self._tiles, wanted, strict=True)]
        self._blocks = [-(-tiles // each) for tiles, each in zip(self._tiles, self._per_block, strict=True)]
        self.units = prod(self._blocks)

    def prefetch(self, b: Builder, at: Address, offsets: Iterable[int], strides: Sequence[int], dtype: DType) -> None:
        """Ask for the lines that the same tile of the next unit will touch, which the hardware cannot foresee."""
        split = [axis for axis, blocks in enumerate(self._blocks) if blocks > 1]
        if not split or not strides[split[-1]] or prod(self._counts) * dtype.itemsize < PREFETCH_FROM:
            return
        ahead = strides[split[-1]] * self._per_block[split[-1]] * self._tile[split[-1]]
        last = None
        for offset in sorted(offsets):
            if last is None or (offset - last) * dtype.itemsize >= LINE_BYTES:
                b.prefetch(at._replace(offset=at.offset + offset + ahead), dtype)
                last = offset

    @contextmanager
    def loops(self, b: Builder, units: AbstractContextManager[Var]) -> Iterator[list[Var]]:
        """Open the loops within one over `units`, and give the index of the current tile's first point."""
        with ExitStack() as stack:
            unit = stack.enter_context(units)
            corner = []
            for axis, (count, extent) in enumerate(zip(self._counts, self._tile, strict=True)):
                each, tiles, blocks = self._per_block[axis], self._tiles[axis], self._blocks[axis]
                tile = b.index(0)
                if blocks > 1:
                    block = b.arithmetic("quotient", unit, prod(self._blocks[axis + 1 :]))
                    tile = b.linear([(b.arithmetic("modulo", block, blocks), each)])
                if each > 1:
                    stop = b.arithmetic("add", tile, each)
                    stop = b.arithmetic("minimum", stop, tiles) if tiles % each else stop
                    tile = stack.enter_context(b.loop(tile, stop))
                first = b.linear([(tile, extent)])
                corner.append(b.arithmetic("minimum", first, count - extent) if count % extent else first)
            yield corner


def tile_offsets(tile: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The address of each point of a tile from its corner, in C order."""
    offsets = [0]
    for extent, stride in zip(tile, strides, strict=True):
        if extent > 1:
            offsets = [offset + i * stride for offset in offsets for i in range(extent)]
    return offsets
