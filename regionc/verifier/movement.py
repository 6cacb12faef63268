"""Which nodes only move data. An op's word for it is no evidence."""

from collections.abc import Callable
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from regionc.graph.evaluate import evaluate_node
from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.graph.op import Constant
from regionc.ir.types import Array
from regionc.ops.gather import Gather
from regionc.verifier.excerpts import needed_nodes


class _Sealed:
    """An element that can be copied, and nothing else. Arithmetic on it fails already, as it has no such methods."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("the element is sealed")

    __bool__: Callable[..., Any] = _refuse
    __eq__: Callable[..., Any] = _refuse
    __ne__: Callable[..., Any] = _refuse


_moved_counts: WeakKeyDictionary[Node, int] = WeakKeyDictionary()
"""How many of each node's leading operands it moves. Finding out takes a run of its meaning."""


def moved_operands(node: Node) -> tuple[Result, ...]:
    """The operands whose elements a node copies without looking at them. There are none if it computes."""
    if node not in _moved_counts:
        claimed = _claimed(node)
        _moved_counts[node] = len(claimed) if claimed and _runs_sealed(node, claimed) else 0
    return node.operands[: _moved_counts[node]]


def only_moves(graph: Graph) -> bool:
    return all(node.op.moves_only and (not node.operands or moved_operands(node)) for node in needed_nodes(graph))


def carry(node: Node, elements: list[Array]) -> tuple[Array, ...]:
    """A node's results, with other elements in the place of its moved operands."""
    tables = [evaluate_node(result.node, [])[0] for result in node.operands[len(elements) :]]
    return evaluate_node(node, [*elements, *tables])


def _claimed(node: Node) -> tuple[Result, ...]:
    if isinstance(node.op, Gather):
        return node.operands[:1] if all(isinstance(r.node.op, Constant) for r in node.operands[1:]) else ()
    return node.operands if node.op.moves_only else ()


def _runs_sealed(node: Node, operands: tuple[Result, ...]) -> bool:
    """A meaning that runs on sealed elements has not looked at any."""
    sealed = np.array(_Sealed(), object)
    try:
        results = carry(node, [np.broadcast_to(sealed, operand.type.shape) for operand in operands])
    except (TypeError, ValueError, AttributeError):
        return False
    return all(result.dtype == object for result in results)
