"""Running a function on Tensors, to get its graph."""

import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import repeat
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import NoDataError, RegioncError, TraceError
from regionc.graph.byte_orders import ByteOrders
from regionc.graph.calls import parameters_of, positional_among
from regionc.graph.foreign import from_torch
from regionc.graph.graph import Graph
from regionc.graph.node import Node
from regionc.graph.op import Input
from regionc.graph.tensor import Tensor
from regionc.host.collector import collector_paused
from regionc.ir.names import Names
from regionc.ir.types import Array, Shape, TensorType, layout_of
from regionc.ops.python_numbers import tensor_of
from regionc.ops.selection import Selection, refuse
from regionc.regions.box import Affine
from regionc.trace.arguments import Arguments, Containers
from regionc.trace.copies import copying, stand_in
from regionc.trace.fixed import fingerprint
from regionc.trace.known import resolved
from regionc.trace.randomness import without_draws
from regionc.trace.reach import CLOSED_PACKAGES, Reach
from regionc.trace.swapped import unswapped, write_swapped
from regionc.trace.trees import Tree, flatten, leaf_names
from regionc.trace.varying import present


class Ends(NamedTuple):
    """All that a call needs of a trace beside its plan."""

    inputs: tuple[str, ...]
    changes: dict[str, str]
    """For each input that is changed, its output."""
    result: Tree
    outputs: tuple[str, ...]
    """For each array that is returned, its output. That of a changed argument stands for the argument itself."""
    byte_orders: ByteOrders


class Traced(NamedTuple):
    graph: Graph
    ends: Ends
    numbers: Sequence[Any]
    """Those that are returned."""

    def is_like(self, other: "Traced") -> bool:
        return self._listing() == other._listing()

    def _listing(self) -> list[Any]:
        """A form that is equal for two traces that were built alike."""

        def entry(node: Node) -> Any:
            is_comparable = type(node.op).__eq__ is not object.__eq__
            operands = [(operand.node.name, operand.position) for operand in node.operands]
            return node.op if is_comparable else node.op.kind, operands

        outputs = [(tensor._result.node.name, tensor._result.position) for tensor in self.graph._outputs.values()]
        numbers = [fingerprint(present(number)) for number in self.numbers]
        return [self.ends.result, self.ends.outputs, numbers, outputs, *map(entry, self.graph._dag)]


class Tracer:
    """Traces one function. `is_users` is false for one of regionc's own."""

    def __init__(self, function: Callable[..., Any], *, is_users: bool) -> None:
        self._function, self.is_users = function, is_users
        self.parameters = parameters_of(function)

    def __call__(self, arguments: Arguments) -> Traced:
        trace = partial(self._plain_or_copied, arguments, arguments.shapes)
        if not self.is_users:
            return trace()
        traced, reach = without_draws(trace, Traced.is_like, self._roots(arguments))
        if any(type(value) is Tensor and value._graph is traced.graph for value in reach.objects.values()):
            _refuse_state(traced, trace)
        return traced

    def reach(self, arguments: Arguments) -> Reach:
        return Reach(self._roots(arguments))

    def _plain_or_copied(self, arguments: Arguments, shapes: Sequence[Shape]) -> Traced:
        """The function itself is tried first, and a copy if it fails for want of data."""
        with _blaming_the_line(), collector_paused():
            try:
                return self._run(arguments, shapes, Graph(), is_copied=False)
            except Exception as error:  # NumPy turns a Tensor's refusal into other errors, and so may the function
                if isinstance(error, RegioncError) and not isinstance(error, NoDataError):
                    raise
            try:
                return self._run(arguments, shapes, Graph(), is_copied=True)
            except ValueError as error:
                if isinstance(refusal := error.__cause__, NoDataError):
                    raise refusal.with_traceback(error.__traceback__) from None
                raise

    def copied(self, arguments: Arguments, shapes: Sequence[Shape], graph: Graph) -> Traced:
        """Trace a copy of the function, which sees stand-ins, into an empty graph. The arrays get those shapes."""
        with collector_paused():
            return self._run(arguments, shapes, graph, is_copied=True)

    def _run(self, arguments: Arguments, shapes: Sequence[Shape], graph: Graph, *, is_copied: bool) -> Traced:
        names = Names()
        given = zip(arguments.names(positional_among(self.parameters)), arguments.arrays, shapes, strict=True)
        inputs = [Input(names.fresh(name), TensorType(shape, x.dtype), _layout(x)) for name, x, shape in given]
        tensors = list(map(graph._declare, inputs))
        seen = unswapped(tensors, dict(arguments.swapped))
        values = {k: seen[k]._result for k, _ in arguments.swapped}
        args, kwargs = arguments.rebuilt(seen)
        containers = Containers([*args, *kwargs.values()])
        token = from_torch.set(frozenset(tensors[k]._result.node for k in arguments.torch_positions))
        try:
            with copying(graph) if is_copied else nullcontext():
                returned = call_traced(self._function, args, kwargs)
        finally:
            from_torch.reset(token)
        _warn_of_caught_refusals(graph)
        containers.refuse_stores()
        for k, value in values.items():
            if not seen[k]._holds(value):
                write_swapped(tensors[k], seen[k])
        return _with_outputs(graph, names, returned, {op.name: x for op, x in zip(inputs, seen, strict=True)})

    def _roots(self, arguments: Arguments) -> list[Any]:
        return [self._function, arguments.rebuilt(repeat(None))]


