"""A graph with named axes, at one size of each."""

from regionc.graph.copying import Copier
from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.graph.tensor import Tensor
from regionc.regions.extent import Sizes


def at_sizes(graph: Graph, sizes: Sizes) -> Graph:
    """The same graph with a number for each named extent. Its nodes keep their names, and share their arrays."""
    sized, imported, moved = _model_at(graph, sizes)
    copier = Copier(sized, moved, sizes)
    copier.copy_graph(graph, graph._inlined, imported)
    sized._inputs = {name: Tensor(sized, copier.moved[tensor._result]) for name, tensor in graph._inputs.items()}
    sized._outputs = {name: Tensor(sized, copier.moved[tensor._result]) for name, tensor in graph._outputs.items()}
    sized._names, sized._byte_orders = graph._names.copy(), graph._byte_orders
    sized._has_writes, sized._changes = graph._has_writes, dict(graph._changes)
    return sized


def _model_at(graph: Graph, sizes: Sizes) -> tuple[Graph, set[Node], dict[Result, Result]]:
    """What stands for the part that was imported, that part's nodes, and what became of its inputs and outputs."""
    if graph._importer is None:
        return Graph(), set(), {}
    old, new = graph._importer.imported, graph._importer.at_sizes(sizes)
    ends = new._inputs | new._outputs
    moved = {tensor._result: ends[name]._result for name, tensor in (old._inputs | old._outputs).items()}
    return new._copy(), set(old._dag), moved
