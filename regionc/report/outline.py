"""What a plan remembers of its graph: names, kinds, types and edges, and no data."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from regionc.graph.graph import Graph, live_nodes
from regionc.graph.node import Node
from regionc.graph.op import Op
from regionc.graph.source import Source
from regionc.ir.steps import Step
from regionc.ir.types import TensorType
from regionc.passes.lowered import Held
from regionc.passes.options import Options
from regionc.passes.partition import partition

OpResult: TypeAlias = tuple[str, int]
"""An op's name, and the position of one of its results."""


class Sketch(NamedTuple):
    """An op. `operands` and `twin`, an earlier op that computes the same, are positions in the outline."""

    name: str
    kind: str
    operands: tuple[int, ...] = ()
    types: tuple[TensorType, ...] = ()
    twin: int | None = None
    delegated: tuple[str, ...] = ()
    """The ONNX nodes of a call."""
    reshaped: OpResult | None = None
    """The operand of a reshape."""
    computes: bool = False


class Outline(NamedTuple):
    ops: Sequence[Sketch]
    """Those that the outputs depend on, in topological order."""
    source: Source | None = None
    """The model that the graph was imported from, and those that it has inlined."""
    holds: Mapping[str, OpResult] = {}
    """With a source: the result that each of the plan's tensors holds, perhaps in part or in another layout."""


def outline_of(graph: Graph, holds: Mapping[str, Held]) -> Outline:
    graph = partition(graph, Options())
    if graph._source is None:
        return Outline(_live(graph))
    results = {name: (held.result.node.name, held.result.position) for name, held in holds.items()}
    return Outline(_live(graph), graph._source, results)


def outline_named_by(steps: Sequence[Step]) -> Outline:
    """For a plan that came without its graph."""
    sketches: list[Sketch] = []
    for number, step in enumerate(steps):
        if step.is_delegated and step.ops:
            sketches.append(Sketch(f"call of step {number}", "call", delegated=step.ops))
        else:
            sketches += (Sketch(name, "") for name in step.ops)
    return Outline(tuple(dict.fromkeys(sketches)))


def _live(graph: Graph) -> tuple[Sketch, ...]:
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
        kind = node.op.kind
        reshaped = (node.operands[0].node.name, node.operands[0].position) if kind == "reshape" else None
        delegated, computes = getattr(node.op, "nodes", ()), not node.op.moves_only
        sketches.append(Sketch(node.name, kind, operands, node.types, twin, delegated, reshaped, computes))
    return tuple(sketches)
