"""Emitting a nest's formula for the vectors of one tile."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.folds import (
    Fold,
    Runs,
    ScaledProduct,
    State,
    Totals,
    WatchedProduct,
    fold_for,
    needed_runs,
    order_shows,
    runs_across,
)
from regionc.codegen.form.kernel import Address, Var
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import Points, TileValue, Values
from regionc.codegen.form.reads import Reader
from regionc.codegen.form.settings import is_open
from regionc.codegen.routines import Operand
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.operators import identity_of
from regionc.ir.target import Target
from regionc.ir.terms import Apply, CheckedIndex, Read, Reduction, Scalar

_Vectors: TypeAlias = Callable[[Var, Sequence[int]], list[Number]]
"""A term's vectors at these distances from an index of the reduced axis, and at each for every row of a tile."""


def given_scalars(b: Builder, formula: Formula[Operand], positions: Sequence[int], first: int) -> dict[int, Number]:
    """The values of some terms, whose bits are the settings from `first` on."""
    values = {}
    for place, position in enumerate(positions, first):
        dtype = formula.terms[position].dtype
        values[position] = Number(b, b.setting(place)).to(f"i{dtype.itemsize}").bits(dtype)
    return values


class Evaluator:
    """The terms that are `given`, by position, have that value at every point.

    If a reduced count is an open number, `runs` says how a sum is cut.
    """

    def __init__(
        self,
        b: Builder,
        nest: Nest[Operand],
        target: Target,
        flag: int,
        given: Mapping[int, Number] | None = None,
        runs: Runs | None = None,
    ) -> None:
        self._b, self._nest, self._target = b, nest, target
        self._runs, self._is_open = runs, any(map(is_open, nest.reduced_counts))
        self._given = given or {}
        self._written = nest.reduced_axes.start
        self.reader = Reader(b, nest, target, flag)

    def evaluate(
        self, root: int, points: Points, lane_axis: int, lanes: int, known: Values | None = None
    ) -> list[Number]:
        """One term for each vector. A reduction's lanes run along `lane_axis`, which may be one that it reduces."""
        return self.evaluate_each([root], points, lane_axis, lanes, known)[0]

    def evaluate_each(
        self, roots: Sequence[int], points: Points, lane_axis: int, lanes: int, known: Values | None = None
    ) -> list[list[Number]]:
        """The same for several terms, which share what they have in common."""
        formula = self._nest.formula
        values = {position: TileValue(numbers) for position, numbers in (known or {}).items()}
        for position in formula.needed_by(roots, values):
            term = formula.terms[position]
            if position in self._given:
                values[position] = TileValue([self._given[position]] * len(points.starts))
            elif not isinstance(term, Reduction):
                values[position] = self._term(term, [values[arg] for arg in term.args], points)
            elif lane_axis < self._written:
                values[position] = TileValue(self._reduce(term, points))
            else:
                values[position] = TileValue(self._reduce_across_lanes(term, points, lane_axis, lanes))
        self.reader.lanes.forget()
        return [values[root].in_order(points.lanes) for root in roots]

    def _term(
        self, term: Read[Operand] | Scalar | CheckedIndex | Apply, args: list[TileValue], points: Points
    ) -> TileValue:
        is_interleaved = not isinstance(term, Read) and any(arg.is_interleaved for arg in args)
        numbers = [arg.interleaved(points.lanes) if is_interleaved else arg.in_order(points.lanes) for arg in args]
        operands = [tuple(arg[k] for arg in numbers) for k in range(len(points.starts))]
        if isinstance(term, Read):
            return self.reader.read(term, operands, points)
        return TileValue([self._apply(term, *each) for each in operands], is_interleaved)

    def _apply(self, term: Scalar | CheckedIndex | Apply, *args: Number) -> Number:
        match term:
            case Scalar():
                return Number(self._b, self._b.constant(np.frombuffer(term.bits, term.dtype)))
            case CheckedIndex():
                return self.reader.checked(term, *args)
            case Apply(op="cast"):
                return arithmetic.cast(args[0], term.dtype)
            case Apply(op="bitcast"):
                return args[0].bits(term.dtype)
            case Apply(op="where"):
                return args[1].where(args[0], args[2])
        return arithmetic.ufunc(term.op, *args)

    def _reduce(self, term: Reduction, points: Points) -> list[Number]:
        counts = self._nest.reduced_counts
        runs = self._runs if self._is_open else needed_runs(counts)
        fold = fold_for(term, runs, is_in_order=len(counts) <= 1)
        totals = Totals(self._b, fold, points.lanes, len(points.starts))
        with totals.loops(counts, runs) as (counters, inner):
            moved = points._replace(corner=[*points.corner[: self._written], *counters])
            inner.add(self.evaluate(term.arg, moved, points.axis, points.lanes))
        return list(map(fold.result, totals.states()))

    def _reduce_across_lanes(self, term: Reduction, rows: Points, axis: int, lanes: int) -> list[Number]:
        b, counts, accumulators = self._b, self._nest.reduced_counts, self._target.vectors.accumulators
        runs = self._runs if self._is_open else runs_across(counts, axis - self._written, lanes, accumulators)
        fold, points = fold_for(term, runs, is_in_order=False), rows._replace(axis=axis, lanes=lanes)
        if not isinstance(fold, ScaledProduct):
            return list(map(fold.result, self._fold_across_lanes(fold, term, points, runs)))
        # Scaling takes several times as long, so it is done only for a product that has left the range without it.
        watched = WatchedProduct(term.op, term.dtype)
        (state,) = self._fold_across_lanes(watched, term, points, runs)
        held = Address(b.scratch(term.dtype.itemsize), b.index(0))
        b.store(held, watched.result(state).var)
        with b.when((~watched.has_stayed_in_range(state)).var):
            pinned = points._replace(corner=list(map(b.pinned, points.corner)))
            b.store(held, fold.result(*self._fold_across_lanes(fold, term, pinned, runs)).var)
        b.fence(held.pointer)
        return [Number(b, b.load(held, term.dtype))]

    def _fold_across_lanes(self, fold: Fold, term: Reduction, point: Points, runs: Runs | None) -> list[State]:
        """The reduced axis that the lanes run along is taken in rounds of a few vectors, for each of a tile's rows."""
        b, counts, axis, lanes = self._b, self._nest.box.counts, point.axis, point.lanes
        count, others = counts[axis], [*counts[self._written : axis], *counts[axis + 1 :]]
        vectors, rows = min(self._target.vectors.accumulators, count // lanes), len(point.starts)
        # A scaled product has work enough between its multiplications, and shares that among a round's vectors.
        totals = Totals(b, fold, lanes, 1 if isinstance(fold, ScaledProduct) else vectors * rows)

        def corner_at(counters: list[Var], along: Var) -> list[Var]:
            corner = [*point.corner[: self._written], *counters]
            corner.insert(axis, along)
            return corner

        def values(counters: list[Var], along: Var, firsts: Sequence[int]) -> list[Number]:
            corner = corner_at(counters, along)
            starts = [[*row[:axis], first, *row[axis + 1 :]] for first in firsts for row in point.starts]
            return self.evaluate(term.arg, Points(corner, starts, axis, lanes), axis, lanes)

        def whole_rounds(counters: list[Var], row: Totals, rounds: Var | int) -> None:
            with row.loop(rounds, runs if runs and runs.loop == len(others) else None) as (turn, run):
                along = b.linear([(turn, lanes * vectors)])
                run.add(values(counters, along, range(0, lanes * vectors, lanes)))
                if rows == 1:  # several are streams enough
                    self.reader.prefetch_along(term.arg, corner_at(counters, along), axis, lanes * vectors)

        def leftover(counters: list[Var], first: int) -> list[Number]:
            # The last vector is moved back to end with the axis, and what it sees twice is masked.
            seen = max(0, first + lanes - count)
            last = values(counters, b.index(0), [first - seen])
            fresh = Number(b, b.constant(np.arange(lanes) >= seen))
            return [value.where(fresh, identity_of(term.op, term.dtype)) for value in last] if seen else last

        with totals.loops(others, runs) as (counters, row):
            if is_open(count):
                any_rounds = Number(b, b.arithmetic("quotient", count, lanes * vectors))
                with b.when((any_rounds > 0).var):
                    whole_rounds(counters, row, any_rounds.var)
                self._fold_open_rest(row, partial(values, counters), term, count, lanes, rows)
            else:
                rounds, rest = divmod(count, lanes * vectors)
                whole_rounds(counters, row, rounds)
                row.add([value for first in range(count - rest, count, lanes) for value in leftover(counters, first)])
        states = totals.states()
        return [self._merged_lanes(fold, reduce(fold.merge, states[k::rows])) for k in range(rows)]

    def _fold_open_rest(
        self, totals: Totals, values: _Vectors, term: Reduction, count: int, lanes: int, rows: int
    ) -> None:
        """What follows the whole rounds. Each vector goes to the same total as it would if the count were fixed."""
        b, vectors = self._b, self._target.vectors.accumulators
        length = Number(b, b.index(count))
        whole, ragged = length.op("quotient", lanes), length.op("modulo", lanes)
        left = whole.op("modulo", vectors)
        for k in range(vectors - 1):
            with b.when((left > k).var):
                totals.add(values(b.pinned(((whole - left + k) * lanes).var), [0]), k * rows)
        with b.when((ragged > 0).var):
            last = values(b.pinned((length - lanes).var), [0])
            numbers, identity = (
                Number(b, b.constant(np.arange(lanes, dtype=np.int32))),
                identity_of(term.op, term.dtype),
            )
            seen = length.like(lanes) - ragged
            if not order_shows(term):
                totals.add([value.where(numbers >= seen.to(np.int32), identity) for value in last])
                return
            # A row that is shorter than a round is one round of fewer vectors.
            total = left.where(whole >= vectors, 0)
            masks = (numbers >= seen.where(total.eq(k), lanes).to(np.int32) for k in range(vectors))
            totals.add([value.where(mask, identity) for mask in masks for value in last])

    def _merged_lanes(self, fold: Fold, state: State) -> State:
        def lanes(start: int, stop: int) -> State:
            picked = (self._b.shuffle([(part.var, k) for k in range(start, stop)]) for part in state)
            return tuple(Number(self._b, var) for var in picked)

        while half := state[0].var.lanes // 2:
            state = fold.merge(lanes(0, half), lanes(half, 2 * half))
        return state
