"""Walking ONNX's graphs, with their subgraphs, and reading their tensors."""

from collections.abc import Iterable, Iterator, Mapping

from onnx import GraphProto, NodeProto, TensorProto, numpy_helper

from regionc.errors import RegioncError
from regionc.ir.types import Array


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def array_of(tensor: TensorProto, name: str) -> Array:
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise RegioncError(f"the data of {name!r} is damaged ({one_line(error)}); export the model again") from None


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def nodes_within(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, and those of their subgraphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from nodes_within(graph.node)


def graphs_within(graph: GraphProto) -> list[GraphProto]:
    return [graph, *(inner for node in nodes_within(graph.node) for inner in subgraphs(node))]


def defined_in(graph: GraphProto) -> set[str]:
    names = {item.name for item in (*graph.input, *graph.initializer)}
    return (names | {name for node in graph.node for name in node.output}) - {""}


def all_names(graph: GraphProto) -> set[str]:
    return set().union(*map(defined_in, graphs_within(graph)))


def reads_of(node: NodeProto) -> list[str]:
    """A node's inputs, and the outer names that its subgraphs use."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        inner = defined_in(graph)
        used = [
            *(name for child in graph.node for name in reads_of(child)),
            *(info.name for info in graph.output),
        ]
        names += [name for name in used if name not in inner]
    return list(dict.fromkeys(names))


def renamed(graph: GraphProto, names: Mapping[str, str]) -> GraphProto:
    """A copy of a graph with other names for some tensors, in its subgraphs too."""

    def rename(graph: GraphProto) -> None:
        for item in (*graph.input, *graph.initializer, *graph.output, *graph.value_info):
            item.name = names.get(item.name, item.name)
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
            for inner in subgraphs(node):
                rename(inner)

    copy = GraphProto()
    copy.CopyFrom(graph)
    rename(copy)
    return copy
