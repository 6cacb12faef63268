"""When fusion pays, and how much work it may take. docs/benchmarks.md has the measurements behind the rule."""

from collections.abc import Sequence
from math import isqrt, prod
from typing import NamedTuple

from regionc.ir.formula import TRANSCENDENTALS, Formula
from regionc.ir.rejoin import Piece
from regionc.ir.value import Source, Value, formula_of
from regionc.regions.box import Box
from regionc.regions.cut import Budget

MAX_PIECES = 512
MAX_NESTS = 48
MAX_TERMS = 512
CACHE_BYTES = 1 << 20
MAX_REREADS = 8
FREE_COST = 8
"""A formula of this many simple operations hides behind the memory traffic, however often it is repeated."""
STORE_COST = 48
"""About what storing an element and reading it back costs, in simple operations."""

_DEEP = 256

Pieces = Sequence[Piece[Source]]


def budget_for(consumers: int, producers: int) -> Budget:
    """Work is bounded by the number of Regions, and never by the size of a tensor."""
    return Budget(4 * MAX_PIECES + 64 * (consumers + producers))


class Chain(NamedTuple):
    """The work of carrying many pieces through op after op. Storing one tensor starts it afresh.

    That keeps the time to plan a long chain close to that of one whose every tensor is a single Region.
    """

    work: int = 0
    length: int = 0

    def then(self, pieces: Pieces) -> "Chain":
        terms = sum(len(piece.origin.terms) for piece in pieces if isinstance(piece.origin, Formula))
        return Chain(self.work + max(0, len(pieces) - 2) + terms // 32, self.length + 1)

    def is_exhausted(self, depth: int) -> bool:
        """`depth` counts the tensors since an input or a call, stored or not. Far down, chains are cut sooner."""
        share = min(1, _DEEP / depth)
        return self.length > max(4, 48 * share) and self.work > 256 * share**2


def elements_read(pieces: Pieces, value: Value) -> int:
    return sum(piece.box.volume * len(_reads_of(piece, value)) for piece in pieces)


def _reads_of(piece: Piece[Source], value: Value) -> list[int]:
    return [read.form for read in formula_of(piece.origin).reads if read.origin is value]


def recomputation(consumer: Pieces, value: Value, producer: Pieces, demand: int) -> str:
    """Why the producer's arithmetic should not move into the consumer, or "" if it may.

    `demand` is how many of its elements all consumers read together.
    """
    formulas = [piece.origin for piece in producer if isinstance(piece.origin, Formula)]
    if not formulas:
        return ""
    distinct = sum(_distinct_reads(piece, value) for piece in consumer)
    times = elements_read(consumer, value) / min(distinct, value.type.size)
    if any(formula.reduces for formula in formulas):
        if any(formula_of(piece.origin).reduces or len(_reads_of(piece, value)) > 1 for piece in consumer):
            return "one nest cannot hold two reductions over different axes"
        times = max(times, demand / value.type.size)
    else:
        cost = max(map(_cost, formulas))
        if not any(map(_interpolates, formulas)) and (cost <= FREE_COST or cost * (times - 1) <= STORE_COST):
            return ""
    return f"each of its elements would be computed {round(times, 1):g} times" if times > 1 else ""


def _interpolates(formula: Formula[Value]) -> bool:
    """Whether it reads one tensor at several indices. Repeating that would multiply the taps of each axis."""
    taps = {(term.attr.origin, term.args) for term in formula.terms if term.op == "read" and term.args}
    return len(taps) > len({origin for origin, _ in taps})


def _distinct_reads(piece: Piece[Source], value: Value) -> int:
    reads = [read for read in formula_of(piece.origin).reads if read.origin is value]
    return sum(
        piece.box.volume if read.digits else _points_apart_from_broadcasts(piece.box, read.form) for read in reads
    )


def _cost(formula: Formula[Value]) -> int:
    return sum(12 if t.op in TRANSCENDENTALS else t.op not in ("read", "constant", "index") for t in formula.terms)


def objection(consumer: Pieces, value: Value, producer: Pieces, fused: Pieces) -> str:
    """Why `fused` is worse than storing the producer, or "" if it is not."""
    volume = sum(piece.box.volume for piece in fused)
    # More pieces than a square tensor has rows is a staircase, whose count would follow the tensor's size.
    natural = max(isqrt(volume), 24 * min(len(consumer), len(producer)), 2 * len(consumer) * len(producer))
    formulas = [piece.origin for piece in fused if isinstance(piece.origin, Formula)]
    # Each nest needs a kernel of its own, where plain Regions can share one.
    most = MAX_NESTS if formulas else MAX_PIECES
    if len(fused) > min(natural, max(most, 2 * (len(consumer) + len(producer)))):
        return f"fusing would make {len(fused)} Regions from {len(consumer)} and {len(producer)}"
    longest = max((len(formula.terms) for formula in formulas), default=0)
    if longest > MAX_TERMS and all(any(isinstance(p.origin, Formula) for p in side) for side in (consumer, producer)):
        return f"the formula would grow to {longest} terms"

    heaviest = max(producer, key=lambda piece: piece.box.volume)
    if value.type.nbytes > CACHE_BYTES and not formulas and _is_strided(heaviest.box):
        rereads = sum(_points_apart_from_broadcasts(piece.box, 1) for piece in consumer) // value.type.size
        if rereads >= MAX_REREADS:
            return f"its windows would repeat a strided read {rereads} times"
    return ""


def _is_strided(box: Box) -> bool:
    return any(abs(stride) > 1 for stride in box.affines[1].strides[-1:])


def _points_apart_from_broadcasts(box: Box, form: int) -> int:
    return prod(count for count, stride in zip(box.counts, box.affines[form].strides, strict=True) if stride)
