"""Steps that work in place. A tensor that `reuses` another takes over its memory, and the other is then gone.

A program means the same without those notes, as each step still covers its whole output. With them, the Regions that
would copy an element onto itself need not run.
"""

from collections.abc import Iterable, Mapping

import attrs

from regionc.ir.nest import Access, Nest
from regionc.ir.program import Program, aligned
from regionc.ir.steps import ExternStep, LoopStep, Step
from regionc.ir.terms import CheckedIndex
from regionc.regions.cover import are_disjoint

_FEW = 64
"""Reads and writes are compared in pairs only if there are at most so many of one or the other."""


def reads_in_step(nest: Nest[str], read: Access[str]) -> bool:
    """Whether each point reads just the address that it writes. The parts of a complex number are two points."""
    return read.address == nest.dst and not (read.indices or nest.tiled or nest.formula.takes_parts)


def is_safe_in_place(step: Step, old: str) -> bool:
    """Whether the step's result can lie where `old` does: no point reads an element that another one writes."""
    if old not in step.reads:
        return True
    if not isinstance(step, LoopStep) or any(old in nest.formula.buffers for nest in step.updates):
        return False
    reads = {
        read.footprint(nest.counts)
        for stage in step.stages
        for nest in stage.nests
        for read in nest.reads
        if read.buffer == old and not (stage.tiles is None and reads_in_step(nest, read))
    }
    writes = [nest.written for nest in step.without_kept(old).filling]
    if min(len(reads), len(writes)) > _FEW:
        return False
    return all(are_disjoint(read, write) for read in reads for write in writes)


def can_fail(nests: Iterable[Nest[str]]) -> bool:
    return any(isinstance(term, CheckedIndex) for nest in nests for term in nest.formula.terms)


def sets_flag(step: Step) -> bool:
    """Whether its kernels can find a bad value."""
    return step.extern.sets_flag if isinstance(step, ExternStep) else can_fail(step.nests)


def resolved(program: Program) -> Program:
    """What an executor runs: the tensors that share memory have one name, and no Region copies onto itself.

    Its steps may write a part of a tensor, and an input. So it is no longer a valid plan.
    """
    homes = program.homes
    if not homes:
        return program

    def in_place(step: Step) -> Step:
        if isinstance(step, LoopStep):
            step = step.without_kept(program.tensors[step.output].reuses)
        return renamed(step, homes)

    tensors = {name: attrs.evolve(b, reuses=None) for name, b in program.tensors.items() if name not in homes}
    outputs = tuple(name for name in program.outputs if name not in homes)
    return Program(program.inputs, outputs, tensors, tuple(map(in_place, program.steps)))


def unshared(program: Program) -> Program:
    """The same program with no step in place. Tensors that shared memory take turns in two new parts of the arena."""
    if not program.homes:
        return program
    tensors, top = dict(program.tensors), program.arena_bytes
    turns: dict[str, list[int]] = {}
    for name in (name for step in program.steps for name in step.writes):
        buffer, offset = tensors[name], tensors[name].arena
        if home := program.homes.get(name):
            if home not in turns:
                size, start = aligned(buffer.type.nbytes), aligned(top)
                turns[home], top = [start, start + size], start + 2 * size
            turns[home].reverse()
            offset = turns[home][0]
        tensors[name] = attrs.evolve(buffer, arena=offset, reuses=None)
    return attrs.evolve(program, tensors=tensors)


def renamed(step: Step, names: Mapping[str, str]) -> Step:
    """The same step on other tensors."""

    def new_name(name: str) -> str:
        return names.get(name, name)

    def changed(nest: Nest[str]) -> Nest[str]:
        return nest.computing(
            nest.formula.with_reads(lambda read: read._replace(buffer=new_name(read.buffer))), nest.ops
        )

    return step.with_names(new_name).with_nests(changed)
