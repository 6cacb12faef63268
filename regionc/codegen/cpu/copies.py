"""Kernels that copy: one specialised to a pattern, and one that takes any pattern as settings."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from regionc.codegen.cpu.traversal import choose_sweep
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Address, Kernel
from regionc.codegen.form.lanes import (
    Lane,
    floor_power_of_two,
    load_lanes,
    load_vectors,
    route,
    vector_runs,
)
from regionc.codegen.form.tiling import Walk, choose_tile, tile_offsets
from regionc.codegen.patterns import Pattern, Strand
from regionc.ir.target import Vectors
from regionc.ir.types import DType

UNROLL = 4
"""A contiguous row of up to this many vectors is copied without a loop."""


def specialised(pattern: Pattern, vectors: Vectors) -> tuple[Kernel, int]:
    """A kernel with the pattern's sizes and strides as constants, and its number of units."""
    word, counts, _, strands, streamed = pattern
    write, reads = accesses(pattern)
    if _moves_rows(pattern):
        lanes = min(vectors.move_lanes(word), floor_power_of_two(counts[-1]))
        tile = [1] * (len(counts) - 1) + [counts[-1] if counts[-1] <= UNROLL * lanes else lanes]
    else:
        tile, lanes = choose_tile(counts, write, reads, vectors.permute_lanes(word))
    gapless = sorted(strand.shift for strand in strands) == list(range(len(strands)))
    sweep = choose_sweep(counts, write, reads, tile, streamed and gapless and vectors.streams)

    b = Builder(1 + len(reads))
    dtype = np.dtype(f"u{word}")
    moves = TileMoves(strands, tile, sweep.strides, dtype, lanes)
    with b.units() as unit, sweep.loops(b, unit, Address(0, b.index(0)), dtype) as (corner, target):
        at = {p: Address(p, b.dot(corner, s)) for p, s in moves.src_strides.items()}
        loaded = moves.load(b, at)
        for p in at:
            sweep.prefetch(b, at[p], moves.offsets[p], moves.src_strides[p], dtype)
        sweep.prefetch_stores(b, target, moves.sources, dtype)
        moves.store(b, target, loaded)
    return b.finish(), sweep.units


def accesses(pattern: Pattern) -> tuple[Walk, list[Walk]]:
    """The write, and the read behind each further pointer."""
    word, strands = pattern.word, pattern.strands
    src_strides = {strand.pointer: strand.src.strides for strand in strands}
    reads = [Walk(s, word, sum(strand.pointer == p for strand in strands)) for p, s in src_strides.items()]
    return Walk(pattern.dst_strides, word, len(strands)), reads


class TileMoves:
    """The vector loads, shuffles and stores that copy one tile."""

    def __init__(
        self, strands: Sequence[Strand], tile: Sequence[int], dst_strides: Sequence[int], dtype: DType, lanes: int
    ) -> None:
        self._dtype, self._lanes = dtype, lanes
        self.src_strides = {strand.pointer: strand.src.strides for strand in strands}
        self.sources: dict[int, tuple[int, int]] = {}
        """The pointer and offset that each element comes from, by where it goes."""
        for shift, pointer, src in strands:
            for dst, offset in zip(tile_offsets(tile, dst_strides), tile_offsets(tile, src.strides), strict=True):
                self.sources[shift + dst] = pointer, src.offset + offset
        self.offsets = {p: [at for pointer, at in self.sources.values() if pointer == p] for p in self.src_strides}
        self._runs = vector_runs(self.sources, lanes)

    def load(self, b: Builder, at: Mapping[int, Address]) -> list[list[Lane]]:
        """The lanes of each vector that is to be stored, given where the tile starts behind each pointer."""
        wanted = [[self.sources[dst] for dst in run] for run in self._runs]
        if len(at) == 1:
            (start,) = at.values()
            return load_vectors(b, start, [[offset for _, offset in run] for run in wanted], self._dtype, self._lanes)
        loaded = {p: load_lanes(b, at[p], self.offsets[p], self._dtype, self._lanes) for p in at}
        return [[loaded[p][offset] for p, offset in run] for run in wanted]

    def store(self, b: Builder, target: Address, loaded: list[list[Lane]]) -> None:
        for run, vector in zip(self._runs, route(b, loaded, self._lanes), strict=True):
            b.store(target._replace(offset=run.start), vector)


def _moves_rows(pattern: Pattern) -> bool:
    """Whether the innermost axis is a plain copy or a fill that is long enough to need no shuffle."""
    return (
        len(pattern.strands) == 1
        and pattern.dst_strides[-1:] == (1,)
        and pattern.strands[0].src.strides[-1] in (0, 1)
        and pattern.counts[-1] * pattern.word >= 16
    )


def general(word: int) -> Kernel:
    """A kernel for copies too small or too many to specialise. A unit is a row; see `general_settings`."""
    b = Builder(2)
    dtype = np.dtype(f"u{word}")
    with b.units() as row:
        dst, src = b.variable(b.index(0)), b.variable(b.index(0))
        with b.loop(0, b.setting(0)) as axis:
            rows, count, *steps = (b.setting(b.linear([(axis, 4)], 4 + k)) for k in range(4))
            index = b.arithmetic("modulo", b.arithmetic("quotient", row, rows), count)
            for address, step in zip((dst, src), steps, strict=True):
                b.assign(address, b.linear([(index, step)], b.current(address)))
        dst_start, src_start = b.current(dst), b.current(src)
        with b.loop(0, b.setting(1)) as i:
            value = b.load(Address(1, b.linear([(i, b.setting(3))], src_start)), dtype)
            b.store(Address(0, b.linear([(i, b.setting(2))], dst_start)), value)
    return b.finish()


def general_settings(pattern: Pattern, strand: int) -> tuple[list[int], int]:
    """The settings with which the general kernel copies one strand, and its number of units.

    They are the number of outer axes; the row's length and its two strides; and for each outer axis, the rows
    in one of its steps, its length and its two strides.
    """
    axes = list(zip(pattern.counts, pattern.dst_strides, pattern.strands[strand].src.strides, strict=True))
    # The row is the innermost axis, unless that is very short and another is longer.
    axes.sort(key=lambda axis: (min(axis[0], 8), -axis[1]))
    *outer, row = [(1, 0, 0)] * (2 - len(axes)) + axes
    outer.sort(key=lambda axis: -axis[1])
    settings = [len(outer), *row]
    for k, axis in enumerate(outer):
        settings += [prod(count for count, _, _ in outer[k + 1 :]), *axis]
    return settings, prod(count for count, _, _ in outer)
