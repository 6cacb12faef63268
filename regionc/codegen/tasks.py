"""A program's steps as phases of tasks: what to run, on which bytes, before any code exists."""

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple, TypeAlias

import numpy as np

from regionc.codegen.cpu.compute import Scatter, computing, scattering
from regionc.codegen.cpu.copies import specialised
from regionc.codegen.form.kernel import Kernel
from regionc.codegen.patterns import Pattern, copies_of
from regionc.codegen.routines import Routine, routines_of
from regionc.externs.drawing import Irregular, irregular
from regionc.ir.program import Program
from regionc.ir.steps import ComputeStep, KernelStep, RasterStep, ScatterStep
from regionc.ir.target import Vectors
from regionc.regions.box import Affine

Recipe: TypeAlias = Pattern | Routine | Scatter | Irregular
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


def phases_of(step: RasterStep | ComputeStep | ScatterStep | KernelStep, program: Program) -> Iterator[list[Task]]:
    """The tasks of a phase may run in any order."""
    if isinstance(step, KernelStep):
        names = [binding.tensor for binding in (*step.outputs, *step.inputs)]
        effort = 4 * sum(program.tensors[name].type.nbytes for name in names)
        yield [
            Task(Irregular(step.algorithm, step.inputs[0].shape, step.parameters), tuple((n, 0) for n in names), effort)
        ]
        return
    output = program.tensors[step.output].type
    streamed = (
        output.nbytes + sum(min(program.tensors[n].type.nbytes, output.nbytes) for n in step.reads) >= STREAM_FROM
    )
    tasks = []
    for pattern, pointers in copies_of(step.output, step.regions, output.dtype.itemsize):
        start = pointers[0][1]
        end = start + pattern.word * (Affine(0, pattern.dst_strides).bounds(pattern.counts)[1] + 1)
        recipe = pattern._replace(streamed=streamed)
        tasks.append(Task(recipe, pointers, pattern.nbytes, start / output.nbytes, end / output.nbytes))
    if isinstance(step, ComputeStep):
        for routine, names in routines_of(step, program.tensors):
            tasks.append(
                Task(routine._replace(streamed=streamed), tuple((name, 0) for name in (*names, FLAG)), routine.effort)
            )
    yield tasks

    if isinstance(step, ScatterStep) and (updates := program.tensors[step.rows].extent):
        dtype = np.dtype(f"u{gcd(output.dtype.itemsize, 8)}") if step.reduction == "none" else output.dtype
        width = step.width * output.dtype.itemsize // dtype.itemsize
        scatter = Scatter(dtype, output.size // step.width, updates, width, step.reduction)
        yield [Task(scatter, tuple((name, 0) for name in (step.output, step.rows, step.updates, FLAG)), 0)]


def generate(recipe: Recipe, vectors: Vectors) -> tuple[Kernel, int]:
    """A processor's kernel and its number of units."""
    if isinstance(recipe, Pattern):
        return specialised(recipe, vectors)
    if isinstance(recipe, Irregular):
        return irregular(recipe, vectors)
    return computing(recipe, vectors) if isinstance(recipe, Routine) else scattering(recipe, vectors)
