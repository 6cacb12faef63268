"""The op graph."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple, Never, Protocol, TypeAlias

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from regionc.errors import RegioncError, ShapeError, TraceError
from regionc.graph.arguments import NUMBERS, as_array, input_extents
from regionc.graph.calls import deciding
from regionc.graph.cell import Memory
from regionc.graph.claims import Expectation, LocalOracle
from regionc.graph.dag import Dag
from regionc.graph.dispatch import called_as
from regionc.graph.einops import register_with_einops
from regionc.graph.imported import Inlined
from regionc.graph.inline import inline
from regionc.graph.node import Node, Result
from regionc.graph.op import Arange, Constant, Input, Op
from regionc.graph.snapshots import snapshot
from regionc.graph.source import Source
from regionc.graph.tensor import Tensor
from regionc.ir.types import INT64, Array, TensorType, movable_dtype, without_repeats
from regionc.regions.extent import Sizes, any_named, is_named

Oracle: TypeAlias = Callable[[Mapping[str, Array]], dict[str, Array]]


class Partitioned(NamedTuple):
    """What stands for an imported model, once each of its nodes has been lowered, folded or delegated."""

    graph: "Graph"
    replaced: Container[Node]
    """All that the import made."""
    results: Mapping[Result, Result]
    """What became of the model's inputs and outputs."""


class Importer(Protocol):
    @property
    def imported(self) -> "Graph":
        """The model's graph, before anything was built on it."""

    def partitioned(self) -> Partitioned: ...

    def at_sizes(self, sizes: Sizes) -> "Graph":
        """The model, imported with these sizes for its named axes. They may be named too."""


