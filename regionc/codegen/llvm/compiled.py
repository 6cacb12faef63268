"""Kernels as machine code."""

import gc
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from regionc.codegen.form.kernel import Kernel
from regionc.codegen.llvm.machine import Code, LoadedCode, Machine
from regionc.codegen.llvm.render import render
from regionc.ir.target import Target

R = TypeVar("R", bound=Hashable)
Generate: TypeAlias = Callable[[R, Target], tuple[Kernel, int]]
"""Gives a recipe's kernel, and its number of units."""

_KERNELS_A_MODULE = 16
"""A module takes about a megabyte for each kernel while it is compiled, and 2 ms for itself."""


class CompiledKernel(NamedTuple):
    """The address is valid for as long as this lives."""

    code: LoadedCode
    function: str
    scratch_bytes: int = 0
    units: int = 0

    @property
    def address(self) -> int:
        return self.code.address(self.function)


def compiled_kernels(
    recipes: Sequence[R], generate: Generate[R], machine: Machine, target: Target
) -> Iterator[CompiledKernel]:
    for first in range(0, len(recipes), _KERNELS_A_MODULE):
        if first:
            gc.collect(0)  # the last module's instructions are cycles, and the collector is paused
        generated = [generate(recipe, target) for recipe in recipes[first : first + _KERNELS_A_MODULE]]
        code = Code(render([kernel for kernel, _ in generated], machine), machine)
        for k, (kernel, units) in enumerate(generated):
            yield CompiledKernel(code, f"k{k}", sum(kernel.scratch), units)
