"""A graph apart from its constants and offsets, and the same graph with some of those as inputs."""

from collections.abc import Collection, Hashable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from regionc.graph.claims import unrecorded
from regionc.graph.graph import Graph, apply, input_ops, live_nodes
from regionc.graph.node import Node, Result
from regionc.graph.op import Constant, Input, Op
from regionc.graph.places import Assign, View
from regionc.graph.tensor import Tensor
from regionc.ir.types import INT64, Array, Shape
from regionc.ops.dynamic import box_at, rolled_from, with_box_at
from regionc.ops.elementwise import Ufunc
from regionc.ops.indexing import Slice
from regionc.ops.join import Roll
from regionc.passes.options import Options
from regionc.passes.partition import partition
from regionc.regions.box import Affine, dense_strides

MAX_LIFTED = 256
"""More inputs than this come from a loop, whose turns would then no longer share their kernels."""

Parameter: TypeAlias = tuple[int, int]
"""A node's position among the live ones, and which of its values is meant."""


class _Parts(NamedTuple):
    """Nodes with one `form` differ only in their `values`: a constant, or a start along each axis."""

    form: Any
    values: Sequence[Any] = ()


def has_own_formula(exponent: Any) -> bool:
    """Whether a power with that exponent is, or may be, something cheaper than the general function."""
    return float(exponent).is_integer() or float(exponent) == 0.5


class Form:
    """Graphs with equal `wiring` differ only in their shapes and attributes; with equal `key`, only in `values`."""

    def __init__(self, graph: Graph) -> None:
        self._traced = graph
        self._graph = graph = partition(graph, Options())
        outputs = {name: tensor._result for name, tensor in graph._outputs.items()}
        self._nodes = nodes = live_nodes(graph, outputs.values())
        number = {node: position for position, node in enumerate(nodes)}
        exponents = {node.operands[1].node for node in nodes if type(node.op) is Ufunc and node.op.name == "power"}
        has_names = any(op.type.is_named for op in input_ops(graph))
        self._parts = [_parts_of(node, is_exponent=node in exponents, has_names=has_names) for node in nodes]

        def wired(results: Collection[Result]) -> Hashable:
            return tuple([(number[node], position) for node, position in results])

        self.wiring = tuple([(type(node.op), wired(node.operands), node.types[0].dtype) for node in nodes])
        self._ends = tuple(outputs), wired(outputs.values()), graph._has_writes, *graph._changes.items()
        self.key = self.wiring, tuple([parts.form for parts in self._parts]), tuple(input_ops(graph)), self._ends
        self.values: dict[Parameter, Any] = {
            (position, k): value for position, parts in enumerate(self._parts) for k, value in enumerate(parts.values)
        }

    @property
    def scalars(self) -> dict[Parameter, Any]:
        return {at: value for at, value in self.values.items() if type(value) is Constant and not value.data.ndim}

    @property
    def stacks(self) -> tuple[tuple[Op, Shape], ...]:
        """Each op that takes a stack, with the shape of one element of its batch."""
        return tuple([(node.op, node.operands[0].type.shape[1:]) for node in self._nodes if node.op.takes_a_stack])

    def is_wired_like(self, other: "Form") -> bool:
        return (self.wiring, self._ends) == (other.wiring, other._ends)

    def ops_apart_from(self, scalars: Sequence[Parameter]) -> list[Op]:
        return [node.op for position, node in enumerate(self._nodes) if (position, 0) not in scalars]

    def arrays(self, lifted: Sequence[Parameter]) -> list[Array]:
        """What those parameters' inputs are for this graph."""
        values = map(self.values.__getitem__, lifted)
        return [value.data if type(value) is Constant else np.asarray(value, INT64) for value in values]

    def with_inputs(self, lifted: Sequence[Parameter]) -> Graph:
        """The graph with one more input for each of those parameters."""
        if not lifted:
            return self._traced
        old, graph = self._graph, Graph()
        declared = {op.name: graph._declare(op) for op in input_ops(old)}
        arrays = zip(lifted, self.arrays(lifted), strict=True)
        inputs = {at: graph.input(f"{k}_lifted", array.shape, array.dtype) for k, (at, array) in enumerate(arrays)}
        made: dict[Node, tuple[Tensor, ...]] = {}
        with unrecorded():
            for position, (node, parts) in enumerate(zip(self._nodes, self._parts, strict=True)):
                operands = [made[source][k] for source, k in node.operands]
                values = [inputs.get((position, k), value) for k, value in enumerate(parts.values)]
                if isinstance(node.op, Input):
                    made[node] = (declared[node.op.name],)
                elif Tensor in map(type, values):
                    made[node] = (_at(node, parts.form, values, operands),)
                else:
                    made[node] = graph._add(node.op, operands, node.name)
        for name, tensor in old._outputs.items():
            graph.output(name, made[tensor._result.node][tensor._result.position])
        graph._changes, graph._has_writes = old._changes, old._has_writes
        return graph


def _parts_of(node: Node, *, is_exponent: bool, has_names: bool) -> _Parts:
    op, shape = node.op, node.types[0].shape
    if type(op) is Constant:
        is_fixed = is_exponent and op.data.size == 1 and op.data.dtype.kind != "c" and has_own_formula(op.data.item())
        return _Parts(op) if is_fixed else _Parts(node.types, [op])
    if has_names or 0 in shape:
        return _Parts(op)
    if type(op) is Slice:
        lowest = [min(span.start, span.last) for span in op.spans]
        spans = [span._replace(start=span.start - low) for span, low in zip(op.spans, lowest, strict=True)]
        return _Parts(tuple(spans), lowest)
    if type(op) is Roll:
        return _Parts(Roll, [-shift % n for shift, n in zip(op.shifts, shape, strict=True)])
    if type(op) is View or type(op) is Assign:
        base, part = node.operands[0].type.shape, shape if type(op) is View else node.operands[1].type.shape
        if box := _box_in(base, part, op.place):
            return _Parts((box[0], shape), box[1])
    return _Parts(op)


def _box_in(base: Shape, part: Shape, place: Affine) -> tuple[Shape, list[int]] | None:
    """The shape and the starts of a box in the base that has the part's elements in their order, if one has."""
    if not prod(part):
        return None
    strides = dense_strides(base)
    starts = [place.offset // stride % n for stride, n in zip(strides, base, strict=True)]
    waiting = [(stride, n) for stride, n in zip(place.strides, part, strict=True) if n > 1]
    shape = []
    for start, stride, n in zip(starts, strides, base, strict=True):
        is_along = waiting and waiting[0][0] == stride and start + waiting[0][1] <= n
        shape.append(waiting.pop(0)[1] if is_along else 1)
    return None if waiting else (tuple(shape), starts)


def _at(node: Node, form: Any, values: list[Any], operands: list[Tensor]) -> Any:
    """What the node gives, if some of its values are inputs."""
    if type(node.op) is Constant:
        return values[0]
    x: Any = operands[0]
    if type(node.op) is Slice:
        box = tuple(max(span.start, span.last) + 1 for span in form)
        return apply(Slice(form), box_at(x, values, box))
    if type(node.op) is Roll:
        for axis, start in enumerate(values):
            x = rolled_from(x, axis, start) if type(start) is Tensor else np.roll(x, -start, axis)
        return x
    box, shape = form
    return (
        box_at(x, values, box).reshape(shape)
        if type(node.op) is View
        else with_box_at(x, values, operands[1].reshape(box))
    )
