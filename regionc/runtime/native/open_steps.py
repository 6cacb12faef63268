"""Steps as phases on kernels that serve other sizes too.

A step is prepared without the names and places of its tensors. So alike layers, and the steps that a new size leaves as
they were, are prepared once for the process.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from regionc.codegen.contractions import Contractions
from regionc.codegen.cpu.families import Family, general_members, shared_settings
from regionc.codegen.cpu.open_kernels import OpenRecipe, open_kernel
from regionc.codegen.cpu.opening import is_slight, open_calls, open_copy
from regionc.codegen.cpu.scatter import OpenScatter, Scatter, open_scatter, open_scattering
from regionc.codegen.extern import ExternKernel
from regionc.codegen.form.kernel import Kernel
from regionc.codegen.llvm.compiled import CompiledKernel
from regionc.codegen.llvm.render import SCRATCH_SLOT
from regionc.codegen.patterns import Pattern
from regionc.codegen.products.microkernel import Microkernel, Multiplication
from regionc.codegen.products.weights import PackedWeights, packed_weights
from regionc.codegen.routines import FLAG, Pointer, Routine
from regionc.codegen.tasks import Recipe, Task, filling, generate, is_native
from regionc.externs.algorithm import Algorithm
from regionc.ir.program import Program, aligned
from regionc.ir.repeats import Repeat
from regionc.ir.steps import ExternStep, Step
from regionc.ir.target import Target
from regionc.ir.types import Array
from regionc.regions.box import Box
from regionc.runtime.cache import Cache
from regionc.runtime.native.job import ARENA_SLOT, KernelCall, Phase, Table, place_of
from regionc.runtime.native.pool import pool
from regionc.runtime.native.store import KernelStore
from regionc.runtime.twins import StandIns, nameless

_Compilable: TypeAlias = OpenRecipe | Family | Microkernel | OpenScatter | Recipe

_FLAG, _WORKSPACE, _FIRST_TENSOR = range(3)
"""The places that a step's pointers count from. Its tensors are followed by the packed copies of some."""
_LIGHT_EXTERN_BYTES = 64 << 10
_MOST_PLANES = 1 << 20


class _Call(NamedTuple):
    recipe: _Compilable
    pointers: Sequence[Pointer]
    settings: Sequence[int]
    units: int | Fraction
    """A fraction is of the units that the kernel says it has."""
    task: Task


class _Draft(NamedTuple):
    """A step's calls, before their kernels have been found."""

    names: list[str]
    contractions: Contractions
    phases: list[tuple[list[Task], list[_Call]]]


class _Packed(NamedTuple):
    """A constant, by its number among a step's tensors, and how it is packed."""

    tensor: int
    regions: tuple[Box, ...]
    size: int


class _Prepared(NamedTuple):
    """A step's phases. In their records, a slot that is a link still holds the number of a place."""

    table: Table
    is_link: Array
    """For each word of the records."""
    packings: list[_Packed]
    workspace_bytes: int
    scratch_bytes: int
    held: object
    """The kernels and the tables, whose addresses are in the phases."""


_prepared: Cache[_Prepared] = Cache(256)


