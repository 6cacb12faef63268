"""The comparisons and proofs that decide the verdict, in order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import islice, tee
from typing import Any

import numpy as np

from regionc.api.plan import Plan
from regionc.api.samples import address_rounds
from regionc.api.verify.addresses import element
from regionc.api.verify.compare import Allowance, Results, compare, measure
from regionc.api.verify.diagnose import diagnose, titled
from regionc.api.verify.excerpts import simplified
from regionc.api.verify.hearing import Hearing, hear, live_claims, missimplified
from regionc.api.verify.judge import Judge
from regionc.api.verify.rasters import prove_rasters
from regionc.api.verify.reading import read_plan
from regionc.api.verify.report import Check, Report
from regionc.api.verify.spread import jitter_radii
from regionc.api.verify.trials import (
    EXTREME_DRAWS,
    Trial,
    accepted,
    buffers_of,
    disagree,
    further_inputs,
)
from regionc.errors import OutOfMemoryError, RegioncError
from regionc.graph.types import Array
from regionc.plan.steps import CallStep, RasterStep
from regionc.progress import track

_MEANING = "the ops' NumPy meanings"
_OWN_TRIALS, _OWN_WORK = 2, 1 << 20
_OTHER_TRIALS, _OTHER_WORK = 8, 1 << 25
"""Further trials for the compiler's own plan and for any other: the most, and the elements in all of them."""
_SIFTED, _NUMPY_SLOWDOWN = 2048, 16
_NODE_WORK, _CALL_WORK = 1 << 10, 1 << 16
_MAX_LISTED = 8


