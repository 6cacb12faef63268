"""The kernels that this process has compiled, which all of its plans share."""

import threading
from collections.abc import Hashable, Sequence
from functools import lru_cache

from regionc.codegen.llvm.compiled import CompiledKernel, Generate, R
from regionc.codegen.llvm.machine import Machine
from regionc.host.float_mode import float_mode
from regionc.host.forks import fork_deferred
from regionc.ir.target import Target
from regionc.runtime.native.disk import Scope, cached_kernels

MAX_KERNELS = 1024
"""One that no plan uses costs some tens of kilobytes."""


class KernelStore:
    """Kernels by recipe, for one scope. The least recently used is dropped first.

    A recipe is any hashable value that says all about a kernel: equal recipes of one class must mean the same code.
    Threads that race for a new recipe may each compile it.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._kernels: dict[Hashable, CompiledKernel] = {}
        self._lock = threading.RLock()

    def __contains__(self, recipe: Hashable) -> bool:
        return _key(recipe) in self._kernels

    def kernels(self, recipes: Sequence[R], generate: Generate[R]) -> list[CompiledKernel]:
        """One for each recipe. Those that neither this nor the disk has are generated, and compiled together."""
        keys = list(map(_key, recipes))
        found = {key: kernel for key in keys if (kernel := self._kernels.get(key))}
        missing = {key: recipe for key, recipe in zip(keys, recipes, strict=True) if key not in found}
        if missing:
            made = cached_kernels(list(missing.values()), generate, self._scope)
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


_store_of = lru_cache(maxsize=4)(KernelStore)


def kernel_store(machine: Machine, target: Target) -> KernelStore:
    return _store_of(Scope(machine, target, float_mode()))


def forget_kernels() -> None:
    """Later plans share no kernel with earlier ones, which keep theirs."""
    _store_of.cache_clear()
