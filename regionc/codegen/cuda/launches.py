"""A program as CUDA source, and the launches that run it.

All tasks of a step are one launch. Each takes a range of its blocks, and a block looks its task up in a table:

    row:     a task's first block, and the position of its record
    record:  its kernel's number, a slot and a byte offset for each pointer, and any settings
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from regionc.codegen.c.code import Code
from regionc.codegen.cpu.scatter import Scatter
from regionc.codegen.cuda.memory import SCRATCH, Memory, Place
from regionc.codegen.cuda.render import PACK, PRELUDE, DeviceExpressions, DeviceRenderer
from regionc.codegen.form.kernel import Kernel
from regionc.codegen.gpu.compute import computing
from regionc.codegen.gpu.copies import any_settings, copying, copying_any, peeled
from regionc.codegen.gpu.grid import ACCESS_BYTES, GPU, THREADS
from regionc.codegen.gpu.scatter import applying, keying
from regionc.codegen.patterns import Pattern
from regionc.codegen.routines import Routine
from regionc.codegen.tasks import Task, phases_of
from regionc.ir.program import Program
from regionc.ir.steps import Step

SPECIALISE_BYTES = 16 << 10
MAX_PATTERNS = 48
"""Copies of fewer bytes, and all but that many of a step's heaviest, share one kernel, to bound the time to compile."""
_SHARED_BYTES = 48 << 10
"""What every GPU gives a block without being asked. Larger scratch lies in device memory."""


class Launch(NamedTuple):
    name: str
    blocks: int
    scratch_bytes: int = 0
    """What it needs behind the slot `SCRATCH`. With 0, it finds there what the last launch left."""
    sorted_keys: int = 0
    """How many 64-bit keys at the start of the scratch are sorted before it."""


class _Function(NamedTuple):
    number: int
    kernel: Kernel
    blocks: int


class _Job(NamedTuple):
    function: _Function
    places: Sequence[Place]
    blocks: int
    settings: Sequence[int] = ()


