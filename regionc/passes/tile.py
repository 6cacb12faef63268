"""Join computed tensors that only feed each other into the stages of one step."""

from collections.abc import Mapping, Sequence

import attrs

from regionc.ir.nest import buffers_read, computes
from regionc.ir.value import Value
from regionc.passes.contractions import contracting
from regionc.passes.gathering import has_gathers
from regionc.passes.lockstep import pipeline_of
from regionc.passes.lowered import Lowered, Pipeline
from regionc.passes.options import Options
from regionc.passes.payoff import MAX_AWAITED, awaited
from regionc.regions.extent import is_named

_MAX_STAGES = 8
_TABLE_SHARE = 8


def tile(lowered: Lowered, options: Options) -> Lowered:
    if lowered.stored_writes:  # each turn of a loop would need a kernel of its own, as stages share none
        return lowered
    tiler = _Tiler(lowered, options)
    # Only a step without stages can read the elements that it overwrites.
    changed = {lowered.root(lowered.outputs[name]) for name in lowered.changed}
    for value in tiler.results():
        if value not in changed:
            tiler.end_pipeline_at(value)
    return attrs.evolve(lowered, pipelines=tiler.pipelines)


class _Tiler:
    def __init__(self, lowered: Lowered, options: Options) -> None:
        self._lowered = lowered
        self._options = options
        self._readers: Mapping[Value, set[Value]] = lowered.readers()
        self._lateness = {value: -k for k, value in enumerate(self._readers)}
        self._outputs = set(map(lowered.root, lowered.outputs.values()))
        self._defined = [value for value in self._readers if value in lowered.definitions]
        self._contractions = {value for value in self._defined if contracting(lowered.definitions[value].nests)}
        read = (source for value in self._defined for source in buffers_read(lowered.definitions[value].nests))
        self._aliased = {root for source in read if (root := lowered.root(source)) is not source}
        """The values that some nest reads under another shape's name, and would not look for in scratch."""
        self._taken: set[Value] = set()
        self.pipelines: dict[Value, Pipeline] = {}

    def results(self) -> list[Value]:
        """Where pipelines may end, latest first. The contractions with the largest operands go before all others."""

        def urgency(value: Value) -> int:
            operands = self._lowered.operands(value) if value in self._contractions else []
            return max((each.type.nbytes for each in operands if self._can_be_scratch(each)), default=0)

        return sorted(self._defined, key=urgency, reverse=True)

    def end_pipeline_at(self, result: Value) -> None:
        if result not in self._taken and (found := self._longest_pipeline(result)):
            self.pipelines[result] = found
            self._taken.update([result, *found.inner])

    def _longest_pipeline(self, result: Value) -> Pipeline | None:
        """Take in producers that nothing else reads, latest first, for as long as the tiles stay in step."""
        definitions = self._lowered.definitions
        longest = None
        inner: list[Value] = []
        frontier = set(self._lowered.operands(result))
        while frontier and len(inner) < _MAX_STAGES:
            producer = max(frontier, key=self._lateness.__getitem__)
            frontier.remove(producer)
            is_own = self._can_be_scratch(producer) and self._readers[producer] <= {result, *inner}
            if not (is_own and self._is_worth_taking(producer, inner)):
                continue
            chain = {member: definitions[member].nests for member in (producer, *inner)}
            last = [nest for nest in definitions[result].nests if chain.keys() & nest.formula.buffers]
            found = pipeline_of(chain, last, self._options.target) if last else None
            # With named axes, coarser tiles might be too few at the sizes that come.
            if found and not (longest and is_named(longest.tiles) and found.tiles != longest.tiles):
                longest, inner = found, list(chain)
                frontier.update(self._lowered.operands(producer))
        return longest

    def _can_be_scratch(self, value: Value) -> bool:
        definition = self._lowered.definitions.get(value)
        if definition is None or value in self._outputs or value in self._taken or value in self._aliased:
            return False
        if not (computes(definition.nests) or self._readers[value] <= self._contractions):
            return False
        if awaited(definition.nests) >= MAX_AWAITED:  # it is stored so that those can be freed
            return False
        return self._options.across_ops or value not in self._lowered.results

    def _gathers_by(self, reader: Value, value: Value) -> bool:
        """Whether it is a small table that directs a large gather. Its tiles would be too coarse to share out."""
        is_small = value.type.size * _TABLE_SHARE <= reader.type.size
        return is_small and has_gathers(self._lowered.definitions[reader].nests)

    def _is_worth_taking(self, value: Value, inner: Sequence[Value]) -> bool:
        """A contraction chooses its blocks better alone, so it joins only to keep a large tensor out of memory."""
        if all(self._gathers_by(reader, value) for reader in self._readers[value]):
            return False
        if self._contractions.isdisjoint([value, *self._readers[value]]):
            return True
        least = max([self._options.target.max_contraction_tile_bytes, *(each.type.nbytes // 2 for each in inner)])
        return value.type.nbytes > least
