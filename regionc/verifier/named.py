"""Verifying where the graph or the plan has named axes: as an ordinary plan, at one size after another."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

import attrs

from regionc.api import Plan, compile
from regionc.api.named import AnySize, NamedPlan, axes_of, shapes_of
from regionc.errors import NeedsNumbersError, PlanError, RegioncError, SizeError
from regionc.graph.copying import substituted
from regionc.graph.graph import Graph
from regionc.graph.sized import at_sizes
from regionc.ir.axes import Axes
from regionc.ir.sizing import numbers_in
from regionc.ir.types import TensorType
from regionc.passes.assemble import Built
from regionc.passes.lowered import Held
from regionc.passes.options import Options
from regionc.passes.partition import partition
from regionc.passes.pipeline import build
from regionc.plan.validate_sizes import sizes_text
from regionc.progress import track
from regionc.regions.extent import Sizes, always, evaluated, knowing
from regionc.verifier.excerpts import simplified
from regionc.verifier.fixed import Settings, failure, type_mismatch, verify_fixed
from regionc.verifier.reading import MISCOMPILED, Reading, read_built
from regionc.verifier.report import Check, Report, listed
from regionc.verifier.sizes import breaking, least_sizes, turning_sizes, turns_in, unrelated_sizes
from regionc.verifier.trials import NO_VERDICT, work_of

_WORK = 1 << 27
"""In elements computed: the most for one of the main sizes, beyond the weights, and for the others with all before."""


def verify_named(graph: Graph, plan: Plan | None, settings: Settings) -> Report:
    """At least one of the two has named axes."""
    axes = axes_of(graph)
    try:
        plan = compile(graph) if plan is None else plan
    except MISCOMPILED as error:
        return failure("compiling", str(error))
    if axes.names and isinstance(plan, AnySize):
        return _SizeChecker(graph, plan, settings).report()
    try:
        if isinstance(plan, AnySize):
            fixed, sizes = "graph", plan._axes.sizes_of(_shapes(axes.inputs, plan._axes))
            plan = plan._at(sizes)
        else:
            types = {name: buffer.type for name, buffer in plan._inputs.items()}
            fixed, sizes = "plan", axes.sizes_of(_shapes(types, axes))
            graph = at_sizes(graph, sizes)
    except (SizeError, PlanError) as error:
        return failure("inputs and outputs", str(error))
    report = verify_fixed(graph, plan, settings)
    note = Check(None, "other sizes", f"the {fixed} is only for {sizes_text(sizes)}")
    return attrs.evolve(report, checks=(*report._checks, note))


def _shapes(types: Mapping[str, TensorType], axes: Axes) -> dict[str, tuple[int, ...]]:
    if types.keys() != axes.inputs.keys():
        raise SizeError(
            f"one of the plan and the graph has the inputs {list(types)}, and the other {list(axes.inputs)}"
        )
    return {name: type.shape for name, type in types.items()}


class _Coverage(NamedTuple):
    """What became of the sizes, up to the first that failed."""

    reports: dict[str, Report]
    refused: dict[str, RegioncError]
    """By the graph itself."""
    costly: list[str]


class _Own(NamedTuple):
    """A plan that the compiler writes for every size, and what its tensors hold."""

    plan: NamedPlan
    holds: Mapping[str, Held]


def _own_plan(graph: Graph, fused: bool) -> _Own | None:
    try:
        program, holds = build(graph, Options(across_ops=fused))
        return _Own(NamedPlan(program), holds)
    except (*MISCOMPILED, NeedsNumbersError):
        return None


def _turns_of(plan: NamedPlan) -> list[int]:
    return turns_in(numbers_in(plan._program))


class _SizeChecker:
    def __init__(self, graph: Graph, plan: AnySize, settings: Settings) -> None:
        self._graph, self._plan, self._settings = graph, plan, settings
        self._axes = axes_of(graph)
        self._shapes = shapes_of(settings.given, self._axes)
        self._own = cache(partial(_own_plan, graph))

    def report(self) -> Report:
        if mismatch := type_mismatch("input", self._graph.inputs, self._plan._axes.inputs):
            return failure("inputs and outputs", mismatch)
        conditions = list(self._conditions())
        if any(check.ok is False for check in conditions):
            return Report(False, False, tuple(conditions))
        reports, refused, costly = self._cover()
        if not reports:
            sizes, error = next(iter(refused.items()))
            raise type(error)(f"at {sizes}: {error}; no size that was tried can be verified, so give inputs")
        shown = next((sizes for sizes, report in reports.items() if not report.ok), next(iter(reports)))
        checks = [*conditions, *_size_checks(reports, shown, is_given=bool(self._shapes))]
        checks += (
            Check(None, f"at {sizes}", f"the graph gives no result: {error}") for sizes, error in refused.items()
        )
        if costly:
            checks.append(Check(None, "sizes that would take too long", listed([f"({sizes})" for sizes in costly])))
        return Report(reports[shown].ok, False, tuple(checks), reports[shown]._diagnosis)

    @cached_property
    def _usual(self) -> Sizes:
        """Small sizes, near which the others are sought."""
        if (sizes := next(unrelated_sizes(self._axes), None)) is None:
            return self._axes.sizes_for(self._shapes)
        return sizes

    def _conditions(self) -> Iterator[Check]:
        """Each side's must follow from the other's."""
        sides = {"plan": self._plan._axes, "graph": self._axes}
        for (role, axes), (other_role, other) in zip(sides.items(), reversed(sides.items()), strict=True):
            shared = [each.condition for each in other.requirements]
            for condition, node, _ in axes.requirements:
                with knowing(fact for each in shared for fact in each.facts):
                    if condition in shared or all(map(always, condition.facts)):
                        continue
                needs = f"the {role} needs {condition} ({node})"
                if sizes := breaking(other, self._usual, condition):
                    yield Check(False, "conditions", f"{needs}, but the {other_role} takes {sizes_text(sizes)}")
                else:
                    yield Check(None, "conditions", f"{needs}, which the {other_role}'s may not imply")

    def _sizes(self) -> tuple[list[Sizes], list[Sizes]]:
        """Those that matter most, and others that are tried as long as time allows."""
        axes, usual = self._axes, self._usual
        slacks = [fact for each in axes.requirements for fact in each.condition.facts]
        turns = turns_in([*slacks, *(n for node in self._graph._dag for type in node.types for n in type.shape)])
        edits = []
        if isinstance(self._plan, NamedPlan):
            turns += (turn for plan, _ in islice(self._own_plans(), 1) for turn in _turns_of(plan))
            edits = [turn for turn in _turns_of(self._plan) if turn not in turns]
        first = axes.sizes_for(self._shapes, usual) if self._shapes else usual
        main = [
            first,
            *least_sizes(axes, usual, axes.names),
            *unrelated_sizes(axes),
            *turning_sizes(axes, usual, edits),
        ]
        alone = (sizes for name in axes for sizes in least_sizes(axes, usual, [name]))
        return main, [*alone, *turning_sizes(axes, usual, dict.fromkeys(turns + slacks))]

    def _cover(self) -> _Coverage:
        coverage, spent, work = _Coverage({}, {}, []), 0, work_of(self._graph)
        main, others = self._sizes()
        distinct = {sizes_text({name: sizes[name] for name in self._axes}): sizes for sizes in main + others}
        weights = evaluated(work, dict.fromkeys(self._axes, 0))
        for number, (text, sizes) in enumerate(track(list(distinct.items()), "verifying sizes")):
            cost = evaluated(work, sizes)
            if number and (cost - weights if sizes in main else cost + spent) > _WORK:
                coverage.costly.append(text)
                continue
            spent += cost
            try:
                report = coverage.reports[text] = self._at(sizes)
            except NO_VERDICT:
                raise
            except RegioncError as error:
                if self._shapes and not number:
                    raise
                coverage.refused[text] = error
            else:
                if not report.ok:
                    break
        return coverage

    def _at(self, sizes: Sizes) -> Report:
        """A given input serves wherever its shape fits."""
        graph = at_sizes(self._graph, sizes)
        inputs = graph.inputs
        given = {name: x for name, x in self._settings.given.items() if inputs[name].shape == self._shapes[name]}
        try:
            plan = self._plan._at(sizes)
        except PlanError as error:
            return failure("validation", str(error))
        originals = self._own_readings(sizes) if isinstance(self._plan, NamedPlan) else ()
        return verify_fixed(graph, plan, self._settings._replace(given=given), originals)

    def _own_readings(self, sizes: Sizes) -> Iterator[Reading]:
        """The compiler's plans for every size, at these."""
        for plan, holds in self._own_plans():
            try:
                program = plan._at(sizes)._program
            except MISCOMPILED:
                continue
            holds = {
                name: held._replace(moves=substituted(held.moves, sizes))
                for name, held in holds.items()
                if name in program.tensors and program.tensors[name].type.size
            }
            yield read_built(at_sizes(self._simplified, sizes), Built(program, holds))

    def _own_plans(self) -> Iterator[_Own]:
        """Fused, and then not, which is seldom asked for."""
        return filter(None, map(self._own, (True, False)))

    @cached_property
    def _simplified(self) -> Graph:
        with knowing(fact for each in self._axes.requirements for fact in each.condition.facts):
            return simplified(partition(self._graph, Options()))


def _size_checks(reports: Mapping[str, Report], shown: str, *, is_given: bool) -> Iterator[Check]:
    """A line for each size, and then every check at one of them."""
    for number, (sizes, report) in enumerate(reports.items()):
        if sizes != shown:
            skipped = [check.title for check in report._checks if check.ok is None]
            detail = "proved" if report.proved else "verified"
            if is_given:
                detail += ", on random inputs where the given ones do not fit" if number else " on the given inputs"
            yield Check(True, f"at {sizes}", f"{detail}; skipped: {listed(skipped)}" if skipped else detail)
    yield from (check._replace(title=f"at {shown}, {check.title}") for check in reports[shown]._checks)
