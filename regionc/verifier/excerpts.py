"""Graphs made of another graph's nodes, under the same names."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from regionc.graph.graph import Graph, live_nodes
from regionc.graph.node import Node, Result
from regionc.graph.op import Constant, Input
from regionc.graph.tensor import Tensor
from regionc.ir.names import Names
from regionc.ir.types import Array
from regionc.passes.options import Options
from regionc.passes.simplify import simplify


def simplified(graph: Graph) -> Graph:
    """The graph with equal nodes merged and constants folded, whose results are those that a plan can store."""
    _, nodes, outputs, _ = simplify(graph, Options())
    used = {node.op.name for node in nodes if isinstance(node.op, Input)}
    unused = [tensor._result.node for name, tensor in graph.inputs.items() if name not in used]
    simple = _graph([*unused, *nodes], outputs)
    simple._has_writes, simple._changes = graph._has_writes, graph._changes
    return simple


class Excerpt(NamedTuple):
    """Some nodes of a graph, copied into a graph of their own."""

    graph: Graph
    originals: dict[str, Result]
    """For each input and output, the result of the whole graph that it stands for."""

    def inputs(self, values: Mapping[Result, Array]) -> dict[str, Array]:
        return {name: values[self.originals[name]] for name in self.graph.inputs}


def excerpt(nodes: Sequence[Node], results: Iterable[Result], given: Collection[Result] = ()) -> Excerpt:
    """A graph of `nodes` that has `results` as outputs.

    Those `given` become inputs, unless they are constants, whose values a geometry computer may look at.
    """
    names = Names(node.op.name for node in nodes if isinstance(node.op, Input))
    originals: dict[str, Result] = {}
    copy_of: dict[Result, Result] = {}
    for result in given:
        if isinstance(result.node.op, Constant):
            copy_of[result] = result
            continue
        op = result.node.op if isinstance(result.node.op, Input) else Input(result.label, result.type)
        op = Input(names.fresh(op.name), op.type, op.layout)
        originals[op.name] = result
        copy_of[result] = Result(Node(op.name, op, (), (op.type,)), 0)
    copies = [result.node for result in copy_of.values()]
    for node in nodes:
        copies.append(Node(node.name, node.op, tuple(copy_of[operand] for operand in node.operands), node.types))
        for position in range(len(node.types)):
            copy_of.setdefault(Result(node, position), Result(copies[-1], position))
        if isinstance(node.op, Input):
            originals[node.op.name] = Result(node, 0)
    outputs = {names.fresh(result.label): result for result in results}
    graph = _graph(copies, {name: copy_of[result] for name, result in outputs.items()})
    return Excerpt(graph, originals | outputs)


class Segment:
    """The nodes between some named results and those that are `known`, as a graph with outputs of those names."""

    def __init__(self, results: Mapping[str, Result], known: Collection[Result]) -> None:
        self.nodes = ancestry((result for result in results.values() if result not in known), known)
        read = [*results.values(), *(operand for node in self.nodes for operand in node.operands)]
        self.operands = [result for result in dict.fromkeys(read) if result in known]
        self._excerpt = excerpt(self.nodes, results.values(), self.operands)
        self.graph = self._excerpt.graph
        copies = {self._excerpt.originals[name]: tensor for name, tensor in self.graph.outputs.items()}
        self.graph._outputs = {name: copies[result] for name, result in results.items()}

    def inputs(self, values: Mapping[Result, Array]) -> dict[str, Array]:
        return self._excerpt.inputs(values)


def ancestry(results: Iterable[Result], stops: Collection[Result] = ()) -> list[Node]:
    """The nodes of `results` and those that they depend on, in topological order, without going past `stops`."""
    return postorder(
        [result.node for result in results],
        lambda node: [operand.node for operand in node.operands if operand not in stops],
    )


def postorder(roots: Sequence[Node], inputs_of: Callable[[Node], Sequence[Node]]) -> list[Node]:
    """Each node after its inputs, depth first. It does not recurse, as a graph may be very deep."""
    order: dict[Node, None] = {}
    expanded: set[Node] = set()
    pending = list(reversed(roots))
    while pending:
        node = pending[-1]
        if node in expanded:
            order[pending.pop()] = None
        else:
            expanded.add(node)
            pending += reversed(inputs_of(node))
    return list(order)


def needed_nodes(graph: Graph) -> list[Node]:
    """The nodes that the outputs depend on."""
    return live_nodes(graph, outputs_of(graph).values())


def outputs_of(graph: Graph) -> dict[str, Result]:
    return {name: tensor._result for name, tensor in graph._outputs.items()}


def input_values(graph: Graph, inputs: Mapping[str, Array]) -> dict[Result, Array]:
    return {tensor._result: inputs[name] for name, tensor in graph.inputs.items()}


def with_outputs(graph: Graph, results: Iterable[Result]) -> Graph:
    """The same nodes with other outputs, in this order, for evaluation."""
    return _graph(list(graph._dag), {str(number): result for number, result in enumerate(results)})


def _graph(nodes: Sequence[Node], outputs: Mapping[str, Result]) -> Graph:
    graph = Graph()
    graph._dag.add_nodes_from(nodes)
    graph._dag.add_edges_from((operand.node, node) for node in nodes for operand in node.operands)
    graph._inputs = {node.op.name: Tensor(graph, Result(node, 0)) for node in nodes if isinstance(node.op, Input)}
    graph._outputs = {name: Tensor(graph, result) for name, result in outputs.items()}
    return graph
