"""Proving raster steps: their Regions are run on addresses, and so are the ops that they stand for."""

from functools import partial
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
from regionc.verifier.layouts import arranged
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
    """Runs the raster steps in order, on addresses. A step of another kind is assumed to write what it should."""

    def __init__(self, reading: Reading) -> None:
        self._graph = reading.graph
        self._program = reading.program
        self._holds = reading.holds
        self._edited = reading.edited
        self._addresses = Addresses(self._graph)
        self._names = {
            result: name
            for name, (result, moves) in self._holds.items()
            if result.node.operands and not moves and self._program.tensors[name].type.shape == result.type.shape
        }
        # The addresses that the plan's live tensors have, and those that the graph's results should have.
        self._flat: dict[str, Array] = {}
        self._known: dict[Result, Array] = {}

        others = [step for step in self._program.steps if not step.only_copies]
        # These must lie as they should. What only raster steps read may be arranged in any way.
        self._pinned = {*self._program.outputs, *(name for step in others for name in step.reads)}
        # The addresses of these rest on an assumption, so a mismatch that follows from them is only doubtful.
        self._assumed = {name for step in others for name in step.writes}
        self._proof = Proof(proved=set(), suspect={}, wrong=[])
        self._doubtful: list[Misplaced] = []

    def run(self) -> Proof:
        last = last_uses(self._program.steps)
        for number, step in enumerate(track(self._program.steps, "proving")):
            if step.only_copies:
                self._run_raster(number, step)
            for name in (*step.reads, *step.writes):
                if last[name] == number:
                    self._release(name)
        self._prove_with_readers()
        if self._doubts_are_faults():
            self._proof.wrong.extend(self._doubtful)
        self._proof.wrong.sort()
        return self._proof

    def _run_raster(self, number: int, step: Step) -> None:
        (name,) = step.writes
        is_certain = self._assumed.isdisjoint(step.reads)
        self._flat[name] = self._copied(step)
        if name in self._holds:
            expected = self._expected(name)
            self._judge(number, name, expected, is_certain=is_certain)
            if name in self._pinned:  # its readers are judged as if it were right
                self._flat[name] = expected
                is_certain = is_certain and number in self._proof.proved
        if not is_certain:
            self._assumed.add(name)

    def _judge(self, number: int, name: str, expected: Array, *, is_certain: bool) -> None:
        actual = self._flat[name]
        if np.array_equal(expected, actual):
            self._proof.proved.add(number)
        elif misplaced := self._misplaced(number, name, expected, actual):
            self._proof.suspect[number] = misplaced
            if is_certain and name in self._program.outputs:
                self._proof.wrong.append(misplaced)
            elif name in self._pinned:
                self._doubtful.append(misplaced)

    def _release(self, name: str) -> None:
        self._flat.pop(name, None)
        if name in self._holds:
            self._known.pop(self._holds[name].result, None)

    def _prove_with_readers(self) -> None:
        """A raster step is right, however it arranges its result, if only proved steps read that."""
        unproved = set(self._pinned)
        for number, step in reversed(list(enumerate(self._program.steps))):
            if step.only_copies and unproved.isdisjoint(step.writes):
                self._proof.proved.add(number)
            elif number not in self._proof.proved:
                unproved.update(step.reads)

    def _doubts_are_faults(self) -> bool:
        """Someone may have rearranged the operand of a step, and put its result back in order. That takes two edits."""
        if self._edited is None:
            return False
        only_rasters = all(self._program.steps[number].only_copies for number in self._edited)
        return not self._edited or (only_rasters and len(self._doubtful) == 1)

    def _copied(self, step: Step) -> Array:
        (written,) = step.writes
        output = np.empty(self._program.tensors[written].extent, np.int64)
        for name in step.reads:
            if name not in self._flat:
                self._flat[name] = self._source(name)
        for region in step.nests:
            source = view(self._flat[region.source.buffer], region.counts, region.source.address)
            view(output, region.counts, region.dst)[...] = source
        return laid_out(output, self._program.tensors[written]).ravel()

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
        held = self._holds[name]
        addresses = self._known[held.result] = self._addresses.of(held.result, self._known).ravel()
        if not held.moves:
            return addresses
        return arranged(held, addresses, self._addresses.of_constant(np.zeros(1, held.result.type.dtype)))

    def _misplaced(self, number: int, name: str, expected: Array, actual: Array) -> Misplaced | None:
        places = np.flatnonzero(expected != actual)
        places = places[self._addresses.contradict(expected[places], actual[places])]
        if not len(places):
            return None
        first = int(places[0])
        describe = partial(self._addresses.describe, dtype=self._program.tensors[name].type.dtype, names=self._names)
        return Misplaced(number, first, describe(int(expected[first])), describe(int(actual[first])))
