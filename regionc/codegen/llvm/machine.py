"""The processor that code is generated for, and LLVM's compiler for it."""

import signal
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import attrs
import llvmlite.binding as llvm
from llvmlite import ir

from regionc.codegen.llvm.library import imports
from regionc.host.caches import cache_sizes
from regionc.host.forks import foreign_locks, fork_deferred
from regionc.host.processors import processors
from regionc.ir.target import Caches, Target, Vectors

_lock = threading.RLock()
_retired: deque[tuple[Any, Any]] = deque()
"""The engine and context of each `Code` that is gone. A finaliser may run anywhere, so it must not wait for a lock."""

foreign_locks.append(llvm.ffi.lib._lock)  # Numba takes it too


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pending: list[tuple[Any, ...]] = []
    try:
        signal.signal(signal.SIGINT, lambda *args: pending.append(args))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            handler(*pending[0])


@contextmanager
def _in_llvm() -> Iterator[None]:
    """An exception between two of llvmlite's calls would leave its lock taken, or a module with two owners."""
    with fork_deferred(), _interrupts_deferred(), _lock:
        yield


@attrs.frozen
class Machine:
    """A target triple, a processor name, and LLVM's names of the features that code may use."""

    triple: str
    cpu: str
    features: frozenset[str]

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def is_aarch64(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def converts_float16(self) -> bool:
        return not self.is_x86 or "f16c" in self.features

    @property
    def vectors(self) -> Vectors:
        if "avx512bw" in self.features:
            return Vectors(64, (64 if "avx512vbmi" in self.features else 16, 64, 64, 64), streams=True, registers=32)
        if "avx2" in self.features:
            return Vectors(32, (16, 16, 32, 32), streams=True)
        return Vectors(16, (16, 16, 16, 16), streams=self.is_x86, registers=32 if self.is_aarch64 else 16)

    def target_machine(self) -> Any:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        features = ",".join(f"+{feature}" for feature in sorted(self.features))
        if self == host():
            # A hypervisor may hide what the processor's name implies.
            features = llvm.get_host_cpu_features().flatten()
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, features, opt=2, jit=True)


@cache
def host() -> Machine:
    with _in_llvm():
        features = frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)
        return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def host_target(machine: Machine) -> Target:
    """What code is scheduled for, if it is compiled for `machine` and runs here."""
    return Target(machine.vectors, Caches(**cache_sizes()), processors())


def _parse(module: ir.Module, machine: Machine, context: Any) -> Any:
    module.triple = machine.triple
    parsed = llvm.parse_assembly(str(module), context)
    parsed.verify()
    return parsed


def assembly(module: ir.Module, machine: Machine) -> str:
    """The module's machine code as text, for any target."""
    with _in_llvm(), llvm.create_context() as context, _parse(module, machine, context) as parsed:
        return str(machine.target_machine().emit_assembly(parsed))


class Code:
    """A module compiled into this process. Its memory is freed by the first compilation after this object is gone.

    No optimisation pipeline runs: kernels arrive vectorised and hoisted, and only instruction selection and
    register allocation are left.
    """

    def __init__(self, module: ir.Module, machine: Machine) -> None:
        imported = imports(module)
        with _in_llvm():
            while _retired:
                for resource in _retired.pop():
                    resource.close()
            # A context never frees its types and constants, so each module gets its own.
            context = llvm.create_context()
            parsed = _parse(module, machine, context)
            engine = llvm.create_mcjit_compiler(parsed, machine.target_machine())
            weakref.finalize(self, _retired.append, (engine, context)).atexit = False
            for name, address in imported.items():
                engine.add_global_mapping(parsed.get_function(name), address)
            engine.finalize_object()
            names = [function.name for function in module.functions if not function.is_declaration]
            self._addresses = {name: int(engine.get_function_address(name)) for name in names}

    def address(self, function: str) -> int:
        return self._addresses[function]
