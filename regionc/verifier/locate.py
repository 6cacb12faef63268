"""Finding the first wrong step of a plan, and its first wrong element."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from regionc.ir.buffer import Buffer
from regionc.ir.program import Program
from regionc.ir.types import Array
from regionc.runtime.executable import Executable
from regionc.runtime.samples import address_rounds
from regionc.verifier.addresses import element
from regionc.verifier.compare import compare, index_of, show
from regionc.verifier.rasters import prove_rasters
from regionc.verifier.reading import Reading
from regionc.verifier.sources import meant_sources, writer_of
from regionc.verifier.stepwise import StepChecker, StepResult

_MAX_SOURCES = 6
"""How many of an element's sources are named, so that they fit on a line."""


class Finding(NamedTuple):
    """`part` is the Region or nest of the step, if it is known, and `ops` what the plan says of that."""

    step: int
    tensor: str
    text: str
    part: str = ""
    ops: tuple[str, ...] = ()


def first_wrong_step(checker: StepChecker, inputs: Mapping[str, Array], backend: str) -> Finding | None:
    """The first step that does not write the result that it should hold."""
    program = checker.reading.program
    suspect = prove_rasters(checker.reading).suspect
    wrong = _first_mismatch(checker, inputs, backend)
    if suspect and (wrong is None or min(suspect) <= wrong.step):
        first = suspect[min(suspect)]
        (name,) = program.steps[first.step].writes
        return _finding(program, first.step, name, first.address, _misplaced(first.expected, first.actual))
    return _miscomputed(checker.reading, wrong) if wrong else None


def first_misrun_step(checker: StepChecker, inputs: Mapping[str, Array], backend: str, right: str) -> Finding | None:
    """The first step that `backend` runs wrongly, in a plan that another executor runs `right`."""
    program = checker.reading.program
    wrong = _first_mismatch(checker, inputs, backend)
    if wrong is None:
        return None
    if wrong.actual is not None and program.steps[wrong.step].only_copies:
        finding = _miscopied(program, wrong.step, checker.stepper.executables[wrong.step], backend, right)
        if finding:
            return finding
    return _miscomputed(checker.reading, wrong)


def _first_mismatch(checker: StepChecker, inputs: Mapping[str, Array], backend: str) -> StepResult | None:
    return next((result for result in checker.steps(inputs, backend) if not result.comparison.ok), None)


def _miscopied(program: Program, number: int, alone: Executable, backend: str, right: str) -> Finding | None:
    """Run a raster step on inputs that spell their own addresses, to find an element that `backend` misplaces."""
    step = program.steps[number]
    (name,) = step.writes
    operands = {operand: program.tensors[operand] for operand in alone._program.inputs}
    for inputs in address_rounds(operands):
        address = compare(alone.run(inputs, backend=right), alone.run(inputs, backend=backend)).address
        if address is not None:
            (expected,) = writer_of(program, step, address).sources
            actual = _taken_from(alone, operands, name, address, backend)
            return _finding(program, number, name, address, _misplaced(expected, actual))
    return None


def _taken_from(alone: Executable, operands: Mapping[str, Buffer], output: str, address: int, backend: str) -> str:
    """The element of an operand that has the same bytes as one of the output, in every round of addresses."""
    matches = {name: np.ones(buffer.type.size, bool) for name, buffer in operands.items()}
    for inputs in address_rounds(operands):
        written = alone.run(inputs, backend=backend)[output].reshape(-1)
        got = _bytes_of(written[address : address + 1])
        for name, array in inputs.items():
            matches[name] &= (_bytes_of(array) == got).all(axis=1)
    for name, is_match in matches.items():
        if is_match.any():
            return f"{name}{index_of(int(is_match.argmax()), operands[name].type.shape)}"
    return "no element of an operand"


def _bytes_of(array: Array) -> Array:
    """A row for each element."""
    return np.frombuffer(array.tobytes(), np.uint8).reshape(-1, array.itemsize)


def _misplaced(expected: str, actual: str) -> str:
    return f"should come from {expected}, but comes from {actual}"


def _miscomputed(reading: Reading, wrong: StepResult) -> Finding:
    program, name, address = reading.program, wrong.tensor, wrong.comparison.address
    step, wanted, got = program.steps[wrong.step], wrong.expected, wrong.actual
    if address is None or wanted is None or got is None or not program.tensors[name].type.is_static:
        return Finding(wrong.step, name, wrong.comparison.detail)
    text = f"should be {show(wanted, address)}, but is {show(got.view(wanted.dtype), address)}"
    actual = writer_of(program, step, address).sources
    expected = meant_sources(reading, step, name, address) if name in reading.holds else []
    if set(expected) - set(actual):
        text += f"; it {_misplaced(_listed(expected), _listed(actual) or 'constants')}"
    elif actual:
        text += f"; it comes from {_listed(actual)}"
    return _finding(program, wrong.step, name, address, text)


def _listed(sources: list[str]) -> str:
    if len(sources) > _MAX_SOURCES:
        sources = [*sources[:_MAX_SOURCES], f"{len(sources) - _MAX_SOURCES} more"]
    return " and ".join(sources)


def _finding(program: Program, number: int, name: str, address: int, text: str) -> Finding:
    writer = writer_of(program, program.steps[number], address)
    return Finding(number, name, f"{element(name, program.tensors[name], address)} {text}", writer.title, writer.ops)
