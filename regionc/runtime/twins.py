"""Twins: steps that do the same work on other tensors, as the layers of a model do."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from regionc.codegen.interning import first_equal
from regionc.codegen.routines import highest_index
from regionc.ir.formula import Formula
from regionc.ir.program import Program
from regionc.ir.steps import LoopStep, Step
from regionc.ir.terms import CheckedIndex, Read


class Twin(NamedTuple):
    """A step does what the step with the number `first` does, if that is given other `names`, and keeps its scratch."""

    first: int
    names: Mapping[str, str]


class StandIns(NamedTuple):
    """For a program in which the first of each set of twins stands in for the others."""

    names: Sequence[Mapping[str, str]]
    """For each step, what its tensors stand for."""
    spelled_out: Callable[[], Program]
    """The program that is meant."""


def twins_of(program: Program) -> list[Twin]:
    """One for each step. Those of a program with named axes are twins at every size."""
    firsts: dict[Hashable, tuple[int, list[str]]] = {}
    twins = []
    for number, step in enumerate(program.steps):
        key, names = nameless(step, program) if isinstance(step, LoopStep) else (number, [])
        first, theirs = firsts.setdefault(key, (number, names))
        pairs = zip(theirs, names, strict=True)
        twins.append(Twin(first, {old: new for old, new in pairs if old != new and not program.tensors[old].scratch}))
    return twins


def nameless(step: Step, program: Program) -> tuple[Hashable, list[str]]:
    """All that decides a step's work but for where its tensors lie, and the names of those."""
    numbers: dict[str, int] = {}
    parts: list[Hashable] = [step.settings]
    checks = False
    for output, nests, tiles in step.stages:
        parts += numbers.setdefault(output, len(numbers)), tiles, len(nests)
        for box, formula, _, reduced, tiled, update in nests:
            shape = _shape_of(formula)
            checks |= shape.checks
            parts += shape.formula, box, reduced, tiled, update and (update, output in program.inputs)
            parts += [numbers.setdefault(name, len(numbers)) for name in formula.buffers]
    for role, name, bound in step.bindings:
        parts += role, bound, numbers.setdefault(name, len(numbers))
    for name in numbers:
        buffer = program.tensors[name]
        parts += buffer.type.shape, buffer.type.dtype, buffer.layout, buffer.ramp, buffer.data is None
        parts += buffer.scratch, checks and highest_index(buffer)
    return tuple(parts), list(numbers)


class _Shape(NamedTuple):
    """A formula without any name, and whether it has indices to check."""

    formula: Formula[int]
    checks: bool


@lru_cache(maxsize=4096)
def _shape_of(formula: Formula[str]) -> _Shape:
    numbers = {name: number for number, name in enumerate(formula.buffers)}
    nameless = formula.with_reads(lambda read: Read(read.dtype, numbers[read.buffer], read.slot, read.indices))
    return _Shape(first_equal(nameless.blaming("")), any(isinstance(term, CheckedIndex) for term in formula.terms))
