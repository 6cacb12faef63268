"""Where values belong in a sorted table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from regionc.codegen.extern import Compiled
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Kernel, Var
from regionc.codegen.form.numbers import Number
from regionc.errors import DataError, ShapeError
from regionc.externs.algorithm import Algorithm
from regionc.externs.rows import Carried, Cover, load, store
from regionc.ir.batching import Batching
from regionc.ir.target import Target
from regionc.ir.types import INT64, Array, DType, TensorType
from regionc.regions.conditions import assume_at_most

_SHORT_TABLE = 32
"""Each value is compared with the whole of such a table."""
_UNIT_VECTORS = 256
_RESULT, _TABLE, _VALUES = range(3)


def can_search(dtype: DType) -> bool:
    return dtype.kind in "iu" or dtype in (np.float32, np.float64)


def is_sorted(table: Array) -> bool:
    """With any NaN at the end."""
    return bool(((table[:-1] <= table[1:]) | (table[1:] != table[1:])).all())


def require_sorted(table: Array) -> None:
    if not is_sorted(table):
        raise DataError("a table that is searched is not sorted")


class Search(Algorithm, Compiled):
    """`np.searchsorted` of a list in a table. Its parameter is 0 for the left side, and 1 for the right."""

    name = "search"
    version = 2
    batching = Batching(((None,), (0,)), ((0,),))

    def types(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        are_lists = [(x.rank, x.is_static) for x in operands] == [(1, True)] * 2 and assume_at_most(1, operands[0].size)
        if not are_lists or operands[0].dtype != operands[1].dtype or not can_search(operands[0].dtype):
            raise ShapeError(
                "expected a table that is not empty and a list, both of one integer dtype, float32 or float64"
            )
        if self.parameters not in [(0,), (1,)]:
            raise ShapeError(f"expected one parameter, 0 or 1, got {self.parameters}")
        return [TensorType(operands[1].shape, INT64)]

    def require_one_answer(self, operands: Sequence[Array]) -> None:
        require_sorted(operands[0])

    def reference(self, operands: Sequence[Array]) -> Sequence[Array]:
        table, values = operands
        return [table.searchsorted(values, "right" if self.parameters[0] else "left").astype(np.int64, copy=False)]

    def kernel(self, operands: Sequence[TensorType], target: Target) -> tuple[Kernel, int]:
        (table, values), b = operands, Builder(3)
        search = TableSearch(b, table, values, target, is_right=bool(self.parameters[0]))
        with search.vectors() as start:
            search.place(start, Address(_RESULT, start))
        return b.finish(), search.units


class TableSearch:
    """For a kernel whose first operands are the table and the values.

    Values often come in order, so each vector of them first tries a window of the table where the last one ended.
    """

    def __init__(self, b: Builder, table: TensorType, values: TensorType, target: Target, *, is_right: bool) -> None:
        self._b, self._dtype, self._length, self._is_right = b, table.dtype, table.size, is_right
        self._cover = Cover.of(values.size, INDEX.itemsize, target, most=_UNIT_VECTORS)
        self.lanes, self.units = self._cover.lanes, self._cover.groups
        self._window = table.size if table.size <= _SHORT_TABLE else min(2 * self.lanes + 2, table.size)

    @contextmanager
    def vectors(self) -> Iterator[Var]:
        """The loop over the vectors of values, which gives where each starts."""
        b = self._b
        with b.units() as unit:
            self._guess = Carried(Number(b, b.index(0)))
            with b.loop(0, self._cover.size) as vector:
                yield self._cover.start(b, unit, vector)

    def place(self, start: Var, places: Address) -> None:
        """Store the places of the vector of values at `start`."""
        b, window, last = self._b, self._window, self._length - self._window
        values = load(b, Address(_VALUES, start), self._dtype, self.lanes)
        first = (self._guess.get() - 1).op("minimum", last).op("maximum", 0) if last else Number(b, b.index(0))
        entries = [load(b, Address(_TABLE, first.var, k), self._dtype) for k in range(window)]
        # A long table leaves NaN to the bisection, which makes each comparison a single one.
        precedes = self._precedes_a_number if last else self._precedes
        count = _count([precedes(entry, values) for entry in entries])
        store(places, first + count)
        if last:
            is_outside = (count.eq(0) & (first > 0)) | (count.eq(window) & (first < last)) | values.ne(values)
            with b.when(is_outside.any() if self.lanes > 1 else is_outside.var):
                self._bisect(b.pinned(start), places)
        b.fence(places.pointer)
        self._guess.set(load(b, places._replace(offset=self.lanes - 1), INDEX))

    def _bisect(self, start: Var, places: Address) -> None:
        """With no branch, and all lanes in step, so that their loads overlap."""
        b, steps = self._b, self._length.bit_length() - 1
        values = [load(b, Address(_VALUES, start, lane), self._dtype) for lane in range(self.lanes)]
        # The first probe leaves 2**steps possible places, at one end of the table or the other.
        rest = self._length + 1 - (1 << steps)
        lows = [Carried(self._probe(Address(_TABLE, b.index(rest - 1)), x) * rest) for x in values]
        with b.loop(0, steps) as step:
            shift = Number(b, b.index(steps - 1)) - Number(b, step)
            reach = (shift.like(1) << shift) - 1
            for x, low in zip(values, lows, strict=True):
                before = low.get()
                low.set(before + (self._probe(Address(_TABLE, (before + reach).var), x) << shift))
        for lane, low in enumerate(lows):
            store(places._replace(offset=lane), low.get())

    def _probe(self, address: Address, x: Number) -> Number:
        return self._precedes(load(self._b, address, self._dtype), x).to(INDEX)

    def _precedes(self, entry: Number, x: Number) -> Number:
        """Whether an entry of the table comes before the place of `x`. NaN is greatest."""
        if self._dtype.kind != "f":
            return self._precedes_a_number(entry, x)
        return (entry <= x) | x.ne(x) if self._is_right else ~(entry >= x) & entry.eq(entry)

    def _precedes_a_number(self, entry: Number, x: Number) -> Number:
        return entry <= x if self._is_right else entry < x


def _count(conditions: list[Number]) -> Number:
    b = conditions[0].b
    counts = [Number(b, b.index(0))] * 2  # two chains are half as long as one
    for k, condition in enumerate(conditions):
        counts[k % 2] = (counts[k % 2] + 1).where(condition, counts[k % 2])
    return counts[0] + counts[1]
