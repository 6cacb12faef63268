"""Compiles a program's kernels, lays its tasks out as jobs, and runs them."""

import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias, TypeGuard, cast

import numpy as np

from regionc.codegen.contractions import Contractions
from regionc.codegen.cpu.families import Family, Member, shared, shared_settings
from regionc.codegen.cpu.sharing import Shareable, share
from regionc.codegen.form.kernel import Kernel
from regionc.codegen.llvm.compiled import CompiledKernel
from regionc.codegen.llvm.machine import Machine, host, host_target
from regionc.codegen.llvm.render import SCRATCH_SLOT
from regionc.codegen.patterns import Pattern
from regionc.codegen.products.kernel import multiplying
from regionc.codegen.products.microkernel import Microkernel, Multiplication
from regionc.codegen.routines import FLAG, Pointer, Routine
from regionc.codegen.tasks import Recipe, Task, generate
from regionc.ir.program import ALIGNMENT, Program
from regionc.ir.steps import ExternStep, Step
from regionc.ir.target import Target
from regionc.ir.types import Array
from regionc.runtime.externs import ExternRunner
from regionc.runtime.frame import Frame
from regionc.runtime.memory import borrow_arena, release_arenas, return_arena
from regionc.runtime.native.failures import raise_failure, stretches
from regionc.runtime.native.job import Job, KernelCall, Phase
from regionc.runtime.native.pool import pool
from regionc.runtime.native.store import kernel_store

_Compilable: TypeAlias = Recipe | Family | Microkernel

_LARGE_ARENA_BYTES = 1 << 20
"""Such an arena does not outlive the plan that needed it."""
_NO_ARENA = np.empty(0, np.uint8)


def _segments(steps: Sequence[Step], contractions: Contractions) -> Iterator[list[list[Task]] | ExternRunner]:
    """The phases of each run of steps that one native call can do, and between them the steps that need Python."""
    pending: list[list[Task]] = []
    for step in steps:
        if (phases := contractions.phases_of(step)) is not None:
            pending += phases
            continue
        if pending:
            yield pending
            pending = []
        yield ExternRunner(cast(ExternStep, step))
    if pending:
        yield pending


def _is_shareable(recipe: Recipe) -> TypeGuard[Shareable]:
    return isinstance(recipe, Pattern) or (isinstance(recipe, Routine) and recipe.tiles is None)


def _generate(recipe: _Compilable, target: Target) -> tuple[Kernel, int]:
    """A kernel that takes settings has no units of its own: they come with the settings."""
    match recipe:
        case Family():
            return shared(recipe, target), 0
        case Microkernel():
            return multiplying(recipe, target), 0
    return generate(recipe, target)


class NativeExecutor:
    """Its arena holds the plan's intermediates, a workspace, a line for the flag, and each thread's scratch."""

    def __init__(
        self, program: Program, machine: Machine | None = None, target: Target | None = None, *, varies: bool = False
    ) -> None:
        self._varies = varies
        machine = machine or host()
        self._target = target or host_target(machine)
        self._program = program
        self._slots = program.slots
        self._pool = pool()
        self._contractions = Contractions(program, self._target)
        self._workspace = self._contractions.workspace

        parts = [(s, list(_segments(program.steps[s.start : s.stop], self._contractions))) for s in stretches(program)]
        segments = [segment for _, each in parts for segment in each]
        self._stretches = [stretch for stretch, each in parts for _ in each]
        self._flag = -(-self._workspace.arena_bytes // ALIGNMENT) * ALIGNMENT
        phases = (phase for segment in segments if isinstance(segment, list) for phase in segment)
        self._compile([task for phase in phases for task in phase], machine)
        self._segments = [self._job(each) if isinstance(each, list) else each for each in segments]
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
                raise_failure(self._program, stretch, arrays, threads)
        return_arena(arena)

    def _compile(self, tasks: list[Task], machine: Machine) -> None:
        uses = Counter(task.recipe for task in tasks if not isinstance(task.recipe, Multiplication))
        shareable = {recipe: count for recipe, count in uses.items() if _is_shareable(recipe)}
        self._members: dict[Recipe, list[Member]] = {}
        self._members.update(share(shareable, self._target).items())
        own = [recipe for recipe in uses if recipe not in self._members]
        families = [member.family for members in self._members.values() for member in members]
        microkernels = [task.recipe.microkernel for task in tasks if isinstance(task.recipe, Multiplication)]
        wanted: dict[_Compilable, None] = dict.fromkeys([*own, *families, *microkernels])
        recipes = [recipe for recipe in wanted if recipe not in self._pool.general]
        kernels = kernel_store(machine, self._target).kernels(recipes, _generate)
        self._kernels: dict[_Compilable, CompiledKernel] = dict(zip(recipes, kernels, strict=True))
        self._kernels.update(self._pool.general.items())
        self._private_start = max((kernel.scratch_bytes for kernel in kernels), default=0)
        self._scratch_bytes = self._private_start + self._workspace.private_bytes

    def _job(self, phases: list[list[Task]]) -> Job:
        return Job(list(map(self._phase, phases)), self._flag + ALIGNMENT, self._scratch_bytes, self._target)

    def _phase(self, tasks: list[Task]) -> Phase:
        calls = [call for task in tasks for call in self._calls(task)]
        return Phase(calls, sum(task.nbytes for task in tasks), tasks[0].tiles if tasks else None)

    def _calls(self, task: Task) -> Iterator[KernelCall]:
        recipe, pointers, _, start, end, _ = task
        if isinstance(recipe, Multiplication):
            kernel = self._kernels[recipe.microkernel]
            yield KernelCall(kernel.address, [*self._record(pointers), *recipe.settings], recipe.units)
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
        """A byte of a tensor as a slot and an offset. Slot 0 is address 0, 1 the arena, and the arrays follow."""
        name, offset = pointer
        if name is None:
            return 1, self._flag
        if name in self._workspace.private:
            return SCRATCH_SLOT, self._private_start + self._workspace.private[name] + offset
        buffer = self._workspace.tensors[name]
        if buffer.data is not None:
            return 0, buffer.data.ctypes.data + offset
        if buffer.arena is not None:
            return 1, buffer.arena + offset
        return 2 + self._slots[name], offset - buffer.first_byte
