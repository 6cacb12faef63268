"""Rewriting a bundle that gathers, so that its kernel sees which of its reads are neighbours.

Fusion leaves the taps of a cell with an index each, and the channels of a pixel with a nest each. Here the taps get
one index and constant offsets, and the nests one list of terms. An index that cannot be out of range loses its check.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from regionc.codegen.cpu.ranges import Range, range_of
from regionc.codegen.routines import Bundle, Operand
from regionc.ir.formula import Formula, FormulaBuilder
from regionc.ir.nest import Nest
from regionc.ir.terms import Apply, CheckedIndex, IndexTerm, Read, Scalar, Term
from regionc.regions.box import Affine

_INT32 = np.dtype(np.int32)


def with_shared_taps(bundle: Bundle) -> Bundle:
    """The same work. It is left as it is unless every nest gathers and none reduces."""
    formulas = [nest.formula for nest in bundle.nests]
    # A reduction over one element has its term, but no loop.
    if any(formula.reduces or not any(read.indices for read in formula.reads) for formula in formulas):
        return bundle
    joint = _Joint()
    results = list(map(joint.add, bundle.nests))
    terms, addresses, results = joint.finish(results)
    dtype, nests = bundle.nests[0].formula.dtype, []
    for nest, result in zip(bundle.nests, results, strict=True):
        own = [Apply(dtype, "cast", (result,))] if len(results) > 1 else []
        nests.append(nest._replace(box=nest.box.with_affines((nest.dst, *addresses)), formula=Formula((*terms, *own))))
    return Bundle(bundle.output, tuple(nests))


class _Step(NamedTuple):
    """An index as the one at `origin` plus a constant that is not negative, which keeps it within its axis."""

    origin: int
    length: int


class _Joint:
    """The terms of several nests over the same loops, each of them once."""

    def __init__(self) -> None:
        self._builder: FormulaBuilder[Operand] = FormulaBuilder()
        self._terms = self._builder.terms
        self._ranges: list[Range] = []
        self._slots: dict[Affine, int] = {}
        self._steps: dict[int, _Step] = {}
        """By the position of an index."""

    def add(self, nest: Nest[Operand]) -> int:
        """Gives the position of its result."""
        positions: list[int] = []
        for given in nest.formula.terms:
            term = given.moved(positions)
            if isinstance(term, Read):
                positions.append(self._read(term, nest.address(term)))
            else:
                positions.append(self._index(term) if isinstance(term, CheckedIndex) else self._term(term))
        return positions[-1]

    def finish(self, results: list[int]) -> tuple[list[Term[Operand]], list[Affine], list[int]]:
        """The terms that the results need, an address for each read among them, and where the results now are."""
        by_slot, live = list(self._slots), Formula(tuple(self._terms)).needed_by(results)
        positions = {old: new for new, old in enumerate(live)}
        terms, addresses = [], []
        for term in (self._terms[old].moved(positions) for old in live):
            if isinstance(term, Read):
                addresses.append(by_slot[term.slot])
                term = term._replace(slot=len(addresses))
            terms.append(term)
        return terms, addresses, [positions[result] for result in results]

    def _term(self, term: Term[Operand]) -> int:
        position = self._builder.add(term)
        if position == len(self._ranges):
            self._ranges.append(range_of(term, self._terms, self._ranges))
        return position

    def _index(self, term: CheckedIndex) -> int:
        if not self._ranges[term.arg].lies_in(Range(0, term.extent - 1)):
            return self._term(term)
        step = self._as_step(self._terms[term.arg]) if term.extent <= np.iinfo(_INT32).max else None
        if step is None:
            return self._term(term._replace(is_proved=True))
        # In 32 bits, a vector holds twice as many.
        origin = self._term(Apply(_INT32, "cast", (step.origin,)))
        length = self._term(Scalar(_INT32, np.int32(step.length).tobytes()))
        position = self._term(term._replace(arg=self._term(Apply(_INT32, "add", (origin, length))), is_proved=True))
        self._steps[position] = step
        return position

    def _as_step(self, total: Term[Operand]) -> _Step | None:
        for position, other in permutations(total.args) if total.op == "add" else ():
            if isinstance(self._terms[position], CheckedIndex) and isinstance(self._terms[other], Scalar):
                origin, length = self._steps.get(position, (position, 0))
                return _Step(origin, length + int(self._ranges[other].low))
        return None

    def _read(self, term: Read[Operand], address: Affine) -> int:
        """A step of an index becomes an offset, unless it may carry from one of its parts to another."""
        indices = []
        for index in term.indices:
            origin, length = self._steps.get(index.source, (index.source, 0))
            if length == 0 or (length % index.divisor == 0 and self._parts(index.source, index) <= index.extent):
                address = address.shifted(length // index.divisor * index.stride)
                index = index._replace(source=origin, extent=min(index.extent, self._parts(origin, index)))
            indices.append(index)
        slot = self._slots.setdefault(address, len(self._slots))
        return self._term(Read(term.dtype, term.buffer, slot, tuple(indices)))

    def _parts(self, position: int, index: IndexTerm) -> int:
        """How many quotients the index at `position` has by the divisor."""
        return int(self._ranges[position].high) // index.divisor + 1
