"""Composing each chain of movement, and writing it in the fewest nodes.

A chain is the movement nodes that serve only one result. Each of its tensors is known as Regions of every earlier one
from which alone it comes. So any stretch can be synthesised or kept, and the cheapest way to the result is written.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from onnx import NodeProto

from regionc.errors import NeedsNumbersError
from regionc.ir.nest import Nest
from regionc.ir.rejoin import rejoin
from regionc.ir.types import dense_layout
from regionc.ir.value import Argument, Value, Virtual
from regionc.onnx.export.draft import Draft
from regionc.onnx.export.geometry import geometry_of
from regionc.onnx.export.synthesis import Cost, Recipe, synthesis
from regionc.onnx.protos import reads_of
from regionc.regions.box import Box
from regionc.regions.compose import read_through
from regionc.regions.compose_named import NamedComposer
from regionc.regions.cut import Budget, OverBudgetError

_MAX_BOXES = 64
_MAX_ORIGINS = 16
"""A tensor is traced back to this many others: the nearest, and the first."""
_BUDGET = 1024

Boxes: TypeAlias = tuple[Box, ...]


class _Stretch(NamedTuple):
    """The part of a chain that gives one tensor: its own node, or a recipe that reads `origin`."""

    cost: Cost
    origin: str = ""
    recipe: Recipe | None = None


_Way: TypeAlias = Mapping[str, _Stretch]
"""All the stretches that a tensor needs, by their results."""


def compose_chains(draft: Draft) -> None:
    values = {node.output[0]: value for node in draft.nodes if (value := geometry_of(draft, node))}
    chosen: dict[str, _Stretch] = {}
    for chain in _chains(draft, values):
        chosen.update(_cheapest(draft, chain, values))
    nodes, draft.nodes = draft.nodes, []
    for node in nodes:
        name = node.output[0]
        stretch = chosen.get(name)
        if stretch and stretch.recipe:
            with draft.writing(node.name, node.op_type):
                draft.call(stretch.recipe(draft, stretch.origin), name)
        elif stretch or name not in values:
            draft.nodes.append(node)


def _chains(draft: Draft, values: Mapping[str, Value]) -> list[list[NodeProto]]:
    """Each in topological order."""
    served: dict[str, set[str | None]] = defaultdict(set, {name: {None} for name in draft.outputs})
    chains: dict[str, list[NodeProto]] = defaultdict(list)
    for node in reversed(draft.nodes):
        name, end = node.output[0], None
        if name in values:
            end = (next(iter(served[name])) if len(served[name]) == 1 else None) or name
            chains[end].append(node)
        for read in reads_of(node):
            served[read].add(end)
    return [chain[::-1] for chain in chains.values()]


def _cheapest(draft: Draft, chain: Sequence[NodeProto], values: Mapping[str, Value]) -> _Way:
    """A node is kept unless another way is cheaper."""
    ways: dict[str, _Way] = defaultdict(dict)
    regions: dict[str, dict[str, Boxes]] = {}
    for node in chain:
        name = node.output[0]
        own = {result: stretch for read in node.input for result, stretch in ways[read].items()}
        options = [{**own, name: _Stretch(Cost.of(draft, [node]))}]
        regions[name] = _traced(values[name], regions)
        for origin, boxes in regions[name].items():
            if found := synthesis(draft.types[origin], boxes, draft.shape(name), draft.opset):
                options.append({**ways[origin], name: _Stretch(found.cost, origin, found.write)})
        ways[name] = min(options, key=_total)
    return ways[chain[-1].output[0]]


def _total(way: _Way) -> Cost:
    return Cost(*map(sum, zip(*(stretch.cost for stretch in way.values()), strict=True)))


def _traced(value: Value, regions: Mapping[str, Mapping[str, Boxes]]) -> dict[str, Boxes]:
    """A node's result as Regions of each tensor from which alone it comes, the earliest first."""
    read = _arguments(value)
    origins = list(dict.fromkeys(origin for name in read for origin in (*regions.get(name, ()), name)))
    del origins[1:-_MAX_ORIGINS]
    traced = {origin: _regions(value, origin, regions) for origin in origins if value.type.size}
    return {origin: boxes for origin, boxes in traced.items() if boxes}


def _arguments(value: Value) -> list[str]:
    if isinstance(value, Argument):
        return [value.name]
    return list(dict.fromkeys(name for source in value.sources for name in _arguments(source)))


def _regions(value: Value, origin: str, known: Mapping[str, Mapping[str, Boxes]]) -> Boxes | None:
    if isinstance(value, Argument):
        whole = Box(value.shape, (dense_layout(value.shape),) * 2)
        return (whole.canonical(),) if value.name == origin else known.get(value.name, {}).get(origin)
    if not (isinstance(value, Virtual) and all(nest.is_region for nest in value.nests)):
        return None
    producers = {source: _regions(source, origin, known) for source in value.sources}
    boxes, budget = [], Budget(_BUDGET)
    try:
        for nest in value.nests:
            source = nest.source.buffer
            if not (writers := producers[source]):
                return None
            boxes += _composed(nest.box, source, writers, budget)
    except (OverBudgetError, NeedsNumbersError):
        return None
    if not any(box.is_named for box in boxes):
        boxes = [nest.box for nest in rejoin(Nest.copying(box, origin, value.type.dtype) for box in boxes)]
    return tuple(box.canonical() for box in boxes) if len(boxes) <= _MAX_BOXES else None


def _composed(consumer: Box, source: Value, producers: Boxes, budget: Budget) -> list[Box]:
    if consumer.is_named or any(producer.is_named for producer in producers):
        composer = NamedComposer(consumer, source.shape, budget, fills=len(producers) == 1)
        parts = [part for producer in producers for part in composer.read_through(consumer, 1, producer)]
    else:
        parts = [part for producer in producers for part in read_through(consumer, 1, producer, budget)]
    return [part.with_affines((part.dst, part.affines[-1])) for part in parts]