class Source:
    """`actions` has the launches and the steps that run on the host, in order. No text of the user's enters `text`."""

    def __init__(self, program: Program, memory: Memory, aligned: bool) -> None:
        self._memory, self._aligned = memory, aligned
        self._expressions = DeviceExpressions()
        self._functions: dict[Hashable, _Function] = {}
        self._device, self._entries = Code(), Code()
        self.can_fail = False
        """Whether a kernel checks indices."""
        self.actions: list[Launch | Step] = []
        for step in program.steps:
            phases = phases_of(step, program, GPU) if step.stages else None
            if phases is None:
                self.actions.append(step)
            else:
                self._step([task for phase in phases for task in phase])
        slots = f"struct Slots {{ uint8_t *at[{memory.slots}]; }};"
        parts = PRELUDE, PACK, f"{slots}\n", self._expressions.helpers, self._device, self._entries
        self.text = "namespace regionc {\n\n" + "\n".join(map(str, parts)) + "}\n"

    def _step(self, tasks: list[Task]) -> None:
        jobs, copies = [], []
        for task in tasks:
            if isinstance(task.recipe, Routine):
                jobs.append(self._job(computing, task.recipe, self._places(task)))
            elif isinstance(task.recipe, Pattern):
                copies.append(_from_aligned(task.recipe, self._places(task)))
        jobs += self._copies(copies)
        if tasks and isinstance(scatter := tasks[-1].recipe, Scatter):
            output, rows, updates, flag = self._places(tasks[-1])
            keys = Place(SCRATCH, 0)
            self._launch([*jobs, self._job(keying, scatter, [keys, rows, flag])], 8 * scatter.updates)
            self._launch([self._job(applying, scatter, [output, keys, updates])], sorted_keys=scatter.updates)
        elif jobs:
            self._launch(jobs)

    def _places(self, task: Task) -> list[Place]:
        return [self._memory.locate(*pointer) for pointer in task.pointers]

    def _copies(self, copies: list[tuple[Pattern, list[Place]]]) -> Iterator[_Job]:
        parts = [(part, places) for whole, places in copies for part in peeled(whole)]
        weights: Counter[Pattern] = Counter()
        for pattern, _ in parts:
            weights[pattern] += pattern.nbytes
        special = {pattern for pattern, nbytes in weights.most_common(MAX_PATTERNS) if nbytes >= SPECIALISE_BYTES}
        for pattern, places in parts:
            if pattern in special:
                yield self._job(copying, pattern, places)
                continue
            function = self._function(copying_any, pattern.word)
            for nest in pattern.nests:
                dst = places[0].moved(nest.dst.offset * pattern.word)
                src = places[nest.source.buffer].moved(nest.box.src.offset * pattern.word)
                yield _Job(function, [dst, src], -(-nest.box.volume // THREADS), any_settings(nest.box))

    def _job(self, generate: Callable[..., tuple[Kernel, int]], recipe: Hashable, places: Sequence[Place]) -> _Job:
        function = self._function(generate, recipe)
        return _Job(function, places, function.blocks)

    def _function(self, generate: Callable[..., tuple[Kernel, int]], recipe: Hashable) -> _Function:
        if (generate, recipe) not in self._functions:
            function = self._functions[generate, recipe] = _Function(len(self._functions), *generate(recipe))
            self._define(function)
        return self._functions[generate, recipe]

    def _define(self, function: _Function) -> None:
        code, kernel = self._device, function.kernel
        renderer = DeviceRenderer(code, self._expressions, kernel, self._aligned)
        self.can_fail |= any(0 < pointer < kernel.pointers for pointer in renderer.written)
        pointers = "".join(f"{renderer.pointer_type(k)}__restrict__ p{k}, " for k in range(kernel.pointers))
        parameters = f"{pointers}uint8_t *scratch, const int64_t *settings, int32_t block, int32_t thread"
        with code.block(f"static __device__ __forceinline__ void kernel{function.number}({parameters})"):
            for k, at in kernel.scratch_offsets.items():
                code.line(f"uint8_t *const p{k} = scratch + {at};")
            renderer.statements(kernel.body)
        code.line()

    def _launch(self, jobs: list[_Job], scratch_bytes: int = 0, sorted_keys: int = 0) -> None:
        code, name = self._entries, f"step{len(self.actions)}"
        functions = {job.function.number: job.function for job in jobs}.values()
        sizes = (sum(function.kernel.scratch) for function in functions)
        shared = max((nbytes for nbytes in sizes if nbytes <= _SHARED_BYTES), default=0)
        code.table(f"static __device__ const int64_t {name}_table[]", _table(jobs))
        head = f'extern "C" __global__ void __launch_bounds__({THREADS}) {name}(const __grid_constant__ Slots slots)'
        with code.block(head):
            code.line(f"__shared__ __align__({ACCESS_BYTES}) uint8_t shared[{max(1, shared)}];")
            _find_record(code, f"{name}_table", len(jobs))
            with code.block("switch (record[0])"):
                for function in functions:
                    scratch, nbytes = "shared", sum(function.kernel.scratch)
                    if nbytes > _SHARED_BYTES:
                        scratch = f"slots.at[{SCRATCH}] + {scratch_bytes} + (int64_t)block * {nbytes}"
                        scratch_bytes += function.blocks * nbytes
                    code.line(f"case {function.number}: {_call(function, scratch)}; break;")
        code.line()
        self.actions.append(Launch(name, sum(job.blocks for job in jobs), scratch_bytes, sorted_keys))


def _table(jobs: list[_Job]) -> list[int]:
    """A row for each job, and then their records."""
    rows: list[int] = []
    records: list[int] = []
    first_block = 0
    for job in jobs:
        rows += [first_block, 2 * len(jobs) + len(records)]
        records += [job.function.number, *(number for place in job.places for number in place), *job.settings]
        first_block += job.blocks
    return rows + records


def _find_record(code: Code, table: str, rows: int) -> None:
    """Define `record`, and `block` as counted within its job, by bisection."""
    code.line(f"const int64_t *const table = {table};")
    code.line(f"int32_t low = 0, high = {rows};")
    with code.block("while (high - low > 1)"):
        code.line("const int32_t middle = (low + high) / 2;")
        code.line("if (table[2 * middle] <= blockIdx.x) low = middle; else high = middle;")
    code.line("const int64_t *const record = table + table[2 * low + 1];")
    code.line("const int32_t block = blockIdx.x - table[2 * low];")


def _call(function: _Function, scratch: str) -> str:
    count = function.kernel.pointers
    pointers = (f"slots.at[record[{1 + 2 * k}]] + record[{2 + 2 * k}]" for k in range(count))
    return f"kernel{function.number}({', '.join(pointers)}, {scratch}, record + {1 + 2 * count}, block, threadIdx.x)"


def _from_aligned(pattern: Pattern, places: list[Place]) -> tuple[Pattern, list[Place]]:
    """The same copy, with each pointer moved back to a multiple of 16 bytes."""
    extra = [place.offset % ACCESS_BYTES for place in places]
    boxes = []
    for nest in pattern.nests:
        dst = nest.dst.shifted(extra[0] // pattern.word)
        src = nest.box.src.shifted(extra[nest.source.buffer] // pattern.word)
        boxes.append(nest.box.with_affines([dst, src]))
    return pattern.over(boxes), [place.moved(-nbytes) for place, nbytes in zip(places, extra, strict=True)]
