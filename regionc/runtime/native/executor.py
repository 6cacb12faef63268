"""Compiles a program's kernels, lays its tasks out as jobs, and runs them."""

import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import cast

import numpy as np

from regionc.codegen.contractions import Contractions
from regionc.codegen.cpu.families import Member, shared_settings
from regionc.codegen.cpu.sharing import is_shareable, share
from regionc.codegen.interning import first_equal
from regionc.codegen.llvm.compiled import CompiledKernel
from regionc.codegen.llvm.machine import Machine, host, host_target
from regionc.codegen.llvm.render import SCRATCH_SLOT
from regionc.codegen.products.microkernel import Multiplication
from regionc.codegen.rebase import rebased
from regionc.codegen.routines import FLAG, Pointer
from regionc.codegen.tasks import Compilable, Recipe, Task, generate, is_native
from regionc.ir.program import ALIGNMENT, Program, aligned
from regionc.ir.repeats import Repeat
from regionc.ir.steps import ExternStep
from regionc.ir.target import Target
from regionc.ir.types import Array
from regionc.runtime.externs import ExternRunner
from regionc.runtime.frame import Frame
from regionc.runtime.memory import borrow_arena, release_arenas, return_arena
from regionc.runtime.native.failures import raise_failure, stretches
from regionc.runtime.native.job import ARENA_SLOT, Job, KernelCall, Phase, Table, place_of
from regionc.runtime.native.open_steps import OpenSteps
from regionc.runtime.native.pool import pool
from regionc.runtime.native.store import KernelStore, kernel_store
from regionc.runtime.twins import StandIns

_LARGE_ARENA_BYTES = 1 << 20
"""Such an arena does not outlive the plan that needed it."""
_NO_ARENA = np.empty(0, np.uint8)


class NativeExecutor:
    """Its arena holds the plan's intermediates, a workspace, a line for the flag, and each thread's scratch.

    If the program `varies`, it runs on kernels that serve programs like it of other sizes too, and it may have
    `stand_ins` and `repeats`.
    """

    def __init__(
        self,
        program: Program,
        machine: Machine | None = None,
        target: Target | None = None,
        *,
        varies: bool = False,
        stand_ins: StandIns | None = None,
        repeats: Mapping[str, Repeat] = {},
    ) -> None:
        machine = machine or host()
        self._target = first_equal(target or host_target(machine))
        self._program, self._stand_ins = program, stand_ins
        self._slots = program.slots
        self._pool = pool()
        store = kernel_store(machine, self._target)
        self._steps: OpenSteps | _FixedSteps
        if varies:
            self._steps = OpenSteps(program, self._target, store, stand_ins, repeats)
        else:
            self._steps = _FixedSteps(program, self._target, store)
        self._flag, self._scratch_bytes = self._steps.flag, self._steps.scratch_bytes
        parts = [(stretch, segment) for stretch in stretches(program) for segment in self._segments_of(stretch)]
        self._stretches = [stretch for stretch, _ in parts]
        self._segments = [segment for _, segment in parts]
        self._width = max((segment.width for segment in self._segments if isinstance(segment, Job)), default=1)
        # Plain copies that need no intermediate are the calls in which microseconds show.
        only_copies = all(step.only_copies for step in program.steps)
        is_simple = only_copies and self._segments and not (program.arena_bytes or self._scratch_bytes)
        self._only_job = self._segments[0] if is_simple else None
        if self._flag + self._scratch_bytes >= _LARGE_ARENA_BYTES:
            weakref.finalize(self, release_arenas)

    def __call__(self, arrays: list[Array], threads: int) -> None:
        if isinstance(self._only_job, Job):
            self._pool.run(self._only_job, [_NO_ARENA, *arrays], threads)
            return
        arena = borrow_arena(self._flag + ALIGNMENT + min(threads, self._width) * self._scratch_bytes)
        arena[self._flag] = 0
        for segment, stretch in zip(self._segments, self._stretches, strict=True):
            if isinstance(segment, ExternRunner):
                segment(Frame(self._program, self._slots, arrays, arena), threads)
                continue
            self._pool.run(segment, [arena, *arrays], threads)
            if arena[self._flag]:
                program = self._stand_ins.spelled_out() if self._stand_ins else self._program
                raise_failure(program, stretch, arrays, threads)
        return_arena(arena)

    def _segments_of(self, stretch: range) -> Iterator[Job | ExternRunner]:
        """A job for each run of steps that one native call can do, and between them the steps that need Python."""
        steps = self._program.steps
        for are_native, numbers in groupby(stretch, self._steps.has_phases):
            if not are_native:
                yield from (ExternRunner(cast(ExternStep, steps[number])) for number in numbers)
            elif (table := self._steps.table(numbers)).cuts:
                yield Job(table, self._flag + ALIGNMENT, self._scratch_bytes)


