"""Running a graph by its ops' plain NumPy meanings."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from regionc.errors import RangeError
from regionc.graph.graph import Graph, Node, live_nodes
from regionc.graph.op import Input, each
from regionc.graph.types import Array


def evaluate(
    graph: Graph, inputs: Mapping[str, Array], nudge: Callable[[Array], Array] | None = None
) -> dict[str, Array]:
    """The graph's outputs, computed with no Region. `nudge` changes the results of approximate ops."""
    outputs = {name: tensor._result for name, tensor in graph.outputs.items()}
    nodes = live_nodes(graph, outputs.values())
    readers = Counter(result.node for node in nodes for result in node.operands)
    readers.update(result.node for result in outputs.values())
    values: dict[Node, tuple[Array, ...]] = {}
    for node in nodes:
        if isinstance(node.op, Input):
            values[node] = (inputs[node.op.name],)
            continue
        values[node] = evaluate_node(node, [values[source][position] for source, position in node.operands])
        if nudge and node.op.is_approximate:
            values[node] = tuple(map(nudge, values[node]))
        for source, _ in node.operands:
            readers[source] -= 1
            if not readers[source]:
                del values[source]
    return {name: values[node][position] for name, (node, position) in outputs.items()}


def evaluate_node(node: Node, operands: list[Array]) -> tuple[Array, ...]:
    # Overflow, division by zero and NaN have defined results, and plans raise no warning for them.
    with np.errstate(all="ignore"):
        try:
            return tuple(map(np.asarray, each(node.op.reference(*operands))))
        except IndexError as error:
            raise RangeError(f"{node.name}: {error}") from None