def _layout(x: Array | TensorType) -> Affine | None:
    return None if isinstance(x, TensorType) else layout_of(x)


def _refuse_state(first: Traced, trace: Callable[[], Traced]) -> None:
    """The function has kept a Tensor. That is harmless unless its next call uses it, which one more trace shows."""
    cause = None
    try:
        if trace().is_like(first):
            return
    except Exception as error:  # a Tensor of the first trace is foreign to the second
        cause = error
    raise TraceError(
        "the function keeps a traced value for its next call, but a repeated call runs none of its code; "
        "pass that state in as an array, and change it in place or return the new one"
    ) from cause


@contextmanager
def _blaming_the_line() -> Iterator[None]:
    try:
        yield
    except TraceError as error:
        innermost_first = reversed(list(traceback.walk_tb(error.__traceback__)))
        for frame, line in sorted(innermost_first, key=lambda entry: _is_installed(entry[0])):
            if _is_open(frame):
                source = traceback.FrameSummary(frame.f_code.co_filename, line, "").line
                error.args = (f"{error}\nat {frame.f_code.co_filename}, line {line}{source and ': '}{source}",)
                break
        raise


def _warn_of_caught_refusals(graph: Graph) -> None:
    """An error's traceback starts in the frame that caught it."""
    while graph._refusals:
        error = graph._refusals.pop()
        if (caught := error.__traceback__) and _is_open(caught.tb_frame):
            message = f"the function caught an error that NumPy would not raise, so every call goes that way: {error}"
            warnings.warn_explicit(message, UserWarning, caught.tb_frame.f_code.co_filename, caught.tb_lineno)


def _is_open(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in CLOSED_PACKAGES


def _is_installed(frame: FrameType) -> bool:
    """A line of a library, such as SciPy, says less than the user's own line that called it."""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(frame.f_code.co_filename).parts)


def call_traced(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Within a trace."""
    return stand_in(function)(*map(stand_in, args), **{name: stand_in(value) for name, value in kwargs.items()})


def _with_outputs(graph: Graph, names: Names, returned: Any, given: dict[str, Tensor]) -> Traced:
    """`given` has what the function got for each argument."""
    changed = {name: x for name, x in graph._handles.items() if not graph._is_input(name, x)}
    results: list[Any] = []
    numbers: list[Any] = []
    tree = flatten(returned, results, numbers)
    is_empty = isinstance(returned, tuple) and not returned
    if not (results or changed or is_empty or isinstance(returned, np.generic)):
        raise TraceError(f"a jitted function must return an array or change an argument, got {returned!r}")
    for name in changed:
        graph._changes[name] = names.fresh(f"{name}_changed")
    own_output = {id(given[name]): graph._changes[name] for name in changed}
    outputs = []
    for name, result in zip(leaf_names(tree, "y"), map(tensor_of, resolved(results)), strict=True):
        if isinstance(result, Selection):
            refuse("returning it")
        outputs.append(own_output.get(id(result)) or names.fresh(name))
        if id(result) not in own_output:
            graph.output(outputs[-1], result)
    for name, tensor in changed.items():
        graph.output(graph._changes[name], tensor)
    return Traced(graph, Ends(tuple(given), graph._changes, tree, tuple(outputs), graph._byte_orders), numbers)
