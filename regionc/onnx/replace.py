"""The graph that stands for a model's nodes: ops for those that are lowered, constants, and calls."""

from collections import Counter

from regionc.graph.claims import unrecorded
from regionc.graph.graph import Graph, Partitioned
from regionc.graph.imported import Assumption
from regionc.graph.node import Node
from regionc.graph.tensor import Tensor
from regionc.ir.axes import Requirement
from regionc.ir.types import Array
from regionc.onnx.analyse import Analysis
from regionc.onnx.calls import Call, submodel
from regionc.onnx.constants import is_random
from regionc.onnx.fates import source_of
from regionc.onnx.model import Model
from regionc.onnx.node import OnnxNode, dependencies
from regionc.onnx.oracle import NodeByNode, rounded_constants
from regionc.onnx.partition import partition
from regionc.onnx.types import tensor_type
from regionc.regions.conditions import Assumptions


@unrecorded()  # the model itself says what the graph means
def replace_nodes(imported: Graph, model: Model, analysis: Analysis, requirements: list[Requirement]) -> Partitioned:
    nodes = [node.op for node in imported._dag if isinstance(node.op, OnnxNode)]
    dag = dependencies(nodes, list(imported.outputs))
    rounds, shapes = partition(analysis, dag)
    running = [node for lowered, delegated in rounds for node in (*lowered, *delegated)]
    readers = Counter([*imported.outputs, *(name for node in running for name in node.reads)])

    builder = _Builder(imported, analysis, shapes, readers, requirements)
    for lowered, delegated in rounds:
        for node in lowered:
            builder.lower(node)
        if delegated:
            builder.call(delegated)
    graph = builder.graph
    for name in imported.outputs:
        graph.output(name, builder.inputs[name] if name in builder.inputs else builder.tensor(name))
    graph._oracles, graph._unoptimised = imported._oracles, imported._unoptimised
    rounded = rounded_constants(analysis)
    graph._rounded = frozenset(tensor._result.node for name, tensor in builder.tensors.items() if name in rounded)
    oracle = NodeByNode(model, analysis, graph, builder.tensors)
    graph._local_oracles, graph._call_oracle = oracle.oracles, oracle.within_call

    interface = imported.inputs | imported.outputs
    replacements = builder.tensors | builder.inputs
    results = {tensor._result: replacements[name]._result for name, tensor in interface.items()}
    ops = [node.name for node in graph._dag]
    ops_of = {name: ops[span] for name, span in builder.lowered.items()}
    graph._source = source_of(model, analysis, ops_of, builder.delegated, builder.tensors)
    return Partitioned(graph, frozenset(imported._dag), results)


class _Builder:
    def __init__(
        self,
        imported: Graph,
        analysis: Analysis,
        shapes: dict[str, Array],
        readers: Counter[str],
        requirements: list[Requirement],
    ) -> None:
        self.graph = Graph()
        self.graph._names.reserve(node.name for node in analysis.nodes)  # the second op of Mul is not the node Mul_0
        for each in requirements:
            self.graph._append(Node(each.node, Assumption(each.kind), (), (), (each.condition,)))
        self.inputs = {name: self.graph.input(name, x.shape, x.dtype) for name, x in imported.inputs.items()}
        self.tensors = {name: self._unified(name, x, analysis) for name, x in self.inputs.items()}
        self.lowered: dict[str, slice] = {}
        """For each such node, where its ops lie among the graph's."""
        self.delegated: set[str] = set()
        self._analysis = analysis
        self._constants = analysis.constants | shapes
        self._readers = readers
        self._unrounded: dict[str, Tensor] = {}

    def _unified(self, name: str, x: Tensor, analysis: Analysis) -> Tensor:
        """An input, with its extents written as the nodes know them."""
        type = tensor_type(analysis.types[name])
        with self.graph._naming(name):
            return x if type is None or type.shape == x.shape else x.reshape(type.shape)

    def tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            with self.graph._naming(name):
                self.tensors[name] = self._analysis.folded(name, self.graph)
        return self.tensors[name]

    def lower(self, node: OnnxNode) -> None:
        first = len(self.graph._dag)
        with self.graph._naming(node.name), Assumptions():  # the analysis has noted them
            results = self._analysis.lower(node.proto, self.graph, self.tensor, self._unrounded)
        self.lowered[node.name] = slice(first, len(self.graph._dag))
        self.tensors.update(results)
        for name in node.writes:
            if self._readers[name] > 1:  # they must all see the same value
                self._unrounded.pop(name, None)

    def call(self, members: list[OnnxNode]) -> None:
        types = self._analysis.types
        inside = Counter(name for node in members for name in node.reads)
        written = {name: type for node in members for name, type in zip(node.writes, node.types, strict=True)}
        constants = {name: self._constants[name] for name in inside if name in self._constants}
        inputs = {name: types[name] for name in inside if name not in written and name not in constants}
        outputs = {name: type for name, type in written.items() if self._readers[name] > inside[name]}

        protos, names = [node.proto for node in members], tuple(node.name for node in members)
        model = submodel(protos, inputs, constants, outputs, self._analysis.opsets)
        call = Call(model, tuple(inputs), outputs, names, any(map(is_random, protos)))
        self.tensors.update(zip(outputs, self.graph._add(call, list(map(self.tensor, inputs))), strict=True))
        self.delegated.update(names)
