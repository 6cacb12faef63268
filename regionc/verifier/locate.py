"""Finding the first wrong step of a plan, and its first wrong element."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from regionc.api import Plan
from regionc.ir.program import Program
from regionc.ir.types import Array
from regionc.runtime.samples import address_rounds
from regionc.verifier.addresses import element
from regionc.verifier.compare import compare, index_of, show
from regionc.verifier.rasters import prove_rasters
from regionc.verifier.reading import Reading
from regionc.verifier.sources import meant_sources, writer_of
from regionc.verifier.stepwise import StepChecker, StepResult

_MAX_SOURCES = 6


class Finding(NamedTuple):
    """`part` is the Region or nest of the step, if it is known, and `ops` what the plan says of that."""

    step: int
    tensor: str
    text: str
    part: str = ""
    ops: tuple[str, ...] = ()


def first_wrong_step(checker: StepChecker, inputs: Mapping[str, Array], backend: str) -> Finding | None:
    """The first step that does not write the result that it should hold."""
    program, suspect = checker.reading.program, prove_rasters(checker.reading).suspect
    wrong = next((result for result in checker.steps(inputs, backend) if not result.comparison.ok), None)
    if suspect and (wrong is None or min(suspect) <= wrong.step):
        number, address, expected, actual = suspect[min(suspect)]
        return _finding(program, number, program.steps[number].writes[0], address, _misplaced(expected, actual))
    return wrong and _miscomputed(checker.reading, wrong)


def first_misrun_step(checker: StepChecker, inputs: Mapping[str, Array], backend: str, right: str) -> Finding | None:
    """The first step that `backend` runs wrongly, in a plan that another executor runs `right`."""
    program = checker.reading.program
    wrong = next((result for result in checker.steps(inputs, backend) if not result.comparison.ok), None)
    if wrong and wrong.actual is not None and program.steps[wrong.step].only_copies:
        finding = _miscopied(program, wrong.step, checker.stepper.plans[wrong.step], backend, right)
        if finding:
            return finding
    return wrong and _miscomputed(checker.reading, wrong)


def _miscopied(program: Program, number: int, alone: Plan, backend: str, right: str) -> Finding | None:
    """Run a raster step on address digits. Those of a wrong element spell where the executor took it from."""
    (name,) = program.steps[number].writes
    origins = {origin: program.tensors[origin] for origin in alone._program.inputs}
    runs = (compare(alone.run(d, backend=right), alone.run(d, backend=backend)) for d in address_rounds(origins))
    address = next((comparison.address for comparison in runs if not comparison.ok), None)
    if address is None:
        return None
    fits = {origin: np.ones(buffer.type.size, bool) for origin, buffer in origins.items()}
    for digits in address_rounds(origins):
        got = np.frombuffer(alone.run(digits, backend=backend)[name].reshape(-1)[address : address + 1], np.uint8)
        for origin, array in digits.items():
            fits[origin] &= (np.frombuffer(array.tobytes(), np.uint8).reshape(-1, len(got)) == got).all(1)
    found = (
        f"{origin}{index_of(int(f.argmax()), origins[origin].type.shape)}" for origin, f in fits.items() if f.any()
    )
    _, _, (expected,) = writer_of(program, program.steps[number], address)
    return _finding(program, number, name, address, _misplaced(expected, next(found, "no element of an operand")))


def _misplaced(expected: str, actual: str) -> str:
    return f"should come from {expected}, but comes from {actual}"


def _miscomputed(reading: Reading, wrong: StepResult) -> Finding:
    number, name, comparison, wanted, got = wrong
    program, step, address = reading.program, reading.program.steps[number], comparison.address
    if address is None or wanted is None or got is None or not program.tensors[name].type.is_static:
        return Finding(number, name, comparison.detail)
    text = f"should be {show(wanted, address)}, but is {show(got.view(wanted.dtype), address)}"
    actual = writer_of(program, step, address).sources
    expected = meant_sources(reading, step, name, address) if name in reading.holds else []
    if set(expected) - set(actual):
        text += f"; it {_misplaced(_listed(expected), _listed(actual) or 'constants')}"
    elif actual:
        text += f"; it comes from {_listed(actual)}"
    return _finding(program, number, name, address, text)


def _listed(sources: list[str]) -> str:
    more = len(sources) - _MAX_SOURCES
    return " and ".join([*sources[:_MAX_SOURCES], *[f"{more} more"] * (more > 0)])


def _finding(program: Program, number: int, name: str, address: int, text: str) -> Finding:
    part, ops, _ = writer_of(program, program.steps[number], address)
    return Finding(number, name, f"{element(name, program.tensors[name], address)} {text}", part, ops)
