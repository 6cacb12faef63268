"""Running a graph by its ops' plain NumPy meanings."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from regionc.errors import RangeError
from regionc.graph.graph import Graph, Node, live_nodes
from regionc.graph.op import Input, each
from regionc.graph.types import Array

Nudge: TypeAlias = Callable[[Array], Array]


def evaluate(graph: Graph, inputs: Mapping[str, Array], nudge: Nudge | None = None) -> dict[str, Array]:
    """The graph's outputs, computed with no Region. `nudge` changes the results of approximate ops."""
    outputs = {name: tensor._result for name, tensor in graph.outputs.items()}
    wanted = {result.node for result in outputs.values()}
    values = {node: results for node, _, results in evaluate_each(graph, inputs, nudge) if node in wanted}
    return {name: values[node][position] for name, (node, position) in outputs.items()}


def evaluate_each(
    graph: Graph, inputs: Mapping[str, Array], nudge: Nudge | None = None
) -> Iterator[tuple[Node, list[Array], tuple[Array, ...]]]:
    """Each live node with its operands and its results. No array is kept beyond its last reader."""
    nodes = live_nodes(graph, (tensor._result for tensor in graph.outputs.values()))
    readers = Counter(result.node for node in nodes for result in node.operands)
    values: dict[Node, tuple[Array, ...]] = {}
    for node in nodes:
        operands = [values[source][position] for source, position in node.operands]
        values[node] = (inputs[node.op.name],) if isinstance(node.op, Input) else evaluate_node(node, operands)
        if nudge and node.op.is_approximate:
            values[node] = tuple(map(nudge, values[node]))
        yield node, operands, values[node]
        for source, _ in node.operands:
            readers[source] -= 1
            if not readers[source]:
                del values[source]


def evaluate_node(node: Node, operands: list[Array]) -> tuple[Array, ...]:
    # Overflow, division by zero and NaN have defined results, and plans raise no warning for them.
    with np.errstate(all="ignore"):
        try:
            return tuple(map(np.asarray, each(node.op.reference(*operands))))
        except IndexError as error:
            raise RangeError(f"{node.name}: {error}") from None
