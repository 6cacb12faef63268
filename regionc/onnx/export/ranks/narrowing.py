"""The table of rules by which a standard op runs with fewer axes, and what a rule is given."""

from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

from onnx import NodeProto

from regionc.ir.types import Shape
from regionc.onnx.export.draft import Draft, NotWrittenError, attributes_of, is_standard
from regionc.onnx.export.standard import reshape
from regionc.onnx.export.tidy import is_reshape
from regionc.regions.extent import any_named

Groups: TypeAlias = list[list[int]]
"""Neighbouring axes that become one. An axis in no group has the extent 1."""


class Narrowing(NamedTuple):
    """A node above the limit, as its rule sees it. All its tensors have static shapes."""

    draft: Draft
    node: NodeProto
    limit: int
    writers: dict[str, NodeProto]
    """Of the tensors before it."""

    @property
    def x(self) -> str:
        return str(self.node.input[0])

    @property
    def shape(self) -> Shape:
        return self.draft.shape(self.x)

    @property
    def result(self) -> Shape:
        return self.draft.shape(self.node.output[0])

    def attribute(self, name: str, default: Any = None) -> Any:
        return attributes_of(self.node).get(name, default)

    def axis(self, default: int) -> int:
        return int(self.attribute("axis", default)) % len(self.shape)

    def numbers(self, position: int, attribute: str = "") -> list[int] | None:
        """An input, or in older opsets an attribute."""
        if position >= len(self.node.input) or not self.node.input[position]:
            return self.attribute(attribute)  # type: ignore[no-any-return]
        if (value := self.draft.value(self.node.input[position])) is None:
            raise NotWrittenError(f"its input {self.node.input[position]!r} is not constant")
        return list(value.ravel().tolist())

    def first(self, x: str) -> str:
        """The tensor that `x` is a reshape of."""
        while x in self.writers and is_reshape(self.draft, self.writers[x]):
            x = self.writers[x].input[0]
        return x

    def reshaped(self, x: str, shape: Sequence[int]) -> str:
        """Engines look for a DequantizeLinear just before the node that reads it, so the integers are reshaped."""
        draft, first = self.draft, self.first(x)
        writer = self.writers.get(first)
        if draft.shape(first) == tuple(shape):
            return first
        if first in draft.constants and not any_named(shape):
            return draft.constant_as(first, tuple(shape))
        if writer is None or not (is_standard(writer, ["DequantizeLinear"]) and is_per_tensor(draft, writer)):
            return reshape(draft, x, shape)
        (result,) = draft.like(writer, [self.reshaped(writer.input[0], shape), *writer.input[1:]])
        draft.types[result] = draft.types[x].with_shape(shape)
        return result

    def run(self, operands: Sequence[str], *shapes: Sequence[int], **attributes: Any) -> list[str]:
        """The node itself on these first operands. Its results have these shapes, or all the same."""
        draft, node = self.draft, self.node
        inputs = [*operands, *node.input[len(operands) :]]
        results = draft.like(node, inputs, **attributes)
        for position, (result, name) in enumerate(zip(results, node.output, strict=True)):
            if name:
                draft.types[result] = draft.types[name].with_shape(shapes[min(position, len(shapes) - 1)])
        if (rank := max(draft.types[name].rank for name in (*inputs, *results) if name)) > self.limit:
            raise NotWrittenError(f"with its axes merged it still has rank {rank}")
        return results


Rule: TypeAlias = Callable[[Narrowing], list[str]]
RULES: dict[str, Rule] = {}


def merges(*op_types: str) -> Callable[[Rule], Rule]:
    """Register a rule. It gives tensors of any shape that have the elements of its node's results, in order."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def grouped(roles: Sequence[Hashable], limit: int) -> Groups:
    """Axes with no role are dropped, and neighbours of one role merged, each only until `limit` groups are left."""
    groups = [[axis] for axis in range(len(roles))]
    for axis in range(len(roles)):
        if roles[axis] is None and len(groups) > limit:
            groups.remove([axis])
    for position in reversed(range(1, len(groups))):
        if len(groups) > limit and roles[groups[position - 1][0]] == roles[groups[position][0]]:
            groups[position - 1] += groups.pop(position)
    return groups


def product_by(shape: Shape, groups: Groups) -> Shape:
    return tuple(prod(shape[axis] for axis in group) for group in groups)


def aligned(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def is_per_tensor(draft: Draft, node: NodeProto) -> bool:
    return draft.is_static(node.input[1]) and draft.types[node.input[1]].size == 1
