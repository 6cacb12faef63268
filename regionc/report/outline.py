"""What a plan remembers of its graph: names, kinds, types and edges, and no data."""

from typing import NamedTuple, TypeAlias

from regionc.graph.graph import Graph, live_nodes
from regionc.graph.imported import ImportedOp
from regionc.graph.node import Node
from regionc.graph.op import Op
from regionc.ir.types import TensorType
from regionc.passes.options import Options
from regionc.passes.partition import partition


class Sketch(NamedTuple):
    """A node. `operands` and `twin`, an earlier node that computes the same, are positions in the outline."""

    name: str
    kind: str
    operands: tuple[int, ...] = ()
    types: tuple[TensorType, ...] = ()
    twin: int | None = None
    delegated: tuple[str, ...] = ()
    """The ONNX nodes of a call."""
    is_folded: bool = False
    """Whether it is an ONNX node whose results were known without running the model."""


Outline: TypeAlias = tuple[Sketch, ...]


def outline_of(graph: Graph) -> Outline:
    """The nodes that the outputs depend on, in topological order, and then a model's nodes that left no op."""
    absent = graph._importer.partitioned().absent if graph._importer else ()
    return *_live(partition(graph, Options())), *map(_absent, absent)


def _absent(node: Node) -> Sketch:
    assert isinstance(node.op, ImportedOp)
    kind = "constant" if node.op.kind == "Constant" else node.op.kind
    return Sketch(node.name, kind, types=node.types, is_folded=node.op.is_folded)


def _live(graph: Graph) -> Outline:
    position: dict[Node, int] = {}
    first: dict[tuple[Op, tuple[tuple[int, int], ...]], int] = {}
    original: dict[Node, int] = {}
    sketches = []
    for number, node in enumerate(live_nodes(graph, (tensor._result for tensor in graph.outputs.values()))):
        position[node] = number
        key = node.op, tuple((original[source], result) for source, result in node.operands)
        original[node] = first.setdefault(key, number)
        operands = tuple(dict.fromkeys(position[source] for source, _ in node.operands))
        twin = None if original[node] == number else original[node]
        sketches.append(Sketch(node.name, node.op.kind, operands, node.types, twin, getattr(node.op, "nodes", ())))
    return tuple(sketches)
