"""A scatter is a nest with an indexed write. Plan files and kernels describe it by its rows."""

from typing import Generic, NamedTuple

from regionc.ir.formula import Formula
from regionc.ir.nest import Nest, Update
from regionc.ir.terms import B, CheckedIndex, IndexTerm, Read, Term
from regionc.ir.types import INT64, DType
from regionc.regions.box import Affine, Box

_ROW, _CHECKED_ROW = 0, 1
"""Positions in the nest's formula."""


class RowUpdate(NamedTuple, Generic[B]):
    """For each `i` below `length` in turn, row `i` of `updates` is combined into row `rows[i]` of the output.

    A row has `width` elements of `dtype`, and the output has `output_rows` of them.
    """

    rows: B
    updates: B
    length: int
    width: int
    output_rows: int
    dtype: DType
    combine: str

    def nest(self) -> Nest[B]:
        column, row_number, update = Affine(0, (0, 1)), Affine(0, (1, 0)), Affine(0, (self.width, 1))
        box = Box((self.length, self.width), (column, row_number, update))
        terms: tuple[Term[B], ...] = (
            Read(INT64, self.rows, slot=1),
            CheckedIndex(INT64, _ROW, self.output_rows),
            Read(self.dtype, self.updates, slot=2),
        )
        row = IndexTerm(_CHECKED_ROW, 1, self.output_rows, self.width)
        return Nest(box, Formula(terms), update=Update(self.combine, (row,)))

    @staticmethod
    def of(nest: Nest[B]) -> "RowUpdate[B]":
        """The inverse of `nest`."""
        assert nest.update is not None
        (row,), (rows, updates), (length, width) = nest.update.indices, nest.formula.reads, nest.counts
        return RowUpdate(rows.buffer, updates.buffer, length, width, row.extent, updates.dtype, nest.update.combine)
