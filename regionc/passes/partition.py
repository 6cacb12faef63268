"""Replace each node of an imported model: by ops if it is lowered, by a constant, or by a share of a call."""

from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.graph.tensor import Tensor
from regionc.passes.options import Options


def partition(graph: Graph, options: Options) -> Graph:
    """A graph with no imported node. The graph is left as it is."""
    if graph._importer is None:
        return graph
    model = graph._importer.partitioned()
    added = [node for node in graph._dag if node not in model.replaced]
    if not added and graph._outputs.keys() == model.graph._outputs.keys():
        return model.graph

    # The user has built on the model. Those nodes follow its own.
    extended = model.graph._copy()
    moved = dict(model.results)
    for node in added:
        operands = tuple(moved[operand] for operand in node.operands)
        copy = extended._append(Node(extended._names.fresh(node.name), node.op, operands, node.types, node.conditions))
        moved.update((Result(node, position), tensor._result) for position, tensor in enumerate(copy))
    extended._inputs = {name: Tensor(extended, moved[tensor._result]) for name, tensor in graph._inputs.items()}
    extended._outputs = {name: Tensor(extended, moved[tensor._result]) for name, tensor in graph._outputs.items()}
    extended._claims = [claim.moved(moved) for claim in graph._claims]
    return extended
