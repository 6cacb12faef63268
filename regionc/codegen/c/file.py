"""A plan as one C99 file."""

import re
from math import gcd

import numpy as np

from regionc.codegen.c.code import Code
from regionc.codegen.c.expressions import Expressions, type_name
from regionc.codegen.c.render import Renderer
from regionc.codegen.routines import Pointer
from regionc.codegen.tasks import Recipe, Task, generate, phases_of
from regionc.errors import RegioncError
from regionc.ir.names import Names
from regionc.ir.operators import is_arithmetic
from regionc.ir.program import Program
from regionc.ir.reuse import resolved, sets_flag
from regionc.ir.steps import Step, describe_nodes
from regionc.ir.target import Target, Vectors
from regionc.progress import track

PORTABLE = Target(Vectors(1, (1, 1, 1, 1)), threads=1)
"""It has no vectors and the reference caches, so that the source is the same on every machine."""

_PREAMBLE = """
/* Each operation rounds on its own, as NumPy's do. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#endif
"""


def emit_c(program: Program, prefix: str) -> str:
    """Source that defines `int <prefix>_run(inputs…, outputs…)` and no other external name."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        raise RegioncError(f"a C name is a letter followed by letters, digits and underscores, got {prefix!r}")
    return _File(resolved(program)).source(f"{prefix}_run")


class _File:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._expressions = Expressions()
        self._data, self._kernels, self._calls = Code(), Code(), Code()
        self._generated: dict[Recipe, tuple[str, list[int]]] = {}
        self._constants: dict[str, str] = {}
        self._used: set[str] = set()
        self._can_fail = False
        self._arena_bytes = self._scratch_bytes = 0
        self._parameters = _parameter_names(program)
        self._changed = {name for step in program.steps for name in step.writes}.intersection(program.inputs)

    def source(self, function: str) -> str:
        body = Code()
        declared = ", ".join(map(self._declaration, self._parameters)) or "void"
        with body.block(f"int {function}({declared})"):
            self._steps(body)
        # The body decides what the rest must hold.
        parts = self._head(function), self._memory(), self._data, self._expressions.helpers, self._kernels, body
        return "\n".join(text.rstrip("\n") + "\n" for text in map(str, parts) if text)

    def _head(self, function: str) -> str:
        head = Code()
        head.comment(*self._manual(f"{function}()"))
        if self._expressions.uses_maths:
            head.line("#include <math.h>")
        for header in "stdbool", "stdint", "string":
            head.line(f"#include <{header}.h>")
        return f"{head}{_PREAMBLE}"

    def _memory(self) -> Code:
        memory = Code()
        for name, nbytes in ("arena", self._arena_bytes), ("scratch", self._scratch_bytes):
            if nbytes:
                memory.line(f"static uint64_t {name}[{-(-nbytes // 8)}];")
        return memory

    def _steps(self, body: Code) -> None:
        steps: list[tuple[Step, list[str]]] = []
        for step in track(self._program.steps, "writing C"):
            phases = phases_of(step, self._program, PORTABLE)
            if phases is None:
                raise RegioncError(f"C cannot be emitted for {_without_kernel(step, self._program)}")
            steps.append((step, [self._call(task) for phase in phases for task in phase]))
        if self._can_fail:
            body.line("uint8_t failed[8] = {0};")
        for name, parameter in self._parameters.items():
            if name not in self._used:
                body.line(f"(void){parameter};")
        may_have_failed = False
        for number, (step, calls) in enumerate(steps):
            if may_have_failed and self._can_fail and self._changed.intersection(step.writes):
                body.line("if (failed[0] | failed[7]) return 1;")
                may_have_failed = False
            may_have_failed = may_have_failed or sets_flag(step)
            body.comment(f"Step {number}, {step.kind}: {', '.join(step.writes)} from {_origin_of(step)}")
            for call in calls:
                body.line(call)
        body.line("return (failed[0] | failed[7]) != 0;" if self._can_fail else "return 0;")

    def _call(self, task: Task) -> str:
        if task.recipe not in self._generated:
            self._generated[task.recipe] = self._kernel(task.recipe)
        name, pointers = self._generated[task.recipe]
        return f"{name}({', '.join(self._pointer(task.pointers[k]) for k in pointers)});"

    def _kernel(self, recipe: Recipe) -> tuple[str, list[int]]:
        """A function's name, and which of the task's pointers it takes."""
        kernel, units = generate(recipe, PORTABLE)
        code, name = self._kernels, f"kernel{len(self._generated)}"
        renderer = Renderer(code, self._expressions, kernel)
        used = renderer.used
        pointers = [k for k in range(kernel.pointers) if k in used]
        parameters = ", ".join(f"{renderer.pointer_type(k)}p{k}" for k in pointers)
        with code.block(f"static void {name}({parameters})"):
            if "begin" in used:
                code.line(f"const int64_t begin = 0, end = {units};")
            for k, at in kernel.scratch_offsets.items():
                if k in used:
                    code.line(f"uint8_t *const p{k} = (uint8_t *)scratch + {at};")
                    self._scratch_bytes = max(self._scratch_bytes, sum(kernel.scratch))
            renderer.statements(kernel.body)
        code.line()
        return name, pointers

    def _pointer(self, pointer: Pointer) -> str:
        name, offset = pointer
        if name is None:
            self._can_fail = True
            return "failed"
        self._used.add(name)
        buffer = self._program.tensors[name]
        if buffer.arena is not None:
            self._arena_bytes = self._program.arena_bytes
            base, offset = "(uint8_t *)arena", offset + buffer.arena
        elif buffer.data is not None:
            base = f"(const uint8_t *){self._constant(name)}"
        else:
            base = f"({self._pointer_to('uint8_t', name)}){self._parameters[name]}"
        return f"{base} + {offset}" if offset else base

    def _constant(self, name: str) -> str:
        """As whole words, which keeps the bits of floats. Integers and floats are right in either byte order."""
        if name not in self._constants:
            buffer = self._program.tensors[name]
            assert buffer.data is not None
            words = np.frombuffer(buffer.data.tobytes(), f"u{gcd(buffer.data.itemsize, 8)}")
            self._constants[name] = f"constant{len(self._constants)}"
            self._data.comment(f"{name}: {buffer.type}")
            self._data.words(f"static const {type_name(words.dtype)} {self._constants[name]}[]", words)
        return self._constants[name]

    def _declaration(self, name: str) -> str:
        dtype = self._program.tensors[name].type.dtype
        type = type_name(dtype) if is_arithmetic(dtype) else "void"
        return f"{self._pointer_to(type, name)}{self._parameters[name]}"

    def _pointer_to(self, type: str, name: str) -> str:
        return f"const {type} *" if name in self._program.inputs and name not in self._changed else f"{type} *"

    def _manual(self, function: str) -> list[str]:
        program = self._program
        lines = [f"Generated by regionc. {function} takes these arrays, of which no output may overlap another:", ""]
        for name, parameter in self._parameters.items():
            buffer = program.tensors[name]
            line = f"  {parameter}: {name}, {buffer.type}"
            if buffer.layout is not None:
                line += f", with strides {list(buffer.layout.strides)} from element {buffer.layout.offset}"
            if name in program.inputs and name in program.outputs:
                line += ", which is also an output"
            if name in self._changed:
                line += ", which is changed in place, and may overlap no other"
            lines.append(line)
        lines += ["", "They are in C order unless strides are given. It returns 0, or 1 if an index was out of range."]
        if static := self._arena_bytes + self._scratch_bytes:
            lines.append(f"It works in {static:,} bytes of static memory, so only one call may run at a time.")
        if self._expressions.uses_maths:
            lines.append("Link it with -lm.")
        return lines


def _parameter_names(program: Program) -> dict[str, str]:
    """A C name for each input and output."""
    names, parameters = Names(), {}
    for name in dict.fromkeys((*program.inputs, *program.outputs)):
        side = "in" if name in program.inputs else "out"
        parameters[name] = names.fresh(f"{side}_{re.sub('[^A-Za-z0-9]+', '_', name)[:40]}")
    return parameters


def _origin_of(step: Step) -> str:
    return ", ".join(step.ops or step.reads) or "constants"


def _without_kernel(step: Step, program: Program) -> str:
    if step.is_delegated:
        return f"a call step, which needs onnxruntime: {describe_nodes(step.ops)}"
    return f"{describe_nodes(step.ops)}: it {' and '.join(step.notes(program.tensors))}, which has no kernel"
