"""Ops made of other ops."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import attrs

from regionc.graph.claims import unrecorded
from regionc.graph.evaluate import choosing, evaluate
from regionc.graph.graph import Graph, graph_of, live_nodes
from regionc.graph.node import Result
from regionc.graph.op import Input, Op, each
from regionc.graph.shapes import require_numbers
from regionc.graph.tensor import Tensor
from regionc.ir.rounding import Bounds, hull
from regionc.ir.types import Array, Shape, TensorType
from regionc.ir.value import Value
from regionc.regions.extent import any_named


@attrs.frozen(eq=False)
class Composite(Op):
    """One node for the small graph that `function(*operands, **options)` builds, whose geometry and meaning it has.

    The function takes only numbers as extents. With named ones, the op has its `results`, but no geometry.
    """

    name: str
    function: Callable[..., Sequence[Any]]
    options: dict[str, Any]
    operands: tuple[TensorType, ...]
    results: tuple[TensorType, ...]
    needs_real_data: bool = False

    @property
    def kind(self) -> str:
        return self.name

    @property
    def is_approximate(self) -> bool:
        return any_named(self._extents) or any(node.op.is_approximate for node in self.body._dag)

    @cached_property
    def body(self) -> Graph:
        require_numbers(self._extents, f"{self.name} builds tables and kernels for its operands' shapes")
        body = Graph()
        inputs = (body.input(f"operand{k}", x.shape, x.dtype) for k, x in enumerate(self.operands))
        with unrecorded():
            results = self.function(*inputs, **self.options)
        for k, result in enumerate(results):
            body.output(f"result{k}", result)
        return body

    @property
    def _extents(self) -> Shape:
        return tuple(n for x in (*self.operands, *self.results) for n in x.shape)

    def shape(self, *operands: TensorType) -> tuple[TensorType, ...]:
        if any_named(self._extents):
            return self.results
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
    name: str,
    function: Callable[..., Sequence[Any]],
    operands: Sequence[Tensor],
    results: Iterable[TensorType],
    *,
    needs_real_data: bool = False,
    **options: Any,
) -> tuple[Tensor, ...]:
    """Add what `function` builds as one node. `results` are the types that it gives at every size."""
    op = Composite(name, function, options, tuple(x._type for x in operands), tuple(results), needs_real_data)
    return graph_of(operands)._add(op, operands)


def for_each_shape(
    name: str, function: Callable[..., Any], x: Any, sizes: dict[int, int], options: dict[str, Any]
) -> Any:
    """A node that gives `function(x, **options)` once the named extents have sizes, from which taps are computed."""
    result = x._type.with_shape(sizes.get(axis, n) for axis, n in enumerate(x.shape))
    return composite(name, lambda x, **options: [function(x, **options)], [x], [result], **options)[0]
