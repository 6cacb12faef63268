"""Tracing ordinary NumPy code into plans."""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial, update_wrapper
from itertools import repeat
from operator import attrgetter
from types import MethodDescriptorType, MethodType
from typing import Any, overload

import attrs
import numpy as np

from regionc.api import Plan, plan_of
from regionc.errors import RegioncError, TraceError
from regionc.graph.eager import Runner
from regionc.graph.foreign import is_torch_tensor, require_plain
from regionc.graph.graph import Graph
from regionc.graph.tensor import Tensor
from regionc.host.float_mode import float_mode
from regionc.ir.types import Array
from regionc.ops.python_numbers import PythonNumber
from regionc.ops.selection import Selection
from regionc.passes.options import Options
from regionc.runtime.arrays import as_array, is_on_gpu
from regionc.runtime.cache import Cache
from regionc.runtime.cuda import calls
from regionc.runtime.cuda.replay import signature
from regionc.runtime.executable import check_backend, refuse_changes_on_gpu, thread_count
from regionc.trace.changes import run_changing
from regionc.trace.known import Known, Promoted
from regionc.trace.randomness import without_draws
from regionc.trace.reach import package_of
from regionc.trace.signature import MANY_ARRAYS, Signature
from regionc.trace.swapped import bits_of, is_read_as_bits
from regionc.trace.tracing import Arguments, Traced, call_traced, parameters_of, trace_call
from regionc.trace.trees import LEAF, Tree, are_plain_arrays, flatten, matching, rebuild

CACHE_SIZE = 128
"""How many traces one function keeps. The least recently used goes first."""


@attrs.define(eq=False)
class _Trace:
    """What is kept for one signature."""

    traced: Traced
    signature: Signature | None = None
    """It gets one when it is used again, if it has many inputs."""

    @cached_property
    def plan(self) -> Plan:
        return plan_of(self.traced.graph, Options())

    @cached_property
    def result(self) -> Tree:
        return self.traced.result

    @cached_property
    def changes(self) -> bool:
        return bool(self.traced.graph._changes)

    def run_changing(self, leaves: Sequence[Any], arrays: list[Array], backend: str, threads: int) -> Any:
        return run_changing(self.traced, lambda: self.plan, leaves, arrays, backend, threads)


def _flattened(args: tuple[Any, ...], kwargs: dict[str, Any], leaves: list[Any]) -> Tree:
    try:
        return flatten((args, kwargs), leaves)
    except RecursionError:
        raise TraceError("an argument contains itself, or is nested too deeply to be searched for arrays") from None


def _key(tree: Tree, arrays: list[Array], torch_positions: tuple[int, ...]) -> Hashable:
    key: Hashable = tuple(map(attrgetter("shape", "dtype", "strides"), arrays))
    positional, keywords = tree.children
    if keywords.children or any(child is not LEAF for child in positional.children):
        key = tree, key
    if torch_positions:  # they have their own trace, as it may warn
        key = torch_positions, key
    if mode := float_mode():  # constants are rounded in the mode of the trace
        key = mode, key
    return key


def _innermost(function: Any) -> Any:
    while isinstance(function, partial | Jitted):
        function = function.func if isinstance(function, partial) else function._function
    return function


def _has_own_out(function: Callable[..., Any]) -> bool:
    """The `out` of NumPy's functions and of regionc's means what jit's means."""
    inner = _innermost(function)
    if isinstance(inner, np.ufunc | MethodDescriptorType) or package_of(inner) in ("numpy", "regionc"):
        return False
    if isinstance(getattr(inner, "__self__", None), np.ufunc):
        return False
    return any(p.name == "out" and p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters_of(function))