class Graph(Dag):
    """A DAG of ops, built by applying NumPy code to the Tensors that `input` and `constant` return."""

    def __init__(self) -> None:
        super().__init__()
        register_with_einops()
        self._inputs: dict[str, Tensor] = {}
        self._outputs: dict[str, Tensor] = {}
        # The Tensors that the user holds for those. They may change, and the two above never do.
        self._handles: dict[str, Tensor] = {}
        # For each input that a run overwrites, the output that holds its new value.
        self._changes: dict[str, str] = {}
        self._importer: Importer | None = None
        # Once imported models are partitioned: what became of each of their nodes and tensors.
        self._source: Source | None = None
        # For an imported model: gives what compares each of its nodes with another implementation.
        self._local_oracles: Callable[[], Iterable[LocalOracle]] = tuple
        # And what compares the nodes within any call with the model's, given its extern and its operands.
        self._call_oracle: Callable[[object, Mapping[str, Array]], Iterable[Expectation]] | None = None
        # The constants that the importer computed in floats, which another implementation may round otherwise.
        self._rounded: frozenset[Node] = frozenset()
        # Independent ways to compute the outputs, by name; verification compares plans with them too.
        self._oracles: dict[str, Oracle] = {}
        # For an imported model: the whole of it in onnxruntime, without that engine's own fusions.
        self._unoptimised: Oracle | None = None

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {name: self._handle(name, tensor) for name, tensor in self._inputs.items()}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {name: self._handle(name, tensor) for name, tensor in self._outputs.items()}

    def input(self, name: str, shape: int | str | Iterable[int | str], dtype: DTypeLike = "float32") -> Tensor:
        """Declare an input. A string in its shape names an axis, whose size may change from run to run."""
        try:
            type = TensorType(input_extents(shape), movable_dtype(dtype))
        except ShapeError as error:
            raise ShapeError(f"input {name!r}: {error}") from None
        self._byte_orders.note(dtype)
        return self._declare(Input(name, type))

    def constant(self, array: ArrayLike) -> Tensor:
        """A Tensor with the array's present value; later changes to the array do not reach it.

        A named extent gives its size as an int64, and so does each one in a shape.
        """
        if is_named(array):
            return self._add(Arange(array, ()), ())[0]
        if isinstance(array, tuple | list) and any_named(array):
            return np.stack(list(map(self.constant, array)))  # type: ignore[return-value]
        with called_as("constant"):
            if isinstance(array, np.ma.MaskedArray):
                raise TraceError("a MaskedArray would lose its mask; pass its data and its mask separately")
            data = as_array(array)
        self._byte_orders.note(data.dtype)
        stored = snapshot(without_repeats(data), movable_dtype(data.dtype))
        (tensor,) = self._add(Constant(stored), ())
        return tensor if stored.shape == data.shape else tensor._call(np.broadcast_to, data.shape)

    def output(self, name: str, tensor: Tensor | ArrayLike) -> None:
        """Name a result. Later writes to the Tensor do not reach it."""
        if not (isinstance(name, str) and name in self._inputs and self._is_input(name, tensor)):
            self._check_name(name, "output")
        self._handles[name] = tensor = self._own(tensor)
        self._outputs[name] = Tensor(self, tensor._result)

    def __call__(self, /, *unnamed: Never, **inputs: Tensor | ArrayLike) -> dict[str, Tensor]:
        """Copy this graph's nodes into the graph or the trace that the Tensors belong to, and give its outputs there.

        Named axes take the operands' extents. An array becomes a constant. The operands are never changed.
        """
        if unnamed:
            raise TraceError(f"a graph takes its inputs by name, and they are {list(self._inputs)}")
        if (decider := deciding(list(inputs.values()))) is not None:
            return decider._takes_call(self.__call__, (), inputs)  # type: ignore[no-any-return]
        with called_as("calling a graph"):
            target = self._graph_of_call(inputs)
            operands = {name: target._operand(inputs[name], x.dtype) for name, x in self._inputs.items()}
            own = {name: tensor._result for name, tensor in self._inputs.items()}
            moved = inline(self, self._models, own, target, operands)
        return {name: Tensor(target, moved[tensor._result]) for name, tensor in self._outputs.items()}

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {tensor._type}" for name, tensor in side.items())
            for side in (self._inputs, self._outputs)
        )
        return f"<Graph ({inputs}) -> ({outputs}), {len(self._dag)} nodes>"

    @property
    def _models(self) -> list[Inlined]:
        """The one that it was imported from, and those that were inlined in it."""
        if self._importer is None:
            return list(self._inlined)
        imported = self._importer.imported
        nodes = {node: node for node in imported._dag if not isinstance(node.op, Input)}
        ends = {name: tensor._result for name, tensor in (imported._inputs | imported._outputs).items()}
        return [Inlined(self._importer, nodes, ends), *self._inlined]

    def _graph_of_call(self, inputs: Mapping[str, Any]) -> "Graph":
        for name in inputs:
            if name not in self._inputs:
                raise RegioncError(f"it has no input {name!r}; its inputs are {list(self._inputs)}")
        if missing := [name for name in self._inputs if name not in inputs]:
            raise RegioncError(f"nothing is given for {missing}; its inputs are {list(self._inputs)}")
        if not self._outputs:
            raise RegioncError("it has no output; name one with graph.output(name, tensor)")
        if not any(isinstance(value, Tensor) for value in inputs.values()):
            raise TraceError("no input is a Tensor; to run it on arrays, use regionc.compile(graph).run(inputs)")
        return graph_of(inputs.values())

    def _operand(self, value: Any, dtype: DTypeLike) -> Result:
        """A Python number takes the dtype if NumPy would give it that beside an array."""
        if type(value) in NUMBERS and np.result_type(dtype, value) == dtype:
            value = np.array(value, dtype)
        return self._own(value)._result

    def _declare(self, op: Input) -> Tensor:
        self._check_name(op.name, "input")
        (self._inputs[op.name],) = self._add(op, (), op.name)
        memory = Memory(op.layout.strides if op.layout else None)
        self._handles[op.name] = Tensor(self, self._inputs[op.name]._result, memory)
        return self._handles[op.name]

    def _is_input(self, name: str, tensor: Any) -> bool:
        return isinstance(tensor, Tensor) and tensor._result == self._inputs[name]._result

    def _handle(self, name: str, fixed: Tensor) -> Tensor:
        """The user's own Tensor, unless that has changed since."""
        handle = self._handles.get(name)
        if handle is not None and handle._graph is self and handle._holds(fixed._result):
            return handle
        return Tensor(self, fixed._result)

    def _check_name(self, name: str, role: str) -> None:
        if not isinstance(name, str) or not name:
            raise RegioncError(f"an {role}'s name is a non-empty string, got {name!r}")
        if name in self._outputs or name in self._inputs:
            raise RegioncError(f"the graph already has a tensor named {name!r}; give the {role} another name")

    def _own(self, operand: Any) -> Tensor:
        if not isinstance(operand, Tensor):
            return self.constant(operand)
        if operand._graph is not self:
            raise TraceError(f"{operand!r} belongs to another graph; a Tensor works only in the one that made it")
        return operand

    def _add(self, op: Op, operands: Sequence[Any], name: str | None = None) -> tuple[Tensor, ...]:
        """Run the op's shape computer and append its node."""
        sources = tuple(self._own(operand)._result for operand in operands)
        return self._append(self._node_for(op, sources, name))

    def _append(self, node: Node) -> tuple[Tensor, ...]:
        self._insert(node)
        return tuple(Tensor(self, Result(node, position)) for position in range(len(node.types)))

    @contextmanager
    def _naming(self, scope: str) -> Iterator[None]:
        """Name the nodes that are added meanwhile after `scope`, and not after their ops."""
        outer, self._scope = self._scope, scope
        try:
            yield
        finally:
            self._scope = outer

    def _copy(self) -> "Graph":
        """A graph with the same nodes, to which others can be added without changing this one."""
        other = copy(self)
        other._dag, other._names, other._claims = self._dag.copy(), self._names.copy(), list(self._claims)
        other._handles, other._changes, other._inlined = {}, dict(self._changes), list(self._inlined)
        other._inputs = {name: Tensor(other, tensor._result) for name, tensor in self._inputs.items()}
        other._outputs = {name: Tensor(other, tensor._result) for name, tensor in self._outputs.items()}
        return other


