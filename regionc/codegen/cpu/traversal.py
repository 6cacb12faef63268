"""The order in which a kernel visits its tiles, and the way that their stores take to memory.

An ordinary store first reads the line that it writes, and the line then pushes something else out of the cache.
For a large result that is a third of the traffic. So each of its blocks is put together in scratch, where
alignment does not matter, and is then streamed to memory in whole lines.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from regionc.codegen.form.tiling import Tiling, Walk, choose_block
from regionc.ir.target import Target

_RUN_LINES, _STREAMED_RUN_LINES, _SHORTEST_STREAM_LINES = 4, 16, 7
"""The cache lines aimed for in a block's runs, and in its runs of streamed writes; and the fewest worth streaming."""
_LONG_REDUCTION = 512
"""One of this many points needs no neighbours to repay the set-up of a block, and threads need blocks to share."""
_PATCH_POINTS, _PATCH_WIDTH = 512, 64
"""What is held for so many points stays in the first-level cache, beside the lines that they gather from."""


class Streaming(NamedTuple):
    """How a block lies in scratch, densely, before it is streamed. The unit is the element."""

    strides: tuple[int, ...]
    size: int
    run_axes: tuple[int, ...]
    """Innermost first, the axes that are contiguous in the result too."""
    run: int


class Traversal(NamedTuple):
    """Visits every tile of a box. Without `streaming`, stores go straight to the result."""

    tiling: Tiling
    write: Walk
    line: int
    """The bytes of a cache line."""
    prefetches: bool
    """Whether each tile asks for the lines of its counterpart in the next block."""
    streaming: Streaming | None = None
    streams_tiles: bool = False
    """Whether a tile that is whole lines goes to memory from its registers, which spreads the traffic evenly."""

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of the memory that a tile stores to."""
        return self.streaming.strides if self.streaming else self.write.strides


def choose_traversal(
    counts: Sequence[int],
    write: Walk,
    reads: Sequence[Walk],
    tile: Sequence[int],
    target: Target,
    *,
    streamed: bool,
    reduced_points: int = 1,
    holds_addresses: bool = False,
) -> Traversal:
    """To be `streamed`, the `write.width` elements of a point must be neighbours with no gap."""
    line, axes = target.caches.line, range(len(counts))
    run = _RUN_LINES * line
    prefetches = prod(counts) * write.width * write.itemsize >= target.prefetch_from
    if holds_addresses:
        return Traversal(Tiling(counts, tile, _patch(counts, tile), axes), write, line, prefetches, None, streamed)
    if streamed:
        # Streamed lines may go out in any order, so the units follow the reads.
        order = sorted(axes, key=lambda axis: -max((abs(read.strides[axis]) for read in reads), default=0))
        block = choose_block(counts, write, reads, tile, _STREAMED_RUN_LINES * line, run, target.block_bytes // 2)
        tiling = Tiling(counts, tile, block, order)
        streaming = _dense_block(tiling, write)
        is_long = streaming.run * write.itemsize >= _SHORTEST_STREAM_LINES * line
        if is_long and streaming.size * write.itemsize <= target.max_streamed_bytes:
            return Traversal(tiling, write, line, prefetches, streaming)
    if reduced_points >= _LONG_REDUCTION:
        run = 0
    block = choose_block(counts, write, reads, tile, run, run, target.block_bytes // reduced_points)
    return Traversal(Tiling(counts, tile, block, axes), write, line, prefetches)


def _patch(counts: Sequence[int], tile: Sequence[int]) -> list[int]:
    """A block whose addresses are held. It has several rows if it can, as those of a warp read the same lines."""
    extents, tiles = list(tile), _PATCH_POINTS // max(tile)
    longer = [axis for axis in reversed(range(len(counts))) if counts[axis] > tile[axis]]
    for axis in longer:
        is_row = axis == longer[0] and len(longer) > 1
        taken = max(1, min(-(-counts[axis] // tile[axis]), _PATCH_WIDTH // tile[axis] if is_row else tiles))
        extents[axis], tiles = min(counts[axis], taken * tile[axis]), tiles // taken
    return extents


def _dense_block(tiling: Tiling, write: Walk) -> Streaming:
    strides, run_axes = [0] * len(tiling.counts), []
    size = run = write.width
    is_contiguous = True
    for axis in sorted(range(len(strides)), key=lambda axis: abs(write.strides[axis])):
        if tiling.counts[axis] == 1:
            continue
        is_contiguous &= write.strides[axis] == size
        strides[axis] = size
        size *= tiling.extents[axis]
        if is_contiguous:
            run_axes.append(axis)
            run = size
        is_contiguous &= tiling.extents[axis] == tiling.counts[axis]
    return Streaming(tuple(strides), size, tuple(run_axes), run)
