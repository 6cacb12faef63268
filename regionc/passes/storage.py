"""Decide which values get a buffer, and which of those need only a tile's scratch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import attrs

from regionc.ir.formula import Formula
from regionc.ir.rejoin import Piece
from regionc.ir.value import Scattered, Source, Value, origins_of
from regionc.passes.lower import Lowered, sources_of
from regionc.passes.substitute import Definition
from regionc.passes.tile import Pipeline, pipeline

_MAX_STAGES = 8


@attrs.frozen
class Storage:
    definitions: Mapping[Value, Definition]
    pipelines: dict[Value, Pipeline] = attrs.field(factory=dict)
    """By the value that the last stage writes."""

    def root(self, value: Value) -> Value:
        """The value whose buffer this one shares: a reshape costs nothing."""
        definition = self.definitions.get(value)
        return definition.alias if definition and definition.alias else value

    def copied_base(self, value: Scattered) -> Sequence[Piece[Source]] | None:
        """The Regions of a scatter's base, if it only moves data."""
        definition = self.definitions.get(value.base)
        if definition is None or any(isinstance(piece.origin, Formula) for piece in definition.pieces):
            return None
        return definition.pieces

    def operands(self, value: Value) -> list[Value]:
        """The stored values that the step of this one reads."""
        if value in self.definitions:
            sources = [origin for piece in self.definitions[value].pieces for origin in origins_of(piece.origin)]
        elif isinstance(value, Scattered) and (base := self.copied_base(value)) is not None:
            sources = [*(origin for piece in base for origin in origins_of(piece.origin)), value.rows, value.updates]
        else:
            sources = sources_of(value)
        return list(dict.fromkeys(map(self.root, sources)))


def decide_storage(lowered: Lowered, definitions: Mapping[Value, Definition], *, across_ops: bool) -> Storage:
    storage = Storage(definitions)
    readers: dict[Value, set[Value | None]] = defaultdict(set)
    for value in lowered.outputs.values():
        readers[storage.root(value)].add(None)
    stored = []
    for value in reversed(lowered.values):
        if value in readers:
            stored.append(value)
            for operand in storage.operands(value):
                readers[operand].add(value)

    def computes(value: Value) -> bool:
        return value in definitions and any(isinstance(piece.origin, Formula) for piece in definitions[value].pieces)

    rank = {value: k for k, value in enumerate(stored)}
    staged: set[Value] = set()
    for value in stored:
        if value in staged or value not in definitions:
            continue
        # Take in producers that nothing else reads, latest first, for as long as the tiles stay in step.
        inner: list[Value] = []
        frontier = set(storage.operands(value))
        while frontier and len(inner) < _MAX_STAGES:
            producer = min(frontier, key=rank.__getitem__)
            frontier.remove(producer)
            private = readers[producer] <= {value, *inner} and (across_ops or producer not in lowered.results)
            if not (private and computes(producer)):
                continue
            chain = {member: definitions[member].pieces for member in (producer, *inner)}
            last = [piece for piece in definitions[value].pieces if chain.keys() & origins_of(piece.origin)]
            if last and (found := pipeline(chain, last)):
                storage.pipelines[value], inner = found, list(chain)
                frontier.update(storage.operands(producer))
        staged.update(inner)
    return storage
