"""Proving raster steps: their Regions are run on addresses, and so are the ops that they stand for."""

from typing import NamedTuple

import numpy as np

from regionc.graph.node import Result
from regionc.ir.program import last_uses
from regionc.ir.steps import Step
from regionc.ir.types import Array
from regionc.progress import track
from regionc.runtime.frame import laid_out
from regionc.runtime.numpy.evaluate import view
from regionc.verifier.addresses import UNKNOWN, Addresses
from regionc.verifier.reading import Reading


class Misplaced(NamedTuple):
    """The first element of a step's output that comes from the wrong place, and both places in words."""

    step: int
    address: int
    expected: str
    actual: str


class Proof(NamedTuple):
    proved: set[int]
    """The steps that copy the right element to each place, given that other steps write what they should."""
    suspect: dict[int, Misplaced]
    """By step. A later step may yet put the element right."""
    wrong: list[Misplaced]


def prove_rasters(reading: Reading) -> Proof:
    return _Prover(reading).run()


class _Prover:
    def __init__(self, reading: Reading) -> None:
        self._graph, self._program, self._holds, self._edited = reading
        self._addresses = Addresses(self._graph)
        self._flat: dict[str, Array] = {}
        self._known: dict[Result, Array] = {}
        self._names = {
            result: name
            for name, result in self._holds.items()
            if result.node.operands and self._program.tensors[name].type.shape == result.type.shape
        }

    def run(self) -> Proof:
        steps, outputs = self._program.steps, set(self._program.outputs)
        others = [step for step in steps if not step.only_copies]
        # What only raster steps read may be arranged in any way. It is proved with its readers.
        pinned = outputs | {name for step in others for name in step.reads}
        assumed = {name for step in others for name in step.writes}
        last = last_uses(steps)
        proof = Proof(set(), {}, [])
        doubtful: list[Misplaced] = []
        for number, step in enumerate(track(steps, "proving")):
            if step.only_copies:
                (name,), is_certain = step.writes, assumed.isdisjoint(step.reads)
                actual = self._flat[name] = self._copied(step)
                if name in self._holds:
                    expected = self._expected(name)
                    if np.array_equal(expected, actual):
                        proof.proved.add(number)
                    elif misplaced := self._misplaced(number, name, expected, actual):
                        proof.suspect[number] = misplaced
                        if name in pinned:
                            (proof.wrong if is_certain and name in outputs else doubtful).append(misplaced)
                    if name in pinned:
                        self._flat[name], is_certain = expected, is_certain and number in proof.proved
                assumed.update(() if is_certain else step.writes)
            for name in (*step.reads, *step.writes):
                if last[name] == number:
                    self._flat.pop(name, None)
                    if name in self._holds:
                        self._known.pop(self._holds[name], None)

        unproved = set(pinned)
        for number, step in reversed(list(enumerate(steps))):
            if unproved.isdisjoint(step.writes) and step.only_copies:
                proof.proved.add(number)
            elif number not in proof.proved:
                unproved.update(step.reads)
        # Someone may have rearranged the operand of a step, and put its result back in order. That takes two edits.
        only_rasters = self._edited is not None and all(steps[k].only_copies for k in self._edited)
        if only_rasters and (len(doubtful) == 1 or not self._edited):
            proof.wrong.extend(doubtful)
        return proof._replace(wrong=sorted(proof.wrong))

    def _copied(self, step: Step) -> Array:
        (written,) = step.writes
        output = np.empty(self._program.tensors[written].extent, np.int64)
        for name in step.reads:
            if name not in self._flat:
                self._flat[name] = self._source(name)
        for region in step.nests:
            source = region.source
            view(output, region.counts, region.dst)[...] = view(
                self._flat[source.buffer], region.counts, source.address
            )
        return output

    def _source(self, name: str) -> Array:
        """The addresses in a tensor that no raster step wrote."""
        buffer = self._program.tensors[name]
        if buffer.data is not None:
            return self._addresses.of_constant(buffer.data).ravel()
        if name in self._holds and name not in self._graph._inputs:
            return self._expected(name)
        flat = np.full(buffer.extent, UNKNOWN, np.int64)
        if name in self._graph._inputs:
            laid_out(flat, buffer)[...] = self._addresses.of(self._graph._inputs[name]._result, {})
        return flat

    def _expected(self, name: str) -> Array:
        result = self._holds[name]
        self._known[result] = self._addresses.of(result, self._known).ravel()
        return self._known[result]

    def _misplaced(self, number: int, name: str, expected: Array, actual: Array) -> Misplaced | None:
        places = np.flatnonzero(expected != actual)
        places = places[self._addresses.contradict(expected[places], actual[places])]
        if not len(places):
            return None
        first, dtype = int(places[0]), self._program.tensors[name].type.dtype
        sources = (self._addresses.describe(int(side[first]), dtype, self._names) for side in (expected, actual))
        return Misplaced(number, first, *sources)
