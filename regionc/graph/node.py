"""Nodes, and their results."""

from typing import NamedTuple

import attrs

from regionc.graph.op import Input, Op
from regionc.ir.types import TensorType
from regionc.regions.conditions import Condition


class Result(NamedTuple):
    """One result of a node."""

    node: "Node"
    position: int

    @property
    def type(self) -> TensorType:
        return self.node.types[self.position]

    @property
    def label(self) -> str:
        node = self.node
        if isinstance(node.op, Input):
            return node.op.name
        return node.name if len(node.types) == 1 else f"{node.name}.{self.position}"


@attrs.frozen(eq=False)
class Node:
    """An op applied to operands. Its shape computer has run, and `types` holds what it gave."""

    name: str
    op: Op
    operands: tuple[Result, ...] = attrs.field(repr=False)
    types: tuple[TensorType, ...]
    conditions: tuple[Condition, ...] = ()
    """What it assumed of named axes."""


def are_alike(first: Result, second: Result) -> bool:
    """Whether equal ops make them from the same inputs."""
    pending, seen = [(first, second)], set()
    while pending:
        a, b = pair = pending.pop()
        if a != b and pair not in seen:
            if a.position != b.position or a.node.op != b.node.op or len(a.node.operands) != len(b.node.operands):
                return False
            seen.add(pair)
            pending += zip(a.node.operands, b.node.operands, strict=True)
    return True
