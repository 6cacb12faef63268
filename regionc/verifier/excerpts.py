"""Graphs made of another graph's nodes, under the same names."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.graph.op import Constant, Input
from regionc.graph.tensor import Tensor
from regionc.ir.names import Names
from regionc.ir.types import Array
from regionc.passes.options import Options
from regionc.passes.simplify import simplify


def simplified(graph: Graph) -> Graph:
    """The graph with equal nodes merged and constants folded, whose results are those that a plan can store."""
    _, nodes, outputs = simplify(graph, Options())
    used = {node.op.name for node in nodes if isinstance(node.op, Input)}
    unused = [tensor._result.node for name, tensor in graph.inputs.items() if name not in used]
    return _graph([*unused, *nodes], outputs)


def excerpt(
    nodes: Sequence[Node], results: Iterable[Result], given: Collection[Result] = ()
) -> tuple[Graph, dict[str, Result]]:
    """A graph of `nodes` that has `results` as outputs, and the result that each input and output stands for.

    Those `given` become inputs, unless they are constants, whose values a geometry computer may look at.
    """
    names = Names(node.op.name for node in nodes if isinstance(node.op, Input))
    meant: dict[str, Result] = {}
    moved: dict[Result, Result] = {}
    for result in given:
        if isinstance(result.node.op, Constant):
            moved[result] = result
            continue
        op = result.node.op if isinstance(result.node.op, Input) else Input(result.label, result.type)
        op = Input(names.fresh(op.name), op.type, op.layout)
        meant[op.name], moved[result] = result, Result(Node(op.name, op, (), (op.type,)), 0)
    copies = [result.node for result in moved.values()]
    for node in nodes:
        copies.append(Node(node.name, node.op, tuple(moved[operand] for operand in node.operands), node.types))
        for position in range(len(node.types)):
            moved.setdefault(Result(node, position), Result(copies[-1], position))
        if isinstance(node.op, Input):
            meant[node.op.name] = Result(node, 0)
    outputs = {names.fresh(result.label): result for result in results}
    return _graph(copies, {name: moved[result] for name, result in outputs.items()}), meant | outputs


class Segment:
    """The nodes between some named results and those that are `known`, as a graph with outputs of those names."""

    def __init__(self, results: Mapping[str, Result], known: Collection[Result]) -> None:
        self.nodes = ancestry((result for result in results.values() if result not in known), known)
        read = [*results.values(), *(operand for node in self.nodes for operand in node.operands)]
        self.operands = [result for result in dict.fromkeys(read) if result in known]
        self.graph, meant = excerpt(self.nodes, results.values(), self.operands)
        self._sources = {name: meant[name] for name in self.graph.inputs}
        copies = {meant[name]: tensor for name, tensor in self.graph.outputs.items()}
        self.graph._outputs = {name: copies[result] for name, result in results.items()}

    def inputs(self, values: Mapping[Result, Array]) -> dict[str, Array]:
        return {name: values[result] for name, result in self._sources.items()}


def ancestry(results: Iterable[Result], stops: Collection[Result] = ()) -> list[Node]:
    """The nodes of `results` and those that they depend on, in topological order, without going past `stops`."""
    order: dict[Node, None] = {}
    pending = [(result.node, False) for result in results][::-1]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order[node] = None
        elif node not in order:
            pending += [(node, True), *((r.node, False) for r in reversed(node.operands) if r not in stops)]
    return list(order)


def outputs_of(graph: Graph) -> dict[str, Result]:
    return {name: tensor._result for name, tensor in graph._outputs.items()}


def with_outputs(graph: Graph, outputs: Mapping[str, Result]) -> Graph:
    """The same nodes with other outputs, for evaluation."""
    return _graph(list(graph._dag), outputs)


def _graph(nodes: Sequence[Node], outputs: Mapping[str, Result]) -> Graph:
    graph = Graph()
    graph._dag.add_nodes_from(nodes)
    graph._dag.add_edges_from((operand.node, node) for node in nodes for operand in node.operands)
    graph._inputs = {node.op.name: Tensor(graph, Result(node, 0)) for node in nodes if isinstance(node.op, Input)}
    graph._outputs = {name: Tensor(graph, result) for name, result in outputs.items()}
    return graph
