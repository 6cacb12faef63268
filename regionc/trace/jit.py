"""Tracing ordinary NumPy code into plans."""

import sys
from collections.abc import Callable, Hashable, Mapping
from contextlib import nullcontext
from functools import partial, update_wrapper
from inspect import Parameter
from itertools import compress
from types import MethodDescriptorType, MethodType
from typing import Any, overload

import numpy as np

from regionc.errors import RegioncError, TraceError
from regionc.graph.eager import Runner
from regionc.graph.foreign import is_lazy, is_torch_tensor, require_plain, type_of_lazy
from regionc.graph.graph import Graph
from regionc.graph.tensor import Tensor
from regionc.host.float_mode import float_mode
from regionc.ops.python_numbers import PythonNumber
from regionc.ops.selection import Selection
from regionc.runtime.arrays import as_array, is_on_gpu
from regionc.runtime.cuda import calls
from regionc.runtime.cuda.replay import signature
from regionc.runtime.executable import check_backend, refuse_changes_on_gpu, thread_count
from regionc.trace.arguments import Arguments, flattened
from regionc.trace.known import Known, Promoted, has_known_arrays, resolved
from regionc.trace.lazy import LazyCall, lazy_call, tracing_lazily
from regionc.trace.prepared import Prepared
from regionc.trace.reach import package_of
from regionc.trace.signature import MANY_ARRAYS, Signature
from regionc.trace.store import Store
from regionc.trace.swapped import bits_of, is_read_as_bits
from regionc.trace.tracing import Tracer, call_traced
from regionc.trace.trees import are_plain_arrays, flatten, matching
from regionc.trace.varying import Varying, pinned

_TRACED = frozenset({Tensor, Promoted, Selection, PythonNumber})


def _innermost(function: Any) -> Any:
    while isinstance(function, partial | Jitted):
        function = function.func if isinstance(function, partial) else function._function
    return function


def _has_own_out(function: Callable[..., Any], parameters: list[Parameter]) -> bool:
    """The `out` of NumPy's functions and of regionc's means what jit's means."""
    inner = _innermost(function)
    if isinstance(inner, np.ufunc | MethodDescriptorType) or package_of(inner) in ("numpy", "regionc"):
        return False
    if isinstance(getattr(inner, "__self__", None), np.ufunc):
        return False
    return any(p.name == "out" and p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters)


def _is_within_a_trace(given: Arguments) -> bool:
    kinds = set(map(type, given.arrays))
    return not _TRACED.isdisjoint(kinds) or (Known in kinds and has_known_arrays())


def _has_lazy_arrays(given: Arguments) -> bool:
    return any(map(is_lazy, given.arrays))