class _FixedSteps:
    """A program's steps as phases, on kernels that are chosen for its sizes."""

    def __init__(self, program: Program, target: Target, store: KernelStore) -> None:
        self._target, self._slots, self._steps = target, program.slots, program.steps
        self._contractions = Contractions(program, target)
        self._workspace = self._contractions.workspace
        steps = (self._contractions.phases_of(step) or [] for step in program.steps)
        self._phases = [[list(map(rebased, phase)) for phase in phases] for phases in steps]
        self.flag = aligned(self._workspace.arena_bytes)
        self._compile([task for phases in self._phases for phase in phases for task in phase], store)

    def has_phases(self, number: int) -> bool:
        return is_native(self._steps[number])

    def table(self, numbers: Iterable[int]) -> Table:
        return Table.of([self._phase(tasks) for number in numbers for tasks in self._phases[number]], self._target)

    def _phase(self, tasks: list[Task]) -> Phase:
        return Phase.of([call for task in tasks for call in self._calls(task)], tasks)

    def _compile(self, tasks: list[Task], store: KernelStore) -> None:
        uses = Counter(task.recipe for task in tasks if not isinstance(task.recipe, Multiplication))
        shareable = {recipe: count for recipe, count in uses.items() if is_shareable(recipe)}
        self._members: dict[Recipe, list[Member]] = {}
        self._members.update(share(shareable, self._target).items())
        own = [recipe for recipe in uses if recipe not in self._members]
        families = [member.family for members in self._members.values() for member in members]
        microkernels = [task.recipe.microkernel for task in tasks if isinstance(task.recipe, Multiplication)]
        wanted: dict[Compilable, None] = dict.fromkeys([*own, *families, *microkernels])
        recipes = [recipe for recipe in wanted if recipe not in pool().general]
        kernels = store.kernels(recipes, generate)
        self._kernels: dict[Compilable, CompiledKernel] = dict(zip(recipes, kernels, strict=True))
        self._kernels.update(pool().general.items())
        self._private_start = max((kernel.scratch_bytes for kernel in kernels), default=0)
        self.scratch_bytes = self._private_start + self._workspace.private_bytes

    def _calls(self, task: Task) -> Iterator[KernelCall]:
        recipe, pointers, _, start, end, _ = task
        if isinstance(recipe, Multiplication):
            kernel = self._kernels[recipe.microkernel]
            yield KernelCall(kernel.address, [*self._record(pointers), *recipe.all_settings], recipe.units)
            return
        if recipe not in self._members:
            kernel = self._kernels[recipe]
            yield KernelCall(kernel.address, self._record(pointers), kernel.units, start, end)
            return
        for member in self._members[recipe]:
            record = self._record([pointers[0], *(pointers[k] for k in member.pointers), FLAG])
            for settings, units in shared_settings(member, self._target):
                yield KernelCall(self._kernels[member.family].address, record + settings, units, start, end)

    def _record(self, pointers: Iterable[Pointer]) -> list[int]:
        return [number for pointer in pointers for number in self._locate(pointer)]

    def _locate(self, pointer: Pointer) -> tuple[int, int]:
        """A byte of a tensor as a slot and an offset."""
        name, offset = pointer
        if name is None:
            return ARENA_SLOT, self.flag
        if name in self._workspace.private:
            return SCRATCH_SLOT, self._private_start + self._workspace.private[name] + offset
        slot, start = place_of(name, self._workspace.tensors[name], self._slots)
        return slot, start + offset
