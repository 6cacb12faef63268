"""GPU kernels that copy. Each pointer is a multiple of 16 bytes."""

from collections.abc import Iterator, Mapping, Sequence
from math import lcm, prod

import numpy as np

from regionc.backends.cuda.grid import (
    ACCESS_BYTES,
    READ_RUN,
    THREADS,
    WARP,
    Grid,
    aligned_tile,
    fill,
    index_dtype_for,
    widen,
)
from regionc.backends.loops.copies import Pattern, Strand
from regionc.backends.loops.kernel import Address, Builder, Kernel, Var
from regionc.backends.loops.numbers import Number
from regionc.backends.loops.raster import TileMoves, accesses
from regionc.backends.loops.tiling import Access, choose_tile
from regionc.regions.box import Form

_IN_FLIGHT = 4
"""The loads that a thread starts before its first store."""
_MAX_HELD = 4
"""A thread's registers take this many times what it would write anyway. Beyond that, a block's threads cooperate."""
_STAGED_BYTES, _MAX_STAGED_BYTES = 16 << 10, 32 << 10
_BANK_BYTES, _BANKS = 4, 32


def copying(pattern: Pattern) -> tuple[Kernel, int]:
    """A kernel and its number of blocks."""
    write, reads = accesses(pattern)
    counts, word = pattern.counts, pattern.word
    forms = [Form(0, pattern.dst_strides), *(strand.src for strand in pattern.strands)]
    reaches = [abs(bound) for form in forms for bound in form.bounds(counts)]
    b = Builder(1 + len(reads), index_dtype_for(reaches))
    tile, lanes = aligned_tile(counts, write, min(strand.shift for strand in pattern.strands), ACCESS_BYTES // word)

    written = list(tile)
    widen(written, counts, [write], WARP * lanes * word)
    needed = list(written)
    widen(needed, counts, reads, READ_RUN)
    if len(pattern.strands) == 1 and prod(needed) > _MAX_HELD * prod(written):
        blocks = _through_shared_memory(b, pattern, tile)
        return b.finish(), blocks

    tile, _ = choose_tile(counts, write, reads, lanes)
    block = list(map(max, needed, tile))
    fill(block, counts, THREADS * max(prod(tile), _IN_FLIGHT * lanes // write.width))
    grid, zero = Grid(counts, tile, block), b.index(0)
    _move(b, pattern, grid, tile, b.parameter("block"), {k: Address(k, zero) for k in range(1 + len(reads))})
    return b.finish(), grid.units


def _move(
    b: Builder, pattern: Pattern, grid: Grid, tile: Sequence[int], unit: Var, starts: Mapping[int, Address]
) -> None:
    """Copy one block. `starts` has the address that each of the pattern's pointers stands for."""
    dtype = np.dtype(f"u{pattern.word}")
    moves = TileMoves(pattern.strands, tile, pattern.dst_strides, dtype, ACCESS_BYTES // pattern.word)

    def at(pointer: int, corner: list[Var], strides: Sequence[int]) -> Address:
        return starts[pointer]._replace(base=b.linear(list(zip(corner, strides, strict=True)), starts[pointer].base))

    shares = [grid.share(b, unit, turn) for turn in range(grid.turns)]
    loaded = [moves.load(b, {p: at(p, corner, s) for p, s in moves.src_strides.items()}) for corner, _ in shares]
    for (corner, guard), lanes in zip(shares, loaded, strict=True):
        with guard:
            moves.store(b, at(0, corner, pattern.dst_strides), lanes)


def _through_shared_memory(b: Builder, pattern: Pattern, write_tile: list[int]) -> int:
    """A transpose. A block reads its box in the source's order, and then writes it in the destination's.

    A box that would stick out is moved back to end with its axis.
    """
    word, counts, dst_strides, ((shift, _, src),), _ = pattern
    read_tile, _ = aligned_tile(counts, Access(src.strides, word), src.offset, ACCESS_BYTES // word)
    extents = _staged_extents(pattern, list(map(lcm, read_tile, write_tile)))
    blocks = [-(-n // extent) for n, extent in zip(counts, extents, strict=True)]
    corner = [
        b.arithmetic("minimum", b.linear([(b.digit(b.parameter("block"), blocks, axis), extent)]), n - extent)
        for axis, (n, extent) in enumerate(zip(counts, extents, strict=True))
    ]
    target, source = (
        Address(k, b.linear(list(zip(corner, s, strict=True)))) for k, s in enumerate((dst_strides, src.strides))
    )

    order = sorted(range(len(counts)), key=lambda axis: (src.strides[axis] != 0, -abs(src.strides[axis])))
    pitches, size = [0] * len(counts), 1
    for axis in reversed(order):
        if extents[axis] > 1:
            # A long row takes an odd number of banks, so that a column does not lie in one of them.
            is_even = size * word >= _BANKS * _BANK_BYTES // 2 and size * word % (2 * _BANK_BYTES) == 0
            pitches[axis] = size + is_even * max(1, _BANK_BYTES // word)
            size = pitches[axis] * extents[axis]
    staged = Address(b.scratch(size * word), b.index(0))

    def ordered(values: Sequence[int]) -> tuple[int, ...]:
        return tuple(values[axis] for axis in order)

    box, tile = ordered(extents), ordered(read_tile)
    inwards = Pattern(word, box, ordered(pitches), (Strand(0, 1, Form(src.offset, ordered(src.strides))),))
    _move(b, inwards, Grid(box, tile, box), tile, b.index(0), {0: staged, 1: source})
    b.barrier(staged.pointer)
    outwards = Pattern(word, tuple(extents), dst_strides, (Strand(shift, 1, Form(0, tuple(pitches))),))
    _move(b, outwards, Grid(extents, write_tile, extents), write_tile, b.index(0), {0: target, 1: staged})
    return prod(blocks)


def _staged_extents(pattern: Pattern, tile: Sequence[int]) -> list[int]:
    """Multiples of `tile` with long runs on both sides, which cut each axis about evenly."""
    write, reads = accesses(pattern)
    run = min(256, 128 * pattern.word)
    while True:
        extents = list(tile)
        widen(extents, pattern.counts, [write, *reads], run)
        fill(extents, pattern.counts, _STAGED_BYTES // pattern.word)
        parts = (-(-n // extent) for n, extent in zip(pattern.counts, extents, strict=True))
        extents = [-(-n // (k * t)) * t for n, k, t in zip(pattern.counts, parts, tile, strict=True)]
        if prod(extents) * pattern.word <= _MAX_STAGED_BYTES or run == pattern.word:
            return extents
        run //= 2


def copying_any(word: int) -> tuple[Kernel, int]:
    """A kernel for copies too small or too many to specialise. It has a thread for each word of its settings' box."""
    b = Builder(2)
    number = b.linear([(b.parameter("block"), THREADS), (b.parameter("thread"), 1)])
    rest, dst, src = b.variable(number), b.variable(b.index(0)), b.variable(b.index(0))
    with b.loop(0, b.setting(1)) as axis:
        count, *steps = (b.setting(b.linear([(axis, 3)], 2 + k)) for k in range(3))
        left = b.current(rest)
        for address, step in zip((dst, src), steps, strict=True):
            b.assign(address, b.linear([(b.arithmetic("modulo", left, count), step)], b.current(address)))
        b.assign(rest, b.arithmetic("quotient", left, count))
    with b.when((Number(b, number) < Number(b, b.setting(0))).var):
        b.store(Address(0, b.current(dst)), b.load(Address(1, b.current(src)), np.dtype(f"u{word}")))
    return b.finish(), 0


def any_settings(pattern: Pattern, strand: Strand) -> list[int]:
    """The number of words, the number of axes, and for each from the innermost its length and its two strides."""
    axes = [*zip(pattern.counts, pattern.dst_strides, strand.src.strides, strict=True)][::-1] or [(1, 0, 0)]
    return [prod(pattern.counts), len(axes), *(number for axis in axes for number in axis)]


def peeled(pattern: Pattern) -> Iterator[Pattern]:
    """Long rows without the ends that keep their stores from being aligned vectors, and then those ends."""
    word, counts, dst_strides, strands, _ = pattern
    lanes = ACCESS_BYTES // word
    if (
        len(strands) > 1
        or dst_strides[-1:] != (1,)
        or counts[-1] < WARP * lanes
        or any(s % lanes for s in dst_strides[:-1])
    ):
        yield pattern
        return
    ((shift, pointer, src),) = strands
    head = -shift % lanes
    body = (counts[-1] - head) // lanes * lanes
    for start, count in (head, body), (0, head), (head + body, counts[-1] - head - body):
        if count:
            strand = Strand(shift + start, pointer, src.shifted(start * src.strides[-1]))
            yield Pattern(word, (*counts[:-1], count), dst_strides, (strand,))