class Jitted:
    """A function that is traced for its arrays' shapes, dtypes and strides, and for its other arguments."""

    def __init__(self, function: Callable[..., Any], backend: str, threads: int | None, chunks: Any = None) -> None:
        if not callable(function):
            raise RegioncError(f"jit expects a function, got {function!r}")
        update_wrapper(self, function, updated=())
        self._function = function
        # regionc's own functions mean the same on every kind of array.
        self._is_users = package_of(_innermost(function)) != "regionc"
        self._tracer = Tracer(function, is_users=self._is_users)
        self._has_own_out = _has_own_out(function, self._tracer.parameters)
        self._backend = check_backend(backend)
        self._threads = thread_count(threads)
        self._settings = backend, threads, chunks
        self._store = Store(self._tracer)
        self._latest: Prepared | None = None
        """The last to be called of those with a signature."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the plan for these arguments.

        `out=` has an array for each result, nested as the results are, unless the function has such a parameter.
        """
        if not kwargs:  # the common call, on plain arrays, skips all that it can
            key = tuple([(a.shape, a.dtype, a.strides) if type(a) is np.ndarray else None for a in args])
            if None not in key and (prepared := self._store.own.peek(key) or self._seen_otherwise(key)):
                return prepared.run(args, args, self._backend, self._threads)
        out = None if self._has_own_out else kwargs.pop("out", None)
        alike = None
        if self._backend == "cuda" and not kwargs:
            outs = [] if out is None else [out]
            prepared = self._store.own.peek(alike) if (alike := signature(args, outs)) else None
            if prepared and (replayed := prepared.plan._replayed(alike, args, outs)):
                return prepared.returned(replayed)
        given = flattened(args, kwargs)
        are_plain = are_plain_arrays(given.arrays)
        if not are_plain and _is_within_a_trace(given):
            if out is not None:
                raise TraceError("out= cannot be used while tracing")
            return call_traced(self._function, args, kwargs)
        if Varying in map(type, given.numbers):  # of another function's trace, which will hold the results
            given = given._replace(numbers=list(map(pinned, given.numbers)))
        if not are_plain and _has_lazy_arrays(given):
            if out is not None:
                raise RegioncError("out= cannot be used with lazy arrays; store the result with to_zarr or store")
            return self._lazy(given).returned
        if self._backend == "cuda":
            flatten(out, outs := [], [])
            if (lead := calls.first_on_gpu([*given.arrays, *outs])) is not None:
                return self._call_on_gpu(alike, given, out, lead)
        arrays, prepared = self._lookup(given)
        if out is None:
            return prepared.run(given.arrays, arrays, self._backend, self._threads)
        return prepared.run_into(out, arrays, self._backend, self._threads)

    def plan(self, /, *args: Any, **kwargs: Any) -> Any:
        """The Plan for just these arguments, whose inputs are the arrays among them.

        If some are lazy, it is the plan of Dask's tasks, which has only `explain` and `stats`.
        """
        given = flattened(args, kwargs)
        return self._lazy(given).plan if _has_lazy_arrays(given) else self._with_own_plan(given)[1].plan

    def graph(self, /, *args: Any, **kwargs: Any) -> Graph:
        """A fresh graph of a call with these arguments."""
        given = flattened(args, kwargs)
        with tracing_lazily() if _has_lazy_arrays(given) else nullcontext():
            return self._tracer(self._converted(given)).graph

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function is found by its name, under which the function itself no longer is.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Jitted, (self._function, *self._settings)

    def _lazy(self, given: Arguments) -> LazyCall:
        return lazy_call(self._tracer, given.arrays, self._converted(given), *self._settings)

    def _call_on_gpu(self, alike: Hashable, given: Arguments, out: Any, lead: Any) -> Any:
        """`alike` is the call's signature, if it has one, by which the next such call finds its trace."""
        with calls.stream_of(lead):
            arrays, prepared = self._with_own_plan(given)
            refuse_changes_on_gpu(prepared.ends.changes)
            program = prepared.plan._program
            inputs = dict(zip(program.inputs, arrays, strict=True))
            outs = () if out is None else zip(program.outputs, matching(prepared.ends.result, out), strict=True)
            results = prepared.plan._run_on_gpu(alike, inputs, dict(outs), self._threads, lead)
        if alike:
            self._store.own.get(alike, lambda: prepared)
        return prepared.returned(results.values())

    def _seen_otherwise(self, headers: Hashable) -> Prepared | None:
        """In this floating-point mode, or with a borrowed plan."""
        key = (mode, headers) if (mode := float_mode()) else headers
        return self._store.own.peek(key) or self._store.borrowed(key)

    def _lookup(self, given: Arguments) -> tuple[list[Any], Prepared]:
        """The arrays as the plan reads them. Plain ones like those of an earlier call need no conversion."""
        tree, leaves, numbers, _, _ = given
        if (latest := self._latest) and latest.signature and latest.signature.matches(tree, leaves, numbers):
            return leaves, latest
        if are_plain_arrays(leaves) and (prepared := self._store.own.peek(given.key)):
            if len(leaves) >= MANY_ARRAYS and self._backend == "native":
                prepared.signature = prepared.signature or Signature(tree, leaves, numbers)
                self._latest = prepared
            return leaves, prepared
        swapped = {k: leaf.dtype for k, leaf in enumerate(leaves) if is_read_as_bits(leaf) and self._backend != "cuda"}
        arguments = self._converted(given, swapped)
        prepared = self._store.prepare(arguments)
        prepared.ends.byte_orders.check_arguments(x for k, x in enumerate(leaves) if k not in swapped)
        return arguments.arrays, prepared

    def _with_own_plan(self, given: Arguments) -> tuple[list[Any], Prepared]:
        arguments = self._converted(given)
        prepared = self._store.with_own_plan(arguments)
        prepared.ends.byte_orders.check_arguments(given.arrays)
        return arguments.arrays, prepared

    def _converted(self, given: Arguments, swapped: Mapping[int, Any] = {}) -> Arguments:
        """The arrays at the positions in `swapped` are left as their bits."""
        leaves = given.arrays
        arrays = [self._array(bits_of(leaf) if k in swapped else leaf) for k, leaf in enumerate(leaves)]
        is_torch = (self._is_users and type(leaf) is not np.ndarray and is_torch_tensor(leaf) for leaf in leaves)
        from_torch = tuple(compress(range(len(leaves)), is_torch))
        return Arguments(given.tree, arrays, given.numbers, from_torch, tuple(swapped.items()))

    def _array(self, leaf: Any) -> Any:
        if type(leaf) is Known:
            leaf = resolved(leaf)
        if type(leaf) is not np.ndarray and is_lazy(leaf):
            return type_of_lazy(leaf)
        if self._is_users and type(leaf) is not np.ndarray:
            require_plain(leaf, "an argument")
        return (calls.as_cupy if self._backend == "cuda" and is_on_gpu(leaf) else as_array)(leaf, "an argument")


@overload
def jit(
    function: Callable[..., Any], *, backend: str = ..., threads: int | None = ..., chunks: Any = ...
) -> Jitted: ...
@overload
def jit(
    *, backend: str = ..., threads: int | None = ..., chunks: Any = ...
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Callable[..., Any] | None = None,
    *,
    backend: str = "native",
    threads: int | None = None,
    chunks: Any = None,
) -> Any:
    """Compile a function of NumPy code, as a decorator or a call.

    Arrays among the arguments, also inside tuples, lists and dicts, become inputs, and so do numbers once they
    have changed. Other arguments, and arrays that the function closes over, are fixed when it is traced.
    Drawing random numbers is an error.

    Given Dask or Zarr arrays, it returns Dask arrays, in `chunks` as Dask takes them. Each task then has one thread,
    unless `threads` says otherwise.
    """
    if function is None:
        return partial(jit, backend=backend, threads=threads, chunks=chunks)
    return Jitted(function, backend, threads, chunks)


Runner.jit = staticmethod(jit)
