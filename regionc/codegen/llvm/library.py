"""The functions of the C library that generated code calls.

Left to itself, LLVM takes each from whichever library of the process has the name, and from address 0 if none has.
"""

import ctypes
import sys
from functools import cache

from llvmlite import ir

from regionc.errors import UnavailableError

_IS_WINDOWS = sys.platform == "win32"
_C_LIBRARY = ctypes.CDLL("ucrtbase" if _IS_WINDOWS else None)
_EXPORTED_AS = {"hypotf": "_hypotf"} if _IS_WINDOWS else {}

IMPLICIT = (
    *("memcpy", "memmove", "memset"),
    *("ceil", "ceilf", "floor", "floorf", "rint", "rintf", "trunc", "truncf"),
)
"""LLVM calls these in place of instructions that a processor lacks."""


def imports(module: ir.Module) -> dict[str, int]:
    """The address of each function that a module's machine code may call. The module then declares them all."""
    for name in IMPLICIT:
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(ir.VoidType(), []), name)
    declared = [function.name for function in module.functions if function.is_declaration]
    return {name: _address(name) for name in declared if not name.startswith("llvm.")}


@cache
def _address(name: str) -> int:
    try:
        function = _C_LIBRARY[_EXPORTED_AS.get(name, name)]
    except AttributeError:
        raise UnavailableError(f"native code needs {name}, which the C library lacks; use backend='numpy'") from None
    return ctypes.c_size_t.from_buffer(function).value
