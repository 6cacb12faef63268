"""A validated program, and running it on checked arrays."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from regionc.errors import OutOfMemoryError, RegioncError
from regionc.host.collector import collector_paused
from regionc.host.forks import fork_deferred
from regionc.host.processors import processors
from regionc.ir.buffer import Buffer
from regionc.ir.program import Program, Stats
from regionc.ir.repeats import Repeat
from regionc.ir.reuse import resolved, unshared
from regionc.ir.types import Array
from regionc.plan.validate import validate
from regionc.runtime.arrays import check_out, checked_input
from regionc.runtime.cache import Cache
from regionc.runtime.changes import check_changeable, memory_of, write_back
from regionc.runtime.cuda import calls
from regionc.runtime.cuda.replay import Replay, signature
from regionc.runtime.frame import Executor, copy_of, empty_like
from regionc.runtime.memory import aligned_empty, release_idle_memory
from regionc.runtime.numpy.executor import NumpyExecutor
from regionc.runtime.twins import StandIns

if TYPE_CHECKING:
    from regionc.runtime.cuda.executor import CudaExecutor

BACKENDS = ("native", "numpy", "cuda")
_ALIGN_FROM = 1 << 16
"""Smaller results are plain `np.empty` arrays, as aligning them would cost more than it saves."""


def check_backend(backend: str) -> str:
    if backend not in BACKENDS:
        raise RegioncError(f"unknown backend {backend!r}; expected one of {', '.join(map(repr, BACKENDS))}")
    return backend


def refuse_changes_on_gpu(changed: Iterable[str]) -> None:
    for name in changed:
        raise RegioncError(f"the cuda back end cannot change an argument, here {name!r}; return the new value")


def thread_count(threads: int | None) -> int:
    """By default, one thread for each processor that this process may use."""
    if threads is None:
        return processors()
    if not isinstance(threads, int | np.integer) or not 1 <= threads <= 1024:
        raise RegioncError(f"threads must be None or an integer from 1 to 1024, got {threads!r}")
    return int(threads)


class Executable:
    """If it `varies`, programs like this one will come in other sizes, and its native kernels serve those too.

    Only such a program may have `stand_ins` or `repeats`, and only the native executor takes it as it is written.
    """

    def __init__(
        self,
        program: Program,
        *,
        varies: bool = False,
        stand_ins: StandIns | None = None,
        repeats: Mapping[str, Repeat] = {},
    ) -> None:
        self._validate(program)
        self._written, self._varies, self._stand_ins, self._repeats = program, varies, stand_ins, repeats
        self._inputs = {name: program.tensors[name] for name in program.inputs}
        self._passed_on = [name for name in program.outputs if name in program.inputs]
        self._results = {
            name: _allocator(program.tensors[name])
            for name in program.outputs
            if name not in program.inputs and name not in program.homes
        }
        self._changes = program.changes
        self._executors: dict[str, Executor] = {}
        self._replays: Cache[Replay] = Cache(16)

    def _validate(self, program: Program) -> None:
        validate(program)

    @property
    def _program(self) -> Program:
        """With no stand-ins."""
        return self._stand_ins.spelled_out() if self._stand_ins else self._written

    @property
    def stats(self) -> Stats:
        return self._program.stats

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        backend: str = "native",
        threads: int | None = None,
        out: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """The outputs by name. They are C-contiguous and alias no input; those named in `out` are written there.

        The exception is an input that the plan changes, whose output is that input.
        """
        program, buffers = self._written, self._inputs
        if out is None:
            out = {}
        elif not isinstance(out, Mapping) or any(name not in program.outputs for name in out):
            raise RegioncError(f"out must be a dict whose keys are among the outputs {list(program.outputs)}")
        if backend == "cuda":
            refuse_changes_on_gpu(self._changes)
            check_names(buffers, inputs)
            arrays, outs = [inputs[name] for name in buffers], [out[name] for name in program.outputs if name in out]
            key = signature(arrays, outs) if len(outs) in (0, len(program.outputs)) else None
            if replayed := self._replayed(key, arrays, outs):
                return dict(zip(program.outputs, replayed, strict=True))
            if (lead := calls.first_on_gpu([*arrays, *outs])) is not None:
                with calls.stream_of(lead):
                    return self._run_on_gpu(key, inputs, out, thread_count(threads), lead)
        given = checked_inputs(buffers, inputs)
        if out:
            held = [(name, value) for name, value in inputs.items() if isinstance(value, np.ndarray)]
            self._check_out(out, [*held, *given.items()])
        if self._changes:
            memory = {name: memory_of(inputs[name], array) for name, array in given.items()}
            check_changeable(self._changes, memory, "the plan changes its input")
        results = self._execute(list(given.values()), check_backend(backend), thread_count(threads), out)
        named = dict(zip(self._results, results, strict=True))
        if not (self._passed_on or self._changes):
            return named
        for name, output in self._changes.items():
            write_back(memory[name], given[name])
            named[output] = memory[name]
        for name in self._passed_on:
            named[name] = out[name] if name in out else np.empty(given[name].shape, given[name].dtype)
            named[name][...] = given[name]
        return {name: named[name] for name in program.outputs}

    def _run_on_copies(self, inputs: Mapping[str, Any], backend: str, threads: int | None = None) -> dict[str, Any]:
        """The caller's arrays stay as they are."""
        if self._changes:
            given = checked_inputs(self._inputs, inputs)
            inputs = given | {name: copy_of(given[name], self._inputs[name]) for name in self._changes}
        return self.run(inputs, backend=backend, threads=threads)

    def _executor(self, backend: str) -> Executor:
        if backend not in self._executors:
            if backend == "cuda":
                refuse_changes_on_gpu(self._changes)
            with collector_paused():
                program = self._written if backend == "native" else self._program
                program = (unshared if backend == "cuda" else resolved)(program)
                kind = _executor_type(backend, self._varies, self._stand_ins, self._repeats)
                self._executors.setdefault(backend, kind(program))
        return self._executors[backend]

    def _replayed(self, key: Hashable, inputs: Sequence[Any], outs: Sequence[Any]) -> Sequence[Any] | None:
        replay = self._replays.peek(key) if key else None
        return replay(inputs, outs) if replay else None

    def _run_on_gpu(
        self, key: Hashable, inputs: Mapping[str, Any], out: Mapping[str, Any], threads: int, lead: Any
    ) -> dict[str, Any]:
        """Run within `stream_of(lead)`, and prepare to replay calls of that signature."""
        program, execute = self._written, cast("CudaExecutor", self._executor("cuda"))
        results = calls.run(program, execute, inputs, out, threads, lead)
        if key and (launch := execute.bare_launch()) and calls.are_in_place(program, inputs):
            self._replays.get(key, lambda: Replay(program, launch, list(results.values())))
        return results

    def _check_out(self, out: Mapping[str, Array], others: list[tuple[str, Array]]) -> None:
        for name, array in out.items():
            if name in self._changes.values():
                raise RegioncError(f"out for {name!r} cannot be used, as that output is the changed input itself")
            check_out(array, name, self._written.tensors[name].type, others)
            others.append((name, array))

    def _execute(
        self, inputs: list[Array], backend: str, threads: int, out: Mapping[str, Array], is_retry: bool = False
    ) -> list[Array]:
        """Run on inputs and `out` arrays that have been checked."""
        try:
            arrays = inputs + [np.asarray(out[name]) if name in out else new() for name, new in self._results.items()]
            (self._executors.get(backend) or self._executor(backend))(arrays, threads)
        except (MemoryError, OutOfMemoryError) as error:
            if is_retry or self._changes:  # an input may have been changed already
                raise _out_of_memory(error) from None
        else:
            results = arrays[len(inputs) :]
            if out:
                return [out.get(name, array) for name, array in zip(self._results, results, strict=True)]
            return results
        arrays = []  # what this attempt allocated becomes idle too
        release_idle_memory()
        return self._execute(inputs, backend, threads, out, is_retry=True)


