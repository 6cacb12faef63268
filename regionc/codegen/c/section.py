"""A plan's kernels in one dialect, and the tables of the tasks that run them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import attrs
import numpy as np

from regionc.codegen.c.code import Code
from regionc.codegen.c.dialects import Dialect
from regionc.codegen.c.expressions import Expressions
from regionc.codegen.c.memory import Memory, own_scratch
from regionc.codegen.cpu.families import Member, shared_settings
from regionc.codegen.cpu.sharing import is_shareable, share
from regionc.codegen.form.kernel import Kernel
from regionc.codegen.patterns import Pattern
from regionc.codegen.products.microkernel import Microkernel, Multiplication
from regionc.codegen.routines import FLAG, Pointer, Routine
from regionc.codegen.tasks import Compilable, Recipe, Task, generate
from regionc.ir.program import aligned
from regionc.ir.target import Target

_MOST_CHUNKS = 512
_PARAMETERS = "uint8_t *const *p, const int64_t *settings, int64_t begin, int64_t end"


class Phase(NamedTuple):
    tasks: list[Task]
    caption: str
    needs_good_indices: bool


class _Function(NamedTuple):
    name: str
    units: int
    scratch: list[int]
    """The offsets in the thread's scratch that it takes, after its task's pointers."""


class _Call(NamedTuple):
    function: _Function
    units: int
    pointers: Sequence[Pointer]
    settings: Sequence[int] = ()


class Section:
    """Its `text` defines `tasks`, `phases`, `MOST_POINTERS` and `scratch_of`, which the driver needs."""

    def __init__(self, phases: Sequence[Phase], memory: Memory, dialect: Dialect) -> None:
        self._memory, self._dialect, self._target = memory, dialect, dialect.target
        self.expressions, self._kernels = Expressions(), Code()
        self._functions: dict[Hashable, _Function] = {}
        self.scratch_bytes = memory.private_bytes
        """Of static memory, for each thread."""
        self.stack_bytes = self._most_pointers = 0
        phases = [phase._replace(tasks=[_for_target(task, self._target) for task in phase.tasks]) for phase in phases]
        self._members = _members([task.recipe for phase in phases for task in phase.tasks], self._target)
        tables = self._tables(phases)
        self.text = f"{self.expressions.helpers}{self._kernels}{tables}\n{self._sizes()}"

    def _sizes(self) -> Code:
        code = Code()
        code.line(f"enum {{ MOST_POINTERS = {self._most_pointers} }};")
        if self.scratch_bytes:
            code.line(f"static REGIONC_ALIGNED uint64_t scratch[REGIONC_THREADS][{aligned(self.scratch_bytes) // 8}];")
        with code.block("static uint8_t *scratch_of(int thread)"):
            if self.scratch_bytes:
                code.line("return (uint8_t *)scratch[thread];")
            else:
                code.line("(void)thread;")
                code.line("return NULL;")
        return code

    def _tables(self, phases: Sequence[Phase]) -> Code:
        code, rows, count = Code(), [], 0
        with code.block("static const struct task tasks[] =", "};"):
            for phase in phases:
                if phase.caption:
                    code.comment(phase.caption)
                chunks = self._chunks(phase.tasks)
                entries = [self._entry(call, task, chunks) for task in phase.tasks for call in self._calls(task)]
                for entry in entries:
                    code.line(f"{entry},")
                rows.append(f"{{{count}, {len(entries)}, {chunks}, {str(phase.needs_good_indices).lower()}}}")
                count += len(entries)
        code.table("static const struct phase phases[]", rows)
        return code

    def _chunks(self, tasks: Sequence[Task]) -> int:
        """Each holds what every task writes to about the same part of the output, so those meet in the cache."""
        worth = sum(task.nbytes for task in tasks) // self._target.tile_bytes
        return tasks[0].tiles or max(1, min(worth, _MOST_CHUNKS))

    def _entry(self, call: _Call, task: Task, chunks: int) -> str:
        """A `struct task`. It names even what its kernel ignores, so that no dialect leaves an array unused."""
        function = call.function
        first = min(chunks - 1, int(task.start * chunks))
        spanned = max(1, min(chunks, round(task.end * chunks)) - first)
        places = [*map(self._memory.place, call.pointers), *map(own_scratch, function.scratch)]
        self._most_pointers = max(self._most_pointers, len(places))
        literals = ", ".join(map(self.expressions.literal, np.array(call.settings, np.int64)))
        settings = f"(const int64_t[]){{{literals}}}" if literals else "NULL"
        head = f"{function.name}, {call.units}, {first}, {spanned}, {len(places)}"
        return f"{{{head}, (const struct place[]){{{', '.join(places)}}}, {settings}}}"

    def _calls(self, task: Task) -> Iterator[_Call]:
        recipe, pointers = task.recipe, task.pointers
        if isinstance(recipe, Multiplication):
            yield _Call(self._function(recipe.microkernel), recipe.units, pointers, recipe.all_settings)
        elif recipe in self._members:
            for member in self._members[recipe]:
                own = [pointers[0], *(pointers[k] for k in member.pointers), FLAG]
                for settings, units in shared_settings(member, self._target):
                    yield _Call(self._function(member.family), units, own, settings)
        else:
            function = self._function(recipe)
            yield _Call(function, function.units, pointers)

    def _function(self, recipe: Compilable) -> _Function:
        if recipe not in self._functions:
            self._functions[recipe] = self._define(*generate(recipe, self._target))
        return self._functions[recipe]

    def _define(self, kernel: Kernel, units: int) -> _Function:
        code, name = self._kernels, f"kernel{len(self._functions)}"
        renderer = self._dialect.renderer(code, self.expressions, kernel)
        used = sorted(renderer.used)
        sizes = {k: kernel.scratch[k - kernel.pointers] for k in used if k >= kernel.pointers}
        on_stack = _smallest(sizes, self._dialect.stack_bytes)
        self.stack_bytes = max(self.stack_bytes, sum(sizes[k] for k in on_stack))
        static = [k for k in sizes if k not in on_stack]
        *offsets, end = accumulate((sizes[k] for k in static), initial=self._memory.private_bytes)
        self.scratch_bytes = max(self.scratch_bytes, end)
        with code.block(f"static void {name}({_PARAMETERS})"):
            for position, k in enumerate([*range(kernel.pointers), *static]):
                if k in used:
                    code.line(f"{renderer.pointer_type(k)}const p{k} = p[{position}];")
            for k in on_stack:
                code.line(f"REGIONC_ALIGNED uint8_t p{k}[{sizes[k]}];")
            for unused in sorted({"settings", "begin", "end"} - renderer.parameters):
                code.line(f"(void){unused};")
            renderer.body()
        code.line()
        return _Function(name, units, offsets)


def _smallest(sizes: dict[int, int], room: int) -> list[int]:
    """As many as fit."""
    ordered = sorted(sizes, key=sizes.__getitem__)
    return [k for k, total in zip(ordered, accumulate(sizes[k] for k in ordered), strict=True) if total <= room]


def _members(recipes: Sequence[Recipe], target: Target) -> dict[Hashable, list[Member]]:
    """Of those that run on shared kernels."""
    uses = Counter(recipe for recipe in recipes if is_shareable(recipe))
    return dict(share(uses, target).items())


def _for_target(task: Task, target: Target) -> Task:
    """Tasks are made for the widest dialect, so that all have the same tables and packed constants."""
    match task.recipe:
        case Pattern() if not target.vectors.streams:
            return task._replace(recipe=attrs.evolve(task.recipe, streamed=False))
        case Routine() if not target.vectors.streams:
            return task._replace(recipe=task.recipe._replace(streamed=False))
        case Multiplication(microkernel):
            return task._replace(recipe=task.recipe._replace(microkernel=_with_lanes(microkernel, target)))
    return task


def _with_lanes(microkernel: Microkernel, target: Target) -> Microkernel:
    """The same tile and the same sums, in vectors that the target has."""
    lanes = target.vectors.move_lanes(microkernel.epilogue.terms[0].dtype.itemsize)
    tile = microkernel.tile._replace(lanes=min(lanes, microkernel.tile.lanes))
    row_step, panel_step = microkernel.steps
    return microkernel._replace(tile=tile, steps=(row_step, tile.pitch if microkernel.copies_panel else panel_step))
