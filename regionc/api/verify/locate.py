"""Finding the first wrong step of a plan, and its first wrong element."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from regionc.api.plan import Plan
from regionc.api.samples import address_rounds
from regionc.api.verify.addresses import element
from regionc.api.verify.compare import Comparison, compare, index_of, show
from regionc.api.verify.excerpts import with_outputs
from regionc.api.verify.rasters import prove_rasters
from regionc.api.verify.reading import Reading
from regionc.api.verify.sources import meant_sources, writer_of
from regionc.api.verify.stepping import run_by_step
from regionc.api.verify.trials import NO_VERDICT, Trial
from regionc.errors import RegioncError
from regionc.graph.types import Array
from regionc.plan.program import Program
from regionc.plan.steps import RasterStep

_MAX_SOURCES = 6


class Finding(NamedTuple):
    """`part` is the Region or nest of the step, if it is known, and `ops` what the plan says of that."""

    step: int
    tensor: str
    text: str
    part: str = ""
    ops: tuple[str, ...] = ()


def first_wrong_step(reading: Reading, inputs: Mapping[str, Array], backend: str) -> Finding | None:
    """The first step that does not write the result that it should hold."""
    program = reading.program
    suspect = prove_rasters(reading).suspect
    trial = Trial(with_outputs(reading.graph, reading.holds), inputs)
    steps = run_by_step(program, inputs, backend)
    for number, step in enumerate(program.steps):
        if number in suspect:
            _, address, expected, actual = suspect[number]
            return _finding(program, number, step.writes[0], address, _misplaced(expected, actual))
        try:
            _, _, results = next(steps)
        except NO_VERDICT:
            raise
        except RegioncError as error:
            return Finding(number, step.writes[0], str(error))
        for name in filter(reading.holds.__contains__, step.writes):
            wanted = trial.expected[name]
            got = results[name].reshape(wanted.shape) if reading.holds[name].type.is_static else results[name]
            if not (comparison := trial.compare({name: got}, {name: wanted})).ok:
                return _miscomputed(reading, number, comparison, wanted, got)
    return None


def first_misrun_step(reading: Reading, inputs: Mapping[str, Array], backend: str, right: str) -> Finding | None:
    """The first step that `backend` runs otherwise than the executor that is `right`, on the same operands."""
    for number, (alone, operands, expected) in enumerate(run_by_step(reading.program, inputs, right)):
        step = reading.program.steps[number]
        try:
            if isinstance(step, RasterStep) and (finding := _miscopied(reading.program, number, alone, backend, right)):
                return finding
            actual = alone.run(operands, backend=backend)
        except NO_VERDICT:
            raise
        except RegioncError as error:
            return Finding(number, step.writes[0], str(error))
        if not (comparison := compare(expected, actual, list)).ok:
            return _miscomputed(reading, number, comparison, expected[comparison.name], actual[comparison.name])
    return None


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


def _miscomputed(reading: Reading, number: int, comparison: Comparison, wanted: Array, got: Array) -> Finding:
    program, step, name, address = reading.program, reading.program.steps[number], comparison.name, comparison.address
    if address is None or not program.tensors[name].type.is_static:
        return Finding(number, name, comparison.detail)
    text = f"should be {show(wanted, address)}, but is {show(got.view(wanted.dtype), address)}"
    actual = writer_of(program, step, address)[2]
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
