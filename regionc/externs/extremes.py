"""The position of the first greatest or least element along an axis."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from regionc.codegen.extern import Compiled
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Kernel, Var
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import stored_as
from regionc.errors import DataError, ShapeError
from regionc.externs.algorithm import Algorithm
from regionc.externs.rows import Carried, Cover, load, one_operand_of_rank_3, pairwise, store
from regionc.ir.batching import Batching
from regionc.ir.target import Target
from regionc.ir.types import FLOAT32, INT32, INT64, Array, TensorType
from regionc.regions.conditions import assume_at_most

_COLUMN_VECTORS = 4
_BLOCK_VECTORS = 16
_RESULT, _OPERAND, _FLAG = range(3)


class ArgExtreme(Algorithm, Compiled):
    """Its parameters say whether it seeks the greatest, and whether it passes over NaN, which otherwise wins."""

    name = "arg_extreme"
    version = 2
    has_planes = True
    batching = Batching(((0, None, 1),), ((0, 1),))

    def types(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        outer, length, inner = one_operand_of_rank_3(operands).shape
        if not assume_at_most(1, length):
            raise ShapeError("an empty axis has no extreme")
        if self.parameters not in product((0, 1), repeat=2):
            raise ShapeError(f"expected two parameters, each 0 or 1, got {self.parameters}")
        return [TensorType((outer, inner), INT64)]

    def reference(self, operands: Sequence[Array]) -> Sequence[Array]:
        (x,), (is_max, skips_nan) = operands, self.parameters
        name = f"{'nan' if skips_nan else ''}arg{'max' if is_max else 'min'}"
        if skips_nan and np.isnan(x).all(1).any():
            raise DataError(f"numpy.{name}: a slice has only NaN")
        return [getattr(np, name)(x, 1).astype(np.int64, copy=False)]

    @property
    def sets_flag(self) -> bool:
        return bool(self.parameters[1])

    def kernel(self, operands: Sequence[TensorType], target: Target) -> tuple[Kernel, int]:
        (x,), (is_max, skips_nan) = operands, self.parameters
        b = Builder(2 + self.sets_flag)
        search = _Search(b, x, target, is_max=bool(is_max), skips_nan=bool(skips_nan))
        units = search.along_rows() if x.shape[2] == 1 else search.down_columns()
        return b.finish(), units


class _Search:
    def __init__(self, b: Builder, x: TensorType, target: Target, *, is_max: bool, skips_nan: bool) -> None:
        self._b, self._target, self._is_max = b, target, is_max
        self._outer, self._length, self._inner = x.shape
        self._stored = stored_as(x.dtype)
        self._dtype = FLOAT32 if x.dtype == np.float16 else self._stored
        self._skips_nan = skips_nan and x.dtype.kind == "f"
        self._nan_wins = not skips_nan and x.dtype.kind == "f"

    def down_columns(self) -> int:
        """Each lane has a column. Gives the number of units."""
        b, length, inner = self._b, self._length, self._inner
        index = INT32 if self._dtype.itemsize <= 4 and length < 2**31 else INDEX
        cover = Cover.of(inner, index.itemsize, self._target, most=_COLUMN_VECTORS)

        def filled(value: int) -> Carried:
            return Carried(Number(b, b.constant(np.full(cover.lanes, value, index))))

        with b.units() as unit:
            plane, group = b.coordinates(unit, (self._outer, cover.groups))
            columns = [cover.start(b, group, vector) for vector in range(cover.size)]
            tops = [b.linear([(plane, length * inner), (column, 1)]) for column in columns]
            bests = [Carried(self._ranked(self._read(top, cover.lanes))) for top in tops]
            places = [filled(0) for _ in tops]
            marks = [filled(length) for _ in tops]  # the first NaN if that wins, and otherwise the first number
            with b.loop(0, length) as i:
                row = Number(b, i).to(index)
                for top, best, place, mark in zip(tops, bests, places, marks, strict=True):
                    given = self._read(b.linear([(i, inner)], top), cover.lanes)
                    value, before = self._ranked(given), best.get()
                    place.set(row.where(self._beats(value, before), place.get()))
                    best.set(self._better(value, before))
                    if self._nan_wins or self._skips_nan:
                        is_marked = given.ne(given) if self._nan_wins else given.eq(given)
                        mark.set(row.where(is_marked, length).op("minimum", mark.get()))
            for column, place, mark in zip(columns, places, marks, strict=True):
                first = mark.get()
                if self._skips_nan:
                    (first < length).require(_FLAG)
                found = first.where(first < length, place.get()) if self._nan_wins else place.get()
                store(Address(_RESULT, b.linear([(plane, inner), (column, 1)])), found.to(INDEX))
        return self._outer * cover.groups

    def along_rows(self) -> int:
        """Find the first block that holds the extreme, and then look through that block alone."""
        b, length = self._b, self._length
        lanes = Cover.of(length, self._dtype.itemsize, self._target, most=_BLOCK_VECTORS).lanes
        block = min(length, lanes * _BLOCK_VECTORS)
        offsets = [min(offset, block - lanes) for offset in range(0, block, lanes)]

        def vectors(start: Var) -> list[Number]:
            return [self._read(start, lanes, offset) for offset in offsets]

        with b.units() as row:
            base = b.linear([(row, length)])
            best, chosen = Carried(self._best_of(vectors(base))), Carried(Number(b, b.index(0)))
            has_number = Carried(self._has_number(vectors(base))) if self._skips_nan else None
            if length > block:
                with b.loop(1, -(-length // block)) as k:
                    start = Number(b, b.arithmetic("minimum", b.linear([(k, block)]), length - block))
                    given = vectors((start + Number(b, base)).var)
                    value, before = self._best_of(given), best.get()
                    wins = self._beats(value, before)
                    if self._nan_wins:
                        wins = wins | (value.ne(value) & before.eq(before))
                    best.set(value.where(wins, before))
                    chosen.set(start.where(wins, chosen.get()))
                    if has_number:
                        has_number.set(has_number.get() | self._has_number(given))
            if has_number:
                has_number.get().require(_FLAG)
            start = chosen.get()
            given = vectors((start + Number(b, base)).var if length > block else base)
            store(Address(_RESULT, row), start + self._first(best.get(), given, offsets))
        return self._outer

    def _best_of(self, vectors: list[Number]) -> Number:
        best = _across_lanes(self._better, pairwise(self._better, list(map(self._ranked, vectors))))
        if not self._nan_wins:
            return best
        return best.like(np.nan).where(_any([x.ne(x) for x in vectors]), best)

    def _has_number(self, vectors: list[Number]) -> Number:
        return _any([x.eq(x) for x in vectors])

    def _first(self, best: Number, vectors: list[Number], offsets: list[int]) -> Number:
        """The position of `best` in a block that has it."""
        b, index = self._b, np.dtype(f"i{max(2, self._dtype.itemsize)}")
        found = Number(b, b.constant(np.array([np.iinfo(index).max], index)))
        for x, offset in zip(vectors[::-1], offsets[::-1], strict=True):
            is_best = self._ranked(x).eq(best) | x.ne(x) if self._nan_wins else self._ranked(x).eq(best)
            found = Number(b, b.constant(np.arange(offset, offset + x.var.lanes, dtype=index))).where(is_best, found)
        return _across_lanes(lambda x, y: x.op("minimum", y), found).to(INDEX)

    def _read(self, place: Var, lanes: int, offset: int = 0) -> Number:
        return load(self._b, Address(_OPERAND, place, offset), self._stored, lanes).to(self._dtype)

    def _ranked(self, x: Number) -> Number:
        """As in NumPy, a NaN that is passed over counts as the worst number."""
        return x.where(x.eq(x), -np.inf if self._is_max else np.inf) if self._skips_nan else x

    def _beats(self, x: Number, y: Number) -> Number:
        return x > y if self._is_max else x < y

    def _better(self, x: Number, y: Number) -> Number:
        return x.where(self._beats(x, y), y)


def _across_lanes(combine: Callable[[Number, Number], Number], x: Number) -> Number:
    while half := x.var.lanes // 2:
        low, high = (Number(x.b, x.b.shuffle([(x.var, start + k) for k in range(half)])) for start in (0, half))
        x = combine(low, high)
    return x


def _any(conditions: list[Number]) -> Number:
    joined = pairwise(lambda x, y: x | y, conditions)
    return Number(joined.b, joined.any()) if joined.var.lanes > 1 else joined
