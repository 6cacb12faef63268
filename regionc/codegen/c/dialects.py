"""The three ways in which a file has its kernels, of which the preprocessor keeps one.

Each has a fixed Target, so the text is the same on every machine.
"""

from collections.abc import Iterable
from typing import NamedTuple

from regionc.codegen.c.avx2 import Avx2Registers
from regionc.codegen.c.code import Code
from regionc.codegen.c.expressions import Expressions
from regionc.codegen.c.registers import Registers
from regionc.codegen.c.render import Renderer
from regionc.codegen.c.vectors import VectorRenderer
from regionc.codegen.form.kernel import Kernel
from regionc.ir.target import Costs, Target, Vectors

_AHEAD_OF_TIME = Costs(runs=100_000, most_compilation=60_000_000_000)
"""A file is compiled once and run very often, so shared kernels mostly serve to bound its size."""


class Dialect(NamedTuple):
    target: Target
    registers: type[Registers] | None = None
    stack_bytes: int = 0
    """So much of a kernel's scratch may be on the stack, which lets calls run at once."""

    @property
    def vector_bytes(self) -> int:
        """The value of `REGIONC_VECTOR_BYTES` that selects it."""
        return self.target.vectors.move_bytes if self.registers else 0

    def renderer(self, code: Code, expressions: Expressions, kernel: Kernel) -> Renderer:
        if self.registers is None:
            return Renderer(code, expressions, kernel)
        return VectorRenderer(code, expressions, kernel, self.registers, self.vector_bytes)


def _target(vectors: Vectors) -> Target:
    return Target(vectors, threads=8, costs=_AHEAD_OF_TIME)


AVX2 = Dialect(_target(Vectors(32, (16, 16, 32, 32), streams=True)), Avx2Registers, 128 << 10)
NARROW = Dialect(_target(Vectors(16, (16, 16, 16, 16))), Registers, 32 << 10)
PLAIN = Dialect(_target(Vectors(1, (1, 1, 1, 1))))
DIALECTS = AVX2, NARROW, PLAIN

_SELECTION = """\
/* Kernels use vectors of this many bytes. With 0 they are plain C99. */
#if !defined(REGIONC_VECTOR_BYTES) && defined(__has_builtin) && defined(__BYTE_ORDER__)
#if __has_builtin(__builtin_shufflevector) && __has_builtin(__builtin_convertvector)
#if {avx2}
#define REGIONC_VECTOR_BYTES 32
#elif defined(__SSE2__) || (defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
#define REGIONC_VECTOR_BYTES 16
#endif
#endif
#endif
#ifndef REGIONC_VECTOR_BYTES
#define REGIONC_VECTOR_BYTES 0
#endif

#if REGIONC_VECTOR_BYTES
#define REGIONC_ALIGNED __attribute__((aligned(64)))
#else
#define REGIONC_ALIGNED
#endif
"""


def selection(features: Iterable[str]) -> str:
    """The lines that choose a dialect, given the macros that the widest needs beside that of AVX2."""
    return _SELECTION.format(avx2=" && ".join(f"defined({macro})" for macro in ("__AVX2__", *sorted(features))))
