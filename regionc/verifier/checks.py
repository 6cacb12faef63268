"""The comparisons and proofs that decide the verdict, in order."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import RegioncError
from regionc.graph.graph import Graph
from regionc.ir.types import Array
from regionc.progress import track
from regionc.runtime.executable import Executable
from regionc.runtime.samples import address_rounds
from regionc.verifier.addresses import element
from regionc.verifier.compare import Allowance, Results, compare
from regionc.verifier.diagnose import diagnose
from regionc.verifier.excerpts import simplified
from regionc.verifier.given_calls import check_given_calls
from regionc.verifier.given_constants import check_given_constants
from regionc.verifier.given_terms import check_given_terms
from regionc.verifier.graph_checks import check_calls, check_model, check_simplified
from regionc.verifier.rasters import prove_rasters
from regionc.verifier.reading import Reading, read_plan
from regionc.verifier.report import Check, Report, listed
from regionc.verifier.samples import EXTREME_DRAWS, further_inputs, special_trials
from regionc.verifier.stepwise import StepChecker
from regionc.verifier.trials import NO_VERDICT, Trial, accepted, buffers_of, work_of

_MEANING = "the ops' NumPy meanings"

# Limits on further trials. Work is counted in elements computed, over all of them.
_OWN_TRIALS = 2
_OWN_WORK = 1 << 20
"""For the compiler's own plan, whose bugs seldom depend on values."""
_OTHER_TRIALS = 8
_OTHER_WORK = 1 << 25
"""For any other plan, as an edit may show on few inputs."""
_SCREENED = 2048
"""The most samples on which a plan is compared with the compiler's, which is far faster than the meanings."""
_NUMPY_SLOWDOWN = 16
"""The NumPy executor gets this many times fewer of those, to take about as long."""


class _Tally(NamedTuple):
    """How many trials were run, up to the first that failed."""

    trials: int
    failure: Check | None = None


