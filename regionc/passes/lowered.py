"""A program between lowering and assembly: a graph of values, and the nests that define each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from regionc.graph.node import Node, Result
from regionc.graph.op import Input
from regionc.ir.nest import Nest, buffers_read, computes
from regionc.ir.value import Literal, Updated, Value, Virtual
from regionc.passes.definition import Definition
from regionc.regions.box import Box, dense_strides


class Pipeline(NamedTuple):
    """Values that are computed tile by tile, and meet in scratch."""

    tiles: int
    inner: dict[Value, list[Nest[Value]]]
    """In order, each with its tiled nests."""
    last: list[Nest[Value]]
    """The result's nests that read them."""


class Move(NamedTuple):
    """A Region into `size` elements, the rest of which are zero."""

    size: int
    box: Box


class Held(NamedTuple):
    """The result that a tensor holds, and the moves that take it from flat order to the tensor's layout."""

    result: Result
    moves: tuple[Move, ...] = ()

    @property
    def is_whole(self) -> bool:
        """Whether none of the result is cropped away."""
        size = self.result.type.size
        for move in self.moves:
            if move.box.volume < size:
                return False
            size = move.size
        return True

    @property
    def moved_axis(self) -> int | None:
        """The axis of the result that lies innermost in the tensor, if that is not so in flat order."""
        stride = 1
        for _, box in reversed(self.moves):
            along = (src * stride // dst for length, (dst, src) in box.axes if dst <= stride < dst * length)
            stride = abs(next(along, 1))
        steps = dense_strides(self.result.type.shape)
        return next((axis for axis, step in enumerate(steps) if 1 < step <= stride), None)

    def then(self, move: Move) -> "Held":
        return Held(self.result, (*self.moves, move))


@attrs.frozen
class Lowered:
    inputs: Sequence[Input]
    nodes: Sequence[Node]
    values: Sequence[Value]
    """Those that the outputs need, in topological order."""
    maker: Mapping[Value, int]
    """The position of the node whose geometry computer made each."""
    results: Mapping[Value, Result]
    """The values that are results of nodes, each with the first that it is. The others lie inside one op."""
    outputs: Mapping[str, Value]
    definitions: Mapping[Value, Definition]
    """For each virtual value. One that another's nests read has to be stored."""
    pipelines: Mapping[Value, Pipeline] = attrs.field(factory=dict)
    """By the value that the last stage writes."""
    has_writes: bool = False
    changed: Mapping[str, Input] = attrs.field(factory=dict)
    """The outputs that go where an input lies."""
    stored_writes: frozenset[Value] = frozenset()
    """They are stored whole and in C order, so that each can take the place of the one before."""

    @property
    def pinned(self) -> set[Value]:
        """The values that must be stored as they are."""
        return {*map(self.root, self.outputs.values()), *self.stored_writes}

    def node_of(self, value: Value) -> Node:
        return self.nodes[self.maker[value]]

    def root(self, value: Value) -> Value:
        """The value whose buffer this one shares: a reshape costs nothing."""
        while (definition := self.definitions.get(value)) and definition.alias:
            value = definition.alias
        return value

    def base_regions(self, value: Updated) -> Sequence[Nest[Value]] | None:
        """The nests of the tensor that is updated, if they only copy."""
        definition = None if value.base in self.stored_writes else self.definitions.get(value.base)
        return None if definition is None or computes(definition.nests) else definition.nests

    def operands(self, value: Value) -> list[Value]:
        """The stored values that the step of this one reads."""
        if value in self.definitions:
            sources = buffers_read(self.definitions[value].nests)
        elif isinstance(value, Updated) and (regions := self.base_regions(value)) is not None:
            sources = buffers_read([*regions, value.update])
        else:
            sources = value.sources
        return list(dict.fromkeys(map(self.root, sources)))

    def readers(self) -> dict[Value, set[Value]]:
        """The values that are stored, last first, each with those whose steps read it."""
        needed: dict[Value, set[Value]] = {self.root(value): set() for value in self.outputs.values()}
        stored = {}
        for value in reversed(self.values):
            if value in needed:
                stored[value] = needed[value]
                for operand in self.operands(value):
                    needed.setdefault(operand, set()).add(value)
        return stored

    def holdings(self) -> dict[Value, Held]:
        """The values that are a result: as it is, or permuted, cropped or inside zeros. Each has the first it is."""
        held: dict[Value, Held] = {}
        for value, result in self.results.items():
            held.setdefault(value, Held(result))
            held.setdefault(self.root(value), Held(result))
        # An op may compute in a layout of its own, and then permute that into its result.
        for value, result in self.results.items():
            if not all(source in held for source in value.sources) and (region := _only_region(value)):
                source, box = self.root(region.source.buffer), region.box
                if isinstance(source, Virtual) and box.volume == source.type.size == value.type.size:
                    back = Move(box.volume, box.with_affines((box.src, box.dst)))
                    held.setdefault(source, Held(result).then(back))
        for value in self.values:
            if value not in held and (region := _only_region(value)) and region.source.buffer in held:
                held[value] = held[region.source.buffer].then(Move(value.type.size, region.box))
        return held


def _only_region(value: Value) -> Nest[Value] | None:
    """The one nest of its geometry that writes more than zeros, if that copies and reads no element twice."""
    if not isinstance(value, Virtual) or computes(value.nests):
        return None
    regions = [nest for nest in value.nests if not _is_zero(nest.source.buffer)]
    return regions[0] if len(regions) == 1 and _reads_once(regions[0].box) else None


def _is_zero(value: Value) -> bool:
    """Whether it is one zero, which may be broadcast."""
    while isinstance(value, Virtual) and len(value.nests) == 1 and not computes(value.nests):
        (value,) = value.sources
    return isinstance(value, Literal) and value.type.size == 1 and not any(value.data.tobytes())


def _reads_once(box: Box) -> bool:
    span = 0
    for stride, count in sorted(zip(map(abs, box.src.strides), box.counts, strict=True)):
        if count > 1 and stride <= span:
            return False
        span += stride * (count - 1)
    return True
