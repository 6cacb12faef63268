"""GPU kernels that copy. Each pointer is a multiple of 16 bytes."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Address, Kernel
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.tiling import choose_tile
from regionc.codegen.gpu.grid import (
    ACCESS_BYTES,
    READ_RUN,
    THREADS,
    WARP,
    aligned_tile,
    fill,
    index_dtype_for,
    widen,
)
from regionc.codegen.gpu.moves import MAX_SHARED_BYTES, in_registers, interleaving, transposing
from regionc.codegen.patterns import Pattern
from regionc.regions.box import Affine, Box

_IN_FLIGHT = {1: 16, 2: 16, 4: 8, 8: 4, 16: 4}
"""The accesses that a thread starts before its first store, by their bytes."""
_MAX_HELD = 4
"""A thread's registers take this many times what it would write anyway. Beyond that, a block's threads cooperate."""


def copying(pattern: Pattern) -> tuple[Kernel, int]:
    """A kernel and its number of blocks."""
    write, reads = pattern.write, pattern.reads
    counts, word = pattern.counts, pattern.word
    addresses = [Affine(0, pattern.dst_strides), *(nest.box.src for nest in pattern.nests)]
    reaches = [abs(bound) for address in addresses for bound in address.bounds(counts)]
    b = Builder(1 + len(reads), index_dtype_for(reaches))
    tile, lanes = aligned_tile(counts, write, min(pattern.shifts), ACCESS_BYTES // word)

    written = list(tile)
    widen(written, counts, [write], WARP * lanes * word)
    needed = list(written)
    widen(needed, counts, reads, READ_RUN)
    if len(pattern.nests) == 1 and prod(needed) > _MAX_HELD * prod(written):
        blocks = transposing(b, pattern, tile)
        return b.finish(), blocks

    tile, _ = choose_tile(counts, write, reads, lanes)
    block = list(map(max, needed, tile))
    fill(block, counts, THREADS * max(prod(tile), _IN_FLIGHT[lanes * word] * lanes // write.width))
    is_shared = _tile_run(pattern, tile) > lanes * word and prod(block) * write.width * word <= MAX_SHARED_BYTES
    blocks = (interleaving if is_shared else in_registers)(b, pattern, tile, block)
    return b.finish(), blocks


def _tile_run(pattern: Pattern, tile: Sequence[int]) -> int:
    """The bytes that a tile writes without a gap."""
    shifts = pattern.shifts
    if max(shifts) - min(shifts) >= len(shifts):
        return 0
    run = len(shifts)
    for extent, stride in zip(tile[::-1], pattern.dst_strides[::-1], strict=True):
        run *= extent if stride == run else 1
    return run * pattern.word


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


def any_settings(box: Box) -> list[int]:
    """The number of words, the number of axes, and for each from the innermost its length and its two strides."""
    axes = [*zip(box.counts, box.dst.strides, box.src.strides, strict=True)][::-1] or [(1, 0, 0)]
    return [box.volume, len(axes), *(number for axis in axes for number in axis)]


def peeled(pattern: Pattern) -> Iterator[Pattern]:
    """Long rows without the ends that keep their stores from being aligned vectors, and then those ends."""
    box, lanes = pattern.nests[0].box, ACCESS_BYTES // pattern.word
    is_long_row = box.dst.strides[-1:] == (1,) and box.counts[-1] >= WARP * lanes
    if len(pattern.nests) > 1 or not is_long_row or any(stride % lanes for stride in box.dst.strides[:-1]):
        yield pattern
        return
    head = -box.dst.offset % lanes
    body = (box.counts[-1] - head) // lanes * lanes
    for start, count in (head, body), (0, head), (head + body, box.counts[-1] - head - body):
        if count:
            yield pattern.over([box.narrow(len(box.counts) - 1, start, count)])
