"""Looking inside the calls of a plan that regionc did not write.

A call holds many nodes. An error in one of them may be far below rounding by the time it reaches the call's results.
"""

from collections.abc import Iterator, Mapping

from regionc.ir.program import last_uses
from regionc.ir.steps import Step
from regionc.ir.types import Array
from regionc.verifier.compare import Allowance, compare
from regionc.verifier.report import Check
from regionc.verifier.stepwise import StepChecker
from regionc.verifier.trials import Trial


def check_given_calls(steps: StepChecker, trial: Trial, backend: str) -> Iterator[Check]:
    title, oracle = "the plan's calls against the model, node by node", trial.graph._call_oracle
    if steps.reading.is_own or oracle is None:
        return
    agreed = 0
    for number, step, operands in _calls(steps, trial.inputs, backend):
        for expectation in oracle(step.settings, operands):
            for answer in expectation.answers:
                expected = dict(zip(expectation.actual, answer, strict=True))
                comparison = compare(expected, expectation.actual, Allowance(is_foreign=True))
                if not comparison.ok:
                    blame = f"at fault: the given plan, whose step {number} computes this node otherwise"
                    op = f"first wrong op: {expectation.name} ({expectation.kind})"
                    yield Check(False, title, comparison.detail, [op, blame])
                    return
                agreed += 1
    if agreed:
        yield Check(True, title, f"{agreed} of {agreed} agree")


def _calls(
    steps: StepChecker, inputs: Mapping[str, Array], backend: str
) -> Iterator[tuple[int, Step, dict[str, Array]]]:
    """Each delegated step with its number, and its operands by the names that its model gives them."""
    program = steps.reading.program
    last = last_uses(program.steps)
    values = {name: buffer.data for name, buffer in program.tensors.items() if buffer.data is not None} | dict(inputs)
    for number, (step, results) in enumerate(zip(program.steps, steps.stepper.run(inputs, backend), strict=True)):
        if step.is_delegated:
            bound = (binding for binding in step.bindings if binding.tensor not in results)
            yield number, step, {name: values[tensor].reshape(shape) for name, tensor, shape in bound}
        values = {name: array for name, array in (values | results).items() if last.get(name, 0) > number}
