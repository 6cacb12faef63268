"""When fusion pays, and how much work it may take. docs/benchmarks.md has the measurements behind the rule."""

from collections.abc import Sequence
from math import isqrt, prod
from typing import NamedTuple, TypeAlias

from regionc.ir.formula import Formula
from regionc.ir.nest import Nest, computes
from regionc.ir.operators import TRANSCENDENTALS
from regionc.ir.target import Costs, Target
from regionc.ir.terms import Apply, Read, Reduction
from regionc.ir.value import Value
from regionc.passes.definition import Definition
from regionc.regions.cut import Budget

MAX_REGIONS = 512
MAX_NESTS = 48
MAX_TERMS = 512
MAX_REREADS = 8

_DEEP = 256

Nests: TypeAlias = Sequence[Nest[Value]]


def budget_for(consumers: int, producers: int) -> Budget:
    """Work is bounded by the number of Regions, and never by the size of a tensor."""
    return Budget(4 * MAX_REGIONS + 64 * (consumers + producers))


class Chain(NamedTuple):
    """The work of carrying many nests through op after op. Storing one tensor starts it afresh.

    That keeps the time to plan a long chain close to that of one whose every tensor is a single Region.
    """

    work: int = 0
    length: int = 0

    def then(self, nests: Nests) -> "Chain":
        terms = sum(len(formula.terms) for formula in _computing(nests))
        return Chain(self.work + max(0, len(nests) - 2) + terms // 32, self.length + 1)

    def is_exhausted(self, depth: int) -> bool:
        """`depth` counts the tensors since an input or a call, stored or not. Far down, chains are cut sooner."""
        share = min(1, _DEEP / depth)
        return self.length > max(4, 48 * share) and self.work > 256 * share**2


def recomputation(consumers: Nests, producer: Definition, demand: int, target: Target) -> str:
    """Why the producer's arithmetic should not move into the consumers, or "" if it may.

    `demand` is how many of its elements all its readers read together.
    """
    value, formulas = producer.value, _computing(producer.nests)
    if not formulas:
        return ""
    reads = [(nest, read) for nest in consumers for read in _reads_of(nest, value)]
    evaluations = sum(nest.box.volume for nest, _ in reads)
    distinct = sum(_points_apart_from_broadcasts(nest, read) for nest, read in reads)
    times = evaluations / min(distinct, value.type.size)
    if any(formula.reduces for formula in formulas):
        if any(nest.formula.reduces or len(_reads_of(nest, value)) > 1 for nest in consumers):
            return "one nest cannot hold two reductions over different axes"
        times = max(times, demand / value.type.size)
    elif not any(map(_interpolates, formulas)):
        cost = max(_cost(formula, target.costs) for formula in formulas)
        if cost <= target.costs.hidden or cost * (times - 1) <= target.costs.store:
            return ""
    return f"each of its elements would be computed {round(times, 1):g} times" if times > 1 else ""


def objection(consumers: Nests, producer: Definition, fused: Nests, target: Target) -> str:
    """Why `fused` is worse than storing the producer, or "" if it is not."""
    formulas = _computing(fused)
    if len(fused) > _most_nests(len(consumers), len(producer.nests), fused):
        return f"fusing would make {len(fused)} Regions from {len(consumers)} and {len(producer.nests)}"
    longest = max((len(formula.terms) for formula in formulas), default=0)
    if longest > MAX_TERMS and computes(consumers) and computes(producer.nests):
        return f"the formula would grow to {longest} terms"

    type = producer.value.type
    if type.nbytes > target.caches.l2 and not formulas and _is_strided(producer.nests):
        points = sum(_points_apart_from_broadcasts(nest, read) for nest in consumers for read in nest.formula.reads)
        if (rereads := points // type.size) >= MAX_REREADS:
            return f"its windows would repeat a strided read {rereads} times"
    return ""


def _most_nests(consumers: int, producers: int, fused: Nests) -> int:
    # More nests than a square tensor has rows is a staircase, whose count would follow the tensor's size.
    rows = isqrt(sum(nest.box.volume for nest in fused))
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


def _cost(formula: Formula[Value], costs: Costs) -> int:
    operations = (term for term in formula.terms if isinstance(term, Apply | Reduction))
    return sum(costs.transcendental if term.op in TRANSCENDENTALS else 1 for term in operations)


def _is_strided(nests: Nests) -> bool:
    """Whether the largest of them skips elements as it reads along its innermost loop."""
    largest = max(nests, key=lambda nest: nest.box.volume)
    return any(abs(stride) > 1 for read in largest.reads[:1] for stride in read.address.strides[-1:])


def _points_apart_from_broadcasts(nest: Nest[Value], read: Read[Value]) -> int:
    if read.indices:
        return nest.box.volume
    return prod(count for count, stride in zip(nest.counts, nest.address(read).strides, strict=True) if stride)
