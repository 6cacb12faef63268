"""The ways in which a block of threads copies its box: in registers alone, or through shared memory."""

from collections.abc import Iterable, Mapping, Sequence
from math import gcd, lcm, prod

from regionc.codegen.cpu.copies import TileMoves
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Address, Var
from regionc.codegen.form.tiling import Walk
from regionc.codegen.gpu.grid import ACCESS_BYTES, Grid, aligned_tile, each, fill, widen
from regionc.codegen.patterns import Pattern
from regionc.regions.box import Affine, Axis, Box

_SHARED_BYTES, MAX_SHARED_BYTES = 16 << 10, 32 << 10
_BANK_BYTES, _BANKS = 4, 32
UNROLL_BYTES = 4 << 20
"""A lighter copy, such as the border of a pad, loops over its turns, and compiles in a fraction of the time."""


def in_registers(b: Builder, pattern: Pattern, tile: Sequence[int], block: Sequence[int]) -> int:
    """Each thread loads, shuffles and stores its own tiles. Like the others, this gives the number of blocks."""
    grid, pointers = Grid(pattern.counts, tile, block), range(1 + len(pattern.src_strides))
    starts = {k: Address(k, b.index(0)) for k in pointers}
    _move(b, pattern, grid, tile, b.parameter("block"), starts, pattern.nbytes >= UNROLL_BYTES)
    return grid.units


