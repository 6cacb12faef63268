"""The processor that code is generated for, and LLVM's compiler for it."""

import signal
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

import attrs
import llvmlite.binding as llvm
from llvmlite import ir

from regionc.codegen.llvm.library import address_of, imports
from regionc.host.caches import cache_sizes
from regionc.host.forks import foreign_locks, fork_deferred
from regionc.host.processors import processors
from regionc.ir.target import Caches, Target, Vectors

_lock = threading.RLock()
_retired: deque[Any] = deque()
"""The engine of each `LoadedCode` that is gone. A finaliser may run anywhere, so it must not wait for a lock."""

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


@lru_cache(maxsize=4)
def _compiler(machine: Machine) -> Any:
    """Its first module takes milliseconds longer than later ones."""
    return machine.target_machine()


class ObjectFile(NamedTuple):
    """Machine code that holds no address, with the names of the functions that it defines and that it may call."""

    data: bytes
    functions: Sequence[str]
    imports: Sequence[str]


def _object_file(module: ir.Module, machine: Machine) -> ObjectFile:
    # A context never frees its types and constants, so each module gets its own.
    with _in_llvm(), llvm.create_context() as context, _parse(module, machine, context) as parsed:
        compiler = _compiler(machine)
        parsed.data_layout = str(compiler.target_data)
        data = compiler.emit_object(parsed)
    functions = [function.name for function in module.functions if not function.is_declaration]
    return ObjectFile(data, functions, imports(module))


@cache
def _linking_context() -> Any:
    """It holds only declarations, all of one type, so it does not grow."""
    return llvm.create_context()


class LoadedCode:
    """An object file linked into this process. Its memory is freed by the first load after this object is gone."""

    def __init__(self, object_file: ObjectFile) -> None:
        self.object_file = object_file
        imported = {name: address_of(name) for name in object_file.imports}
        with _in_llvm():
            while _retired:
                _retired.pop().close()
            declarations = "".join(f'declare void @"{name}"()\n' for name in imported)
            declared = llvm.parse_assembly(declarations, _linking_context())
            engine = llvm.create_mcjit_compiler(declared, host().target_machine())
            weakref.finalize(self, _retired.append, engine).atexit = False
            for name, address in imported.items():
                engine.add_global_mapping(declared.get_function(name), address)
            with llvm.ObjectFileRef.from_data(object_file.data) as parsed:
                engine.add_object_file(parsed)
            self._addresses = {name: int(engine.get_function_address(name)) for name in object_file.functions}

    def address(self, function: str) -> int:
        return self._addresses[function]


class Code(LoadedCode):
    """A module compiled into this process.

    No optimisation pipeline runs: kernels arrive vectorised and hoisted, and only instruction selection and
    register allocation are left.
    """

    def __init__(self, module: ir.Module, machine: Machine) -> None:
        super().__init__(_object_file(module, machine))
