"""Copying nodes from one graph into another, perhaps at other sizes and under other names."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from operator import is_
from types import MethodType
from typing import Any

import attrs

from regionc.errors import ShapeError, SizeError
from regionc.graph.arguments import are_numbers
from regionc.graph.claims import Claim
from regionc.graph.dag import Dag
from regionc.graph.imported import Inlined
from regionc.graph.node import Node, Result
from regionc.graph.op import Op, each
from regionc.regions.conditions import Assumptions, assume_at_most, assume_equal
from regionc.regions.extent import Sizes, any_named, axes_in, evaluated, is_named, with_extents


class Copier:
    """`moved` has the copy of each result, and starts with what stands for those that are not copied.

    `sizes`, if there are any, have a number or another extent for every named axis.
    """

    def __init__(
        self, target: Dag, moved: Mapping[Result, Result], sizes: Sizes, rename: Callable[[str], str] = str
    ) -> None:
        self._target, self._sizes, self._rename = target, sizes, rename
        self.moved = dict(moved)

    def copy_graph(self, source: Dag, models: Sequence[Inlined], without: Container[Node]) -> None:
        for part in list(parts_of(source, models)):
            if isinstance(part, Inlined):
                self._copy_model(part)
            elif part not in without:
                self.copy_node(part, self._rename(part.name))
        self._target._claims += list(map(self._claim, source._claims))

    def copy_node(self, node: Node, name: str, op: Op | None = None) -> Node:
        """`op` is one that computes the same as the node's own."""
        operands = tuple(self.moved[operand] for operand in node.operands)
        if self._sizes:
            copy = _node_at(node, name, operands, self._sizes)
        else:
            copy = Node(name, op or node.op, operands, node.types, node.conditions)
        self._target._insert(copy)
        self.moved.update((Result(node, k), Result(copy, k)) for k in range(len(node.types)))
        return copy

    def _copy_model(self, model: Inlined) -> None:
        """What a model folds depends on its sizes, so for others it is imported again."""
        importer, names = model.importer, model.names
        if self._sizes and any(x._type.is_named for x in importer.imported._inputs.values()):
            importer = importer.at_sizes(self._sizes)._importer
        imported = importer.imported
        operands = {x._result: self.moved[model.ends[name]] for name, x in imported._inputs.items()}
        copier, inputs = Copier(self._target, operands, {}), {result.node for result in operands}
        own = (node for node in imported._dag if node not in inputs)
        nodes = {node: copier.copy_node(node, self._rename(names.get(node.name, node.name))) for node in own}
        ends = {name: copier.moved[x._result] for name, x in (imported._inputs | imported._outputs).items()}
        self._target._inlined.append(Inlined(importer, nodes, ends))
        self.moved.update((model.ends[name], end) for name, end in ends.items())

    def _claim(self, claim: Claim) -> Claim:
        if self._sizes:
            meaning, args, kwargs = substituted((claim.meaning, claim.args, claim.kwargs), self._sizes)
            claim = claim._replace(meaning=meaning, args=args, kwargs=kwargs)
        return claim.moved(self.moved)


def parts_of(graph: Dag, models: Sequence[Inlined]) -> Iterator[Node | Inlined]:
    """The nodes in order, with each model once, in place of its own."""
    owners = {node: model for model in models for node in model.nodes.values()}
    latest = None
    for node in graph._dag:
        if (model := owners.get(node)) is None:
            yield node
        elif model is not latest:
            yield (latest := model)


def _node_at(node: Node, name: str, operands: tuple[Result, ...], sizes: Sizes) -> Node:
    def given(extents: Iterable[int]) -> str:
        return " and ".join(f"{axis!r} is {sizes[axis]}" for axis in sorted(axes_in(extents)))

    place = f"{node.op.kind} (node {node.name!r})"
    with Assumptions() as conditions:
        for condition in node.conditions:
            left, relation, right = substituted(condition, sizes)
            if not (assume_equal if relation == "==" else assume_at_most)(left, right):
                raise SizeError(f"{place} needs {condition}, but {given([condition.left, condition.right])}")
        op = substituted(node.op, sizes)
        try:
            types = each(op.shape(*(operand.type for operand in operands)))
        except ShapeError as error:
            types = (*(operand.type for operand in node.operands), *node.types)
            raise SizeError(f"{place}, where {given(n for type in types for n in type.shape)}: {error}") from None
    return Node(name, op, operands, types, tuple(conditions))


def substituted(value: Any, sizes: Sizes) -> Any:
    """With the sizes for the named extents in containers and records. What holds none is kept."""
    if is_named(value):
        return with_extents(value, sizes) if any_named(sizes.values()) else evaluated(value, sizes)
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
