"""The kernels that this process has compiled, which all of its plans share."""

import threading
from collections.abc import Hashable, Sequence
from functools import lru_cache

from regionc.codegen.llvm.compiled import CompiledKernel, Generate, R, compiled_kernels
from regionc.codegen.llvm.machine import Machine
from regionc.host.forks import fork_deferred
from regionc.ir.target import Target

MAX_KERNELS = 1024
"""One that no plan uses costs some tens of kilobytes."""


class KernelStore:
    """Kernels by recipe, for one machine and Target. The least recently used is dropped first.

    A recipe is any hashable value that says all about a kernel: equal recipes of one class must mean the same code.
    Threads that race for a new recipe may each compile it.
    """

    def __init__(self, machine: Machine, target: Target) -> None:
        self._machine, self._target = machine, target
        self._kernels: dict[Hashable, CompiledKernel] = {}
        self._lock = threading.RLock()

    def __contains__(self, recipe: Hashable) -> bool:
        return _key(recipe) in self._kernels

    def kernels(self, recipes: Sequence[R], generate: Generate[R]) -> list[CompiledKernel]:
        """One for each recipe. Only those that are missing are generated, and they are compiled together."""
        keys = list(map(_key, recipes))
        found = {key: kernel for key in keys if (kernel := self._kernels.get(key))}
        missing = {key: recipe for key, recipe in zip(keys, recipes, strict=True) if key not in found}
        if missing:
            made = compiled_kernels(list(missing.values()), generate, self._machine, self._target)
            found.update(zip(missing, made, strict=True))
        self._keep(found)
        return [found[key] for key in keys]

    def _keep(self, kernels: dict[tuple[type, Hashable], CompiledKernel]) -> None:
        with fork_deferred(), self._lock:
            for key, kernel in kernels.items():
                self._kernels.pop(key, None)
                self._kernels[key] = kernel
            while len(self._kernels) > MAX_KERNELS:
                del self._kernels[next(iter(self._kernels))]


def _key(recipe: Hashable) -> tuple[type, Hashable]:
    """Named tuples of different classes may be equal."""
    return type(recipe), recipe


@lru_cache(maxsize=4)
def kernel_store(machine: Machine, target: Target) -> KernelStore:
    return KernelStore(machine, target)


def forget_kernels() -> None:
    """Later plans share no kernel with earlier ones, which keep theirs."""
    kernel_store.cache_clear()
