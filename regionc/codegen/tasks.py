"""A program's steps as phases of tasks: what to run, on which bytes, before any code exists."""

from math import gcd, prod
from typing import NamedTuple, TypeAlias

import numpy as np

from regionc.codegen.cpu.compute import computing
from regionc.codegen.cpu.copies import specialised
from regionc.codegen.cpu.families import Family, shared
from regionc.codegen.cpu.scatter import Scatter, scattering
from regionc.codegen.extern import Compiled, ExternKernel
from regionc.codegen.form.kernel import Kernel
from regionc.codegen.patterns import Pattern, copies_of
from regionc.codegen.products.kernel import multiplying
from regionc.codegen.products.microkernel import Microkernel, Multiplication
from regionc.codegen.routines import FLAG, Pointer, Routine, routines_of
from regionc.ir.nest import Nest
from regionc.ir.program import Program
from regionc.ir.scatter import RowUpdate
from regionc.ir.steps import ExternStep, LoopStep, Step, Tensors, bound_types
from regionc.ir.target import Target
from regionc.regions.box import Affine

Recipe: TypeAlias = Pattern | Routine | Scatter | Multiplication | ExternKernel
"""All that a kernel is generated from."""
Compilable: TypeAlias = Recipe | Family | Microkernel
"""That, or what the recipes that share a kernel have in common."""


class Task(NamedTuple):
    recipe: Recipe
    pointers: tuple[Pointer, ...]
    nbytes: int
    """The work, as the bytes that a copy would move in the same time."""
    start: float = 0.0
    end: float = 1.0
    """The part of the output that it writes, as fractions of it."""
    tiles: int | None = None
    """If its phase runs tile by tile, how many there are. The tasks of one tile then run in order, on one thread."""


def is_native(step: Step) -> bool:
    """Whether it has phases."""
    return isinstance(step, LoopStep) or (isinstance(step, ExternStep) and isinstance(step.extern, Compiled))


def phases_of(step: Step, program: Program, target: Target) -> list[list[Task]] | None:
    """The tasks of a phase may run in any order. There are none for a step that only Python can run."""
    match step:
        case LoopStep():
            return [filling(step, program.tensors, target), *updating(step, program)]
        case ExternStep(extern=Compiled() as extern):
            if not any(program.tensors[name].type.size for name in step.writes):
                return [[]]
            recipe = ExternKernel(extern, tuple(bound_types(step.inputs, program.tensors).values()))
            names = [binding.tensor for binding in (*step.outputs, *step.inputs)]
            effort = 4 * sum(program.tensors[name].type.nbytes for name in names)
            flags = [FLAG] if step.extern.sets_flag else []
            return [[Task(recipe, (*map(Pointer, names), *flags), effort)]]
    return None


def updating(step: LoopStep, program: Program) -> list[list[Task]]:
    """A phase for each of its updates."""
    return [[_updating(step.output, nest, step.output in program.inputs)] for nest in step.updates if nest.box.volume]


def filling(step: LoopStep, tensors: Tensors, target: Target, *, varies: bool = False) -> list[Task]:
    output = tensors[step.output]
    itemsize = output.type.dtype.itemsize
    written = itemsize * sum(prod(nest.counts[: nest.reduced_axes.start]) for nest in step.filling)
    read = sum(min(tensors[name].type.nbytes, written) for name in step.reads)
    # The lines that a step reads are in the cache already.
    streamed = target.vectors.streams and written + read >= target.stream_from and step.output not in step.reads
    # Threads share out the output, unless only a part of it is written.
    whole = output.extent_bytes if written == output.type.nbytes else 0
    tasks = []
    for pattern, pointers in copies_of(step.output, step.regions, itemsize, streamed):
        start = pointers[0].offset
        end = start + pattern.word * (Affine(0, pattern.dst_strides).bounds(pattern.counts)[1] + 1)
        task = Task(pattern, pointers, pattern.nbytes)
        tasks.append(task._replace(start=start / whole, end=end / whole) if whole else task)
    for routine, names in routines_of(step, tensors, varies=varies):
        tasks.append(Task(routine._replace(streamed=streamed), (*map(Pointer, names), FLAG), routine.effort))
    return tasks


def _updating(output: str, nest: Nest[str], is_input: bool) -> Task:
    update = RowUpdate.of(nest)
    dtype = np.dtype(f"u{gcd(update.dtype.itemsize, 8)}") if update.combine == "set" else update.dtype
    width = update.width * update.dtype.itemsize // dtype.itemsize
    scatter = Scatter(dtype, update.output_rows, update.length, width, update.combine, checks_first=is_input)
    return Task(scatter, (Pointer(output), Pointer(update.rows), Pointer(update.updates), FLAG), 0)


def generate(recipe: Compilable, target: Target) -> tuple[Kernel, int]:
    """A processor's kernel and its number of units. Those of a shared one come with its settings."""
    match recipe:
        case Family():
            return shared(recipe, target), 0
        case Microkernel():
            return multiplying(recipe, target), 0
        case Pattern():
            return specialised(recipe, target)
        case Routine():
            return computing(recipe, target)
        case Scatter():
            return scattering(recipe, target)
        case Multiplication():
            return multiplying(recipe.microkernel, target), recipe.units
    return recipe.extern.kernel(recipe.operands, target)
