"""Looking inside the formulas of a plan that regionc did not write.

A step fuses many ops. An error in one of them may be far below rounding by the time it reaches the step's result.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from regionc.ir.terms import Apply, Reduction
from regionc.ir.types import Array
from regionc.verifier.compare import NEAR_MISS, distance, tolerance
from regionc.verifier.probes import Probe, probe
from regionc.verifier.reading import Reading
from regionc.verifier.report import Check

_EQUIVALENT = 1e-12
"""As a share of the largest value: how far another order of operations may move a probe, which is in float64."""


class _Task(NamedTuple):
    """What a step computes from what, as seeds. Those of two plans are equal where their tensors hold one result."""

    writes: int
    reads: frozenset[int]


class _Work(NamedTuple):
    """A plan's first step that has some task, and the probes of all that have it."""

    step: int
    probes: list[Probe]


class _Miss(NamedTuple):
    probe: Probe
    share: float


def check_given_terms(given: Reading, own: Reading) -> Iterator[Check]:
    title = "the plan's formulas against regionc's own, term by term"
    seeds: dict[Hashable, int] = {}
    own_work = _work_by_task(own, seeds)
    agreed = 0
    for task, work in _work_by_task(given, seeds).items():
        if task not in own_work or not _keeps_operations(work.probes, own_work[task].probes):
            continue
        if miss := _first_miss(work.probes, own_work[task].probes):
            detail = f"step {work.step}, {miss.probe.place} ({miss.probe.term.op}) is off by {miss.share:.2%}"
            yield Check(False, title, detail, ["at fault: the given plan, however little of that reaches the outputs"])
            return
        agreed += 1
    if agreed:
        yield Check(True, title, f"no term is slightly off in {agreed} of {len(given.program.steps)} steps compared")


def _work_by_task(reading: Reading, seeds: dict[Hashable, int]) -> dict[_Task, _Work]:
    """`seeds` numbers what tensors stand for, and grows."""
    program = reading.program
    meanings: dict[str, Hashable] = {name: name for name in program.inputs}
    meanings |= {name: number for number, step in enumerate(program.steps) for name in step.writes}
    meanings |= {name: held.result for name, held in reading.holds.items()}
    by_name = {name: seeds.setdefault(meaning, len(seeds)) for name, meaning in meanings.items()}

    steps: dict[_Task, list[int]] = defaultdict(list)
    for number, step in enumerate(program.steps):
        if step.is_fusable and not step.only_copies:
            reads = frozenset(by_name[name] for name in step.reads if name in by_name)
            steps[_Task(by_name[step.writes[0]], reads)].append(number)
    return {
        task: _Work(numbers[0], [each for k in numbers for each in probe(program.steps[k], program, by_name)])
        for task, numbers in steps.items()
    }


def _keeps_operations(given: list[Probe], own: list[Probe]) -> bool:
    """A step that saves an operation may have folded it into a constant, which is then rightly a little off."""

    def operations(probes: list[Probe]) -> Counter[str]:
        return Counter(each.term.op for each in probes if isinstance(each.term, Apply | Reduction))

    return operations(given) >= operations(own)


def _first_miss(given: list[Probe], own: list[Probe]) -> _Miss | None:
    """The first term that regionc's step lacks, and that is slightly off one which the given step lacks."""
    given, own = _floats(given), _floats(own)
    if not given or not own:
        return None
    given_rows, own_rows = _rows(given), _rows(own)
    if all(_shares(each.values, own_rows).min() <= _EQUIVALENT for each in given if each.is_result):
        return None
    lost = [each for each in own if _lacks(given_rows, each)]
    if not lost:
        return None
    lost_rows = _rows(lost)
    for each in given:
        share = float(_shares(each.values, lost_rows).min())
        if share < NEAR_MISS and _lacks(own_rows, each):
            return _Miss(each, share)
    return None


def _floats(probes: list[Probe]) -> list[Probe]:
    return [each for each in probes if each.term.dtype.kind == "f" or each.is_result]


def _rows(probes: list[Probe]) -> Array:
    return np.array([each.values for each in probes], np.float64)


def _lacks(rows: Array, wanted: Probe) -> bool:
    return bool(_shares(wanted.values, rows).min() > tolerance(wanted.term.dtype))


def _shares(values: Array, rows: Array) -> Array:
    """For each row, the largest error of `values` over the row's largest magnitude."""
    largest = np.abs(rows).max(1, initial=np.finfo(np.float64).tiny, where=np.isfinite(rows))
    with np.errstate(over="ignore"):
        return np.asarray(distance(values, rows).max(1) / largest)
