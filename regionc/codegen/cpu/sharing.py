"""Which recipes get a kernel of their own, and which run nest by nest on shared kernels.

Both ways give the same bits, so the choice is one of estimated time, in the units of `Costs`.
"""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from math import inf
from typing import NamedTuple, TypeAlias, TypeGuard

import numpy as np

from regionc.codegen.cpu.families import GENERAL_COPIES, Family, Member, general_members, inner_axis
from regionc.codegen.cpu.schedule import RowSchedule, bundle_code, copy_code, needs_tail, schedule_bundle, schedule_rows
from regionc.codegen.patterns import Pattern
from regionc.codegen.routines import Bundle, Operand, Routine, overwrites
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.target import Costs, Target
from regionc.ir.terms import Scalar

Shareable: TypeAlias = Pattern | Routine

SPECIALISE_BYTES = 4096
"""A pattern that moves less than this in all gains nothing from a kernel of its own."""
_ADDRESS_TERMS = 2
"""The code that finds one of a shared kernel's addresses is like that of so many terms."""
_MANY_LENGTHS, _MANY_TURNS = 12, 40
_PLAIN_OPS = "add", "subtract", "multiply"
"""On floats, their code gains nothing from knowing an operand."""
_COUNTER_OPS = "add", "subtract", "index"
"""Nor does theirs on integers, where the operand is often a loop's counter."""


class _Way(NamedTuple):
    """A member, the time that it runs, and the time to compile its family's kernel."""

    member: Member
    time: float
    compilation: float

    @property
    def family(self) -> Family:
        return self.member.family


class _Ways(NamedTuple):
    """How a nest can be shared. The scalar kernel is quicker to compile, and more nests have it in common."""

    scalar: _Way
    vector: _Way | None

    @property
    def fastest(self) -> _Way:
        return self.vector or self.scalar


def is_shareable(recipe: object) -> TypeGuard[Shareable]:
    return isinstance(recipe, Pattern) or (isinstance(recipe, Routine) and recipe.tiles is None)


def share(uses: Mapping[Shareable, int], target: Target) -> dict[Shareable, list[Member]]:
    """The recipes that get no kernel of their own, given how many tasks each has. No routine may have stages."""
    ways = _all_ways(uses, target)
    times = {recipe: uses[recipe] * sum(each.fastest.time for each in ways[recipe]) for recipe in uses}
    turns = _turns_of_loops(ways, times, target.costs)
    compilations = {recipe: inf if recipe in turns else _compilation(recipe, target) for recipe in uses}
    own = _worth_specialising(uses, times, compilations, target)
    light = {recipe: ways[recipe] for recipe in uses if recipe not in own}
    return _cheaper_shared(_choose_ways(light, uses, sum(times.values()), target), compilations)


def _all_ways(recipes: Iterable[Shareable], target: Target) -> dict[Shareable, list[_Ways]]:
    """A reduction that comes in many lengths, as in a loop over a triangle, takes its length as a setting."""

    def kin(family: Family) -> Hashable:
        return family.formula, family.reduced[0].strides

    ways = {recipe: list(_ways(recipe, target)) for recipe in recipes}
    families = {each.scalar.family for nests in ways.values() for each in nests}
    lengths = Counter(kin(family) for family in families if _can_be_open(family))

    def opened(way: _Way) -> _Way:
        is_varied = _can_be_open(way.family) and lengths[kin(way.family)] > _MANY_LENGTHS
        return way._replace(member=way.member.opened(target)) if is_varied else way

    if max(lengths.values(), default=0) <= _MANY_LENGTHS:
        return ways
    return {
        recipe: [_Ways(opened(scalar), vector and opened(vector)) for scalar, vector in nests]
        for recipe, nests in ways.items()
    }


def _can_be_open(family: Family) -> bool:
    return len(family.reduced) == 1 and all(term.op != "prod" for term in family.formula.terms)


def _turns_of_loops(
    ways: Mapping[Shareable, list[_Ways]], times: Mapping[Shareable, float], costs: Costs
) -> set[Shareable]:
    """The routines whose formulas many others have too, unless a single run of one would repay a kernel."""
    routines = [recipe for recipe in ways if isinstance(recipe, Routine)]
    formulas = {recipe: {each.scalar.family.formula for each in ways[recipe]} for recipe in routines}
    sizes = Counter(formula for own in formulas.values() for formula in own)
    common = (recipe for recipe, own in formulas.items() if all(sizes[formula] > _MANY_TURNS for formula in own))
    return {recipe for recipe in common if times[recipe] < costs.kernel}


def _worth_specialising(
    uses: Mapping[Shareable, int],
    times: Mapping[Shareable, float],
    compilations: Mapping[Shareable, float],
    target: Target,
) -> set[Shareable]:
    """Those that run longest for their compilation come first."""
    costs, own, spent = target.costs, set(), 0.0
    for recipe in sorted(uses, key=lambda recipe: compilations[recipe] / times[recipe]):
        if isinstance(recipe, Pattern) and recipe.nbytes * uses[recipe] < SPECIALISE_BYTES:
            continue
        if compilations[recipe] == inf:
            continue
        is_free = spent + compilations[recipe] <= costs.free_compilation
        if is_free or _repays(times[recipe], compilations[recipe], spent, costs):
            own.add(recipe)
            spent += compilations[recipe]
    return own


