"""Kernels that copy, each specialised to a pattern."""

from collections.abc import Mapping, Sequence

from regionc.codegen.cpu.loops import TileLoops
from regionc.codegen.cpu.schedule import CopySchedule, schedule_copy
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Address, Kernel
from regionc.codegen.form.lanes import (
    Lane,
    load_lanes,
    load_vectors,
    route,
    vector_runs,
)
from regionc.codegen.form.tiling import tile_offsets
from regionc.codegen.patterns import Pattern
from regionc.ir.target import Target


def specialised(pattern: Pattern, target: Target) -> tuple[Kernel, int]:
    """A kernel with the pattern's sizes and strides as constants, and its number of units."""
    schedule = schedule_copy(pattern, target)
    return copying(pattern, schedule), schedule.traversal.tiling.units


def copying(pattern: Pattern, schedule: CopySchedule) -> Kernel:
    lanes, traversal = schedule
    moves = TileMoves(pattern, traversal.tiling.tile, traversal.strides, lanes)
    b = Builder(1 + len(moves.src_strides))
    loops = TileLoops(b, traversal, moves.dtype)
    with b.units() as unit, loops.tiles(unit, Address(0, b.index(0))) as (corner, to):
        at = {pointer: Address(pointer, b.dot(corner, strides)) for pointer, strides in moves.src_strides.items()}
        loaded = moves.load(b, at)
        for pointer, strides in moves.src_strides.items():
            loops.prefetch(at[pointer], moves.offsets[pointer], strides, moves.dtype)
        loops.prefetch_stores(to, moves.sources)
        moves.store(b, to, loaded)
    return b.finish()


class TileMoves:
    """The vector loads, shuffles and stores that copy one tile."""

    def __init__(self, pattern: Pattern, tile: Sequence[int], dst_strides: Sequence[int], lanes: int) -> None:
        self.dtype, self._lanes = pattern.nests[0].formula.dtype, lanes
        self.src_strides = pattern.src_strides
        self.sources: dict[int, tuple[int, int]] = {}
        """The pointer and offset that each element comes from, by where it goes."""
        dst_offsets = tile_offsets(tile, dst_strides)
        for nest in pattern.nests:
            shift, (pointer, src, _) = nest.dst.offset, nest.source
            for dst, offset in zip(dst_offsets, tile_offsets(tile, src.strides), strict=True):
                self.sources[shift + dst] = pointer, src.offset + offset
        self.offsets = {p: [at for pointer, at in self.sources.values() if pointer == p] for p in self.src_strides}
        self._runs = vector_runs(self.sources, lanes)

    def load(self, b: Builder, at: Mapping[int, Address]) -> list[list[Lane]]:
        """The lanes of each vector that is to be stored, given where the tile starts behind each pointer."""
        wanted = [[self.sources[dst] for dst in run] for run in self._runs]
        if len(at) == 1:
            (start,) = at.values()
            return load_vectors(b, start, [[offset for _, offset in run] for run in wanted], self.dtype, self._lanes)
        loaded = {p: load_lanes(b, at[p], self.offsets[p], self.dtype, self._lanes) for p in at}
        return [[loaded[p][offset] for p, offset in run] for run in wanted]

    def store(self, b: Builder, to: Address, loaded: list[list[Lane]]) -> None:
        for run, vector in zip(self._runs, route(b, loaded, self._lanes), strict=True):
            b.store(to._replace(offset=run.start), vector)
