"""The comparisons and proofs that decide the verdict, in order."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from regionc.api.plan import Plan, compile
from regionc.api.samples import address_rounds
from regionc.api.verify.addresses import element
from regionc.api.verify.diagnose import diagnose
from regionc.api.verify.excerpts import simplified
from regionc.api.verify.rasters import prove_rasters
from regionc.api.verify.reading import MISCOMPILED, Reading, read_plan
from regionc.api.verify.report import Check, Report
from regionc.api.verify.trials import (
    EXTREME_DRAWS,
    NO_VERDICT,
    Trial,
    accepted,
    buffers_of,
    disagree,
    further_inputs,
    only_moves,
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
        self._failure: tuple[Trial, str | None] | None = None

    def report(self, given: Mapping[str, Any], rng: np.random.Generator) -> Report:
        exact = only_moves(self._first.graph)
        provable = exact and len(self._rasters) == len(self._plan._program.steps)
        stages = [self._sampled(), *[self._on_addresses(provable)] * exact]
        if not provable:
            stages += [self._raster_steps(), *[self._resampled(given, rng)] * (not exact)]
        checks: list[Check] = []
        for stage in stages:
            checks += stage
            if any(check.ok is False for check in checks):
                diagnosis = diagnose(self._reading, self._plan, *self._failure) if self._failure else ()
                return Report(False, False, tuple(checks), tuple(diagnosis))
        return Report(True, provable, tuple(checks))

    @cached_property
    def _reading(self) -> Reading:
        return read_plan(simplified(self._first.graph), self._plan._program, self._first.inputs)

    def _sampled(self) -> Iterator[Check]:
        trial, others = self._first, {}
        for name, oracle in trial.graph._oracles.items():
            try:
                others[name] = oracle(trial.inputs)
            except OutOfMemoryError:
                raise
            except RegioncError as error:
                yield Check(None, name, str(error))
        for backend in track(self._backends, "verifying"):
            try:
                results = self._plan.run(trial.inputs, backend=backend)
            except NO_VERDICT:
                raise
            except RegioncError as error:
                self._failure = self._failure or (trial, backend)
                yield Check(False, f"{backend} executor", str(error))
                continue
            as_meant, detail, *_ = trial.compare(results)
            if not as_meant:
                self._failure = self._failure or (trial, backend)
            yield Check(as_meant, f"{backend} executor against {_MEANING}", detail)
            for name, expected in others.items():
                ok, detail, *_ = trial.compare(results, expected)
                hint = "; the plan does what its graph means, so regionc and it read the model differently"
                yield Check(ok, f"{backend} executor against {name}", detail + hint * (as_meant and not ok))

    def _on_addresses(self, provable: bool) -> Iterator[Check]:
        graph = self._first.graph
        trials = (Trial(graph, inputs) for inputs in address_rounds(buffers_of(graph)))
        proved = f"{len(self._rasters)} of {len(self._rasters)} raster steps proved; " * provable
        failed, _ = self._all_pass(trials, "on element addresses")
        yield failed or Check(True, f"{self._executors} on element addresses", f"{proved}no element is misplaced")

    def _raster_steps(self) -> Iterator[Check]:
        if not self._rasters:
            return
        program, proof = self._plan._program, prove_rasters(self._reading)
        detail = f"{len(proof.proved)} of {len(self._rasters)} raster steps proved"
        if proof.wrong:
            self._failure = self._first, None
            number, address, _, _ = proof.wrong[0]
            (name,) = program.steps[number].writes
            detail += f"; {element(name, program.tensors[name], address)} comes from the wrong place"
        elif rest := [number for number in self._rasters if number not in proof.proved]:
            detail += f"; only compared: step {_listed(rest)}"
        yield Check(not proof.wrong, "Regions on element addresses", detail)

    def _resampled(self, given: Mapping[str, Any], rng: np.random.Generator) -> Iterator[Check]:
        graph, is_own = self._first.graph, self._reading.is_own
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
            if sampled := [number for number in self._reading.edited or () if number not in self._rasters]:
                yield Check(None, "proof", f"not as regionc writes it, and only compared: step {_listed(sampled)}")

    def _sifted(self, inputs: Iterable[Mapping[str, Array]], count: int) -> Iterator[Check]:
        """An edit may show on few inputs. The compiler's plan finds those far sooner than the meanings, which judge."""
        graph, backend = self._first.graph, self._backends[0]
        count = max(len(EXTREME_DRAWS), count // (_NUMPY_SLOWDOWN if backend == "numpy" else 1))
        try:
            own = compile(graph)
        except MISCOMPILED:
            return
        suspects = filter(partial(disagree, self._plan, own, backend), islice(inputs, count))
        failed, judged = self._all_pass(accepted(graph, islice(suspects, _OTHER_TRIALS)), "on other inputs")
        if failed or not judged:
            yield failed or Check(True, f"{backend} executor against regionc's own plan", f"{count} samples agree")

    def _all_pass(self, trials: Iterable[Trial], where: str) -> tuple[Check | None, int]:
        """The first failure, and how many trials there were."""
        count = 0
        for count, trial in enumerate(trials, 1):
            for backend in track(self._backends, "verifying"):
                if not (comparison := trial.run(self._plan, backend)).ok:
                    self._failure = trial, backend
                    return Check(False, f"{backend} executor {where}", comparison.detail), count
        return None, count


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:_MAX_LISTED])) + ", …" * (len(numbers) > _MAX_LISTED)
