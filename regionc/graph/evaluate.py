"""Running a graph by its ops' plain NumPy meanings."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from regionc.errors import RangeError
from regionc.graph.graph import Graph, live_nodes
from regionc.graph.node import Node
from regionc.graph.op import Input, each
from regionc.ir.rounding import Bounds
from regionc.ir.types import Array

Evaluator: TypeAlias = Callable[[Node, list[Array]], tuple[Array, ...]]
"""Gives a node's results from its operands."""


def evaluate_node(node: Node, operands: list[Array]) -> tuple[Array, ...]:
    # Overflow, division by zero and NaN have defined results, and plans raise no warning for them.
    with np.errstate(all="ignore"):
        try:
            return tuple(map(np.asarray, each(node.op.reference(*operands))))
        except IndexError as error:
            raise RangeError(f"{node.name}: {error}") from None


def choosing(choose: Callable[[Bounds], Array]) -> Evaluator:
    """An evaluator that gives each approximate op another of its right answers."""

    def evaluator(node: Node, operands: list[Array]) -> tuple[Array, ...]:
        if not node.op.is_approximate:
            return evaluate_node(node, operands)
        with np.errstate(all="ignore"):
            return tuple(map(choose, each(node.op.bounds(*operands))))

    return evaluator


def evaluate(graph: Graph, inputs: Mapping[str, Array], evaluator: Evaluator = evaluate_node) -> dict[str, Array]:
    """The graph's outputs, computed with no Region."""
    outputs = {name: tensor._result for name, tensor in graph.outputs.items()}
    wanted = {result.node for result in outputs.values()}
    values = {node: results for node, _, results in evaluate_each(graph, inputs, evaluator) if node in wanted}
    return {name: values[node][position] for name, (node, position) in outputs.items()}


def evaluate_each(
    graph: Graph, inputs: Mapping[str, Array], evaluator: Evaluator = evaluate_node
) -> Iterator[tuple[Node, list[Array], tuple[Array, ...]]]:
    """Each live node with its operands and its results. No array is kept beyond its last reader."""
    nodes = live_nodes(graph, (tensor._result for tensor in graph.outputs.values()))
    readers = Counter(result.node for node in nodes for result in node.operands)
    values: dict[Node, tuple[Array, ...]] = {}
    for node in nodes:
        operands = [values[source][position] for source, position in node.operands]
        values[node] = (inputs[node.op.name],) if isinstance(node.op, Input) else evaluator(node, operands)
        yield node, operands, values[node]
        readers.subtract(source for source, _ in node.operands)
        for source in {node, *(source for source, _ in node.operands)}:
            if not readers[source]:
                del values[source]