def _choose_ways(
    ways: Mapping[Shareable, list[_Ways]], uses: Mapping[Shareable, int], whole_run: float, target: Target
) -> dict[Shareable, list[_Way]]:
    """Families get vector kernels, the most rewarding first, until the rest lose too little of a run to show."""
    costs = target.costs
    savings: dict[Family, float] = {}
    compilations = {}
    for recipe, nests in ways.items():
        for scalar, vector in nests:
            if vector:
                savings[vector.family] = savings.get(vector.family, 0) + uses[recipe] * (scalar.time - vector.time)
                compilations[vector.family] = vector.compilation
    chosen, spent, lost = set(), 0.0, sum(savings.values())
    for family in sorted(savings, key=lambda family: compilations[family] / savings[family]):
        shows = costs.runs * lost >= whole_run and savings[family] >= costs.step
        if _repays(savings[family], compilations[family], spent, costs) or (shows and spent < costs.most_compilation):
            chosen.add(family)
            spent += compilations[family]
            lost -= savings[family]
    return {
        recipe: [vector if vector and vector.family in chosen else scalar for scalar, vector in nests]
        for recipe, nests in ways.items()
    }


def _repays(time: float, compilation: float, spent: float, costs: Costs) -> bool:
    """Work that would repay all the free compilation is heavy, however long its own takes."""
    if spent >= costs.most_compilation:
        return time >= compilation
    return costs.runs * time >= min(compilation, costs.free_compilation)


def _cheaper_shared(
    ways: Mapping[Shareable, list[_Way]], compilations: Mapping[Shareable, float]
) -> dict[Shareable, list[Member]]:
    """Without the recipes whose part of the shared kernels takes longer to compile than a kernel of their own."""
    sizes = Counter(way.family for nests in ways.values() for way in nests)
    return {
        recipe: [way.member for way in nests]
        for recipe, nests in ways.items()
        if sum(way.compilation / sizes[way.family] for way in nests) < compilations[recipe]
    }


def _compilation(recipe: Shareable, target: Target) -> float:
    if isinstance(recipe, Routine) and needs_tail(recipe.bundles[0], target):
        return inf
    terms = copy_code(recipe, target) if isinstance(recipe, Pattern) else bundle_code(recipe.bundles[0], target)
    return target.costs.kernel + target.costs.kernel_term * terms


def _ways(recipe: Shareable, target: Target) -> Iterator[_Ways]:
    if isinstance(recipe, Routine):
        (bundle,) = recipe.bundles
        for nest in bundle.nests:
            yield _ways_of(nest, _scalar_member(nest, bundle, target), target)
        return
    for member in general_members(recipe):
        yield _ways_of(Nest(member.box, member.family.formula), member, target)


def _scalar_member(nest: Nest[Operand], bundle: Bundle, target: Target) -> Member:
    formula, coefficients = _generalised(nest.formula)
    family = Family(formula, tuple(coefficients), tuple(nest.box.axes[nest.reduced_axes.start :]))
    family = family._replace(is_in_place=overwrites(nest, bundle.output))
    if nest.reduced:
        # Lanes along a reduced axis decide the order of a sum, so they stay as the bundle's own kernel has them.
        schedule = schedule_bundle(bundle, target, streamed=False)
        if schedule.axis in nest.reduced_axes:
            family = family._replace(lanes=schedule.lanes, across=schedule.axis - nest.reduced_axes.start)
    pointers = tuple(operand.pointer for operand in nest.formula.buffers)
    return Member(family, pointers, tuple(coefficients.values()), nest.written, inner_axis(nest.written.axes))


def _generalised(formula: Formula[Operand]) -> tuple[Formula[Operand], dict[int, int]]:
    """The formula without what its kernel need not know, and by position the bits of the coefficients that it lost.

    Pointers are numbered in the order of its reads, and only a buffer that is gathered from keeps its size.
    """
    indexed = {read.buffer for read in formula.reads if read.indices}
    operands = {old: Operand(k, old.nbytes if old in indexed else 0) for k, old in enumerate(formula.buffers, 1)}
    terms = list(formula.with_reads(lambda read: read._replace(buffer=operands[read.buffer])).terms)
    kept = {arg for term in terms if term.op not in _PLAIN_OPS for arg in term.args}
    counters = {arg for term in terms if term.op in _COUNTER_OPS and term.dtype == np.int64 for arg in term.args}
    coefficients = {}
    for position, term in enumerate(terms):
        is_plain = term.dtype in (np.float32, np.float64) and position not in kept
        if isinstance(term, Scalar) and (is_plain or position in counters):
            coefficients[position] = int.from_bytes(term.bits, sys.byteorder, signed=True)
            terms[position] = term._replace(bits=bytes(len(term.bits)))
    return Formula(tuple(terms)), coefficients


def _ways_of(nest: Nest[Operand], member: Member, target: Target) -> _Ways:
    costs, family = target.costs, member.family

    def way(family: Family, schedule: RowSchedule) -> _Way:
        time = member.box.volume * (costs.cached_store + costs.cycle * schedule.cycles)
        compilation = costs.kernel + costs.kernel_term * (schedule.code + _ADDRESS_TERMS * family.addresses)
        placed = member._replace(family=family, axis=schedule.axis)
        return _Way(placed, time, 0 if family in GENERAL_COPIES else compilation)

    scalar, vector = schedule_rows(nest, member.axis, target)
    if family.across is not None:
        return _Ways(way(family, scalar._replace(cycles=scalar.cycles / family.lanes)), None)
    # Lanes that are mostly fetched one by one take long to compile, and gain little.
    if 2 * vector.cycles > scalar.cycles:
        return _Ways(way(family, scalar), None)
    wide = family._replace(lanes=vector.lanes, steps=member.box.axes[vector.axis].strides)
    return _Ways(way(family, scalar), way(wide, vector))
