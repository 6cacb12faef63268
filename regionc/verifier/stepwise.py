"""Judging a run of a plan, step by step.

Each stored tensor is compared with what the graph means by it, given the tensors that the run stored before. So no
rounding is carried from one step to the next, and a deep or quantised model is judged as strictly as one op is.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, reduce
from typing import NamedTuple

from regionc.errors import RegioncError
from regionc.graph.node import Result
from regionc.ir.types import Array
from regionc.passes.options import Options
from regionc.passes.pipeline import build
from regionc.runtime.executable import Executable
from regionc.verifier.compare import NEAR_MISS, Allowance, Comparison, Errors, Results, compare, measure
from regionc.verifier.excerpts import Segment, input_values
from regionc.verifier.layouts import arranged, restored
from regionc.verifier.reading import MISCOMPILED, Reading, read_built
from regionc.verifier.stepping import Stepper
from regionc.verifier.trials import NO_VERDICT, Trial

_FEW_EXCUSED = 0.1
"""Where a greater share of a tensor's elements is excused, the comparison says little."""


class StepResult(NamedTuple):
    """One tensor that a step wrote. It has no values if the step failed to run."""

    step: int
    tensor: str
    comparison: Comparison
    expected: Array | None = None
    actual: Array | None = None


class Outcome(NamedTuple):
    """The verdict on one run. It has no outputs if the plan failed to run."""

    ok: bool
    detail: str
    outputs: Results | None = None
    sensitive: tuple[int, ...] = ()
    """The steps whose results rounding moves so far that much of them is excused."""
    is_near_miss: bool = False


