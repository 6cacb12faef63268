"""Formulas: the terms of a nest, apart from its loops and addresses.

Nests that differ only in where they lie have equal formulas. That is how fusion finds the nests to rejoin, and how
kernels are shared.
"""

from collections.abc import Callable, Collection, Hashable, Iterable
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import attrs

from regionc.ir.operators import PARTS
from regionc.ir.terms import B, CheckedIndex, IndexTerm, Read, Reduction, Term
from regionc.ir.types import DType

Other = TypeVar("Other", bound=Hashable)


class Contraction(NamedTuple, Generic[B]):
    """The term at `position` sums the products of two reads. The terms that follow from it are its epilogue."""

    position: int
    left: Read[B]
    right: Read[B]


@attrs.frozen(cache_hash=True)
class Formula(Generic[B]):
    """Terms in order. The last is the result."""

    terms: tuple[Term[B], ...]

    @staticmethod
    def copying(buffer: B, dtype: DType) -> "Formula[B]":
        """The formula of a Region."""
        return Formula((Read(dtype, buffer, 1),))

    @property
    def is_copy(self) -> bool:
        return len(self.terms) == 1 and isinstance(self.terms[0], Read)

    @property
    def result(self) -> int:
        """The position of the last term."""
        return len(self.terms) - 1

    @property
    def dtype(self) -> DType:
        return self.terms[-1].dtype

    @cached_property
    def reads(self) -> list[Read[B]]:
        return [term for term in self.terms if isinstance(term, Read)]

    @cached_property
    def buffers(self) -> list[B]:
        return list(dict.fromkeys([read.buffer for read in self.reads]))

    @cached_property
    def reduces(self) -> bool:
        return any(isinstance(term, Reduction) for term in self.terms)

    @cached_property
    def takes_parts(self) -> bool:
        """Whether it takes complex numbers apart or makes them. The parts of its result are then written one by one."""
        return any(term.op in (*PARTS, "complex") for term in self.terms)

    @cached_property
    def contraction(self) -> Contraction[B] | None:
        """Its one reduction, if that contracts two reads at fixed addresses."""
        found = [(position, term) for position, term in enumerate(self.terms) if isinstance(term, Reduction)]
        if len(found) != 1:
            return None
        ((position, total),) = found
        product = self.terms[total.arg]
        if not total.contracts or product.op != "multiply":
            return None
        left, right = (self.terms[arg] for arg in product.args)
        if isinstance(left, Read) and isinstance(right, Read) and not (left.indices or right.indices):
            return Contraction(position, left, right)
        return None

    def checked_index(self, index: IndexTerm) -> CheckedIndex:
        term = self.terms[index.source]
        assert isinstance(term, CheckedIndex)
        return term

    def with_reads(self, change: Callable[[Read[B]], Term[Other]]) -> "Formula[Other]":
        return Formula(tuple([change(term) if isinstance(term, Read) else term for term in self.terms]))

    def blaming(self, node: str) -> "Formula[B]":
        """The same formula, in which an index that is out of range is an error of that node."""
        if not any(isinstance(term, CheckedIndex) for term in self.terms):
            return self
        return Formula(tuple([t._replace(node=node) if isinstance(t, CheckedIndex) else t for t in self.terms]))

    def needed_by(self, roots: Iterable[int], known: Collection[int] = ()) -> list[int]:
        """The positions that `roots` depend on, ascending, without those `known` or inside reductions."""
        needed = set(roots)
        for position in range(max(needed, default=-1), -1, -1):
            term = self.terms[position]
            if position in needed and position not in known and not isinstance(term, Reduction):
                needed.update(term.args)
        return sorted(needed.difference(known))


class FormulaBuilder(Generic[B]):
    """A formula in the making. Equal terms are kept once."""

    def __init__(self) -> None:
        self._positions: dict[Term[B], int] = {}
        self.terms: list[Term[B]] = []

    def add(self, term: Term[B]) -> int:
        position = self._positions.setdefault(term, len(self.terms))
        if position == len(self.terms):
            self.terms.append(term)
        return position

    def finish(self, result: int) -> Formula[B]:
        """The terms that `result` needs."""
        live = {result}
        for position in range(result, -1, -1):
            if position in live:
                live.update(self.terms[position].args)
        if len(live) == result + 1:
            return Formula(tuple(self.terms[: result + 1]))
        positions = {old: new for new, old in enumerate(sorted(live))}
        return Formula(tuple([self.terms[old].moved(positions) for old in positions]))