def _out_of_memory(error: Exception) -> OutOfMemoryError:
    if isinstance(error, OutOfMemoryError):
        return error
    return OutOfMemoryError(f"not enough memory to run the plan: {error}")


def _executor_type(
    backend: str, varies: bool, stand_ins: StandIns | None, repeats: Mapping[str, Repeat]
) -> Callable[[Program], Executor]:
    """Importing either of the last two loads LLVM."""
    if backend == "numpy":
        return NumpyExecutor
    with fork_deferred():
        if backend == "cuda":
            from regionc.runtime.cuda.executor import CudaExecutor

            return CudaExecutor
        from regionc.runtime.native.executor import NativeExecutor

        return partial(NativeExecutor, varies=varies, stand_ins=stand_ins, repeats=repeats)


def _allocator(buffer: Buffer) -> Callable[[], Array]:
    type = buffer.type
    if buffer.layout is not None:
        return partial(empty_like, buffer)
    if not type.is_static:
        return partial(np.empty, 0, type.dtype)
    if type.nbytes < _ALIGN_FROM:
        return partial(np.empty, type.shape, type.dtype)
    return partial(aligned_empty, type.shape, type.dtype, type.nbytes)


def checked_inputs(buffers: Mapping[str, Buffer], inputs: Mapping[str, Any]) -> dict[str, Array]:
    check_names(buffers, inputs)
    return {name: checked_input(inputs[name], name, buffer) for name, buffer in buffers.items()}


def check_names(buffers: Mapping[str, Buffer], inputs: Mapping[str, Any]) -> None:
    if not isinstance(inputs, (dict, Mapping)):  # asking the abstract class takes longer
        problem = f"inputs must be a dict from names to arrays, got {type(inputs).__name__}"
    elif inputs.keys() == buffers.keys():
        return
    elif unknown := [name for name in inputs if name not in buffers]:
        problem = f"there is no input {unknown[0]!r}"
    else:
        problem = f"input {next(name for name in buffers if name not in inputs)!r} is missing"
    expected = ", ".join(f"{name!r} ({buffer.type})" for name, buffer in buffers.items()) or "no input"
    raise RegioncError(f"{problem}; the plan expects {expected}")