class OpenSteps:
    """A program's. The flag's line follows the workspace in the arena."""

    def __init__(
        self,
        program: Program,
        target: Target,
        store: KernelStore,
        stand_ins: StandIns | None,
        repeats: Mapping[str, Repeat],
    ) -> None:
        self._program, self._target, self._slots = program, target, program.slots
        self._stand_ins, self._repeats = stand_ins, repeats
        self._weights: list[PackedWeights] = []
        kinds: dict[Hashable, int] = {}
        firsts: list[tuple[Step, list[str]]] = []
        self._steps: dict[int, tuple[int, list[str]]] = {}
        """By its identity, the kind of each step that has phases, and the names of its tensors."""
        for identity, step in {id(step): step for step in program.steps}.items():
            if is_native(step) and not _is_light_extern(step, program):
                key, names = nameless(step, program)
                kind = kinds.setdefault((store, key, step.writes[0] in repeats), len(kinds))
                self._steps[identity] = kind, names
                if kind == len(firsts):
                    firsts.append((step, names))
        self._kinds = self._prepare(list(kinds), firsts, store)
        self._workspace = aligned(program.arena_bytes)
        self.flag = aligned(self._workspace + max((each.workspace_bytes for each in self._kinds), default=0))
        self.scratch_bytes = max((each.scratch_bytes for each in self._kinds), default=0)

    def has_phases(self, number: int) -> bool:
        return id(self._program.steps[number]) in self._steps

    def table(self, numbers: Iterable[int]) -> Table:
        """The phases of some steps, with their links resolved."""
        kinds, starts = [], []
        places: list[int] = []
        for number in numbers:
            kind, names = self._steps[id(self._program.steps[number])]
            if self._stand_ins:
                names = list(map(self._stand_ins.names[number].get, names, names))
            kinds.append(self._kinds[kind])
            starts.append(len(places) // 2)
            places += self._places(names, kinds[-1])
        table = Table.joined([prepared.table for prepared in kinds])
        (links,) = np.concatenate([prepared.is_link for prepared in kinds]).nonzero()
        start = np.repeat(starts, [len(prepared.is_link) for prepared in kinds])
        slots, offsets = np.array(places, np.int64).reshape(-1, 2)[start[links] + table.records[links]].T
        table.records[links] = slots
        table.records[links + 1] += offsets
        return table

    def _places(self, names: list[str], prepared: _Prepared) -> list[int]:
        """The slot and the offset of each of a step's places."""
        tensors = self._program.tensors
        places = [ARENA_SLOT, self.flag, ARENA_SLOT, self._workspace]
        for name in names:
            places += place_of(name, tensors[name], self._slots)
        for tensor, regions, size in prepared.packings:
            self._weights.append(weights := packed_weights(tensors[names[tensor]], regions, size))
            places += 0, weights.address
        return places

    def _prepare(
        self, keys: list[Hashable], steps: list[tuple[Step, list[str]]], store: KernelStore
    ) -> list[_Prepared]:
        """All the kernels that are missing are compiled together."""
        known = list(map(_prepared.peek, keys))
        drafts = {kind: self._draft(*steps[kind]) for kind, prepared in enumerate(known) if prepared is None}
        calls = (call for draft in drafts.values() for _, calls in draft.phases for call in calls)
        general = pool().general
        recipes = [call.recipe for call in calls if not isinstance(call.recipe, Family)]
        found = iter(store.kernels(recipes, _generate))

        def finished(kind: int) -> _Prepared:
            kernels = [
                [general[call.recipe] if isinstance(call.recipe, Family) else next(found) for call in calls]
                for _, calls in drafts[kind].phases
            ]
            prepared = _finished(drafts[kind], kernels, self._target)
            self._weights += drafts[kind].contractions.weights
            return _prepared.get(keys[kind], lambda: prepared)

        return [prepared or finished(kind) for kind, prepared in enumerate(known)]

    def _draft(self, step: Step, names: list[str]) -> _Draft:
        tensors = {name: self._program.tensors[name] for name in names}
        alone = Program(self._program.inputs, (), tensors, (step,))
        contractions = Contractions(alone, self._target, varies=True)
        if repeat := self._repeats.get(step.writes[0]):
            return _Draft(names, contractions, [_repeated(repeat, self._target)])
        phases = [(tasks, list(self._calls(tasks))) for tasks in contractions.phases_of(step) or []]
        return _Draft(names, contractions, phases)

    def _calls(self, tasks: list[Task]) -> Iterator[_Call]:
        target, phase_bytes = self._target, sum(task.nbytes for task in tasks)
        for task in tasks:
            match recipe := task.recipe:
                case Multiplication():
                    yield _Call(recipe.microkernel, task.pointers, recipe.all_settings, recipe.units, task)
                case Routine():
                    for call in open_calls(recipe, phase_bytes, target):
                        yield _Call(call.recipe, task.pointers, call.settings, call.units, task)
                case Pattern() if is_slight(recipe, phase_bytes, target):
                    for member in general_members(recipe):
                        pointers = [task.pointers[0], task.pointers[member.pointers[0]], FLAG]
                        for settings, units in shared_settings(member, target):
                            yield _Call(member.family, pointers, settings, units, task)
                case Pattern():
                    call = open_copy(recipe, target)
                    yield _Call(call.recipe, task.pointers, call.settings, call.units, task)
                case Scatter():
                    scatter, settings = open_scatter(recipe, target)
                    yield _Call(scatter, task.pointers, settings, 1, task)
                case ExternKernel():
                    kernel, share = _for_more_planes(recipe)
                    yield _Call(kernel, task.pointers, (), share, task)


def _repeated(repeat: Repeat, target: Target) -> tuple[list[Task], list[_Call]]:
    """A phase that calls the kernels for one index at each. They are ordinary ones, which take no settings."""
    once, times = filling(repeat.step, repeat.tensors, target), repeat.times
    tasks = [
        Task(recipe, _moved(pointers, repeat, k), nbytes, k / times, (k + 1) / times)
        for k in range(times)
        for recipe, pointers, nbytes, *_ in once
    ]
    return tasks, [_Call(task.recipe, task.pointers, (), Fraction(1), task) for task in tasks]


def _moved(pointers: Sequence[Pointer], repeat: Repeat, index: int) -> tuple[Pointer, ...]:
    return tuple([each.moved(index * repeat.strides[each.tensor]) if each.tensor else each for each in pointers])


def _is_light_extern(step: Step, program: Program) -> bool:
    """An extern's kernel knows its sizes. NumPy gives the same results, in far less time than compiling one takes."""
    if not (isinstance(step, ExternStep) and isinstance(step.extern, Algorithm)) or step.extern.is_approximate:
        return False
    return step.bytes_moved(program.tensors) <= _LIGHT_EXTERN_BYTES


def _for_more_planes(recipe: ExternKernel) -> tuple[ExternKernel, Fraction]:
    """With the share of its units that are wanted."""
    if not recipe.extern.has_planes or recipe.operands[0].shape[0] > _MOST_PLANES:
        return recipe, Fraction(1)
    (operand,) = recipe.operands
    planes, *plane = operand.shape
    return recipe._replace(operands=(operand.with_shape((_MOST_PLANES, *plane)),)), Fraction(planes, _MOST_PLANES)


def _generate(recipe: _Compilable, target: Target) -> tuple[Kernel, int]:
    match recipe:
        case OpenRecipe():
            return open_kernel(recipe, target), 0
        case OpenScatter():
            return open_scattering(recipe), 0
    return generate(recipe, target)


def _finished(draft: _Draft, kernels: list[list[CompiledKernel]], target: Target) -> _Prepared:
    workspace, packed = draft.contractions.workspace, draft.contractions.packed
    places = {name: place for place, name in enumerate([*draft.names, *packed], _FIRST_TENSOR)}
    private_start = max((kernel.scratch_bytes for each in kernels for kernel in each), default=0)
    tables = []

    def unlinked(pointers: Sequence[Pointer]) -> tuple[list[int], list[int]]:
        record: list[int] = []
        links = []
        for name, offset in pointers:
            if name in workspace.private:
                record += SCRATCH_SLOT, private_start + workspace.private[name] + offset
            elif name is None or name in places:
                links.append(len(record))
                record += _FLAG if name is None else places[name], offset
            elif (buffer := workspace.tensors[name]).arena is not None:
                links.append(len(record))
                record += _WORKSPACE, buffer.arena - workspace.start + offset
            else:
                tables.append(buffer.data)
                record += place_of(name, buffer, {})
        return record, links

    phases, links, words = [], [], 0
    for (tasks, drafted), compiled in zip(draft.phases, kernels, strict=True):
        calls = []
        for call, kernel in zip(drafted, compiled, strict=True):
            record, positions = unlinked(call.pointers)
            record += call.settings
            units = call.units if isinstance(call.units, int) else int(call.units * kernel.units)
            calls.append(KernelCall(kernel.address, record, units, call.task.start, call.task.end))
            links += [words + position for position in positions]
            words += len(record)
        phases.append(Phase.of(calls, tasks))
    is_link = np.zeros(words, bool)
    is_link[links] = True
    packings = [_Packed(places[source] - _FIRST_TENSOR, how.regions, how.size) for source, how in packed.values()]
    workspace_bytes, scratch_bytes = workspace.arena_bytes - workspace.start, private_start + workspace.private_bytes
    return _Prepared(Table.of(phases, target), is_link, packings, workspace_bytes, scratch_bytes, (kernels, tables))
