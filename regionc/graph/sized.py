"""A graph with named axes, at one size of each."""

from collections.abc import Iterable
from operator import is_
from types import MethodType
from typing import Any

import attrs

from regionc.errors import ShapeError, SizeError
from regionc.graph.arguments import are_numbers
from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.graph.op import each
from regionc.graph.tensor import Tensor
from regionc.regions.extent import Sizes, axes_in, evaluated, is_named


def at_sizes(graph: Graph, sizes: Sizes) -> Graph:
    """The same graph with a number for each named extent. Its nodes keep their names, and share their arrays."""
    sized, imported, moved = _model_at(graph, sizes)
    for node in graph._dag:
        if node not in imported:
            made = sized._append(_node_at(node, tuple(moved[operand] for operand in node.operands), sizes))
            moved.update((Result(node, position), tensor._result) for position, tensor in enumerate(made))
    sized._inputs = {name: Tensor(sized, moved[tensor._result]) for name, tensor in graph._inputs.items()}
    sized._outputs = {name: Tensor(sized, moved[tensor._result]) for name, tensor in graph._outputs.items()}
    for claim in graph._claims:
        meaning, args, kwargs = substituted((claim.meaning, claim.args, claim.kwargs), sizes)
        sized._claims.append(claim._replace(meaning=meaning, args=args, kwargs=kwargs).moved(moved))
    sized._names, sized._byte_orders = graph._names.copy(), graph._byte_orders
    sized._has_writes, sized._changes = graph._has_writes, dict(graph._changes)
    return sized


def _model_at(graph: Graph, sizes: Sizes) -> tuple[Graph, set[Node], dict[Result, Result]]:
    """What stands for the part that was imported, that part's nodes, and what became of its inputs and outputs."""
    if graph._importer is None:
        return Graph(), set(), {}
    old, new = graph._importer.imported, graph._importer.at_sizes(sizes)
    ends = new._inputs | new._outputs
    moved = {tensor._result: ends[name]._result for name, tensor in (old._inputs | old._outputs).items()}
    return new._copy(), set(old._dag), moved


def _node_at(node: Node, operands: tuple[Result, ...], sizes: Sizes) -> Node:
    def given(extents: Iterable[int]) -> str:
        return " and ".join(f"{axis!r} is {sizes[axis]}" for axis in sorted(axes_in(extents)))

    place = f"{node.op.kind} (node {node.name!r})"
    for condition in node.conditions:
        if not condition.holds(sizes):
            raise SizeError(f"{place} needs {condition}, but {given([condition.left, condition.right])}")
    op = substituted(node.op, sizes)
    try:
        return Node(node.name, op, operands, each(op.shape(*(operand.type for operand in operands))))
    except ShapeError as error:
        types = (*(operand.type for operand in node.operands), *node.types)
        raise SizeError(f"{place}, where {given(n for type in types for n in type.shape)}: {error}") from None


def substituted(value: Any, sizes: Sizes) -> Any:
    """With numbers for the extents in containers and records. What holds none is kept."""
    if is_named(value):
        return evaluated(value, sizes)
    if isinstance(value, slice):
        return slice(*substituted((value.start, value.stop, value.step), sizes))
    if isinstance(value, MethodType):
        return MethodType(value.__func__, substituted(value.__self__, sizes))
    if isinstance(value, dict):
        old = list(value.values())
        return value if (new := substituted(old, sizes)) is old else dict(zip(value, new, strict=True))
    if isinstance(value, tuple | list) and not (isinstance(value, Result) or are_numbers(value)):
        items = [substituted(item, sizes) for item in value]
        return value if all(map(is_, items, value)) else getattr(value, "_make", type(value))(items)
    if attrs.has(type(value)):
        fields = [field for field in attrs.fields(type(value)) if field.init]
        old = [getattr(value, field.name) for field in fields]
        if (new := substituted(old, sizes)) is not old:
            return attrs.evolve(value, **{field.alias: item for field, item in zip(fields, new, strict=True)})
    return value
