"""Nodes, and their results."""

from typing import NamedTuple

import attrs

from regionc.graph.op import Input, Op
from regionc.ir.types import TensorType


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
