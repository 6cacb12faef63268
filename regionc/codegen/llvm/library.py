"""The functions of the C library and of Python that generated code calls.

Left to itself, LLVM takes each from whichever library of the process has the name, and from address 0 if none has.
"""

import ctypes
import sys
from contextlib import suppress
from functools import cache

from llvmlite import ir

from regionc.errors import UnavailableError

_IS_WINDOWS = sys.platform == "win32"
_LIBRARIES = *map(ctypes.CDLL, ["ucrtbase", "kernel32"] if _IS_WINDOWS else [None]), ctypes.pythonapi
_EXPORTED_AS = {"hypotf": "_hypotf"} if _IS_WINDOWS else {}

IMPLICIT = (
    *("memcpy", "memmove", "memset"),
    *("ceil", "ceilf", "floor", "floorf", "rint", "rintf", "trunc", "truncf"),
)
"""LLVM calls these in place of instructions that a processor lacks."""


def imports(module: ir.Module) -> list[str]:
    """The functions that a module's machine code may call."""
    declared = [function.name for function in module.functions if function.is_declaration]
    return sorted({*IMPLICIT, *(name for name in declared if not name.startswith("llvm."))})


@cache
def address_of(name: str) -> int:
    for library in _LIBRARIES:
        with suppress(AttributeError):
            return ctypes.c_size_t.from_buffer(library[_EXPORTED_AS.get(name, name)]).value
    raise UnavailableError(f"native code needs {name}, which the C library lacks; use backend='numpy'")
