"""Run a chain of computed tensors tile by tile, so that each meets the next in scratch and not in memory.

Each intermediate is cut into the same number of equal, consecutive tiles. That works if tile t of every stage
reads only tile t of the earlier ones, as when a resize takes its axes from the outermost inwards.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import gcd, inf, prod
from typing import NamedTuple

from regionc.ir.rejoin import Piece
from regionc.ir.value import Source, Value, formula_of
from regionc.regions.box import Affine, Axis, Box
from regionc.regions.cut import Budget, OverBudgetError, divide

TILE_BYTES = 128 << 10
"""The scratch aimed for: well within the second-level cache."""
MAX_TILE_BYTES = 8 << 20
_TASK_POINTS = 1 << 16
_MAX_TRIALS = 64


class _OutOfStepError(Exception):
    """A piece does not run through the tiles in step with the intermediates that it touches."""


class Tiled(NamedTuple):
    """A piece whose first `axes` count the tiles, and whose addresses in intermediates are within one tile."""

    piece: Piece[Source]
    axes: int


class Pipeline(NamedTuple):
    tiles: int
    stages: list[tuple[Value, list[Tiled]]]
    last: list[Tiled]


def pipeline(inner: Mapping[Value, Sequence[Piece[Source]]], last: Sequence[Piece[Source]]) -> Pipeline | None:
    """`inner` holds the intermediates in order, and `last` the pieces of the result that read them."""
    nbytes = sum(value.type.nbytes for value in inner)
    points = sum(piece.box.volume for pieces in (*inner.values(), last) for piece in pieces)
    # Tiles are also the units that threads share, so large work must not end up in too few.
    fewest = max(min(8, points // _TASK_POINTS), -(-nbytes // MAX_TILE_BYTES))
    wanted = max(-(-nbytes // TILE_BYTES), min(16, points // _TASK_POINTS))
    counts = [tiles for tiles in _divisors(gcd(*(value.type.size for value in inner))) if tiles >= fewest]
    above, below = [tiles for tiles in counts if tiles >= wanted], [tiles for tiles in counts if tiles < wanted]
    for tiles in [*above[:_MAX_TRIALS], *below[::-1][:_MAX_TRIALS]]:
        sizes = {value: value.type.size // tiles for value in inner}
        try:
            result = [_tile(piece, None, sizes, tiles) for piece in last]
            stages = [
                (value, [_tile(piece, value, sizes, tiles) for piece in pieces]) for value, pieces in inner.items()
            ]
        except (OverBudgetError, _OutOfStepError):
            continue
        # Intermediates that fit the cache whole are not worth cutting across the rows of a large result.
        if nbytes > TILE_BYTES or all(map(_tiles_are_outermost, result)):
            return Pipeline(tiles, stages, result)
    return None


def _tiles_are_outermost(tiled: Tiled) -> bool:
    strides = [abs(stride) for stride in tiled.piece.box.affines[0].strides]
    return min(strides[: tiled.axes], default=inf) > max(strides[tiled.axes :], default=0)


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


def _scratch_accesses(
    piece: Piece[Source], target: Value | None, sizes: Mapping[Value, int]
) -> Iterator[tuple[int, int, tuple[int, int]]]:
    """Each address in an intermediate: its form, the tile's size, and how far digits move it down and up."""
    if target is not None:
        yield 0, sizes[target], (0, 0)
    for origin, form, digits in formula_of(piece.origin).reads:
        if origin in sizes:
            yield form, sizes[origin], Affine(0, tuple(d.stride for d in digits)).bounds([d.extent for d in digits])


def _tile(piece: Piece[Source], target: Value | None, sizes: Mapping[Value, int], tiles: int) -> Tiled:
    formula, box = formula_of(piece.origin), piece.box
    own = len(box.affines)
    accesses = list(dict.fromkeys(_scratch_accesses(piece, target, sizes)))
    for form, size, (down, up) in accesses:
        parts = divide(box.with_affines((*box.affines, box.affines[form].shifted(down))), size, Budget(16))
        box = parts[0]
        if len(parts) > 1 or box.bounds(-2)[1] + up - down >= size:
            raise _OutOfStepError
    numbers = set(box.affines[own + 1 :: 2])
    if len(numbers) != 1:
        raise _OutOfStepError

    # Each access gets its remainder as a form of its own, as one form may address tensors of two sizes.
    local = {access: own + k for k, access in enumerate(accesses)}
    forms = [*box.affines[:own], *(r.shifted(-a[2][0]) for a, r in zip(accesses, box.affines[own::2], strict=True))]
    if target is not None:
        forms[0] = forms[own]
    reads = iter(list(_scratch_accesses(piece, None, sizes)))
    formula = formula.rewritten(
        lambda t: (
            t._replace(attr=t.attr._replace(form=local[next(reads)]))
            if t.op == "read" and t.attr.origin in sizes
            else t
        )
    )

    ordered = box.with_affines((numbers.pop(), box.affines[0], *forms))
    counting = Box.from_axes(ordered.offsets, [axis for axis in ordered.axes if axis.strides[0]]).canonical()
    within = [axis for axis in ordered.axes if not axis.strides[0] and axis.length > 1]
    in_order = counting.bounds(0) == (0, tiles - 1) and prod(counting.counts) == tiles and counting.is_nested()
    if not in_order or not all(counting.affines[1].strides) or any(any(f.strides) for f in counting.affines[2 + own :]):
        raise _OutOfStepError
    axes = [Axis(length, strides[2:]) for length, strides in (*counting.axes, *within)]
    return Tiled(Piece(Box.from_axes(counting.offsets[2:], axes), formula, piece.ops), len(counting.counts))
