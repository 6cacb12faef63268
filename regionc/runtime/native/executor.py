"""Compiles a program's kernels, lays its tasks out as jobs, and runs them."""

import weakref
from collections import Counter
from collections.abc import Iterator
from typing import cast

import numpy as np

from regionc.codegen.cpu.copies import general_settings
from regionc.codegen.llvm.machine import Code, Machine, host, host_target
from regionc.codegen.llvm.render import render
from regionc.codegen.patterns import Pattern
from regionc.codegen.routines import Pointer
from regionc.codegen.tasks import Recipe, Task, generate, phases_of
from regionc.ir.program import ALIGNMENT, Program
from regionc.ir.steps import ExternStep
from regionc.ir.target import Target
from regionc.ir.types import Array
from regionc.runtime.externs import ExternRunner
from regionc.runtime.frame import Frame
from regionc.runtime.memory import borrow_arena, release_arenas, return_arena
from regionc.runtime.native.job import Job, KernelCall, Phase
from regionc.runtime.native.pool import pool
from regionc.runtime.numpy.executor import raise_bad_index

SPECIALISE_BYTES = 4096
"""A pattern that moves less than this in all is left to the general kernel, which needs no compilation."""
MAX_PATTERNS = 192
"""Only this many patterns, the heaviest, are specialised, which bounds the time to compile a plan."""
_LARGE_ARENA_BYTES = 1 << 20
"""Such an arena does not outlive the plan that needed it."""
_NO_ARENA = np.empty(0, np.uint8)


def _segments(program: Program, target: Target) -> Iterator[list[list[Task]] | ExternRunner]:
    """The phases of each run of steps that one native call can do, and between them the steps that need Python."""
    pending: list[list[Task]] = []
    for step in program.steps:
        if (phases := phases_of(step, program, target)) is not None:
            pending += phases
            continue
        if pending:
            yield pending
            pending = []
        yield ExternRunner(cast(ExternStep, step))
    if pending:
        yield pending


class NativeExecutor:
    """Its arena holds the plan's intermediates, then a line for the flag, then each thread's scratch."""

    def __init__(self, program: Program, machine: Machine | None = None, target: Target | None = None) -> None:
        machine = machine or host()
        self._target = target or host_target(machine)
        self._program = program
        self._slots = program.slots
        self._pool = pool()
        self._flag = -(-program.arena_bytes // ALIGNMENT) * ALIGNMENT

        segments = list(_segments(program, self._target))
        phases = (phase for segment in segments if isinstance(segment, list) for phase in segment)
        self._compile([task for phase in phases for task in phase], machine)
        self._segments = [self._job(each) if isinstance(each, list) else each for each in segments]
        self._width = max((segment.width for segment in self._segments if isinstance(segment, Job)), default=1)
        # Plain copies that need no intermediate are the calls in which microseconds show.
        only_copies = all(step.only_copies for step in program.steps)
        is_simple = only_copies and self._segments and not (program.arena_bytes or self._scratch_bytes)
        self._only_job = self._segments[0] if is_simple else None
        if program.arena_bytes + self._scratch_bytes >= _LARGE_ARENA_BYTES:
            weakref.finalize(self, release_arenas)

    def __call__(self, arrays: list[Array], threads: int) -> None:
        if isinstance(self._only_job, Job):
            self._pool.run(self._only_job, [_NO_ARENA, *arrays], threads)
            return
        arena = borrow_arena(self._flag + ALIGNMENT + min(threads, self._width) * self._scratch_bytes)
        arena[self._flag] = 0
        for segment in self._segments:
            if isinstance(segment, ExternRunner):
                segment(Frame(self._program, self._slots, arrays, arena), threads)
                continue
            self._pool.run(segment, [arena, *arrays], threads)
            if arena[self._flag]:
                raise_bad_index(self._program, arrays, threads)
        return_arena(arena)

    def _compile(self, tasks: list[Task], machine: Machine) -> None:
        weights: Counter[Recipe] = Counter()
        for task in tasks:
            if isinstance(task.recipe, Pattern):
                weights[task.recipe] += task.nbytes
        recipes = [pattern for pattern, nbytes in weights.most_common(MAX_PATTERNS) if nbytes >= SPECIALISE_BYTES]
        recipes += dict.fromkeys(task.recipe for task in tasks if not isinstance(task.recipe, Pattern))
        generated = [generate(recipe, self._target) for recipe in recipes]
        self._scratch_bytes = max((sum(kernel.scratch) for kernel, _ in generated), default=0)
        self._kernels: dict[Recipe, tuple[int, int]] = {}
        if generated:
            self._code = Code(render([kernel for kernel, _ in generated], machine), machine)
            for k, (recipe, (_, units)) in enumerate(zip(recipes, generated, strict=True)):
                self._kernels[recipe] = self._code.address(f"k{k}"), units

    def _job(self, phases: list[list[Task]]) -> Job:
        laid_out = [Phase([c for t in tasks for c in self._calls(t)], sum(t.nbytes for t in tasks)) for tasks in phases]
        return Job(laid_out, self._flag + ALIGNMENT, self._scratch_bytes, self._target)

    def _calls(self, task: Task) -> Iterator[KernelCall]:
        recipe, pointers, _, start, end = task
        if recipe in self._kernels:
            kernel, units = self._kernels[recipe]
            yield KernelCall(
                kernel, [number for pointer in pointers for number in self._locate(pointer)], units, start, end
            )
            return
        assert isinstance(recipe, Pattern)
        word = recipe.word
        for nest in recipe.nests:
            settings, units = general_settings(nest.box)
            dst = self._locate(pointers[0].moved(nest.dst.offset * word))
            src = self._locate(pointers[nest.source.buffer].moved(nest.box.src.offset * word))
            yield KernelCall(self._pool.general[word], [*dst, *src, *settings], units, start, end)

    def _locate(self, pointer: Pointer) -> tuple[int, int]:
        """A byte of a tensor as a slot and an offset. Slot 0 is address 0, 1 the arena, and the arrays follow."""
        name, offset = pointer
        if name is None:
            return 1, self._flag
        buffer = self._program.tensors[name]
        if buffer.data is not None:
            return 0, buffer.data.ctypes.data + offset
        if buffer.arena is not None:
            return 1, buffer.arena + offset
        return 2 + self._slots[name], offset - buffer.first_byte
