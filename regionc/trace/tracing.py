"""Running a function on Tensors, to get its graph."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import NoDataError, RegioncError, TraceError
from regionc.graph.foreign import from_torch
from regionc.graph.graph import Graph
from regionc.graph.node import Node
from regionc.graph.op import Input
from regionc.host.collector import collector_paused
from regionc.ir.names import Names
from regionc.ir.types import Array, DType, TensorType, layout_of
from regionc.ops.python_numbers import tensor_of
from regionc.ops.selection import Selection, refuse
from regionc.trace.copies import copying, stand_in
from regionc.trace.known import resolved
from regionc.trace.reach import CLOSED_PACKAGES
from regionc.trace.swapped import unswapped
from regionc.trace.trees import Tree, flatten, leaf_names, rebuild


class Arguments(NamedTuple):
    tree: Tree
    arrays: list[Array]
    torch_positions: tuple[int, ...]
    swapped: tuple[tuple[int, DType], ...] = ()
    """The positions of the arrays that are only the bits of another byte order, each with that dtype."""


class Traced(NamedTuple):
    graph: Graph
    result: Tree
    outputs: tuple[str, ...]
    """For each array that is returned, its output. That of a changed argument stands for the argument itself."""

    def is_like(self, other: "Traced") -> bool:
        return self[1:] == other[1:] and _listing(self.graph) == _listing(other.graph)


def _listing(graph: Graph) -> list[Any]:
    """The outputs and the nodes, in a form that is equal for two graphs that were built alike."""

    def entry(node: Node) -> Any:
        is_comparable = type(node.op).__eq__ is not object.__eq__
        operands = [(operand.node.name, operand.position) for operand in node.operands]
        return node.op if is_comparable else node.op.kind, operands

    outputs = [(tensor._result.node.name, tensor._result.position) for tensor in graph._outputs.values()]
    return [outputs, *map(entry, graph._dag)]


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # some functions written in C have no signature
        return []


def trace_call(function: Callable[..., Any], arguments: Arguments) -> Traced:
    """The function itself is tried first. Only one that fails for want of data is copied, and sees stand-ins."""
    with _blaming_the_line(), collector_paused():
        try:
            return _trace(function, arguments, is_copied=False)
        except Exception as error:  # NumPy turns a Tensor's refusal into other errors, and so may the function
            if isinstance(error, RegioncError) and not isinstance(error, NoDataError):
                raise
        return _trace(function, arguments, is_copied=True)


@contextmanager
def _blaming_the_line() -> Iterator[None]:
    try:
        yield
    except TraceError as error:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in CLOSED_PACKAGES:
                source = traceback.FrameSummary(frame.f_code.co_filename, line, "").line
                error.args = (f"{error}\nat {frame.f_code.co_filename}, line {line}{source and ': '}{source}",)
                break
        raise


def _trace(function: Callable[..., Any], arguments: Arguments, *, is_copied: bool) -> Traced:
    graph, names = Graph(), Names()
    given = zip(_argument_names(function, arguments.tree), arguments.arrays, strict=True)
    inputs = [Input(names.fresh(name), TensorType.of(array), layout_of(array)) for name, array in given]
    tensors = list(map(graph._declare, inputs))
    seen = unswapped(tensors, dict(arguments.swapped))
    values = {k: seen[k]._result for k, _ in arguments.swapped}
    args, kwargs = rebuild(arguments.tree, iter(seen))
    token = from_torch.set(frozenset(tensors[k]._result.node for k in arguments.torch_positions))
    try:
        with copying(graph) if is_copied else nullcontext():
            returned = call_traced(function, args, kwargs)
    finally:
        from_torch.reset(token)
    for k, value in values.items():
        if not seen[k]._holds(value):
            tensors[k].fill(0)  # it counts as changed, and so the caller converts it instead
    return _with_outputs(graph, names, returned)


def call_traced(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Within a trace."""
    return stand_in(function)(*map(stand_in, args), **{name: stand_in(value) for name, value in kwargs.items()})


def _with_outputs(graph: Graph, names: Names, returned: Any) -> Traced:
    changed = {name: x for name, x in graph._handles.items() if not graph._is_input(name, x)}
    results: list[Any] = []
    tree = flatten(returned, results)
    is_empty = isinstance(returned, tuple) and not returned
    if not (results or changed or is_empty or isinstance(returned, np.generic)):
        raise TraceError(f"a jitted function must return an array or change an argument, got {returned!r}")
    for name in changed:
        graph._changes[name] = names.fresh(f"{name}_changed")
    own_output = {id(tensor): graph._changes[name] for name, tensor in changed.items()}
    outputs = []
    for name, result in zip(leaf_names(tree, "y"), map(tensor_of, resolved(results)), strict=True):
        if isinstance(result, Selection):
            refuse("returning it")
        outputs.append(own_output.get(id(result)) or names.fresh(name))
        if id(result) not in own_output:
            graph.output(outputs[-1], result)
    for name, tensor in changed.items():
        graph.output(graph._changes[name], tensor)
    return Traced(graph, tree, tuple(outputs))


def _argument_names(function: Callable[..., Any], tree: Tree) -> Iterator[str]:
    positional, keywords = tree.children
    named = [p.name for p in parameters_of(function) if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    for k, child in enumerate(positional.children):
        yield from leaf_names(child, named[k] if k < len(named) else f"x{k}")
    for name, child in zip(keywords.keys or (), keywords.children, strict=True):
        yield from leaf_names(child, name)