def transposing(b: Builder, pattern: Pattern, write_tile: list[int]) -> int:
    """A block reads its box in the source's order, and then writes it in the destination's."""
    word, (nest,) = pattern.word, pattern.nests
    counts, (dst, src) = nest.box
    read_tile, _ = aligned_tile(counts, Walk(src.strides, word), src.offset, ACCESS_BYTES // word)
    extents = _transposed_extents(pattern, list(map(lcm, read_tile, write_tile)))
    blocks, starts = _own_box(b, pattern, extents)

    order = sorted(range(len(counts)), key=lambda axis: (src.strides[axis] != 0, -abs(src.strides[axis])))
    pitches, size = [0] * len(counts), 1
    for axis in reversed(order):
        if extents[axis] > 1:
            # A long row takes an odd number of banks, so that a column does not lie in one of them.
            is_even = size * word >= _BANKS * _BANK_BYTES // 2 and size * word % (2 * _BANK_BYTES) == 0
            pitches[axis] = size + max(1, _BANK_BYTES // word) if is_even else size
            size = pitches[axis] * extents[axis]
    shared = Address(b.scratch(size * word), b.index(0))
    in_shared = Affine(0, tuple(pitches))

    inwards = Pattern.of(Box(tuple(extents), (in_shared, src)).only_axes(order), word)
    _move_whole(b, inwards, [read_tile[axis] for axis in order], {**starts, 0: shared}, pattern)
    b.barrier(shared.pointer)
    outwards = Pattern.of(Box(tuple(extents), (dst, in_shared)), word)
    _move_whole(b, outwards, write_tile, {0: starts[0], 1: shared}, pattern)
    return blocks


def interleaving(b: Builder, pattern: Pattern, tile: Sequence[int], block: Sequence[int]) -> int:
    """Threads whose tiles take several stores would each write part of a sector at a time, and so pass them on.

    The pattern's shifts must leave no gap.
    """
    word, counts, dst_strides, width = pattern.word, pattern.counts, pattern.dst_strides, len(pattern.nests)
    extents, shift = _evened(counts, block, tile), min(pattern.shifts)
    blocks, starts = _own_box(b, pattern, extents)
    pitches = tuple(width * prod(extents[axis + 1 :]) for axis in range(len(counts)))
    shared = Address(b.scratch(width * prod(extents) * word), b.index(0))
    inwards = pattern.over(
        Box(tuple(extents), (Affine(nest.dst.offset - shift, pitches), nest.box.src)) for nest in pattern.nests
    )
    _move_whole(b, inwards, tile, {**starts, 0: shared}, pattern)
    b.barrier(shared.pointer)

    axes = [*map(Axis, extents, zip(dst_strides, pitches, strict=True)), Axis(width, (1, 1))]
    rows = Box.from_axes((shift, 0), axes).canonical()
    outwards = Pattern.of(rows.with_affines([Affine(shift, rows.dst.strides), rows.src]), word)
    steps = [stride * at for stride, n, e in zip(dst_strides, counts, extents, strict=True) if e < n for at in (e, n)]
    row_tile, _ = aligned_tile(rows.counts, outwards.write, gcd(shift, *steps), ACCESS_BYTES // word)
    _move_whole(b, outwards, row_tile, {0: starts[0], 1: shared}, pattern)
    return blocks


def _own_box(b: Builder, pattern: Pattern, extents: Sequence[int]) -> tuple[int, dict[int, Address]]:
    """The number of boxes, and where this block's starts behind each pointer. One that would stick out moves back."""
    blocks = [-(-n // extent) for n, extent in zip(pattern.counts, extents, strict=True)]
    corner = [b.index(0)] * len(blocks)
    for axis, (n, extent) in enumerate(zip(pattern.counts, extents, strict=True)):
        if extent < n:
            start = b.linear([(b.coordinate(b.parameter("block"), blocks, axis), extent)])
            corner[axis] = b.arithmetic("minimum", start, n - extent) if n % extent else start
    strides = {0: pattern.dst_strides, **pattern.src_strides}
    return prod(blocks), {k: Address(k, b.dot(corner, s)) for k, s in strides.items()}


def _move_whole(b: Builder, box: Pattern, tile: Sequence[int], starts: Mapping[int, Address], whole: Pattern) -> None:
    """Copy a block's own `box` of the `whole` pattern."""
    _move(b, box, Grid(box.counts, tile, box.counts), tile, b.index(0), starts, whole.nbytes >= UNROLL_BYTES)


def _move(
    b: Builder,
    pattern: Pattern,
    grid: Grid,
    tile: Sequence[int],
    unit: Var,
    starts: Mapping[int, Address],
    unroll: bool,
) -> None:
    """Copy one block. `starts` has the address that each of the pattern's pointers stands for."""
    moves = TileMoves(pattern, tile, pattern.dst_strides, ACCESS_BYTES // pattern.word)

    def at(pointer: int, corner: list[Var], strides: Sequence[int]) -> Address:
        return starts[pointer]._replace(base=b.dot(corner, strides, starts[pointer].base))

    def copy(turns: Iterable[Var | int]) -> None:
        shares = [grid.share(b, unit, turn) for turn in turns]
        loaded = [moves.load(b, {p: at(p, corner, s) for p, s in moves.src_strides.items()}) for corner, _ in shares]
        for (corner, guard), lanes in zip(shares, loaded, strict=True):
            with guard:
                moves.store(b, at(0, corner, pattern.dst_strides), lanes)

    if unroll:
        copy(range(grid.turns))
    else:
        for turn in each(b, grid.turns):
            copy([turn])


def _transposed_extents(pattern: Pattern, tile: Sequence[int]) -> list[int]:
    """Multiples of `tile` with long runs on both sides."""
    write, reads = pattern.write, pattern.reads
    run = min(256, 128 * pattern.word)
    while True:
        extents = list(tile)
        widen(extents, pattern.counts, [write, *reads], run)
        fill(extents, pattern.counts, _SHARED_BYTES // pattern.word)
        extents = _evened(pattern.counts, extents, tile)
        if prod(extents) * pattern.word <= MAX_SHARED_BYTES or run == pattern.word:
            return extents
        run //= 2


def _evened(counts: Sequence[int], extents: Sequence[int], tile: Sequence[int]) -> list[int]:
    """Whole tiles that cut each axis into as many parts as `extents` do, and about evenly."""
    parts = (-(-n // extent) for n, extent in zip(counts, extents, strict=True))
    return [min(n, -(-n // (k * t)) * t) for n, k, t in zip(counts, parts, tile, strict=True)]
