"""The process's native runtime: its threads, and the kernels that serve every plan."""

import ctypes
import os
import struct
import threading
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from llvmlite import ir

from regionc.codegen.cpu.families import GENERAL_COPIES, shared
from regionc.codegen.llvm.compiled import CompiledKernel
from regionc.codegen.llvm.machine import host
from regionc.codegen.llvm.render import render
from regionc.errors import RegioncError
from regionc.host.forks import fork_deferred
from regionc.host.processors import processors
from regionc.ir.target import REFERENCE
from regionc.ir.types import Array
from regionc.runtime.native.disk import cached_code
from regionc.runtime.native.job import Job
from regionc.runtime.native.workers import (
    LOCK,
    MAIN_THREAD,
    PROCESS,
    STATE,
    THREAD_WORDS,
    THREADS,
    WATCHING,
    add_runtime,
)

MAX_HELPERS = 255

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_ulong, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)


@lru_cache(maxsize=64)
def _packer(arrays: int) -> Callable[..., bytes]:
    return struct.Struct(f"{4 + arrays}Q").pack


def _module() -> ir.Module:
    module = render([shared(family, REFERENCE) for family in GENERAL_COPIES], host())
    add_runtime(module, host())
    return module


class Pool:
    """Threads are started when a job first wants them, and sleep between jobs."""

    def __init__(self) -> None:
        self._code = cached_code("pool", _module)
        # It releases the GIL itself. Of a function of this type, ctypes raises the exception that it leaves set.
        self._run = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p)(self._code.address("run"))
        self.general = {family: CompiledKernel(self._code, f"k{k}") for k, family in enumerate(GENERAL_COPIES)}
        self._state = np.zeros(THREADS + THREAD_WORDS * MAX_HELPERS, np.int64)
        self._address = self._state.ctypes.data
        self._reset(threading.main_thread().ident or 0)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: self._reset(threading.get_ident()))
        # The threads use this object's code and state until the process ends, so it must never be freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def run(self, job: Job, arrays: list[Array], threads: int) -> None:
        helpers = 0
        if job.width > 1 and threads > 1:
            helpers = min(threads, job.width, processors(), MAX_HELPERS + 1) - 1
        if helpers > self._helpers:
            self._grow(helpers)
        if self._run(_packer(len(arrays))(self._address, job.address, helpers, len(arrays), *map(id, arrays))):
            raise RegioncError("a signal handler forked in the middle of a run, and the child cannot finish it")

    def _reset(self, main_thread: int) -> None:
        self._state[:] = 0
        self._state[PROCESS], self._state[MAIN_THREAD] = os.getpid(), main_thread
        self._helpers = 0
        self._growing = threading.Lock()

    def _grow(self, helpers: int) -> None:
        with self._growing:
            for number in range(self._helpers, helpers):
                thread = self._state[THREADS + THREAD_WORDS * number :]
                lock = _allocate_lock()
                _acquire_lock(lock, 1)
                thread[0], thread[LOCK], thread[STATE] = self._address, lock, WATCHING
                # A thread that is counted but never starts costs nothing, as the others claim its share. One that
                # Ctrl-C left started but not counted would have to share its lock with a second.
                self._helpers = number + 1
                _start_thread(self._code.address("serve"), thread.ctypes.data)


_only_pool = cache(Pool)
_making_pool = threading.RLock()


def pool() -> Pool:
    """Threads that make their first runs at once must not get a pool each."""
    with fork_deferred(), _making_pool:
        return _only_pool()
