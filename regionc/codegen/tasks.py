"""A program's steps as phases of tasks: what to run, on which bytes, before any code exists."""

from collections.abc import Iterable
from math import gcd
from typing import NamedTuple, TypeAlias

import numpy as np

from regionc.codegen.cpu.compute import Scatter, computing, scattering
from regionc.codegen.cpu.copies import specialised
from regionc.codegen.extern import Compiled, ExternKernel
from regionc.codegen.form.kernel import Kernel
from regionc.codegen.patterns import Pattern, copies_of
from regionc.codegen.routines import Routine, routines_of
from regionc.ir.nest import Nest
from regionc.ir.program import Program
from regionc.ir.scatter import RowUpdate
from regionc.ir.steps import ExternStep, LoopStep, Step, Tensors, bound_types
from regionc.ir.target import Vectors
from regionc.regions.box import Affine

Recipe: TypeAlias = Pattern | Routine | Scatter | ExternKernel
"""All that a kernel is generated from."""

STREAM_FROM = 28 << 20
"""A step that reads and writes this many bytes overflows the cache, so its result may as well pass the cache by."""

FLAG = None
"""Stands for the word that a kernel sets when an index is out of range."""


class Task(NamedTuple):
    recipe: Recipe
    pointers: tuple[tuple[str | None, int], ...]
    """For each of the kernel's pointers, a tensor and a byte offset."""
    nbytes: int
    """The work, as the bytes that a copy would move in the same time."""
    start: float = 0.0
    end: float = 1.0
    """The part of the output that it writes, as fractions of it."""


def phases_of(step: Step, program: Program) -> list[list[Task]] | None:
    """The tasks of a phase may run in any order. There are none for a step that only Python can run."""
    match step:
        case LoopStep():
            updates = [nest for nest in step.updates if nest.box.volume]
            return [_filling(step, program.tensors), *([_updating(step.output, nest)] for nest in updates)]
        case ExternStep(extern=Compiled() as extern):
            recipe = ExternKernel(extern, tuple(bound_types(step.inputs, program.tensors).values()))
            names = [binding.tensor for binding in (*step.outputs, *step.inputs)]
            effort = 4 * sum(program.tensors[name].type.nbytes for name in names)
            return [[Task(recipe, _starts(names), effort)]]
    return None


def _starts(names: Iterable[str | None]) -> tuple[tuple[str | None, int], ...]:
    return tuple((name, 0) for name in names)


def _filling(step: LoopStep, tensors: Tensors) -> list[Task]:
    output = tensors[step.output].type
    read = sum(min(tensors[name].type.nbytes, output.nbytes) for name in step.reads)
    streamed = output.nbytes + read >= STREAM_FROM
    tasks = []
    for pattern, pointers in copies_of(step.output, step.regions, output.dtype.itemsize):
        start = pointers[0][1]
        end = start + pattern.word * (Affine(0, pattern.dst_strides).bounds(pattern.counts)[1] + 1)
        recipe = pattern._replace(streamed=streamed)
        tasks.append(Task(recipe, pointers, pattern.nbytes, start / output.nbytes, end / output.nbytes))
    for routine, names in routines_of(step, tensors):
        tasks.append(Task(routine._replace(streamed=streamed), _starts([*names, FLAG]), routine.effort))
    return tasks


def _updating(output: str, nest: Nest[str]) -> Task:
    update = RowUpdate.of(nest)
    dtype = np.dtype(f"u{gcd(update.dtype.itemsize, 8)}") if update.combine == "set" else update.dtype
    width = update.width * update.dtype.itemsize // dtype.itemsize
    scatter = Scatter(dtype, update.output_rows, update.length, width, update.combine)
    return Task(scatter, _starts([output, update.rows, update.updates, FLAG]), 0)


def generate(recipe: Recipe, vectors: Vectors) -> tuple[Kernel, int]:
    """A processor's kernel and its number of units."""
    if isinstance(recipe, Pattern):
        return specialised(recipe, vectors)
    if isinstance(recipe, ExternKernel):
        return recipe.extern.kernel(recipe.operands, vectors)
    return computing(recipe, vectors) if isinstance(recipe, Routine) else scattering(recipe, vectors)
