"""Tracing ordinary NumPy code into plans."""

import inspect
import sys
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, partial, update_wrapper
from types import MethodType
from typing import Any, overload

import attrs
import numpy as np

from regionc.api.arrays import as_array, is_on_gpu
from regionc.api.cache import Cache
from regionc.api.gpu import calls
from regionc.api.gpu.replay import signature
from regionc.api.plan import Plan, check_backend, thread_count
from regionc.api.trees import LEAF, Tree, flatten, leaf_names, matching, rebuild
from regionc.compiler.pipeline import build_program
from regionc.errors import RegioncError, TraceError
from regionc.graph.eager import Runner
from regionc.graph.graph import Graph
from regionc.graph.names import Names
from regionc.graph.op import Input
from regionc.graph.tensor import Tensor
from regionc.graph.types import Array, TensorType, layout_of
from regionc.report.outline import outline_of

CACHE_SIZE = 128
"""How many traces one function keeps. The least recently used goes first."""


@attrs.frozen(eq=False)
class _Trace:
    """A function's graph for one signature, and how its outputs nest."""

    graph: Graph
    result: Tree

    @cached_property
    def plan(self) -> Plan:
        return Plan(build_program(self.graph, fused=True), outline_of(self.graph))


class Jitted:
    """A function that is traced once for each combination of its arrays' shapes, dtypes and strides."""

    def __init__(self, function: Callable[..., Any], backend: str, threads: int | None) -> None:
        if not callable(function):
            raise RegioncError(f"jit expects a function, got {function!r}")
        update_wrapper(self, function, updated=())
        self._function = function
        self._backend = check_backend(backend)
        self._threads = thread_count(threads)
        self._traces: Cache[_Trace] = Cache(CACHE_SIZE)

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """Run the plan for these arguments. `out` has an array for each result, nested as the results are."""
        if out is None and not kwargs:  # the common call, on plain arrays, skips all that it can
            key = tuple([(a.shape, a.dtype, a.strides) if type(a) is np.ndarray else None for a in args])
            if None not in key and (trace := self._traces.peek(key)):
                results = trace.plan._execute([*args], self._backend, self._threads, {})
                return results[0] if trace.result is LEAF else rebuild(trace.result, iter(results))
        alike = None
        if self._backend == "cuda" and not kwargs:
            outs: list[Any] = [] if out is None else [out]
            trace = self._traces.peek(alike) if (alike := signature(args, outs)) else None
            if trace and (replayed := trace.plan._replayed(alike, args, outs)):
                return rebuild(trace.result, iter(replayed))
        leaves: list[Any] = []
        tree = flatten((args, kwargs), leaves)
        if any(isinstance(leaf, Tensor) for leaf in leaves):
            if out is not None:
                raise TraceError("out= cannot be used while tracing")
            return self._function(*args, **kwargs)
        if self._backend == "cuda":
            flatten(out, outs := [])
            if (lead := calls.first_on_gpu([*leaves, *outs])) is not None:
                return self._call_on_gpu(alike, tree, leaves, out, lead)
        arrays, trace = self._lookup(tree, leaves)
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
        return self._lookup(flatten((args, kwargs), leaves), leaves)[1].plan

    def graph(self, /, *args: Any, **kwargs: Any) -> Graph:
        """A fresh graph of a call with these arguments."""
        leaves: list[Any] = []
        tree = flatten((args, kwargs), leaves)
        return self._trace(tree, list(map(self._array, leaves))).graph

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
            program = trace.plan._program
            inputs = dict(zip(program.inputs, arrays, strict=True))
            targets = {} if out is None else dict(zip(program.outputs, matching(trace.result, out), strict=True))
            results = trace.plan._run_on_gpu(alike, inputs, targets, self._threads, lead)
        if alike:
            self._traces.get(alike, lambda: trace)
        return rebuild(trace.result, iter(results.values()))

    def _array(self, leaf: Any) -> Any:
        return (calls.as_cupy if self._backend == "cuda" and is_on_gpu(leaf) else as_array)(leaf, "an argument")

    def _lookup(self, tree: Tree, leaves: list[Any]) -> tuple[list[Array], _Trace]:
        arrays = list(map(self._array, leaves))
        key: Hashable = tuple([(array.shape, array.dtype, array.strides) for array in arrays])
        positional, keywords = tree.children
        if keywords.children or any(child is not LEAF for child in positional.children):
            key = tree, key
        return arrays, self._traces.get(key, lambda: self._trace(tree, arrays))

    def _trace(self, tree: Tree, arrays: list[Array]) -> _Trace:
        graph, names = Graph(), Names()
        tensors = [
            graph._declare(Input(names.fresh(name), TensorType.of(array), layout_of(array)))
            for name, array in zip(self._argument_names(tree), arrays, strict=True)
        ]
        args, kwargs = rebuild(tree, iter(tensors))
        returned = self._function(*args, **kwargs)
        results: list[Any] = []
        result = flatten(returned, results)
        if not results and returned != ():
            raise TraceError(f"a jitted function must return an array or a tuple of them, got {returned!r}")
        for name, tensor in zip(leaf_names(result, "y"), results, strict=True):
            graph.output(names.fresh(name), tensor)
        return _Trace(graph, result)

    def _argument_names(self, tree: Tree) -> Iterator[str]:
        positional, keywords = tree.children
        try:
            parameters = inspect.signature(self._function).parameters.values()
        except ValueError:  # some functions written in C have no signature
            named = []
        else:
            named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        for k, child in enumerate(positional.children):
            yield from leaf_names(child, named[k] if k < len(named) else f"x{k}")
        for name, child in zip(keywords.fixed, keywords.children, strict=True):
            yield from leaf_names(child, name)


@overload
def jit(function: Callable[..., Any], *, backend: str = ..., threads: int | None = ...) -> Jitted: ...
@overload
def jit(*, backend: str = ..., threads: int | None = ...) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, *, backend: str = "native", threads: int | None = None) -> Any:
    """Compile a function of NumPy code, as a decorator or a call.

    Arrays among the arguments, also inside tuples, lists and dicts, become inputs. Other arguments, and arrays
    that the function closes over, are fixed when it is traced.
    """
    if function is None:
        return partial(jit, backend=backend, threads=threads)
    return Jitted(function, backend, threads)


Runner.jit = staticmethod(jit)
