"""Run the geometry computers, which turns the op graph into a graph of values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import attrs
import networkx as nx

from regionc.graph.graph import Node, Result
from regionc.graph.op import each
from regionc.ir.value import Returned, Scattered, Value, Virtual, origins_of

if TYPE_CHECKING:
    ValueDag: TypeAlias = nx.DiGraph[Value]


@attrs.frozen
class Lowered:
    """The values that the outputs need, in topological order, and the node that made each."""

    nodes: Sequence[Node]
    values: list[Value]
    maker: dict[Value, int]
    results: dict[Value, Result]
    """The values that are results of nodes, each with the first that it is. The others are inner stages of one op."""
    outputs: dict[str, Value]


def lower(nodes: Sequence[Node], outputs: dict[str, Result]) -> Lowered:
    """Lower nodes, given in topological order."""
    dag: ValueDag = nx.DiGraph()  # edges run from a value to its sources
    maker: dict[Value, int] = {}
    value_of: dict[Result, Value] = {}

    def record(value: Value, number: int) -> None:
        if value not in maker:
            sources = sources_of(value)
            for source in sources:
                record(source, number)
            maker[value] = number
            dag.add_node(value)
            dag.add_edges_from((value, source) for source in sources)

    for number, node in enumerate(nodes):
        values = each(node.op.geometry(*(value_of[operand] for operand in node.operands)))
        for position, (value, type) in enumerate(zip(values, node.types, strict=True)):
            assert value.type == type, f"{node.name}: the geometry gives {value.type}, the shape computer {type}"
            record(value, number)
            value_of[Result(node, position)] = value

    roots = {name: value_of[result] for name, result in outputs.items()}
    live = {value for layer in nx.bfs_layers(dag, list(set(roots.values()))) for value in layer}
    results: dict[Value, Result] = {}
    for result, value in value_of.items():
        results.setdefault(value, result)
    return Lowered(nodes, [value for value in maker if value in live], maker, results, roots)


def sources_of(value: Value) -> list[Value]:
    if isinstance(value, Virtual):
        return list(dict.fromkeys(origin for piece in value.pieces for origin in origins_of(piece.origin)))
    if isinstance(value, Scattered):
        return [value.base, value.rows, value.updates]
    return list(value.call.inputs.values()) if isinstance(value, Returned) else []
