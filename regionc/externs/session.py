"""Sessions of onnxruntime, on NumPy's memory."""

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import numpy as np

from regionc.errors import OutOfMemoryError, RegioncError, import_extra
from regionc.host.float_mode import flushes_subnormals
from regionc.host.forks import fork_deferred
from regionc.host.processors import processors
from regionc.ir.types import Array, DType

_PACKED = ("int2", "uint2", "int4", "uint4", "float4_", "float6_")
"""How the names of the dtypes begin that onnxruntime stores several to a byte."""
_SLOW_SECONDS = 0.2
"""A call that took longer last time is made where Ctrl-C can stop it."""
_MAX_IDLE_BINDINGS = 8
_OUT_OF_MEMORY = "Failed to allocate memory", "bad_alloc", "bad allocation"
_HAS_A_GLOBAL_POOL = "use_per_session_threads must be false"
_sessions: weakref.WeakSet[Any] = weakref.WeakSet()


def _abandon_sessions() -> None:
    """Freeing a session waits for its threads, and a forked child does not have them."""
    for session in list(_sessions):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_sessions)


@contextmanager
def _reported(what: str) -> Iterator[None]:
    try:
        yield
    except RegioncError:
        raise
    except Exception as error:  # onnxruntime's exceptions have no base class of their own
        raise _failure(what, error) from None


def _failure(what: str, error: Exception) -> RegioncError:
    cause = " ".join(str(error).split())
    kind = OutOfMemoryError if any(words in cause for words in _OUT_OF_MEMORY) else RegioncError
    return kind(f"onnxruntime failed on {what}: {cause}")


def _handles_signals() -> bool:
    """Whether this is the main thread, and the interpreter is not yet shutting down."""
    return threading.current_thread() is threading.main_thread() and threading.main_thread().is_alive()


@cache
def _element_type(dtype: DType) -> int:
    return int(import_extra("onnx", "onnx").helper.np_dtype_to_tensor_dtype(dtype))


@cache
def _share_an_arena() -> None:
    """Fresh memory for each intermediate would pay page faults, and an arena for each session would hoard."""
    ort = import_extra("onnxruntime", "onnx")
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    with suppress(RuntimeError):  # the program has registered one of its own
        ort.create_and_register_allocator(memory, None)


def _start(model: bytes | os.PathLike[str], options: Any) -> Any:
    """A session with threads of its own, unless the program has given onnxruntime a global pool.

    regionc never makes that pool: onnxruntime then refuses every session that does not ask for it, the program's
    too, and Python cannot keep its threads from spinning for tens of milliseconds after each run.
    """
    ort = import_extra("onnxruntime", "onnx")
    start = partial(ort.InferenceSession, model, options, ["CPUExecutionProvider"], enable_fallback=0)
    try:
        return start()
    except Exception as error:  # nothing else tells whether there is such a pool
        if _HAS_A_GLOBAL_POOL not in str(error):
            raise
    options.use_per_session_threads, options.intra_op_num_threads = False, 0
    return start()


