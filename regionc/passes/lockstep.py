"""Cutting a chain of computed tensors into tiles, so that each meets the next in scratch and not in memory.

Each intermediate is cut into the same number of equal, consecutive tiles. That works if tile t of every stage
reads only tile t of the earlier ones, as when a resize takes its axes from the outermost inwards.
"""

from collections.abc import Mapping, Sequence
from math import gcd, inf, prod
from typing import NamedTuple

from regionc.ir.nest import Nest, are_named
from regionc.ir.target import Target
from regionc.ir.terms import B, Read, index_bounds
from regionc.ir.types import dense_layout
from regionc.ir.value import Value
from regionc.passes.contractions import contracting, keeps_reuse
from regionc.passes.lowered import Pipeline
from regionc.regions.box import Affine, Box
from regionc.regions.compose_named import NamedComposer
from regionc.regions.cut import Budget, OverBudgetError, divide
from regionc.regions.extent import always, any_named, is_named, long_division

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
    whole = [nest for nests in (*inner.values(), last) for nest in nests]
    if are_named(whole):
        return _finest_pipeline(inner, last)
    nbytes = sum(value.type.nbytes for value in inner)
    for tiles in tile_counts(gcd(*(value.type.size for value in inner)), nbytes, whole, target):
        if found := _in_tiles(inner, last, tiles):
            tiled = [nest for nests in (*found.inner.values(), found.last) for nest in nests]
            if suits(whole, tiled, found.last, nbytes, target):
                return found
    return None


def _finest_pipeline(inner: Mapping[Value, Sequence[Nest[Value]]], last: Sequence[Nest[Value]]) -> Pipeline | None:
    """With named axes, which tiles are best depends on the sizes. `regroup` joins these once it knows them."""
    shape = min(inner, key=lambda value: value.type.size).shape
    for tiles in dict.fromkeys(prod(shape[:axes]) for axes in range(len(shape), 0, -1)):
        divides = tiles not in (0, 1) and not any(long_division(value.type.size, tiles)[1] for value in inner)
        if divides and (found := _in_tiles(inner, last, tiles)):
            return found
    return None


def _in_tiles(inner: Mapping[Value, Sequence[Nest[Value]]], last: Sequence[Nest[Value]], tiles: int) -> Pipeline | None:
    sizes = {value: value.type.size // tiles for value in inner}
    try:
        result = [_tiled(nest, None, sizes, tiles) for nest in last]
        stages = {value: [_tiled(nest, value, sizes, tiles) for nest in inner[value]] for value in inner}
    except (OverBudgetError, _OutOfStepError):
        return None
    return Pipeline(tiles, stages, result)


def suits(
    whole: Sequence[Nest[B]], tiled: Sequence[Nest[B]], last: Sequence[Nest[B]], nbytes: int, target: Target
) -> bool:
    """Whether nests are better off `tiled`. `last` are those that write the result, from `nbytes` of intermediates."""
    # Intermediates that fit the cache whole are not worth cutting across the rows of a large result.
    is_worth_cutting = nbytes > target.tile_bytes or all(map(_tiles_are_outermost, last))
    return is_worth_cutting and keeps_reuse(contracting(whole), contracting(tiled), target)


def tile_counts(multiple: int, nbytes: int, nests: Sequence[Nest[B]], target: Target) -> list[int]:
    """Divisors of `multiple`, best first. Tiles are also what threads share, so large work must not have too few."""
    largest = target.max_contraction_tile_bytes if contracting(nests) else target.max_tile_bytes
    points = sum(nest.box.volume for nest in nests)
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


def _tiles_are_outermost(nest: Nest[B]) -> bool:
    strides = [abs(stride) for stride in nest.dst.strides]
    return min(strides[: nest.tiled], default=inf) > max(strides[nest.tiled :], default=0)


def _tiled(nest: Nest[Value], scratch: Value | None, sizes: Mapping[Value, int], tiles: int) -> Nest[Value]:
    """The nest with loops over the tiles first, and its addresses in intermediates within one tile.

    `scratch` is the intermediate that it writes, if it writes one, and `sizes` has the size of each one's tiles.
    """

    def access_of(read: Read[Value]) -> _ScratchAccess:
        if any(map(any_named, read.indices)):
            raise _OutOfStepError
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
        box, *others = _divided(box.with_affines((*box.affines, lowest)), access.tile_size)
        *_, remainder, _ = box.affines
        _, highest = remainder.bounds(box.counts)
        reach = access.most - access.least
        if others or (reach and not always(access.tile_size - 1 - highest - reach)):
            raise _OutOfStepError
    remainders, quotients = box.affines[own::2], box.affines[own + 1 :: 2]
    if len(set(quotients)) != 1:
        raise _OutOfStepError
    within = [remainder.shifted(-access.least) for remainder, access in zip(remainders, accesses, strict=True)]
    return _Split(box.with_affines(box.affines[:own]), quotients[0], within)


def _divided(box: Box, divisor: int) -> list[Box]:
    budget = Budget(16)
    if is_named(divisor) or box.is_named:
        return NamedComposer(box, (), budget, fills=False).divide(box, divisor)
    return divide(box, divisor, budget)


def _tiles_first(split: _Split, tiles: int) -> tuple[Box, int]:
    """A box of the nest's own maps and then those within a tile, and how many axes at its front count the tiles."""
    numbered = split.box.with_affines((split.tile_number, *split.box.affines, *split.within))
    counting = numbered.written().canonical()
    tile_number, dst, *_ = counting.affines
    within = counting.affines[-len(split.within) :]

    if prod(counting.counts) != tiles or tile_number != dense_layout(counting.counts):
        raise _OutOfStepError
    reduces_over_tiles = not all(dst.strides)
    if reduces_over_tiles or any(any(address.strides) for address in within):
        raise _OutOfStepError

    inner = [axis for axis in numbered.axes if axis.length != 1 and not axis.strides[0]]
    box = Box.from_axes(counting.offsets, counting.axes + inner)
    return box.with_affines(box.affines[1:]), len(counting.counts)
