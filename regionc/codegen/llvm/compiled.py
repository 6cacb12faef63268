"""A plan's kernels as machine code."""

import gc
from collections.abc import Sequence

from regionc.codegen.form.kernel import Kernel
from regionc.codegen.llvm.machine import Code, Machine
from regionc.codegen.llvm.render import render

_KERNELS_A_MODULE = 16
"""A module takes about a megabyte for each kernel while it is compiled, and 5 ms for itself."""


class CompiledKernels:
    """The addresses are valid for as long as this lives."""

    def __init__(self, kernels: Sequence[Kernel], machine: Machine) -> None:
        self._modules: list[Code] = []
        self.addresses: list[int] = []
        for first in range(0, len(kernels), _KERNELS_A_MODULE):
            if first:
                gc.collect(0)  # the last module's instructions are cycles, and the collector is paused
            some = kernels[first : first + _KERNELS_A_MODULE]
            self._modules.append(code := Code(render(some, machine), machine))
            self.addresses += [code.address(f"k{k}") for k in range(len(some))]
