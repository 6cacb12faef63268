"""Ops made of other ops."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import attrs

from regionc.graph.evaluate import choosing, evaluate
from regionc.graph.graph import Graph, graph_of, live_nodes
from regionc.graph.node import Result
from regionc.graph.op import Input, Op, each
from regionc.graph.tensor import Tensor
from regionc.ir.rounding import Bounds, hull
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value
from regionc.regions.conditions import assume_at_most, assume_equal


@attrs.frozen(eq=False)
class Composite(Op):
    """One node for a small graph. Its geometry and its meaning are those of the nodes inside."""

    name: str
    body: Graph
    needs_real_data: bool = False

    @property
    def kind(self) -> str:
        return self.name

    @property
    def is_approximate(self) -> bool:
        return any(node.op.is_approximate for node in self.body._dag)

    def shape(self, *operands: TensorType) -> tuple[TensorType, ...]:
        for node in self.body._dag:
            for left, relation, right in node.conditions:
                (assume_equal if relation == "==" else assume_at_most)(left, right)
        return tuple(tensor._type for tensor in self.body.outputs.values())

    def geometry(self, *operands: Value) -> tuple[Value, ...]:
        values = {tensor._result: value for tensor, value in zip(self.body.inputs.values(), operands, strict=True)}
        results = [tensor._result for tensor in self.body.outputs.values()]
        for node in live_nodes(self.body, results):
            if not isinstance(node.op, Input):
                made = each(node.op.geometry(*(values[operand] for operand in node.operands)))
                values.update((Result(node, position), value) for position, value in enumerate(made))
        return tuple(values[result] for result in results)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        return tuple(evaluate(self.body, dict(zip(self.body.inputs, operands, strict=True))).values())

    def bounds(self, *operands: Array) -> tuple[Bounds, ...]:
        inputs = dict(zip(self.body.inputs, operands, strict=True))
        low, high = (evaluate(self.body, inputs, choosing(attrgetter(end))).values() for end in ("low", "high"))
        return tuple(map(hull, zip(low, high, strict=True)))


def composite(
    name: str, function: Callable[..., Sequence[Any]], *operands: Tensor, needs_real_data: bool = False
) -> tuple[Tensor, ...]:
    """Trace `function` on the operands' types, and add the result as one node."""
    body = Graph()
    results = function(*(body.input(f"operand{k}", x.shape, x.dtype) for k, x in enumerate(operands)))
    for k, result in enumerate(results):
        body.output(f"result{k}", result)
    return graph_of(operands)._add(Composite(name, body, needs_real_data), operands)
