"""The comparisons and proofs that decide the verdict, in order."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from regionc.api import Plan
from regionc.ir.types import Array
from regionc.progress import track
from regionc.runtime.samples import address_rounds
from regionc.verifier.addresses import element
from regionc.verifier.compare import Results
from regionc.verifier.diagnose import diagnose
from regionc.verifier.excerpts import simplified
from regionc.verifier.graph_checks import check_calls, check_model, check_simplified
from regionc.verifier.rasters import prove_rasters
from regionc.verifier.reading import read_plan
from regionc.verifier.report import Check, Report, listed
from regionc.verifier.stepwise import StepChecker
from regionc.verifier.trials import (
    EXTREME_DRAWS,
    Trial,
    accepted,
    buffers_of,
    disagree,
    further_inputs,
    special_trials,
)

_MEANING = "the ops' NumPy meanings"
_OWN_TRIALS, _OWN_WORK = 2, 1 << 20
_OTHER_TRIALS, _OTHER_WORK = 8, 1 << 25
"""Further trials for the compiler's own plan and for any other: the most, and the elements in all of them."""
_SIFTED, _NUMPY_SLOWDOWN = 2048, 16
_NODE_WORK = 1 << 10


class Checker:
    def __init__(self, plan: Plan, first: Trial, backends: tuple[str, ...]) -> None:
        self._plan = plan
        self._first = first
        self._backends = backends
        self._executors = "each executor" if len(backends) > 1 else f"{backends[0]} executor"
        self._rasters = [k for k, step in enumerate(plan._program.steps) if step.only_copies]
        self._outputs: dict[str, Results] = {}

    def report(self, given: Mapping[str, Any], rng: np.random.Generator) -> Report:
        """It stops at the first stage that fails, so that one place is blamed."""
        is_exact = self._first.is_exact
        provable = is_exact and len(self._rasters) == len(self._plan._program.steps)
        stages = [
            check_simplified(self._first, self._steps.reading.graph),
            self._sampled(),
            check_calls(self._first),
            check_model(self._first, self._outputs),
        ]
        if is_exact:
            stages.append(self._on_addresses(provable))
        if not provable:
            stages.append(self._raster_steps())
        if not is_exact:
            stages += [self._resampled(given, rng), self._on_special_values(given, rng)]
        checks: list[Check] = []
        for stage in stages:
            checks += stage
            if failed := [check for check in checks if check.ok is False]:
                return Report(False, False, _settled(checks), tuple(failed[0].diagnosis))
        return Report(True, provable, _settled(checks))

    @cached_property
    def _steps(self) -> StepChecker:
        return StepChecker(
            read_plan(simplified(self._first.graph), self._plan._program, self._first.inputs), self._plan
        )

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
        program, proof = self._plan._program, prove_rasters(self._steps.reading)
        detail = f"{len(proof.proved)} of {len(self._rasters)} raster steps proved"
        if proof.wrong:
            number, address, _, _ = proof.wrong[0]
            (name,) = program.steps[number].writes
            detail += f"; {element(name, program.tensors[name], address)} comes from the wrong place"
        elif rest := [number for number in self._rasters if number not in proof.proved]:
            detail += f"; only compared: step {listed(rest)}"
        yield Check(not proof.wrong, "Regions on element addresses", detail, diagnose(self._steps, self._first, None))

    def _resampled(self, given: Mapping[str, Any], rng: np.random.Generator) -> Iterator[Check]:
        graph, is_own = self._first.graph, self._steps.reading.is_own
        work = sum(_NODE_WORK + sum(abs(type.size) for type in node.types) for node in graph._dag)
        work += sum(node.op.setup_work for node in graph._dag)
        # The given inputs need not be among those that show an edit.
        keeps_given = is_own or any(node.op.needs_real_data for node in graph._dag)
        drawn = partial(further_inputs, self._first, given if keeps_given else (), rng)
        wanted = min(_OWN_TRIALS, _OWN_WORK // work) if is_own else min(_OTHER_TRIALS, _OTHER_WORK // work + 1)
        failed, count = self._all_pass(accepted(graph, islice(drawn(), wanted)), "on other inputs")
        if failed or count:
            yield failed or Check(True, f"{self._executors} on other inputs", f"{count} of {count} samples agree")
        if not (failed or is_own):
            yield from self._sifted(drawn(EXTREME_DRAWS), min(_SIFTED, _OTHER_WORK // work))
            if sampled := [number for number in self._steps.reading.edited or () if number not in self._rasters]:
                yield Check(None, "proof", f"not as regionc writes it, and only compared: step {listed(sampled)}")

    def _on_special_values(self, given: Mapping[str, Any], rng: np.random.Generator) -> Iterator[Check]:
        count = 0
        for trial in special_trials(self._first, given if self._steps.reading.is_own else (), rng):
            if failed := self._failure(trial, "on special values"):
                yield failed
                return
            count += 1
        if count:
            yield Check(True, f"{self._executors} on special values", f"{count} of {count} samples agree")

    def _failure(self, trial: Trial, where: str) -> Check | None:
        """Of the plan, or else of the calls that built its graph."""
        failed, _ = self._all_pass([trial], where)
        return failed or next((check for check in check_calls(trial) if check.ok is False), None)

    def _sifted(self, inputs: Iterable[Mapping[str, Array]], count: int) -> Iterator[Check]:
        """An edit may show on few inputs. The compiler's plan finds those far sooner than the meanings, which judge."""
        graph, backend = self._first.graph, self._backends[0]
        count = max(len(EXTREME_DRAWS), count // (_NUMPY_SLOWDOWN if backend == "numpy" else 1))
        if not (own := self._steps.own):
            return
        suspects = filter(partial(disagree, self._plan, own.plan, backend), islice(inputs, count))
        failed, judged = self._all_pass(accepted(graph, islice(suspects, _OTHER_TRIALS)), "on other inputs")
        if failed or not judged:
            yield failed or Check(True, f"{backend} executor against regionc's own plan", f"{count} samples agree")

    def _all_pass(self, trials: Iterable[Trial], where: str) -> tuple[Check | None, int]:
        """The first failure, and how many trials there were."""
        count = 0
        for count, trial in enumerate(trials, 1):
            for backend in track(self._backends, "verifying"):
                if not (outcome := self._steps.run(trial, backend)).ok:
                    diagnosis = diagnose(self._steps, trial, backend)
                    return Check(False, f"{backend} executor {where}", outcome.detail, diagnosis), count
        return None, count


def _settled(checks: list[Check]) -> tuple[Check, ...]:
    """Without the diagnoses that were never run, which hold every array of their trials."""
    return tuple(check._replace(diagnosis=()) for check in checks)
