"""A plan as one C99 file."""

import re
from collections.abc import Iterator, Sequence

from regionc.codegen.c import driver
from regionc.codegen.c.code import Code, check_prefix
from regionc.codegen.c.dialects import DIALECTS, Dialect, selection
from regionc.codegen.c.expressions import type_name
from regionc.codegen.c.memory import Memory
from regionc.codegen.c.section import Phase, Section
from regionc.codegen.contractions import Contractions
from regionc.codegen.rebase import rebased
from regionc.errors import RegioncError
from regionc.ir.names import Names
from regionc.ir.operators import is_arithmetic
from regionc.ir.program import Program
from regionc.ir.reuse import resolved, sets_flag
from regionc.ir.steps import Step, describe_nodes
from regionc.progress import track

_ROUNDING = """\
/* Each operation rounds on its own, as NumPy's do. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#endif
"""


def emit_c(program: Program, prefix: str, dialects: Sequence[Dialect] = DIALECTS) -> str:
    """Source that defines `int <prefix>_run(inputs…, outputs…)` and no other external name.

    The first dialect is the widest.
    """
    check_prefix(prefix)
    return _File(resolved(program), dialects).source(f"{prefix}_run")


class _File:
    def __init__(self, program: Program, dialects: Sequence[Dialect]) -> None:
        self._program = program
        self._parameters = _parameter_names(program)
        self._changed = {name for step in program.steps for name in step.writes}.intersection(program.inputs)
        self._contractions = Contractions(program, dialects[0].target)
        phases = list(self._phases())
        self._memory = Memory(self._contractions.workspace, list(self._parameters))
        needed = track(dialects, "writing C") if phases else ()
        self._sections = {dialect.vector_bytes: Section(phases, self._memory, dialect) for dialect in needed}
        self._uses_maths = any(section.expressions.uses_maths for section in self._sections.values())

    def source(self, function: str) -> str:
        parts: list[object] = [self._head(function)]
        if self._sections:
            origins = {name: f"{origin}, packed" for name, (origin, _) in self._contractions.packed.items()}
            features = {macro for section in self._sections.values() for macro in section.expressions.features}
            parts += _ROUNDING, selection(features), driver.THREADS, driver.TYPES, self._memory.definitions(origins)
            parts += self._kernels(), driver.LOOP
        parts.append(self._entry(function))
        return "\n".join(text.rstrip("\n") + "\n" for text in map(str, parts) if text)

    def _phases(self) -> Iterator[Phase]:
        may_have_failed = False
        for number, step in enumerate(self._program.steps):
            phases = self._contractions.phases_of(step)
            if phases is None:
                raise RegioncError(f"C cannot be emitted for {_without_kernel(step, self._program)}")
            caption = f"Step {number}, {step.kind}: {', '.join(step.writes)} from {_origin_of(step)}"
            needs_good_indices = may_have_failed and not self._changed.isdisjoint(step.writes)
            for tasks in filter(None, phases):
                yield Phase(list(map(rebased, tasks)), caption, needs_good_indices)
                caption, needs_good_indices = "", False
            may_have_failed = may_have_failed or sets_flag(step)

    def _head(self, function: str) -> Code:
        head = Code()
        head.comment(*self._manual(f"{function}()"))
        for header in (*["math"] * self._uses_maths, "stdbool", "stdint", "string"):
            head.line(f"#include <{header}.h>")
        head.line("#ifdef _OPENMP\n#include <omp.h>\n#endif")
        return head

    def _kernels(self) -> str:
        """Those of every dialect, unless they are alike."""
        texts = {nbytes: section.text for nbytes, section in self._sections.items()}
        if len(set(texts.values())) == 1:
            return texts[0]
        branches = "#el".join(f"if REGIONC_VECTOR_BYTES == {nbytes}\n\n{text}\n" for nbytes, text in texts.items())
        return f'#{branches}#else\n#error "REGIONC_VECTOR_BYTES must be one of {", ".join(map(str, texts))}"\n#endif'

    def _entry(self, function: str) -> Code:
        code, parameters = Code(), self._parameters.values()
        with code.block(f"int {function}({', '.join(map(self._declaration, self._parameters)) or 'void'})"):
            if self._sections:
                code.table("uint8_t *const arguments[]", (f"(uint8_t *){parameter}" for parameter in parameters))
                code.line("return do_phases(arguments);")
            else:
                for parameter in parameters:
                    code.line(f"(void){parameter};")
                code.line("return 0;")
        return code

    def _declaration(self, name: str) -> str:
        dtype = self._program.tensors[name].type.dtype
        type = type_name(dtype) if is_arithmetic(dtype) else "void"
        is_const = name in self._program.inputs and name not in self._changed
        return f"{'const ' if is_const else ''}{type} *{self._parameters[name]}"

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
        scratch = max((section.scratch_bytes for section in self._sections.values()), default=0)
        if static := self._memory.arena_bytes + scratch:
            lines.append(f"It works in up to {static:,} bytes of static memory, so only one call may run at a time.")
        if scratch:
            lines.append(f"With OpenMP, each further thread has {scratch:,} more.")
        if stack := max((section.stack_bytes for section in self._sections.values()), default=0):
            lines.append(f"With vectors, it keeps up to {stack:,} bytes of arrays on the stack.")
        if self._uses_maths:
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