class Checker:
    """Checks one plan. Each group of checks is a generator, so none runs after an earlier one has failed."""

    def __init__(
        self, plan: Executable, first: Trial, backends: tuple[str, ...], originals: Iterable[Reading] = ()
    ) -> None:
        self._plan = plan
        self._originals = originals
        self._first = first
        self._backends = backends
        self._executors = "each executor" if len(backends) > 1 else f"{backends[0]} executor"
        self._rasters = [k for k, step in enumerate(plan._program.steps) if step.only_copies]
        self._outputs: dict[str, Results] = {}

    def report(self, given: Mapping[str, Any], rng: np.random.Generator) -> Report:
        """It stops at the first group that fails, so that one place is blamed."""
        is_exact = self._first.is_exact
        provable = is_exact and len(self._rasters) == len(self._plan._program.steps)
        groups = [
            check_simplified(self._first, self._simplified),
            self._sampled(),
            check_given_calls(self._steps, self._first, self._backends[0]),
            check_calls(self._first),
            check_model(self._first, self._outputs),
        ]
        if is_exact:
            groups.append(self._on_addresses(provable))
        if not provable:
            groups.append(self._raster_steps())
        if not is_exact:
            groups += [self._resampled(given, rng), self._on_special_values(given, rng), self._within_steps()]
        checks: list[Check] = []
        for group in groups:
            checks += group
            if failed := [check for check in checks if check.ok is False]:
                return Report(False, False, _settled(checks), tuple(failed[0].diagnosis))
        return Report(True, provable, _settled(checks))

    @cached_property
    def _simplified(self) -> Graph:
        return simplified(self._first.graph)

    @cached_property
    def _steps(self) -> StepChecker:
        reading = read_plan(self._simplified, self._plan._program, self._first.inputs, self._originals)
        return StepChecker(reading, self._plan)

    def _sampled(self) -> Iterator[Check]:
        sensitive: set[int] = set()
        for backend in track(self._backends, "verifying"):
            outcome = self._steps.run(self._first, backend)
            if outcome.outputs is not None:
                self._outputs[backend] = outcome.outputs
            sensitive.update(outcome.sensitive)
            title = f"{backend} executor against {_MEANING}"
            yield Check(outcome.ok, title, outcome.detail, diagnose(self._steps, self._first, backend))
        if sensitive:
            yield Check(None, "a close comparison", f"rounding alone moves much of step {listed(sorted(sensitive))}")

    def _on_addresses(self, provable: bool) -> Iterator[Check]:
        graph = self._first.graph
        for inputs in address_rounds(buffers_of(graph)):
            if failed := self._failure(Trial(graph, inputs), "on element addresses"):
                yield failed
                return
        proved = f"{len(self._rasters)} of {len(self._rasters)} raster steps proved; " if provable else ""
        yield Check(True, f"{self._executors} on element addresses", f"{proved}no element is misplaced")

    def _raster_steps(self) -> Iterator[Check]:
        if not self._rasters:
            return
        program = self._plan._program
        proof = prove_rasters(self._steps.reading)
        detail = f"{len(proof.proved)} of {len(self._rasters)} raster steps proved"
        if proof.wrong:
            first = proof.wrong[0]
            (name,) = program.steps[first.step].writes
            detail += f"; {element(name, program.tensors[name], first.address)} comes from the wrong place"
        elif rest := [number for number in self._rasters if number not in proof.proved]:
            detail += f"; only compared: step {listed(rest)}"
        yield Check(not proof.wrong, "Regions on element addresses", detail, diagnose(self._steps, self._first, None))

    def _resampled(self, given: Mapping[str, Any], rng: np.random.Generator) -> Iterator[Check]:
        graph, reading = self._first.graph, self._steps.reading
        work = work_of(graph)
        wanted = min(_OWN_TRIALS, _OWN_WORK // work) if reading.is_own else min(_OTHER_TRIALS, _OTHER_WORK // work + 1)
        # The given inputs need not be among those that show an edit.
        kept = given if reading.is_own or any(node.op.needs_real_data for node in graph._dag) else ()
        samples = islice(further_inputs(self._first, kept, rng), wanted)
        tally = self._run_all(accepted(graph, samples), "on other inputs")
        if tally.failure:
            yield tally.failure
            return
        if tally.trials:
            yield self._agreed("on other inputs", tally.trials)
        if not reading.is_own:
            yield from self._screened(further_inputs(self._first, kept, rng, EXTREME_DRAWS), work)
            if sampled := [number for number in reading.edited or () if number not in self._rasters]:
                yield Check(None, "proof", f"not as regionc writes it, and only compared: step {listed(sampled)}")

    def _on_special_values(self, given: Mapping[str, Any], rng: np.random.Generator) -> Iterator[Check]:
        count = 0
        for trial in special_trials(self._first, given if self._steps.reading.is_own else (), rng):
            if failed := self._failure(trial, "on special values"):
                yield failed
                return
            count += 1
        if count:
            yield self._agreed("on special values", count)

    def _within_steps(self) -> Iterator[Check]:
        reading = self._steps.reading
        if reading.is_own:
            return
        if reading.original:
            yield from check_given_constants(reading, reading.original)
            yield from check_given_terms(reading, reading.original)
        elif self._steps.own:
            yield from check_given_terms(reading, self._steps.own.reading)

    def _agreed(self, where: str, count: int) -> Check:
        return Check(True, f"{self._executors} {where}", f"{count} of {count} samples agree")

    def _failure(self, trial: Trial, where: str) -> Check | None:
        """Of the plan, or else of the calls that built its graph."""
        if failure := self._run_all([trial], where).failure:
            return failure
        return next((check for check in check_calls(trial) if check.ok is False), None)

    def _screened(self, samples: Iterable[Mapping[str, Array]], work: int) -> Iterator[Check]:
        """An edit may show on few inputs. The compiler's plan finds those far sooner than the meanings, which judge."""
        own, backend = self._steps.own, self._backends[0]
        if own is None:
            return
        count = min(_SCREENED, _OTHER_WORK // work)
        if backend == "numpy":
            count //= _NUMPY_SLOWDOWN
        count = max(count, len(EXTREME_DRAWS))
        suspects = (inputs for inputs in islice(samples, count) if _disagree(self._plan, own.plan, backend, inputs))
        tally = self._run_all(accepted(self._first.graph, islice(suspects, _OTHER_TRIALS)), "on other inputs")
        if tally.failure:
            yield tally.failure
        elif not tally.trials:
            yield Check(True, f"{backend} executor against regionc's own plan", f"{count} samples agree")

    def _run_all(self, trials: Iterable[Trial], where: str) -> _Tally:
        count = 0
        for count, trial in enumerate(trials, 1):
            for backend in track(self._backends, "verifying"):
                outcome = self._steps.run(trial, backend)
                if not outcome.ok:
                    diagnosis = diagnose(self._steps, trial, backend)
                    return _Tally(count, Check(False, f"{backend} executor {where}", outcome.detail, diagnosis))
        return _Tally(count)


def _disagree(plan: Executable, other: Executable, backend: str, inputs: Mapping[str, Array]) -> bool:
    """Whether `plan` differs from `other`, on inputs that `other` accepts."""
    expected = None
    try:
        expected = other._run_on_copies(inputs, backend)
        return not compare(expected, plan._run_on_copies(inputs, backend), Allowance(is_foreign=True)).ok
    except NO_VERDICT:
        raise
    except RegioncError:
        return expected is not None


def _settled(checks: list[Check]) -> tuple[Check, ...]:
    """Without the diagnoses that were never run, which hold every array of their trials."""
    return tuple(check._replace(diagnosis=()) for check in checks)
