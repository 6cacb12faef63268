"""Whatever generated code calls is bound to the C library before it runs."""

import contextlib
import ctypes
import struct

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir

import regionc as rc
from regionc.codegen.llvm import compiled, library
from regionc.codegen.llvm.machine import Code, Machine, host
from regionc.codegen.llvm.operations import call
from regionc.errors import UnavailableError
from regionc.ir.operators import TRANSCENDENTALS, UFUNCS
from regionc.runtime.native import executor
from regionc.runtime.native.workers import add_runtime
from tests.support import assert_close, check, graph_of, noise

MACHINES = {
    "linux": Machine("x86_64-unknown-linux-gnu", "x86-64", frozenset()),
    "f16c": Machine("x86_64-unknown-linux-gnu", "ivybridge", frozenset({"f16c"})),
    "windows": Machine("x86_64-pc-windows-msvc-elf", "x86-64", frozenset()),
    "aarch64": Machine("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"})),
}
STACK_PROBE = "__chkstk"  # ntdll has it, and every Windows process has ntdll
TABLES = b".strtab", b".symtab"


def undefined_symbols(module, machine):
    """What the module's object file leaves to the linker, by its ELF symbol table."""
    module.triple = machine.triple
    code = llvm.ObjectFileRef.from_data(machine.target_machine().emit_object(llvm.parse_assembly(str(module))))
    sections = {section.name(): section.data() for section in code.sections() if section.name() in TABLES}
    names, symbols = sections[b".strtab"], struct.iter_unpack("<I2xH16x", sections[b".symtab"])
    return {names[at : names.index(0, at)].decode() for at, section in symbols if at and not section}


def everything(*arrays):
    results = []
    for x in arrays:
        results += [x.astype(other.dtype) for other in arrays]
        for ufunc in (getattr(np, name) for name in sorted(UFUNCS)):
            with contextlib.suppress(rc.RegioncError):  # not every ufunc takes every dtype
                results.append(ufunc(*[x, x[::-1]][: ufunc.nin]))
    return results


@pytest.mark.parametrize("name", MACHINES)
def test_machine_code_calls_nothing_but_its_imports(name, monkeypatch):
    machine, modules = MACHINES[name], [ir.Module()]

    class Kept:
        def __init__(self, module, machine):
            modules.append(module)

        def address(self, function):
            return 0

    add_runtime(modules[0], machine)
    monkeypatch.setattr(compiled, "Code", Kept)
    dtypes = ["f4", "f8", "u8", *(["f2"] if machine.converts_float16 else [])]
    graph = graph_of(everything, *(noise(4, dtype=dtype) for dtype in dtypes))
    executor.NativeExecutor(rc.compile(graph)._program, machine)
    called = set()
    for module in modules:
        symbols = undefined_symbols(module, machine) - {STACK_PROBE}
        assert symbols <= set(library.imports(module))
        called |= symbols
    assert {"sinf", "pow", "fmod"} <= called


@pytest.mark.parametrize("name", TRANSCENDENTALS)
def test_a_maths_function_runs_in_both_precisions(name):
    ufunc, x = getattr(np, name), np.linspace(0.1, 0.9, 5) + (name == "arccosh")
    check(lambda *xs: [ufunc(*[x] * ufunc.nin) for x in xs], x, x.astype("f4"), same=assert_close)


def calling(name):
    """A module whose function `f` calls one of the C library's on a double."""
    module, double = ir.Module(), ir.DoubleType()
    b = ir.IRBuilder(ir.Function(module, ir.FunctionType(double, [double]), "f").append_basic_block())
    b.ret(call(b, name, double, *b.function.args))
    return module


def test_a_function_that_the_c_library_lacks_is_an_error():
    with pytest.raises(UnavailableError, match="needs versine, which the C library lacks"):
        Code(calling("versine"), host())


def test_another_user_of_llvm_does_not_change_what_is_called():
    signature = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    impostor = signature(lambda x: 7.0)
    llvm.add_symbol("erf", ctypes.cast(impostor, ctypes.c_void_p).value)  # for the whole process, as Numba does
    code = Code(calling("erf"), host())
    llvm.add_symbol("erf", library.address_of("erf"))
    assert signature(code.address("f"))(0.0) == 0.0