class Checker:
    def __init__(self, plan: Plan, first: Trial, backends: tuple[str, ...]) -> None:
        self._plan = plan
        self._first = first
        self._backends = backends
        self._executors = "each executor" if len(backends) > 1 else f"{backends[0]} executor"
        self._rasters = [k for k, step in enumerate(plan._program.steps) if isinstance(step, RasterStep)]
        self._outputs: dict[str, Results] = {}
        self._diagnosis: Iterable[str] = ()

    def report(self, given: Mapping[str, Any], rng: np.random.Generator) -> Report:
        """It stops at the first stage that fails, so that one place is blamed."""
        is_exact = self._first.is_exact
        provable = is_exact and len(self._rasters) == len(self._plan._program.steps)
        stages = [self._simplified(), self._sampled(), self._calls(), self._model()]
        if is_exact:
            stages.append(self._on_addresses(provable))
        if not provable:
            stages.append(self._raster_steps())
        if not is_exact:
            stages.append(self._resampled(given, rng))
        checks: list[Check] = []
        for stage in stages:
            checks += stage
            if any(check.ok is False for check in checks):
                return Report(False, False, tuple(checks), tuple(self._diagnosis))
        return Report(True, provable, tuple(checks))

    @cached_property
    def _judge(self) -> Judge:
        return Judge(read_plan(simplified(self._first.graph), self._plan._program, self._first.inputs), self._plan)

    def _blame_run(self, trial: Trial, backend: str | None) -> None:
        self._diagnosis = self._diagnosis or diagnose(self._judge, trial, backend)

    def _blame(self, op: str, cause: str) -> None:
        self._diagnosis = f"first wrong op: {op}", f"at fault: {cause}"

    def _simplified(self) -> Iterator[Check]:
        if found := missimplified(self._first, self._judge.reading.graph):
            node, comparison = found
            self._blame(titled(node), "the merging of equal ops or the folding of constants")
            yield Check(False, "the simplified graph", comparison.detail)

    def _sampled(self) -> Iterator[Check]:
        sensitive: set[int] = set()
        for backend in track(self._backends, "verifying"):
            outcome = self._judge.run(self._first, backend)
            if outcome.outputs is not None:
                self._outputs[backend] = outcome.outputs
            if not outcome.ok:
                self._blame_run(self._first, backend)
            sensitive.update(outcome.sensitive)
            yield Check(outcome.ok, f"{backend} executor against {_MEANING}", outcome.detail)
        if sensitive:
            yield Check(None, "a close comparison", f"rounding alone moves much of step {_listed(sorted(sensitive))}")

    def _calls(self, trial: Trial | None = None) -> Iterator[Check]:
        graph, inputs = self._first.graph, (trial or self._first).inputs
        hearing = hear(graph, inputs, live_claims(graph))
        yield from self._heard(hearing, "the calls that built it", "how regionc turns this call into ops")

    def _model(self) -> Iterator[Check]:
        graph = self._first.graph
        hearing = hear(graph, self._first.inputs, graph._witnesses())
        cause = "the import, as onnxruntime runs this node otherwise on the same operands"
        yield from self._heard(hearing, "onnxruntime, node by node", cause)
        if not hearing.against:
            yield from self._whole_model(hearing.disputed)

    def _heard(self, hearing: Hearing, witness: str, cause: str) -> Iterator[Check]:
        title = f"the graph against {witness}"
        if hearing.against:
            testimony, comparison = hearing.against
            self._blame(f"{testimony.name} ({testimony.kind})", cause)
            yield Check(False, title, comparison.detail)
            return
        if hearing.agreed:
            yield Check(True, title, f"{hearing.agreed} of {hearing.agreed} agree; {hearing.errors}")
        if hearing.silent:
            yield Check(None, title, f"no answer for {len(hearing.silent)}: {_listed(hearing.silent)}")

    def _whole_model(self, disputed: list[str]) -> Iterator[Check]:
        trial = self._first
        for name, oracle in trial.graph._oracles.items():
            try:
                expected = oracle(trial.inputs)
            except OutOfMemoryError:
                raise
            except RegioncError as error:
                yield Check(None, f"the whole model in {name}", str(error))
                continue
            (drawn,) = tee(jitter_radii(trial.graph, trial.inputs, trial.expected), 1)
            radii = partial(copy, drawn)  # each comparison reads them from the start
            allowance = None if trial.is_exact else Allowance(radii, True, max(trial.tolerances.values()))
            for backend, outputs in self._outputs.items():
                title = f"{backend} executor against {name}"
                if disputed:
                    reason = f"it misses ties in {_listed(disputed)}"
                    yield Check(None, title, f"{reason}; {measure(expected, outputs).size}")
                    continue
                comparison = compare(expected, outputs, allowance)
                if not comparison.ok:
                    self._diagnosis = [f"at fault: {name} or the import; the plan does what its graph means"]
                yield Check(comparison.ok, title, comparison.detail)

    def _on_addresses(self, provable: bool) -> Iterator[Check]:
        graph = self._first.graph
        for inputs in address_rounds(buffers_of(graph)):
            trial = Trial(graph, inputs)
            failed, _ = self._all_pass([trial], "on element addresses")
            if failed := failed or next((check for check in self._calls(trial) if check.ok is False), None):
                yield failed
                return
        proved = f"{len(self._rasters)} of {len(self._rasters)} raster steps proved; " if provable else ""
        yield Check(True, f"{self._executors} on element addresses", f"{proved}no element is misplaced")

    def _raster_steps(self) -> Iterator[Check]:
        if not self._rasters:
            return
        program, proof = self._plan._program, prove_rasters(self._judge.reading)
        detail = f"{len(proof.proved)} of {len(self._rasters)} raster steps proved"
        if proof.wrong:
            self._blame_run(self._first, None)
            number, address, _, _ = proof.wrong[0]
            (name,) = program.steps[number].writes
            detail += f"; {element(name, program.tensors[name], address)} comes from the wrong place"
        elif rest := [number for number in self._rasters if number not in proof.proved]:
            detail += f"; only compared: step {_listed(rest)}"
        yield Check(not proof.wrong, "Regions on element addresses", detail)

    def _resampled(self, given: Mapping[str, Any], rng: np.random.Generator) -> Iterator[Check]:
        graph, is_own = self._first.graph, self._judge.reading.is_own
        work = sum(_NODE_WORK + sum(abs(type.size) for type in node.types) for node in graph._dag)
        work += sum(_CALL_WORK + len(step.model) for step in self._plan._program.steps if isinstance(step, CallStep))
        # The given inputs need not be among those that show an edit.
        keeps_given = is_own or any(node.op.needs_real_data for node in graph._dag)
        drawn = partial(further_inputs, self._first, given if keeps_given else (), rng)
        wanted = min(_OWN_TRIALS, _OWN_WORK // work) if is_own else min(_OTHER_TRIALS, _OTHER_WORK // work + 1)
        failed, count = self._all_pass(accepted(graph, islice(drawn(), wanted)), "on other inputs")
        if failed or count:
            yield failed or Check(True, f"{self._executors} on other inputs", f"{count} of {count} samples agree")
        if not (failed or is_own):
            yield from self._sifted(drawn(EXTREME_DRAWS), min(_SIFTED, _OTHER_WORK // work))
            if sampled := [number for number in self._judge.reading.edited or () if number not in self._rasters]:
                yield Check(None, "proof", f"not as regionc writes it, and only compared: step {_listed(sampled)}")

    def _sifted(self, inputs: Iterable[Mapping[str, Array]], count: int) -> Iterator[Check]:
        """An edit may show on few inputs. The compiler's plan finds those far sooner than the meanings, which judge."""
        graph, backend = self._first.graph, self._backends[0]
        count = max(len(EXTREME_DRAWS), count // (_NUMPY_SLOWDOWN if backend == "numpy" else 1))
        if not (own := self._judge.own):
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
                if not (outcome := self._judge.run(trial, backend)).ok:
                    self._blame_run(trial, backend)
                    return Check(False, f"{backend} executor {where}", outcome.detail), count
        return None, count


def _listed(numbers: Sequence[int | str]) -> str:
    return ", ".join(map(str, numbers[:_MAX_LISTED])) + ", …" * (len(numbers) > _MAX_LISTED)
