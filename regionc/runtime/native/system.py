"""What the runtime needs of the operating system and of the processor, as IR."""

import ctypes
import sys
import time
from typing import Any

from llvmlite import ir

from regionc.codegen.llvm.function import VOID, Function
from regionc.codegen.llvm.operations import I32, I64, call

_NAP_MICROSECONDS = 50


def thread_identity(f: Function) -> Any:
    """As `threading.get_ident`."""
    identity = f.call_c("PyThread_get_thread_ident", ir.IntType(8 * ctypes.sizeof(ctypes.c_ulong)))
    return f.b.zext(identity, I64)


def milliseconds(f: Function) -> Any:
    """A clock that never goes back."""
    if sys.platform == "win32":
        return f.call_c("GetTickCount64", I64)
    b, now = f.b, f.words(I64(2))
    f.call_c("clock_gettime", I32, I32(time.CLOCK_MONOTONIC), now)
    return b.add(b.mul(f.get(now, 0), I64(1000)), b.udiv(f.get(now, 1), I64(1_000_000)))


def pause(f: Function) -> None:
    """One turn of a spin."""
    if f.machine.is_x86:
        call(f.b, "llvm.x86.sse2.pause", VOID)


def step_aside(f: Function) -> None:
    """Let another thread have this processor, if one wants it."""
    if sys.platform == "win32":
        f.call_c("SwitchToThread", I32)
    else:
        f.call_c("sched_yield", I32)


def nap(f: Function) -> None:
    """Use no processor time for a moment."""
    if sys.platform == "win32":  # whose shortest sleep may take 16 ms
        step_aside(f)
    else:
        f.call_c("usleep", I32, I32(_NAP_MICROSECONDS))


def save_float_mode(f: Function, word: Any) -> None:
    """Store how this thread rounds, and whether it flushes subnormals to zero."""
    if f.machine.is_x86:
        call(f.b, "llvm.x86.sse.stmxcsr", VOID, word)
    elif f.machine.is_aarch64:
        f.put(word, 0, call(f.b, "llvm.aarch64.get.fpcr", I64))


def adopt_float_mode(f: Function, word: Any) -> None:
    if f.machine.is_x86:
        call(f.b, "llvm.x86.sse.ldmxcsr", VOID, word)
    elif f.machine.is_aarch64:
        call(f.b, "llvm.aarch64.set.fpcr", VOID, f.get(word, 0))
