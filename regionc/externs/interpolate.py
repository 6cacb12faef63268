"""Piecewise linear interpolation in a sorted table, with NumPy's roundings."""

from collections.abc import Sequence

import numpy as np

from regionc.codegen.extern import Compiled
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Kernel, Var
from regionc.codegen.form.numbers import Number
from regionc.errors import ShapeError
from regionc.externs.algorithm import Algorithm
from regionc.externs.rows import load, pairwise, store
from regionc.externs.search import TableSearch, require_sorted
from regionc.ir.batching import Batching
from regionc.ir.rounding import Bounds, around, last_place
from regionc.ir.target import Target
from regionc.ir.types import Array, TensorType
from regionc.regions.conditions import assume_at_most, assume_equal

_FLOAT64 = np.dtype(np.float64)
_RESULT, _XP, _X, _FP, _ENDS = range(5)


class Interpolate(Algorithm, Compiled):
    """`np.interp`. Its operands are xp, x, fp, and the two values for what lies outside."""

    name = "interpolate"
    version = 2
    batching = Batching(((None,), (0,), (None,), (None,)), ((0,),))

    def types(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        if self.parameters or [(x.rank, x.dtype) for x in operands] != [(1, _FLOAT64)] * 4:
            raise ShapeError("expected four lists of float64, and no parameter")
        xp, x, fp, ends = operands
        if not (assume_at_most(2, xp.size) and x.is_static and assume_equal(fp.size, xp.size) and ends.size == 2):
            raise ShapeError(f"expected two points or more, some values and two ends, got {xp}, {x}, {fp} and {ends}")
        return [x]

    def require_one_answer(self, operands: Sequence[Array]) -> None:
        require_sorted(operands[0])

    def reference(self, operands: Sequence[Array]) -> Sequence[Array]:
        xp, x, fp, (left, right) = operands
        return [np.interp(x, xp, fp, left, right)]

    @property
    def is_approximate(self) -> bool:
        """On some machines NumPy fuses the multiplication with the addition."""
        return True

    def bounds(self, operands: Sequence[Array]) -> Sequence[Bounds]:
        xp, x, fp, _ = operands
        (exact,), start = self.reference(operands), fp[(xp.searchsorted(x, "right") - 1).clip(0)]
        return [around(exact, 2 * last_place(_FLOAT64) * (abs(exact) + abs(start)), _FLOAT64)]

    def kernel(self, operands: Sequence[TensorType], target: Target) -> tuple[Kernel, int]:
        (xp, x, _, _), b = operands, Builder(5)
        search = TableSearch(b, xp, x, target, is_right=True)
        places = Address(b.scratch(search.lanes * INDEX.itemsize), b.index(0))
        with search.vectors() as start:
            search.place(start, places)
            store(Address(_RESULT, start), _interpolated(b, start, places, search.lanes, xp.size))
        return b.finish(), search.units


def _interpolated(b: Builder, start: Var, places: Address, lanes: int, points: int) -> Number:
    def entry(pointer: int, position: int) -> Number:
        return load(b, Address(pointer, b.index(position)), _FLOAT64)

    segments = [load(b, places._replace(offset=lane), INDEX) - 1 for lane in range(lanes)]
    segments = [segment.op("maximum", 0).op("minimum", points - 2) for segment in segments]
    (x0, x1), (y0, y1) = _both_ends(_XP, segments), _both_ends(_FP, segments)
    x = load(b, Address(_X, start), _FLOAT64, lanes)

    # Where the line from the left end is NaN, NumPy tries two other ways.
    slope = (y1 - y0) / (x1 - x0)
    from_left, from_right = slope * (x - x0) + y0, slope * (x - x1) + y1
    otherwise = y0.where(from_right.ne(from_right) & y0.eq(y1), from_right)
    y = y0.where(x.eq(x0), otherwise.where(from_left.ne(from_left), from_left))
    y = entry(_FP, points - 1).where(x.eq(entry(_XP, points - 1)), y)
    y = entry(_ENDS, 0).where(x < entry(_XP, 0), entry(_ENDS, 1).where(x > entry(_XP, points - 1), y))
    return x.where(x.ne(x), y)


def _both_ends(pointer: int, segments: list[Number]) -> tuple[Number, Number]:
    """They are neighbours, and loading them in pairs is faster than two gathers."""
    b, lanes = segments[0].b, len(segments)
    if lanes == 1:
        first, second = (load(b, Address(pointer, segments[0].var, end), _FLOAT64) for end in (0, 1))
        return first, second
    pairs = [load(b, Address(pointer, segment.var), _FLOAT64, 2) for segment in segments]
    both = _lanes_of(pairwise(_joined, pairs[: lanes // 2]), pairwise(_joined, pairs[lanes // 2 :]))
    return Number(b, b.shuffle(both[0::2])), Number(b, b.shuffle(both[1::2]))


def _lanes_of(*vectors: Number) -> list[tuple[Var, int]]:
    return [(x.var, lane) for x in vectors for lane in range(x.var.lanes)]


def _joined(x: Number, y: Number) -> Number:
    return Number(x.b, x.b.shuffle(_lanes_of(x, y)))
