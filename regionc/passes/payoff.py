"""When fusion pays. docs/benchmarks.md has the measurements behind the rule."""

from collections.abc import Sequence
from math import isqrt
from typing import NamedTuple, TypeAlias

from regionc.ir.formula import Formula
from regionc.ir.nest import Nest, computes
from regionc.ir.target import Costs, Target
from regionc.ir.terms import Read
from regionc.ir.value import Argument, Literal, Value
from regionc.passes import estimate
from regionc.passes.contractions import broken_tiles, computed_operand
from regionc.passes.definition import Definition
from regionc.passes.demand import Demand, points_apart_from_broadcasts
from regionc.passes.effort import MAX_REGIONS
from regionc.passes.gathering import is_gathered, likely
from regionc.passes.options import Options
from regionc.regions.extent import typical

MAX_NESTS = 48
MAX_TERMS = 512
MAX_REREADS = 8
MAX_REPEATED_TERMS = 16
"""In a loop that reads a row of each result, every row would have a longer formula than the last, and a kernel."""
MAX_REPEATED_TENSORS = 4
"""What a loop carries would be computed from its first value at every turn, each time from one tensor more."""
MAX_BRANCHED_NESTS = 4
MAX_AWAITED = 8
"""Intermediates that one formula reads. A total over a loop would keep those of all its turns in memory."""

Nests: TypeAlias = Sequence[Nest[Value]]


class Declined(NamedTuple):
    """A fusion that was not made."""

    reason: str
    is_over_budget: bool = False
    """Whether it would have taken too long to plan or to compile."""


def repetition(producer: Definition, demand: Demand, target: Target) -> Declined | None:
    """Whether repeating a value in all its uses would take longer than storing it."""
    if producer.alias:
        return None
    if demand.branches > 1 and (declined := _in_each_branch(producer, demand, target)):
        return declined
    if demand.times <= 1:
        return None
    costs, formulas = target.costs, _computing(producer.nests)
    if demand.small_uses and (terms := max((len(each.terms) for each in formulas), default=0)) > MAX_REPEATED_TERMS:
        return Declined(f"its {terms} terms would be compiled again for each small part that is read")
    is_small = demand.elements * costs.cached_store <= costs.step
    if is_small and (tensors := max(map(_tensors_read, formulas), default=0)) > MAX_REPEATED_TENSORS:
        return Declined(f"it is small, and each of its uses would compute it anew from {tensors} tensors")
    cost = max((estimate.per_element(formula, costs) for formula in formulas), default=0)
    running = max(0, cost - costs.hidden) * (demand.evaluations - demand.elements)
    compiling = _compiling_copies(producer.nests, demand.copies, costs) if formulas or demand.computes else 0
    storing = estimate.storing(demand.elements, producer.value.type, target, in_scratch=demand.is_reduced)
    if running + compiling <= storing:
        return None
    if running > compiling:
        what = f"each of its elements would be computed {_rounded(demand.times)} times"
        return Declined(_outweighs(what, running, storing, costs))
    what = f"its nests would be compiled in {_rounded(demand.copies)} places"
    return Declined(_outweighs(what, compiling, storing, costs), is_over_budget=True)


def gathering(consumers: Nests, producer: Definition, by_all: int, options: Options) -> Declined | None:
    """Whether computing a value at each gather takes longer than computing all of it, in order, and storing it.

    `by_all` is how many gathers all its own readers make. The consumers may have come to it through a view instead.
    """
    value, target, costs = producer.value, options.target, options.target.costs
    own = sum(nest.box.volume for nest in consumers for read in _reads_of(nest, value) if is_gathered(nest, read))
    if not (own and computes(producer.nests)):
        return None
    sizes = options.likely_sizes
    times, size = max(likely(own, sizes), likely(by_all, sizes)), likely(value.type.size, sizes)
    shares = [(nest.formula, typical(nest.written.volume) / typical(value.type.size)) for nest in producer.nests]
    arithmetic = sum(share * estimate.per_element(formula, costs) for formula, share in shares)
    more_gathers = sum(share * max(0, len(formula.reads) - 1) for formula, share in shares)
    running = times * (arithmetic + more_gathers * costs.gather)
    storing = size * arithmetic + estimate.storing_bytes(size * value.type.dtype.itemsize, target)
    if running <= storing:
        return None
    return Declined(_outweighs(f"it would be computed at each of {times:,} gathers", running, storing, costs))


def _in_each_branch(producer: Definition, demand: Demand, target: Target) -> Declined | None:
    """Branches share a value's terms only while they have few nests. Each round of a butterfly doubles those."""
    if len(producer.nests) < MAX_BRANCHED_NESTS:
        return None
    costs, once = target.costs, estimate.compiling_nests(producer.nests, target.costs)
    compiling = estimate.added_compilation(demand.branches * once, once, costs)
    storing = estimate.storing(demand.elements, producer.value.type, target)
    if compiling <= storing:
        return None
    what = f"its {len(producer.nests)} nests would be compiled for each of {demand.branches} parts of a join"
    return Declined(_outweighs(what, compiling, storing, costs))


def _tensors_read(formula: Formula[Value]) -> int:
    return sum(buffer.type.size > 1 for buffer in formula.buffers)