def input_ops(graph: Graph) -> list[Input]:
    return [op for tensor in graph._inputs.values() if isinstance(op := tensor._result.node.op, Input)]


def live_nodes(graph: Graph, results: Iterable[Result]) -> list[Node]:
    """The nodes that `results` depend on, in the order of their creation, which is topological."""
    layers = nx.bfs_layers(graph._dag.reverse(copy=False), list({result.node for result in results}))
    live = {node for layer in layers for node in layer}
    return [node for node in graph._dag if node in live]


def apply(op: Op, *operands: Any) -> Tensor:
    """Add a node with one result to the graph of its Tensor operands. Other operands become constants."""
    (result,) = graph_of(operands)._add(op, operands)
    return result


def arange(graph: Graph, length: int, start: int = 0, dtype: DTypeLike = INT64) -> Tensor:
    """`length` consecutive integers, which fit `dtype`. The length and the start may be named extents."""
    if any_named((length, start)):
        return graph._add(Arange(start, (length,)), ())[0].astype(dtype)
    return graph.constant(np.arange(start, start + length, dtype=dtype))


def known_value(operand: Any) -> Array | None:
    """The data of an array or of a constant Tensor."""
    if not isinstance(operand, Tensor):
        return as_array(operand)
    node = operand._result.node
    if operand._type.is_named:
        return None
    if node.op.kind == "broadcast":  # as `Graph.constant` stores a broadcast array
        node = node.operands[0].node
    return np.broadcast_to(node.op.data, operand.shape) if isinstance(node.op, Constant) else None


def graph_of(operands: Iterable[Any]) -> Graph:
    for operand in operands:
        if isinstance(operand, Tensor):
            assert isinstance(operand._graph, Graph)
            return operand._graph
    raise TraceError("a Tensor stands where a fixed value is needed; only the data operand can be traced")
