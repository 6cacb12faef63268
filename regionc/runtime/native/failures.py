"""Bad indices. A kernel only sets a flag and goes on, so the flag is read before anything reaches an input."""

from collections.abc import Iterator, Sequence
from typing import NoReturn

from regionc.errors import RangeError
from regionc.ir.program import Program
from regionc.ir.reuse import sets_flag
from regionc.ir.steps import Step
from regionc.ir.terms import CheckedIndex
from regionc.ir.types import Array
from regionc.runtime.numpy.executor import raise_bad_index


def stretches(program: Program) -> Iterator[range]:
    """The numbers of the steps that may run before the flag is read."""
    inputs, start, may_have_failed = set(program.inputs), 0, False
    if any(not inputs.isdisjoint(step.writes) for step in program.steps):
        for number, step in enumerate(program.steps):
            if may_have_failed and not inputs.isdisjoint(step.writes):
                yield range(start, number)
                start, may_have_failed = number, False
            may_have_failed = may_have_failed or sets_flag(step)
    yield range(start, len(program.steps))


def raise_failure(program: Program, stretch: range, arrays: list[Array], threads: int) -> NoReturn:
    """The run is repeated to find the index, unless it has changed an input."""
    failing = [number for number in stretch if sets_flag(program.steps[number])]
    *earlier, last = program.steps[: failing[-1] + 1]
    # A scatter checks its rows before it writes.
    done = earlier if all(nest.update for nest in last.nests) else [*earlier, last]
    if not _change_inputs(done, program):
        raise_bad_index(program, arrays, threads)
    terms = (term for number in failing for nest in program.steps[number].nests for term in nest.formula.terms)
    nodes = dict.fromkeys(term.node for term in terms if isinstance(term, CheckedIndex))
    nodes |= {op: None for number in failing if not program.steps[number].nests for op in program.steps[number].ops}
    raise RangeError(f"{' or '.join(nodes)}: an index is out of range; earlier writes to arguments have been made")


def _change_inputs(steps: Sequence[Step], program: Program) -> bool:
    return any(name in program.inputs for step in steps for name in step.writes)
