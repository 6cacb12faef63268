"""Cutting a box into tiles that fit the registers, and blocks of tiles that fit the cache."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import gcd, prod
from typing import NamedTuple

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Var
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.settings import is_open, open_number

MAX_TILE_VECTORS = 32
MAX_GAP = 4
"""A read whose stride is at most this many elements still loads whole vectors, and drops the gaps."""
_MAX_REPEATS = 8


class Walk(NamedTuple):
    """How a read or a write walks a box. Each point touches `width` neighbouring elements."""

    strides: tuple[int, ...]
    itemsize: int
    width: int = 1


def grow(extents: list[int], counts: Sequence[int], walk: Walk, goal: int, gap: int, exact: bool) -> None:
    """Lengthen `extents`, densest axis first, until the walk spans runs of `goal` elements or has no more.

    With `exact`, the run becomes a multiple of `goal`, which wastes no lane.
    """
    span = walk.width
    for stride, axis in sorted((abs(stride), axis) for axis, stride in enumerate(walk.strides) if stride):
        if span >= goal or stride > span * gap:
            return
        needed = goal // gcd(stride, goal) if exact and stride == span else max(1, -(-goal // stride))
        extents[axis] = max(extents[axis], min(counts[axis], needed))
        if extents[axis] < counts[axis]:
            return
        span = max(span, stride * counts[axis])


def choose_tile(counts: Sequence[int], write: Walk, reads: Sequence[Walk], lanes: int) -> tuple[list[int], int]:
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
    counts: Sequence[int],
    write: Walk,
    reads: Sequence[Walk],
    tile: Sequence[int],
    write_run: int,
    read_run: int,
    size: int,
) -> list[int]:
    """Extents of a block, the unit of work: runs of so many bytes for the write and the reads, and `size` in all."""
    extents = list(tile)
    for walk, run in (write, write_run), *((read, read_run) for read in reads):
        grow(extents, counts, walk, run // walk.itemsize, 2 * MAX_GAP, exact=False)
    for axis in reversed(range(len(counts))):
        missing = size // (prod(extents) * write.width * write.itemsize)
        extents[axis] = min(counts[axis], extents[axis] * max(1, missing))
    # What is read again and again is best fetched once, while the first-level cache holds it.
    repeats = _MAX_REPEATS
    for axis in reversed(range(len(counts))):
        if extents[axis] == 1 and reads and not any(read.strides[axis] for read in reads):
            extents[axis] = min(counts[axis], repeats)
            repeats //= extents[axis]
    return extents


class Tiling:
    """A box as blocks of tiles. Units number the blocks, with the axes in `order`, outermost first.

    A tile that would stick out is moved back to end with its axis. It then repeats some of its neighbour's
    writes, with the same values, and no code is needed for tails.
    """

    def __init__(self, counts: Sequence[int], tile: Sequence[int], block: Sequence[int], order: Iterable[int]) -> None:
        self.counts, self.tile, self.order = counts, tile, tuple(order)
        self._tiles = [-(-n // t) for n, t in zip(counts, tile, strict=True)]
        wanted = [max(1, round(n / extent)) for n, extent in zip(counts, block, strict=True)]
        self._per_block = [-(-tiles // blocks) for tiles, blocks in zip(self._tiles, wanted, strict=True)]
        self._blocks = [-(-tiles // each) for tiles, each in zip(self._tiles, self._per_block, strict=True)]
        self._split = [axis for axis in self.order if self._blocks[axis] > 1]
        self.units, self.block_tiles = prod(self._blocks), prod(self._per_block)
        self.extents = [min(n, each * t) for n, each, t in zip(counts, self._per_block, tile, strict=True)]
        """Those of a whole block."""

    @property
    def settings(self) -> list[int]:
        """Those of an `opened` one that is to do the same."""
        return [self.units, *self._tiles, *self._per_block, *self._blocks, *self.extents]

    @staticmethod
    def opened(counts: Sequence[int], tile: Sequence[int], order: Iterable[int], first: int, most: int) -> "Tiling":
        """One for open counts, with `settings` from `first` on, whose blocks have at most `most` tiles.

        A count that is fixed must be the tile's extent.
        """
        tiling = Tiling(tile, tile, tile, order)
        tiling.counts, tiling.units, tiling.block_tiles = counts, open_number(first), most
        tiling._split = [axis for axis in tiling.order if is_open(counts[axis])]
        for k, numbers in enumerate([tiling._tiles, tiling._per_block, tiling._blocks, tiling.extents]):
            for axis in tiling._split:
                numbers[axis] = open_number(first + 1 + k * len(counts) + axis)
        return tiling

    def advance(self, b: Builder, strides: Sequence[int]) -> Var | int:
        """How far an address moves from a block to the next one that it is not the same in."""
        if not is_open(self.units):
            return next((strides[axis] * self.extents[axis] for axis in self._split[::-1] if strides[axis]), 0)
        distance = Number(b, b.index(0))
        for axis in self._split:
            step = Number(b, b.product([strides[axis], self.extents[axis]]))
            distance = step.where(step.ne(0) & (step.like(self._blocks[axis]) > 1), distance)
        return distance.var

    def block(self, b: Builder, unit: Var) -> list[Var]:
        """The number of a unit's first tile along each axis."""
        first = [b.index(0)] * len(self.counts)
        for k, axis in enumerate(self._split):
            block = b.coordinate(unit, [self._blocks[inner] for inner in self._split], k)
            first[axis] = b.linear([(block, self._per_block[axis])])
        return first

    def span(self, b: Builder, block: Sequence[Var]) -> tuple[list[Var], list[Var]]:
        """The index of a block's first point, and its extents."""
        origin, extents = [b.index(0)] * len(block), list(map(b.index, self.extents))
        for axis in self._split:
            origin[axis] = self._corner(b, axis, block[axis])
            if _is_ragged(self.counts[axis], self.extents[axis]):
                left = b.arithmetic("subtract", self.counts[axis], origin[axis])
                extents[axis] = b.arithmetic("minimum", left, extents[axis])
        return origin, extents

    @contextmanager
    def tiles(self, b: Builder, block: Sequence[Var]) -> Iterator[list[Var]]:
        """Open the loops over a block's tiles, and give the index of the current one's first point."""
        with ExitStack() as stack:
            corner = []
            for axis, (tile, each, tiles) in enumerate(zip(block, self._per_block, self._tiles, strict=True)):
                if each > 1:
                    stop = b.arithmetic("add", tile, each)
                    stop = b.arithmetic("minimum", stop, tiles) if _is_ragged(tiles, each) else stop
                    tile = stack.enter_context(b.loop(tile, stop))
                corner.append(self._corner(b, axis, tile))
            yield corner

    def nth(self, b: Builder, block: Sequence[Var], number: Var) -> tuple[list[Var], list[tuple[Var, int]]]:
        """The first point of a block's tile of that number, and the values that stay below a bound if it has one.

        If it has none, the point is still that of a tile.
        """
        corner, bounds = [], []
        for axis, (tile, each, tiles) in enumerate(zip(block, self._per_block, self._tiles, strict=True)):
            if each > 1:
                tile = b.arithmetic("add", tile, b.coordinate(number, self._per_block, axis))
            if tiles % each:
                bounds.append((tile, tiles))
                tile = b.arithmetic("minimum", tile, tiles - 1)
            corner.append(self._corner(b, axis, tile))
        return corner, bounds

    def _corner(self, b: Builder, axis: int, tile: Var) -> Var:
        count, extent = self.counts[axis], self.tile[axis]
        first = b.linear([(tile, extent)])
        return b.arithmetic("minimum", first, count - extent) if _is_ragged(count, extent) else first


def _is_ragged(count: int, part: int) -> bool:
    """Whether the last part may be shorter than the others."""
    return part > 1 and (is_open(count) or count % part > 0)


def tile_offsets(tile: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The address of each point of a tile from its corner, in C order."""
    offsets = [0]
    for extent, stride in zip(tile, strides, strict=True):
        if extent > 1:
            offsets = [offset + i * stride for offset in offsets for i in range(extent)]
    return offsets
