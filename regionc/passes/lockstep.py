"""Cutting a chain of computed tensors into tiles, so that each meets the next in scratch and not in memory.

Each intermediate is cut into the same number of equal, consecutive tiles. That works if tile t of every stage
reads only tile t of the earlier ones, as when a resize takes its axes from the outermost inwards.
"""

from collections.abc import Mapping, Sequence
from math import gcd, inf, prod
from typing import NamedTuple

from regionc.ir.nest import Nest
from regionc.ir.target import Target
from regionc.ir.terms import Read, index_bounds
from regionc.ir.value import Value
from regionc.passes.contractions import contracting, keeps_reuse
from regionc.passes.lowered import Pipeline
from regionc.regions.box import Affine, Box
from regionc.regions.cut import Budget, OverBudgetError, divide

_MAX_TRIALS = 64


class _OutOfStepError(Exception):
    """A nest does not run through the tiles in step with the intermediates that it touches."""


class _ScratchAccess(NamedTuple):
    """An address in an intermediate, whose tiles have `tile_size` elements. Index terms add `least` to `most`."""

    slot: int
    tile_size: int
    least: int = 0
    most: int = 0


class _Split(NamedTuple):
    """A nest's box, the number of the tile at each of its points, and each scratch address within that tile."""

    box: Box
    tile_number: Affine
    within: list[Affine]


def pipeline_of(
    inner: Mapping[Value, Sequence[Nest[Value]]], last: Sequence[Nest[Value]], target: Target
) -> Pipeline | None:
    """`inner` holds the intermediates in order, and `last` the nests of the result that read them."""
    nbytes = sum(value.type.nbytes for value in inner)
    points = sum(nest.box.volume for nests in (*inner.values(), last) for nest in nests)
    whole = contracting(nest for nests in (*inner.values(), last) for nest in nests)
    largest = target.max_contraction_tile_bytes if whole else target.max_tile_bytes
    for tiles in _tile_counts(gcd(*(value.type.size for value in inner)), nbytes, points, largest, target):
        sizes = {value: value.type.size // tiles for value in inner}
        try:
            result = [_tiled(nest, None, sizes, tiles) for nest in last]
            stages = {value: [_tiled(nest, value, sizes, tiles) for nest in inner[value]] for value in inner}
        except (OverBudgetError, _OutOfStepError):
            continue
        tiled = contracting(nest for nests in (*stages.values(), result) for nest in nests)
        if not keeps_reuse(whole, tiled, target):
            continue
        # Intermediates that fit the cache whole are not worth cutting across the rows of a large result.
        if nbytes > target.tile_bytes or all(map(_tiles_are_outermost, result)):
            return Pipeline(tiles, stages, result)
    return None


def _tile_counts(multiple: int, nbytes: int, points: int, largest: int, target: Target) -> list[int]:
    """Divisors of `multiple`, best first. Tiles are also what threads share, so large work must not have too few."""
    tasks = points // target.costs.task
    fewest = max(min(target.threads, tasks), -(-nbytes // largest))
    wanted = max(min(2 * target.threads, tasks), -(-nbytes // target.tile_bytes))
    counts = [tiles for tiles in _divisors(multiple) if tiles >= fewest]
    above = [tiles for tiles in counts if tiles >= wanted]
    below = [tiles for tiles in reversed(counts) if tiles < wanted]
    return above[:_MAX_TRIALS] + below[:_MAX_TRIALS]


def _divisors(n: int) -> list[int]:
    """Ascending. A large prime factor is not split further, which only loses candidates."""
    divisors = {1}
    for factor in range(2, 4096):
        while n % factor == 0:
            n //= factor
            divisors |= {d * factor for d in divisors}
        if n == 1:
            break
    return sorted(divisors | {d * n for d in divisors})


def _tiles_are_outermost(nest: Nest[Value]) -> bool:
    strides = [abs(stride) for stride in nest.dst.strides]
    return min(strides[: nest.tiled], default=inf) > max(strides[nest.tiled :], default=0)


def _tiled(nest: Nest[Value], scratch: Value | None, sizes: Mapping[Value, int], tiles: int) -> Nest[Value]:
    """The nest with loops over the tiles first, and its addresses in intermediates within one tile.

    `scratch` is the intermediate that it writes, if it writes one, and `sizes` has the size of each one's tiles.
    """

    def access_of(read: Read[Value]) -> _ScratchAccess:
        return _ScratchAccess(read.slot, sizes[read.buffer], *index_bounds(read.indices))

    write = [] if scratch is None else [_ScratchAccess(0, sizes[scratch])]
    reads = [access_of(read) for read in nest.formula.reads if read.buffer in sizes]
    accesses = list(dict.fromkeys(write + reads))
    split = _split(nest.box, accesses)
    box, tiled = _tiles_first(split, tiles)

    # Each access has a slot of its own, as one address may be in tensors of two sizes.
    slots = {access: slot for slot, access in enumerate(accesses, len(nest.box.affines))}
    formula = nest.formula.with_reads(lambda r: r._replace(slot=slots[access_of(r)]) if r.buffer in sizes else r)
    if write:
        box = box.with_affines((box.affines[slots[write[0]]], *box.affines[1:]))
    return Nest(box, formula, nest.ops, reduced=box.dst.strides[tiled:].count(0), tiled=tiled)


def _split(box: Box, accesses: Sequence[_ScratchAccess]) -> _Split:
    """Divide each address by its tile's size. The box carries the results, as a division may split its axes."""
    own = len(box.affines)
    for access in accesses:
        lowest = box.affines[access.slot].shifted(access.least)
        box, *others = divide(box.with_affines((*box.affines, lowest)), access.tile_size, Budget(16))
        *_, remainder, _ = box.affines
        _, highest = remainder.bounds(box.counts)
        if others or highest + access.most - access.least >= access.tile_size:
            raise _OutOfStepError
    remainders, quotients = box.affines[own::2], box.affines[own + 1 :: 2]
    if len(set(quotients)) != 1:
        raise _OutOfStepError
    within = [remainder.shifted(-access.least) for remainder, access in zip(remainders, accesses, strict=True)]
    return _Split(box.with_affines(box.affines[:own]), quotients[0], within)


def _tiles_first(split: _Split, tiles: int) -> tuple[Box, int]:
    """A box of the nest's own maps and then those within a tile, and how many axes at its front count the tiles."""
    numbered = split.box.with_affines((split.tile_number, *split.box.affines, *split.within))
    counting = numbered.written().canonical()
    tile_number, dst, *_ = counting.affines
    within = counting.affines[-len(split.within) :]

    visits_each_once = prod(counting.counts) == tiles and counting.is_nested()
    if not visits_each_once or tile_number.bounds(counting.counts) != (0, tiles - 1):
        raise _OutOfStepError
    reduces_over_tiles = not all(dst.strides)
    if reduces_over_tiles or any(any(address.strides) for address in within):
        raise _OutOfStepError

    inner = [axis for axis in numbered.axes if axis.length > 1 and not axis.strides[0]]
    box = Box.from_axes(counting.offsets, counting.axes + inner)
    return box.with_affines(box.affines[1:]), len(counting.counts)