class Jitted:
    """A function that is traced once for each combination of its arrays' shapes, dtypes and strides."""

    def __init__(self, function: Callable[..., Any], backend: str, threads: int | None) -> None:
        if not callable(function):
            raise RegioncError(f"jit expects a function, got {function!r}")
        update_wrapper(self, function, updated=())
        self._function = function
        self._has_own_out = _has_own_out(function)
        # regionc's own functions mean the same on every kind of array.
        self._is_users = package_of(_innermost(function)) != "regionc"
        self._backend = check_backend(backend)
        self._threads = thread_count(threads)
        self._traces: Cache[_Trace] = Cache(CACHE_SIZE)
        self._latest: _Trace | None = None
        """The last to be called of those with a signature."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the plan for these arguments.

        `out=` has an array for each result, nested as the results are, unless the function has such a parameter.
        """
        out = kwargs.pop("out", None) if kwargs and not self._has_own_out else None
        if out is None and not kwargs:  # the common call, on plain arrays, skips all that it can
            key = tuple([(a.shape, a.dtype, a.strides) if type(a) is np.ndarray else None for a in args])
            if None not in key and (trace := self._traces.peek(key) or self._trace_in_this_mode(key)):
                if trace.changes:
                    return trace.run_changing(args, [*args], self._backend, self._threads)
                results = trace.plan._execute([*args], self._backend, self._threads, {})
                return results[0] if trace.result is LEAF else rebuild(trace.result, iter(results))
        alike = None
        if self._backend == "cuda" and not kwargs:
            outs: list[Any] = [] if out is None else [out]
            trace = self._traces.peek(alike) if (alike := signature(args, outs)) else None
            if trace and (replayed := trace.plan._replayed(alike, args, outs)):
                return rebuild(trace.result, iter(replayed))
        leaves: list[Any] = []
        tree = _flattened(args, kwargs, leaves)
        latest = self._latest
        if out is None and latest and latest.signature and latest.signature.matches(tree, leaves):
            return rebuild(latest.result, iter(latest.plan._execute(leaves, self._backend, self._threads, {})))
        if not {Tensor, Known, Promoted, Selection, PythonNumber}.isdisjoint(map(type, leaves)):
            if out is not None:
                raise TraceError("out= cannot be used while tracing")
            return call_traced(self._function, args, kwargs)
        if self._backend == "cuda":
            flatten(out, outs := [])
            if (lead := calls.first_on_gpu([*leaves, *outs])) is not None:
                return self._call_on_gpu(alike, tree, leaves, out, lead)
        arrays, trace = self._lookup_swapped(tree, leaves) or self._lookup(tree, leaves)
        if trace.changes:
            if out is not None:
                raise RegioncError("out= cannot be used with a function that changes an argument")
            return trace.run_changing(leaves, arrays, self._backend, self._threads)
        if arrays is leaves and len(arrays) >= MANY_ARRAYS and self._backend == "native":
            trace.signature = trace.signature or Signature(tree, arrays)
            self._latest = trace
        plan = trace.plan
        targets = {}
        if out is not None:
            given = matching(trace.result, out)
            targets = dict(zip(plan._results, given, strict=True))
            plan._check_out(targets, list(zip(plan._program.inputs, arrays, strict=True)))
        results = plan._execute(arrays, self._backend, self._threads, targets)
        return rebuild(trace.result, iter(results))

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        """The plan that a call with these arguments runs."""
        leaves: list[Any] = []
        return self._lookup(_flattened(args, kwargs, leaves), leaves)[1].plan

    def graph(self, /, *args: Any, **kwargs: Any) -> Graph:
        """A fresh graph of a call with these arguments."""
        leaves: list[Any] = []
        tree = _flattened(args, kwargs, leaves)
        return self._trace(Arguments(tree, list(map(self._array, leaves)), self._torch_positions(leaves))).traced.graph

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function is found by its name, under which the function itself no longer is.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Jitted, (self._function, self._backend, self._threads)

    def _call_on_gpu(self, alike: Hashable, tree: Tree, leaves: list[Any], out: Any, lead: Any) -> Any:
        """`alike` is the call's signature, if it has one, by which the next such call finds its trace."""
        with calls.stream_of(lead):
            arrays, trace = self._lookup(tree, leaves)
            if trace.changes:
                refuse_changes_on_gpu(trace.traced.graph._changes)
            program = trace.plan._program
            inputs = dict(zip(program.inputs, arrays, strict=True))
            targets = {} if out is None else dict(zip(program.outputs, matching(trace.result, out), strict=True))
            results = trace.plan._run_on_gpu(alike, inputs, targets, self._threads, lead)
        if alike:
            self._traces.get(alike, lambda: trace)
        return rebuild(trace.result, iter(results.values()))

    def _array(self, leaf: Any) -> Any:
        if self._is_users and type(leaf) is not np.ndarray:
            require_plain(leaf, "an argument")
        return (calls.as_cupy if self._backend == "cuda" and is_on_gpu(leaf) else as_array)(leaf, "an argument")

    def _torch_positions(self, leaves: list[Any]) -> tuple[int, ...]:
        if not self._is_users:
            return ()
        return tuple([k for k, leaf in enumerate(leaves) if type(leaf) is not np.ndarray and is_torch_tensor(leaf)])

    def _trace_in_this_mode(self, key: Hashable) -> _Trace | None:
        mode = float_mode()
        return self._traces.peek((mode, key)) if mode else None

    def _lookup(self, tree: Tree, leaves: list[Any]) -> tuple[list[Array], _Trace]:
        """The arrays and their trace. Plain arrays like those of a known trace need no conversion, and are `leaves`."""
        if are_plain_arrays(leaves) and (trace := self._traces.peek(_key(tree, leaves, ()))):
            return leaves, trace
        arrays, torch_positions = list(map(self._array, leaves)), self._torch_positions(leaves)
        key = _key(tree, arrays, torch_positions)
        trace = self._traces.get(key, lambda: self._trace(Arguments(tree, arrays, torch_positions)))
        trace.traced.graph._byte_orders.check_arguments(leaves)
        return arrays, trace

    def _lookup_swapped(self, tree: Tree, leaves: list[Any]) -> tuple[list[Array], _Trace] | None:
        """As `_lookup`, if some have the other byte order and can be read as they lie, and none is changed."""
        swapped = {k: leaf.dtype for k, leaf in enumerate(leaves) if is_read_as_bits(leaf)}
        if not swapped or self._backend == "cuda":
            return None
        arrays = [self._array(bits_of(leaf) if k in swapped else leaf) for k, leaf in enumerate(leaves)]
        arguments = Arguments(tree, arrays, self._torch_positions(leaves), tuple(swapped.items()))
        key = arguments.swapped, _key(tree, arrays, arguments.torch_positions)
        trace = self._traces.get(key, lambda: self._trace(arguments))
        trace.traced.graph._byte_orders.check_arguments(x for k, x in enumerate(leaves) if k not in swapped)
        return None if trace.changes else (arrays, trace)

    def _trace(self, arguments: Arguments) -> _Trace:
        run = partial(trace_call, self._function, arguments)
        if not self._is_users:
            return _Trace(run())
        return _Trace(without_draws(run, Traced.is_like, [self._function, rebuild(arguments.tree, repeat(None))]))


@overload
def jit(function: Callable[..., Any], *, backend: str = ..., threads: int | None = ...) -> Jitted: ...
@overload
def jit(*, backend: str = ..., threads: int | None = ...) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, *, backend: str = "native", threads: int | None = None) -> Any:
    """Compile a function of NumPy code, as a decorator or a call.

    Arrays among the arguments, also inside tuples, lists and dicts, become inputs. Other arguments, and arrays
    that the function closes over, are fixed when it is traced. Drawing random numbers is an error.
    """
    if function is None:
        return partial(jit, backend=backend, threads=threads)
    return Jitted(function, backend, threads)


Runner.jit = staticmethod(jit)
