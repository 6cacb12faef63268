"""Running a plan one step at a time, which shows its intermediates."""

from collections.abc import Iterator, Mapping

from regionc.api.plan import Plan
from regionc.graph.types import Array
from regionc.plan.program import Program, isolated, last_uses


def run_by_step(
    program: Program, inputs: Mapping[str, Array], backend: str
) -> Iterator[tuple[Plan, dict[str, Array], dict[str, Array]]]:
    """Each step as a plan of its own, with its operands and its results."""
    values, last = dict(inputs), last_uses(program.steps)
    for number, step in enumerate(program.steps):
        alone = Plan(isolated(step, program))
        operands = {name: values[name] for name in alone._program.inputs}
        results = alone.run(operands, backend=backend)
        yield alone, operands, results
        values |= results
        for name in (*operands, *results):
            if last[name] == number:
                del values[name]