class Session:
    """An onnxruntime session that reads and writes NumPy's memory in place."""

    def __init__(self, model: bytes | os.PathLike[str], what: str, threads: int = 0, *, optimise: bool = True) -> None:
        ort = import_extra("onnxruntime", "onnx")
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads or processors()
        options.log_severity_level = 4  # failures arrive as exceptions
        options.add_session_config_entry("session.load_model_format", "ONNX")  # the one that the validator reads
        # A plan has many sessions. Each one's threads must stop spinning when it returns, and none may hoard.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Or else the first session would turn the caller's flushing off.
        options.add_session_config_entry("session.set_denormal_as_zero", str(int(flushes_subnormals())))
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.enable_mem_pattern = False
        if not optimise:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._what = what
        self._is_slow = True
        self._idle: dict[Hashable, Any] = {}
        """Bindings by the places of their arrays, which runs tend to repeat. A run takes out the one that it uses."""
        with fork_deferred(), _reported(what):
            _share_an_arena()
            self._session = _start(model, options)
            _sessions.add(self._session)
        self._inferred = {output.name: output.shape for output in self.outputs}

    @property
    def outputs(self) -> Sequence[Any]:
        """onnxruntime's descriptions of the outputs, each with a `name`, a `type` and a `shape`."""
        return list(self._session.get_outputs())

    def run(self, inputs: Mapping[str, Array], into: Mapping[str, Array], fresh: Sequence[str]) -> list[Array]:
        """Write the outputs in `into` to those contiguous arrays, and return those in `fresh`."""
        inputs = {name: a if a.flags.c_contiguous and a.flags.aligned else a.copy() for name, a in inputs.items()}
        places = _places(inputs), _places(into)
        with fork_deferred():
            if not fresh and (binding := self._idle.pop(places, None)):
                self._run_bound(binding, (inputs, into))
                self._keep(places, binding)
                return []
            # onnxruntime refuses a buffer whose shape is not the one it inferred, even where it computes that shape.
            copied = [name for name, array in into.items() if _conflicts(self._inferred.get(name, ()), array.shape)]
            direct = {name: array for name, array in into.items() if name not in copied}
            binding = self._bind(inputs, direct, [*fresh, *copied])
            self._run_bound(binding, (inputs, direct))
            if not (fresh or copied):
                self._keep(places, binding)
                return []
            with _reported(self._what):
                results = list(map(_copy_out, binding.get_outputs()[: len(fresh) + len(copied)]))
                for name, result in zip(copied, results[len(fresh) :], strict=True):
                    into[name][...] = result.reshape(into[name].shape)
        return results[: len(fresh)]

    def _keep(self, places: Hashable, binding: Any) -> None:
        if len(self._idle) >= _MAX_IDLE_BINDINGS:
            self._idle.clear()
        self._idle[places] = binding

    def _bind(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array], allocated: Sequence[str]) -> Any:
        with _reported(self._what):
            binding = self._session.io_binding()
            for name in allocated:
                binding.bind_output(name, "cpu")
            for bind, arrays in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
                for name, array in arrays.items():
                    bind(name, "cpu", 0, _element_type(array.dtype), array.shape, array.ctypes.data)
        return binding

    def _run_bound(self, binding: Any, arrays: object) -> None:
        start = time.monotonic()
        if self._is_slow and _handles_signals():
            self._run_interruptibly(binding, arrays)
        else:
            self._run_here(binding)
        self._is_slow = time.monotonic() - start > _SLOW_SECONDS

    def _run_here(self, binding: Any, options: Any = None) -> None:
        try:
            self._session.run_with_iobinding(binding, options)
        except Exception as error:  # `_reported` would show in the time of a small model
            raise _failure(self._what, error) from None

    def _run_interruptibly(self, binding: Any, arrays: object) -> None:
        """On another thread, while this one waits for signals. onnxruntime stops at the end of a node."""
        options = import_extra("onnxruntime", "onnx").RunOptions()
        options.log_severity_level = 4
        with ThreadPoolExecutor(1) as thread:
            try:
                # A second Ctrl-C ends the wait for the thread, which therefore keeps the bound arrays alive itself.
                run = thread.submit(lambda _: self._run_here(binding, options), arrays)
                while not run.done():
                    wait([run], _SLOW_SECONDS)  # on Windows, no signal ends a wait
            finally:
                options.terminate = True
        run.result()


def _places(arrays: Mapping[str, Array]) -> Hashable:
    """All that a binding knows of them."""
    return tuple([(name, a.dtype, a.shape, a.ctypes.data) for name, a in arrays.items()])


def _conflicts(inferred: Sequence[int | str | None], shape: Sequence[int]) -> bool:
    if len(inferred) != len(shape):
        return bool(inferred)  # an unknown rank is given as no axes
    return any(isinstance(guess, int) and guess != n for guess, n in zip(inferred, shape, strict=True))


def _copy_out(value: Any) -> Array:
    """As `OrtValue.numpy`, which lacks bfloat16 and the other dtypes that NumPy does not define."""
    dtype = import_extra("onnx", "onnx").helper.tensor_dtype_to_np_dtype(value.element_type())
    array = np.empty(value.shape(), dtype)
    if array.dtype.hasobject or dtype.name.startswith(_PACKED):
        raise RegioncError(f"a result of type {value.data_type()} has no fixed-size NumPy form")
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
