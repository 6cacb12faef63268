"""Narrowing an index that comes from a constant table to the values that a nest reads there."""

import numpy as np

from regionc.ir.formula import FormulaBuilder
from regionc.ir.nest import Nest, canonical_nest
from regionc.ir.terms import CheckedIndex, IndexTerm, Read
from regionc.ir.value import Literal, Value, literal


class NarrowTables:
    """Makes each narrowed table once."""

    def __init__(self) -> None:
        self._tables: dict[tuple[Value, int, int], Value] = {}

    def narrowed(self, nest: Nest[Value], value: Value) -> Nest[Value]:
        """The same nest, whose index terms into `value` start at 0 and reach no further than needed."""
        if not any(read.indices and read.buffer is value for read in nest.formula.reads):
            return nest
        addresses = list(nest.box.affines)
        terms: FormulaBuilder[Value] = FormulaBuilder()
        positions: list[int] = []
        for term in nest.formula.terms:
            term = term.moved(positions)
            if isinstance(term, Read) and term.buffer is value:
                narrow = [self._index(index, nest, terms) for index in term.indices]
                addresses.append(nest.address(term).shifted(sum(shift for _, shift in narrow)))
                term = Read(term.dtype, value, len(addresses) - 1, tuple(index for index, _ in narrow))
            positions.append(terms.add(term))
        return canonical_nest(nest.box.with_affines(addresses), terms.finish(positions[-1]), nest.ops)

    def _index(self, index: IndexTerm, nest: Nest[Value], terms: FormulaBuilder[Value]) -> tuple[IndexTerm, int]:
        """The narrowed term, and what the address gains in its place."""
        checked = terms.terms[index.source]
        assert isinstance(checked, CheckedIndex)
        read = terms.terms[checked.arg]
        if index.divisor > 1 or not isinstance(read, Read) or read.indices or not isinstance(read.buffer, Literal):
            return index, 0
        table = read.buffer
        first, last = nest.address(read).bounds(nest.counts)
        entries = table.data.reshape(-1)[first : last + 1]
        low, high = int(entries.min()), int(entries.max())
        if low < 0 or high >= min(index.extent, checked.extent):
            return index, 0
        if (table, low, high) not in self._tables:
            self._tables[table, low, high] = literal(np.asarray(table.data.clip(low, high) - low))
        entry = terms.add(read._replace(buffer=self._tables[table, low, high]))
        source = terms.add(checked._replace(arg=entry, extent=high - low + 1))
        return IndexTerm(source, 1, high - low + 1, index.stride), low * index.stride
