"""Drop dead nodes, merge equal ones, and fold constants."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from regionc.graph.copying import substituted
from regionc.graph.evaluate import evaluate_node
from regionc.graph.graph import Graph, input_ops, live_nodes
from regionc.graph.node import Node, Result
from regionc.graph.op import Constant, Input, Op
from regionc.passes.options import Options

FOLD_BYTES = 256
"""Folding may grow a constant to this size, or to twice its own. A larger tile or broadcast stays virtual."""


class Listing(NamedTuple):
    """A graph's nodes in topological order, and the outputs among them."""

    inputs: list[Input]
    nodes: list[Node]
    outputs: dict[str, Result]
    changes: Mapping[str, str] | None = None
    """If the graph has writes: for each input that it changes, the output that holds the new value."""


def simplify(graph: Graph, options: Options) -> Listing:
    """The graph is left as it is."""
    outputs = {name: tensor._result for name, tensor in graph.outputs.items()}
    known: dict[tuple[Op, tuple[Result, ...]], Node] = {}
    replaced: dict[Result, Result] = {}

    def intern(node: Node) -> Node:
        return known.setdefault((node.op, node.operands), node)

    for old in live_nodes(graph, outputs.values()):
        node = Node(old.name, old.op, tuple(replaced[operand] for operand in old.operands), old.types)
        if _is_worth_folding(node):
            data = evaluate_node(node, [evaluate_node(operand.node, [])[0] for operand in node.operands])
            constants = zip(data, node.types, strict=True)
            results = [Result(intern(Node(node.name, Constant(a), (), (type,))), 0) for a, type in constants]
        else:
            results = [Result(intern(node), position) for position in range(len(node.types))]
        replaced.update((Result(old, position), result) for position, result in enumerate(results))
    outputs = {name: replaced[old] for name, old in outputs.items()}
    inputs = input_ops(graph)
    works_in_place = graph._has_writes and not any(op.type.is_named for op in inputs)
    return Listing(inputs, list(known.values()), outputs, graph._changes if works_in_place else None)


def _is_worth_folding(node: Node) -> bool:
    if isinstance(node.op, Input | Constant) or not node.op.is_foldable:
        return False
    if not all(type.is_static for type in node.types):
        return False
    if not all(isinstance(operand.node.op, Constant) for operand in node.operands):
        return False
    if _holds_names(node.op):
        return False
    before = sum(operand.type.nbytes for operand in node.operands)
    return sum(type.nbytes for type in node.types) <= max(2 * before, FOLD_BYTES)


def _holds_names(op: Op) -> bool:
    asked: dict[str, int] = defaultdict(lambda: 1)
    substituted(op, asked)
    return bool(asked)