class StepChecker:
    """Runs one plan, whole and a step at a time, and judges the results."""

    def __init__(self, reading: Reading, plan: Executable | None = None) -> None:
        self.reading = reading
        self.plan = plan or Executable(reading.program)

    @cached_property
    def stepper(self) -> Stepper:
        return Stepper(self.reading.program, self.plan)

    @cached_property
    def segments(self) -> dict[str, Segment]:
        """For each tensor that holds a result: the nodes between it and the results that earlier steps hold whole.

        A step may compute such a result anew, in another order. It is then judged from what lies before that one.
        """
        holds = self.reading.holds
        segments: dict[str, Segment] = {}
        known = {tensor._result for tensor in self.reading.graph.inputs.values()}
        stored: dict[str, set[Result]] = defaultdict(set)
        for number, step in enumerate(self.reading.program.steps):
            held = [name for name in step.writes if name in holds]
            if held:  # they share one, as one call gives them all
                anew = {result for node in self.reading.nodes_of(number) for result in stored.get(node, ())}
                results = {name: holds[name].result for name in held}
                segments |= dict.fromkeys(held, Segment(results, known - anew if anew else known))
            for result in (holds[name].result for name in held if holds[name].is_whole):
                known.add(result)
                stored[result.node.name].add(result)
        return segments

    @cached_property
    def own(self) -> "StepChecker | None":
        """The checker of the plan that regionc compiles, if it compiles one."""
        return self._of_own_plan(fused=True)

    @cached_property
    def _unfused(self) -> "StepChecker | None":
        return self._of_own_plan(fused=False)

    def _of_own_plan(self, *, fused: bool) -> "StepChecker | None":
        try:
            return StepChecker(read_built(self.reading.graph, build(self.reading.graph, Options(across_ops=fused))))
        except MISCOMPILED:
            return None

    def run(self, trial: Trial, backend: str) -> Outcome:
        try:
            outputs = self.plan._run_on_copies(trial.inputs, backend)
        except NO_VERDICT:
            raise
        except RegioncError as error:
            return Outcome(False, str(error))
        if trial.is_exact:
            comparison = compare(trial.expected, outputs)
            return Outcome(comparison.ok, comparison.detail, outputs)
        outcome = self._by_step(trial, outputs, backend)
        if outcome.ok and not outcome.sensitive:
            return outcome
        if self.reading.is_own:
            return self._op_by_op(trial, outputs, backend, outcome) if outcome.ok else outcome
        return self._as_a_whole(trial, outputs, backend, outcome)

    def gives(self, outputs: Results, trial: Trial, backend: str) -> bool:
        """Whether this plan gives these outputs too."""
        try:
            return compare(self.plan._run_on_copies(trial.inputs, backend), outputs, Allowance()).ok
        except NO_VERDICT:
            raise
        except RegioncError:
            return False

    def steps(self, inputs: Mapping[str, Array], backend: str) -> Iterator[StepResult]:
        """Each tensor that holds a result, compared with its meaning. A step that fails to run is the last."""
        holds = self.reading.holds
        values = input_values(self.reading.graph, inputs)
        readers = Counter(result for segment in set(self.segments.values()) for result in segment.operands)
        run = self.stepper.run(inputs, backend)
        for number, step in enumerate(self.reading.program.steps):
            try:
                results = next(run)
                written = {name: self._shaped(name, results[name]) for name in step.writes if name in holds}
                if not written:
                    continue
                segment = self.segments[next(iter(written))]
                trial = Trial(segment.graph, segment.inputs(values))
            except NO_VERDICT:
                raise
            except RegioncError as error:
                yield StepResult(number, step.writes[0], Comparison(str(error)))
                return
            for name, actual in written.items():
                yield self._judged(number, name, actual, trial)
                if holds[name].is_whole:
                    values[holds[name].result] = restored(holds[name], actual, trial.expected[name])
            readers.subtract(segment.operands)
            values = {result: array for result, array in values.items() if readers[result]}

    def _shaped(self, name: str, array: Array) -> Array:
        """A tensor of the plan in its result's dtype, and in its shape if it is in flat order."""
        result, moves = self.reading.holds[name]
        is_flat = result.type.is_static and not moves
        return array.view(result.type.dtype).reshape(result.type.shape if is_flat else array.shape)

    def _judged(self, step: int, name: str, actual: Array, trial: Trial) -> StepResult:
        """`trial` has the step's nodes, on the operands that the step had."""
        is_edited = not self.reading.is_own
        held = self.reading.holds[name]

        def as_stored(results: Results) -> Results:
            return {name: arranged(held, results[name]).reshape(actual.shape) if held.moves else results[name]}

        expected = as_stored(trial.expected)[name]
        allowance = trial.allowance(name, is_foreign=is_edited, is_edited=is_edited)
        if allowance:
            radii = allowance.radii
            allowance = allowance._replace(radii=lambda: map(as_stored, radii()))
        return StepResult(step, name, compare({name: expected}, {name: actual}, allowance), expected, actual)

    def _by_step(self, trial: Trial, outputs: Results, backend: str) -> Outcome:
        overall = reduce(Errors.join, _errors(trial, outputs), Errors())
        within, sensitive = Errors(), []
        stepwise = {name: trial.inputs[name] for name in outputs if name in trial.inputs}
        for result in self.steps(trial.inputs, backend):
            name, comparison = result.tensor, result.comparison
            if result.actual is None or not comparison.ok:
                detail = comparison.detail if name in outputs else f"{comparison.detail}; outputs: {overall.size}"
                return Outcome(False, detail, outputs, is_near_miss=0 < comparison.errors.share < NEAR_MISS)
            within = within.join(comparison.errors)
            if comparison.errors.excused_share > _FEW_EXCUSED:
                sensitive.append(result.step)
            if name in outputs:
                stepwise[name] = result.actual
        together = compare(trial.expected | stepwise, outputs, Allowance())
        if not together.ok:
            return Outcome(False, f"the steps are right one by one, but not together: {together.detail}", outputs)
        is_in_steps = len(self.reading.program.steps) > 1 and within.largest
        detail = f"{overall}; step by step, {within}" if is_in_steps else str(overall)
        return Outcome(True, detail, outputs, tuple(sensitive))

    def _op_by_op(self, trial: Trial, outputs: Results, backend: str, by_step: Outcome) -> Outcome:
        """Where one step amplifies rounding, the plan with a step for each op can be judged in its place.

        That holds if both give the same outputs. They do, unless fusion changes the order of a sum.
        """
        if not (self._unfused and self._unfused.gives(outputs, trial, backend)):
            return by_step
        return self._unfused._by_step(trial, outputs, backend)._replace(sensitive=())

    def _as_a_whole(self, trial: Trial, outputs: Results, backend: str, by_step: Outcome) -> Outcome:
        """Someone's plan may take another route. Its outputs must then be right with next to nothing excused."""
        if by_step.is_near_miss:
            return by_step
        errors = _errors(trial, outputs)
        if all(each.excused_share <= _FEW_EXCUSED for each in errors):
            is_foreign = self.reading.edited is None
            allowances = {name: trial.allowance(name, is_foreign=is_foreign, is_edited=True) for name in outputs}
            if all(compare({name: trial.expected[name]}, outputs, allowed).ok for name, allowed in allowances.items()):
                return Outcome(True, str(reduce(Errors.join, errors)), outputs)
        if self.own and self.own.gives(outputs, trial, backend):
            outcome = self.own.run(trial, backend)
            if outcome.ok:
                return outcome
        if not by_step.ok:
            return by_step
        reason = f"step {by_step.sensitive[0]} is too sensitive to rounding to judge, and regionc's own plan differs"
        return Outcome(False, f"{reason}: {by_step.detail}", outputs)


def _errors(trial: Trial, outputs: Results) -> list[Errors]:
    return [measure({name: array}, outputs, trial.tolerances[name]) for name, array in trial.expected.items()]
