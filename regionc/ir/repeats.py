"""Steps that do the same work for each index of a named axis, such as each box of a frame.

A kernel for one index has every other number as a constant, which a gather gains much from, and serves any count.
"""

from collections.abc import Mapping
from typing import NamedTuple

import attrs

from regionc.ir.buffer import Buffer
from regionc.ir.nest import Nest, are_named
from regionc.ir.program import Program
from regionc.ir.steps import LoopStep, Step
from regionc.ir.terms import CheckedIndex
from regionc.regions.extent import Sizes, evaluated, is_named

_LEAST_POINTS, _LEAST_TERMS = 16, 24
"""A gather is worth a call for each index if that fills a vector, and its formula does much more than look up."""
_MOST_TIMES = 1 << 12
"""Each is a call that has to be laid out."""


class Repeat(NamedTuple):
    """A step's work for one index, on those `tensors`, to be done so many `times`."""

    step: LoopStep
    tensors: Mapping[str, Buffer]
    strides: Mapping[str, int]
    """How many bytes further on each tensor lies for the next index."""
    times: int


def repeats_of(program: Program) -> dict[str, Repeat]:
    """By output. There are none unless one of them gathers, and then also those that lead up to it."""
    steps = (step for step in program.steps if _only_computes(step) and not program.homes)
    repeats = {repeat.step.output: repeat for step in steps if (repeat := _repeat(step, program))}
    gathering = [repeat for repeat in repeats.values() if is_named(repeat.times) and _gathers(repeat.step)]
    chosen = {repeat.step.output for repeat in gathering}
    for name, repeat in reversed(repeats.items()):
        if name in chosen:
            chosen.update(repeat.step.reads)
    return {name: repeat for name, repeat in repeats.items() if name in chosen}


def repeats_at(repeats: Mapping[str, Repeat], sizes: Sizes) -> dict[str, Repeat]:
    sized = ((name, repeat._replace(times=evaluated(repeat.times, sizes))) for name, repeat in repeats.items())
    return {name: repeat for name, repeat in sized if 0 < repeat.times <= _MOST_TIMES}


def _only_computes(step: Step) -> bool:
    is_plain = isinstance(step, LoopStep) and bool(step.fill) and not (step.tiled or step.updates)
    return is_plain and not any(nest.formula.contraction or nest.is_region for nest in step.nests)


def _gathers(step: LoopStep) -> bool:
    nests = (nest for nest in step.fill if any(map(nest.gathers, nest.formula.reads)))
    return any(nest.box.volume >= _LEAST_POINTS and len(nest.formula.terms) >= _LEAST_TERMS for nest in nests)


def _repeat(step: Step, program: Program) -> Repeat | None:
    """None unless all that is named in it is the count of its outermost loop. With nothing named, it is done once."""
    assert isinstance(step, LoopStep)
    tensors = {name: program.tensors[name] for name in (step.output, *step.reads)}
    if not any(buffer.type.is_named for buffer in tensors.values()):
        return Repeat(step, tensors, dict.fromkeys(tensors, 0), 1) if _is_fixed(step.fill) else None
    times = step.fill[0].counts[:1]
    if any(nest.counts[:1] != times or not nest.parallel_axes for nest in step.fill) or not is_named(times[0]):
        return None
    accesses = [access for nest in step.fill for access in (nest.write(step.output), *nest.reads)]
    strides = {access.buffer: access.address.strides[0] for access in accesses}
    if any(access.address.strides[0] != strides[access.buffer] for access in accesses):
        return None
    for name, buffer in tensors.items():
        stride = strides[name]
        is_shared_out = not is_named(stride) and buffer.extent == times[0] * stride
        if is_shared_out and buffer.ramp is None:
            tensors[name] = Buffer(buffer.type.with_shape([stride]))
        elif stride or buffer.type.is_named or buffer.ramp is not None:
            return None
    once = attrs.evolve(step, fill=tuple(map(_first_turn, step.fill)))
    in_bytes = {name: stride * tensors[name].type.dtype.itemsize for name, stride in strides.items()}
    return Repeat(once, tensors, in_bytes, times[0]) if _is_fixed(once.fill) else None


def _first_turn(nest: Nest[str]) -> Nest[str]:
    return nest.over(nest.box.only_axes(range(1, len(nest.counts))))


def _is_fixed(nests: tuple[Nest[str], ...]) -> bool:
    checks = (term for nest in nests for term in nest.formula.terms if isinstance(term, CheckedIndex))
    return not (are_named(nests) or any(is_named(check.extent) for check in checks))
