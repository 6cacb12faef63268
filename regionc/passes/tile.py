"""Join computed tensors that only feed each other into the stages of one step."""

from collections.abc import Mapping

import attrs

from regionc.ir.nest import computes
from regionc.ir.value import Value
from regionc.passes.contractions import contracting
from regionc.passes.lockstep import pipeline_of
from regionc.passes.lowered import Lowered, Pipeline
from regionc.passes.options import Options

_MAX_STAGES = 8


def tile(lowered: Lowered, options: Options) -> Lowered:
    tiler = _Tiler(lowered, options)
    pipelines: dict[Value, Pipeline] = {}
    staged: set[Value] = set()
    for value in tiler.readers:
        if value not in staged and value in lowered.definitions and (found := tiler.longest_pipeline(value)):
            pipelines[value] = found
            staged.update(found.inner)
    return attrs.evolve(lowered, pipelines=pipelines)


class _Tiler:
    def __init__(self, lowered: Lowered, options: Options) -> None:
        self._lowered = lowered
        self._options = options
        self.readers: Mapping[Value, set[Value]] = lowered.readers()
        self._lateness = {value: -k for k, value in enumerate(self.readers)}
        self._outputs = set(map(lowered.root, lowered.outputs.values()))

    def longest_pipeline(self, result: Value) -> Pipeline | None:
        """Take in producers that nothing else reads, latest first, for as long as the tiles stay in step."""
        definitions = self._lowered.definitions
        longest = None
        inner: list[Value] = []
        frontier = set(self._lowered.operands(result))
        while frontier and len(inner) < _MAX_STAGES:
            producer = max(frontier, key=self._lateness.__getitem__)
            frontier.remove(producer)
            if not (self._can_be_scratch(producer) and self.readers[producer] <= {result, *inner}):
                continue
            chain = {member: definitions[member].nests for member in (producer, *inner)}
            last = [nest for nest in definitions[result].nests if chain.keys() & nest.formula.buffers]
            if (
                last
                and not contracting([*chain[producer], *last])
                and (found := pipeline_of(chain, last, self._options.target))
            ):
                longest, inner = found, list(chain)
                frontier.update(self._lowered.operands(producer))
        return longest

    def _can_be_scratch(self, value: Value) -> bool:
        definition = self._lowered.definitions.get(value)
        if definition is None or value in self._outputs or not computes(definition.nests):
            return False
        return self._options.across_ops or value not in self._lowered.results