def _compiling_copies(nests: Nests, copies: float, costs: Costs) -> float:
    """Each copy lies a little apart from the others, and so moves the borders between the nests."""
    if copies <= 1:
        return 0
    count = len(nests) + copies if len(nests) > 1 else 1
    terms = copies * sum(estimate.length_of(nest.formula, costs) + 1 for nest in nests) / len(nests)
    fused = estimate.compiling(count, count * terms, costs)
    return estimate.added_compilation(fused, estimate.compiling_nests(nests, costs), costs)


def _outweighs(what: str, fusing: float, storing: float, costs: Costs) -> str:
    fused, stored = estimate.duration(fusing, costs), estimate.duration(storing, costs)
    return f"{what}, at about {fused} a run; storing it takes {stored}"


def _rounded(times: float) -> str:
    return f"{round(times, 1):g}"


def never_repeated(consumers: Nests, producer: Definition, reads: int) -> Declined | None:
    """Whether it is a reduction, an interpolation or a contraction's operand that cannot move into the consumers.

    `reads` is how many of its elements all its readers read together.
    """
    value, formulas = producer.value, _computing(producer.nests)
    if reason := computed_operand(consumers, value, producer.nests):
        return Declined(reason)
    reduces = any(formula.reduces for formula in formulas)
    if not (reduces or any(map(_interpolates, formulas))):
        return None
    if reduces and any(nest.formula.reduces or len(_reads_of(nest, value)) > 1 for nest in consumers):
        return Declined("one nest cannot hold two reductions over different axes")
    own = [(nest, read) for nest in consumers for read in _reads_of(nest, value)]
    distinct = sum(points_apart_from_broadcasts(nest, read) for nest, read in own)
    times = sum(nest.box.volume for nest, _ in own) / min(distinct, value.type.size)
    if reduces:
        times = max(times, reads / value.type.size)
    return Declined(f"each of its elements would be computed {_rounded(times)} times") if times > 1 else None


def objection(consumers: Nests, producer: Definition, fused: Nests, target: Target) -> Declined | None:
    """Whether `fused` is worse than storing the producer."""
    formulas = _computing(fused)
    if reason := broken_tiles([*consumers, *producer.nests], fused):
        return Declined(reason)
    if len(fused) > _most_nests(len(consumers), len(producer.nests), fused):
        return Declined(
            f"fusing would make {len(fused)} Regions from {len(consumers)} and {len(producer.nests)}",
            is_over_budget=True,
        )
    longest = max((len(formula.terms) for formula in formulas), default=0)
    if longest > MAX_TERMS and computes(consumers) and computes(producer.nests):
        return Declined(f"the formula would grow to {longest} terms")
    if longest > 2 * MAX_AWAITED and awaited(fused) > awaited(producer.nests) >= MAX_AWAITED:
        return Declined(f"it gathers {awaited(producer.nests)} stored tensors, which can then be freed")

    type = producer.value.type
    costs = target.costs
    if (together := estimate.compiling_nests(fused, costs)) > costs.free_compilation:
        apart = estimate.compiling_nests(consumers, costs) + estimate.compiling_nests(producer.nests, costs)
        compiling = estimate.added_compilation(together, apart, costs)
        storing = estimate.storing(type.size, type, target)
        if compiling > storing:
            what = f"fusing would leave {len(formulas)} nests to compile"
            return Declined(_outweighs(what, compiling, storing, costs), is_over_budget=True)
    if type.nbytes > target.caches.l2 and not formulas and _is_strided(producer.nests):
        points = sum(points_apart_from_broadcasts(nest, read) for nest in consumers for read in nest.formula.reads)
        if (rereads := points // type.size) >= MAX_REREADS:
            return Declined(f"its windows would repeat a strided read {rereads} times")
    return None


def awaited(nests: Nests) -> int:
    """The most intermediates that one of them reads, apart from those that are much smaller than its result."""

    def is_awaited(buffer: Value, nest: Nest[Value]) -> bool:
        return not isinstance(buffer, Argument | Literal) and 2 * buffer.type.size > nest.written.volume

    return max((sum(is_awaited(buffer, nest) for buffer in nest.formula.buffers) for nest in nests), default=0)


def _most_nests(consumers: int, producers: int, fused: Nests) -> int:
    # More nests than a square tensor has rows is a staircase, whose count would follow the tensor's size.
    rows = isqrt(int(typical(sum(nest.box.volume for nest in fused))))
    natural = max(rows, 24 * min(consumers, producers), 2 * consumers * producers)
    # Each formula needs a kernel of its own, where Regions can share one.
    affordable = max(MAX_NESTS if computes(fused) else MAX_REGIONS, 2 * (consumers + producers))
    return min(natural, affordable)


def _computing(nests: Nests) -> list[Formula[Value]]:
    return [nest.formula for nest in nests if not nest.formula.is_copy]


def _reads_of(nest: Nest[Value], value: Value) -> list[Read[Value]]:
    return [read for read in nest.formula.reads if read.buffer is value]


def _interpolates(formula: Formula[Value]) -> bool:
    """Whether it reads one tensor at several indices. Repeating that would multiply the taps of each axis."""
    taps = {(read.buffer, read.args) for read in formula.reads if read.indices}
    return len(taps) > len({buffer for buffer, _ in taps})


def _is_strided(nests: Nests) -> bool:
    """Whether the largest of them skips elements as it reads along its innermost loop."""
    largest = max(nests, key=lambda nest: nest.box.volume)
    return any(abs(stride) > 1 for read in largest.reads[:1] for stride in read.address.strides[-1:])
