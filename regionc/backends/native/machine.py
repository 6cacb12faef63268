"""The processor that code is generated for, and LLVM's compiler for it."""

import threading
import weakref
from functools import cache
from typing import Any

import attrs
import llvmlite.binding as llvm
from llvmlite import ir

from regionc.backends.loops.target import Vectors

_compiling = threading.RLock()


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
    def converts_float16(self) -> bool:
        return not self.is_x86 or "f16c" in self.features

    @property
    def vectors(self) -> Vectors:
        if "avx512bw" in self.features:
            return Vectors(64, (64 if "avx512vbmi" in self.features else 16, 64, 64, 64), streams=True)
        if "avx2" in self.features:
            return Vectors(32, (16, 16, 32, 32), streams=True)
        return Vectors(16, (16, 16, 16, 16), streams=self.is_x86)

    def target(self) -> Any:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        features = ",".join(f"+{feature}" for feature in sorted(self.features))
        if self == host():
            # A hypervisor may hide what the processor's name implies.
            features = llvm.get_host_cpu_features().flatten()
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, features, opt=2, jit=True)


@cache
def host() -> Machine:
    features = frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)
    return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def _parse(module: ir.Module, machine: Machine, context: Any) -> Any:
    module.triple = machine.triple
    parsed = llvm.parse_assembly(str(module), context)
    parsed.verify()
    return parsed


def assembly(module: ir.Module, machine: Machine) -> str:
    """The module's machine code as text, for any target."""
    with _compiling, llvm.create_context() as context, _parse(module, machine, context) as parsed:
        return str(machine.target().emit_assembly(parsed))


class Code:
    """A module compiled into this process. Its memory is freed with this object.

    No optimisation pipeline runs: kernels arrive vectorised and hoisted, and only instruction selection and
    register allocation are left.
    """

    def __init__(self, module: ir.Module, machine: Machine) -> None:
        with _compiling:
            # A context never frees its types and constants, so each module gets its own.
            context = llvm.create_context()
            self._engine = llvm.create_mcjit_compiler(_parse(module, machine, context), machine.target())
            self._engine.finalize_object()
        # Native threads may still be in the code while the interpreter exits.
        weakref.finalize(self, _free, self._engine, context).atexit = False

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))


def _free(engine: Any, context: Any) -> None:
    engine.close()
    context.close()
