"""A program between lowering and assembly: a graph of values, and the nests that define each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from regionc.graph.node import Node, Result
from regionc.graph.op import Input
from regionc.ir.nest import Nest, buffers_read, computes
from regionc.ir.value import Updated, Value
from regionc.passes.definition import Definition


class Pipeline(NamedTuple):
    """Values that are computed tile by tile, and meet in scratch."""

    tiles: int
    inner: dict[Value, list[Nest[Value]]]
    """In order, each with its tiled nests."""
    last: list[Nest[Value]]
    """The result's nests that read them."""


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

    def node_of(self, value: Value) -> Node:
        return self.nodes[self.maker[value]]

    def root(self, value: Value) -> Value:
        """The value whose buffer this one shares: a reshape costs nothing."""
        while (definition := self.definitions.get(value)) and definition.alias:
            value = definition.alias
        return value

    def base_regions(self, value: Updated) -> Sequence[Nest[Value]] | None:
        """The nests of the tensor that is updated, if they only copy."""
        definition = self.definitions.get(value.base)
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
