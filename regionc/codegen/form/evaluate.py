"""Emitting a nest's formula for the vectors of one tile."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.folds import Fold, ScaledProduct, State, Totals, WatchedProduct, fold_for
from regionc.codegen.form.kernel import INDEX, Address, Var
from regionc.codegen.form.lanes import Lane, load_lanes, load_vectors, route
from regionc.codegen.form.numbers import Number
from regionc.codegen.routines import Operand
from regionc.ir.nest import Nest
from regionc.ir.operators import COMPARISONS, identity_of
from regionc.ir.target import Target
from regionc.ir.terms import Apply, CheckedIndex, IndexTerm, Read, Reduction, Scalar
from regionc.ir.types import BOOL, DType

Values: TypeAlias = dict[int, list[Number]]
"""By the position of a term, its value for each vector of a tile."""
_Loads: TypeAlias = dict[Var, list[tuple[int, list[int]]]]
_Gathers: TypeAlias = dict[Var, list[tuple[int, int]]]
"""By an address, or a vector of them: the numbers of the tile's vectors that are read there, with their offsets."""

_PREFETCH_EVERY = 2
"""Lanes."""


class Points(NamedTuple):
    """Vectors of `lanes` points along `axis`. Each starts at `corner` plus one of `starts`."""

    corner: Sequence[Var]
    starts: Sequence[Sequence[int]]
    axis: int
    lanes: int


class _Interleaved(list[Number]):
    """The vectors of a tile with lane 0 of each first, then lane 1 of each, and so on.

    That is how texels lie in memory, and in the result. Arithmetic keeps the order, so they are never transposed.
    """


def stored_as(dtype: DType) -> DType:
    return np.dtype(np.uint8) if dtype == BOOL else dtype


def dot(index: Sequence[int], strides: Sequence[int]) -> int:
    return sum(i * stride for i, stride in zip(index, strides, strict=True))


class Evaluator:
    def __init__(self, b: Builder, nest: Nest[Operand], target: Target, flag: int) -> None:
        self._b = b
        self._nest = nest
        self._target = target
        self._flag = flag
        self._lanes: dict[Var, list[Var]] = {}
        self._written = len(nest.counts) - nest.reduced
        # Narrow addresses double the lanes of a gather.
        small = all(read.buffer.nbytes < 2**30 for read in nest.formula.reads if read.indices)
        small = small and all(term.extent < 2**30 for term in nest.formula.terms if isinstance(term, CheckedIndex))
        self._address_dtype = np.dtype(np.int32) if small else INDEX

    def evaluate(
        self, root: int, points: Points, lane_axis: int, lanes: int, known: Values | None = None
    ) -> list[Number]:
        """One term for each vector. A reduction's lanes run along `lane_axis`, which may be one that it reduces."""
        terms = self._nest.formula.terms
        values = dict(known or {})
        for position in self._nest.formula.needed_by([root], values):
            term = terms[position]
            args = [values[arg] for arg in term.args if arg in values]
            interleaved = not isinstance(term, Read) and any(isinstance(arg, _Interleaved) for arg in args)
            args = [self._ordered(arg, interleaved, points.lanes) for arg in args]
            operands = [tuple(arg[k] for arg in args) for k in range(len(points.starts))]
            if isinstance(term, Read):
                values[position] = self._read(term, operands, points)
            elif not isinstance(term, Reduction):
                results = [self._apply(term, *each) for each in operands]
                values[position] = _Interleaved(results) if interleaved else results
            elif lane_axis < self._written:
                values[position] = self._reduce(term, points)
            else:
                values[position] = [self._reduce_across_lanes(term, points, lane_axis, lanes)]
        self._lanes.clear()  # what a loop has loaded is not known outside it
        return self._ordered(values[root], False, points.lanes)

    def _ordered(self, value: list[Number], interleaved: bool, lanes: int) -> list[Number]:
        is_uniform = value[0].var.lanes == 1 and all(number.var is value[0].var for number in value)
        if is_uniform or isinstance(value, _Interleaved) == interleaved:
            return value
        if interleaved and value[0].var.op in COMPARISONS and len({number.var for number in value}) == 1:
            # Numbers are cheaper to shuffle than conditions, and have often been shuffled already.
            sides = ([Number(self._b, arg)] * len(value) for arg in value[0].var.args)
            pairs = zip(*(self._ordered(side, interleaved, lanes) for side in sides), strict=True)
            return _Interleaved(left.op(value[0].var.op, right) for left, right in pairs)
        vectors, count = [number.widened(lanes) for number in value], len(value)
        if interleaved:
            return self._interleave([(vector, lane) for lane in range(lanes) for vector in vectors], lanes)
        flat = [(vector, lane) for vector in vectors for lane in range(lanes)]
        return [Number(self._b, var) for var in route(self._b, [flat[k::count] for k in range(count)], lanes)]

    def _interleave(self, flat: list[Lane], lanes: int) -> _Interleaved:
        wanted = [flat[start : start + lanes] for start in range(0, len(flat), lanes)]
        return _Interleaved(Number(self._b, var) for var in route(self._b, wanted, lanes))

    def _apply(self, term: Scalar | CheckedIndex | Apply, *args: Number) -> Number:
        match term:
            case Scalar():
                return Number(self._b, self._b.constant(np.frombuffer(term.bits, term.dtype)))
            case CheckedIndex():
                return self._index(term, *args)
            case Apply(op="cast"):
                return arithmetic.cast(args[0], term.dtype)
            case Apply(op="where"):
                return args[1].where(args[0], args[2])
        return arithmetic.ufunc(term.op, *args)

    def _index(self, term: CheckedIndex, value: Number) -> Number:
        """An index out of range raises the flag and becomes 0, so no stray address is ever formed."""
        extent, source = term.extent, self._nest.formula.terms[term.arg]
        if isinstance(source, Read) and source.buffer.highest is not None and source.buffer.highest < extent:
            return value.to(INDEX)
        size = max(value.dtype.itemsize, self._address_dtype.itemsize)
        wide = value.to(f"{value.dtype.kind}{size}")
        wrapped = ((wide + extent).where(wide < 0, wide) if wide.dtype.kind == "i" and term.wraps else wide).bits(
            f"u{size}"
        )
        inside = wrapped < extent
        inside.require(self._flag)
        return wrapped.where(inside, 0).to(INDEX)

    def prefetch(self, known: Values, points: Points) -> None:
        """Ask for the lines of gathers whose indices are `known`. Neighbouring lanes tend to share them."""
        lines: dict[tuple[Var, int, int], tuple[int, DType]] = {}
        for term in self._nest.formula.reads:
            is_known = term.indices and all(arg in known for arg in term.args)
            if not is_known or term.buffer.nbytes < self._target.prefetch_from:
                continue
            _, gathers = self._addresses(term, list(zip(*(known[arg] for arg in term.args), strict=True)), points)
            for address, members in gathers.items():
                for _, first in members:
                    line = address, term.buffer.pointer, first * term.dtype.itemsize // self._target.caches.line
                    lines.setdefault(line, (first, stored_as(term.dtype)))
        for (address, pointer, _), (first, dtype) in lines.items():
            for at in self._each_lane(address)[::_PREFETCH_EVERY]:
                self._b.prefetch(Address(pointer, at, first), dtype)
        self._lanes.clear()

    def _addresses(
        self, term: Read[Operand], indices: list[tuple[Number, ...]], points: Points
    ) -> tuple[_Loads, _Gathers]:
        b = self._b
        offset, strides = self._nest.address(term)
        corner = b.dot(points.corner, strides)
        step = strides[points.axis]
        bounds = [self._nest.formula.checked_index(index).extent for index in term.indices]
        loads: _Loads = defaultdict(list)
        gathers: _Gathers = defaultdict(list)
        for k, start in enumerate(points.starts):
            base, first, varying = Number(b, corner), offset + dot(start, strides), []
            for index, bound, digit in zip(indices[k], bounds, term.indices, strict=True):
                moved = self._digit(index, bound, digit)
                if moved.var.lanes == 1:
                    base += moved.to(self._b.index_dtype)
                else:
                    varying.append(moved)
            if varying:
                steps = Number(b, b.constant(np.arange(points.lanes, dtype=self._address_dtype) * step))
                gathers[(sum(varying, steps) + base.to(self._address_dtype)).var].append((k, first))
            else:
                loads[base.var].append((k, [first + lane * step for lane in range(points.lanes if step else 1)]))
        return loads, gathers

    def _read(self, term: Read[Operand], indices: list[tuple[Number, ...]], points: Points) -> list[Number]:
        b, dtype = self._b, stored_as(term.dtype)
        loads, gathers = self._addresses(term, indices, points)
        results: dict[int, Var] = {}
        width = max(points.lanes, self._target.vectors.permute_lanes(dtype.itemsize))
        for address, members in gathers.items():
            offsets = sorted({first for _, first in members})
            if dtype.itemsize < 4 or len(offsets) < 3 or offsets[-1] - offsets[0] >= len(offsets):
                results.update((k, self._gather(term, Number(b, address), first)) for k, first in members)
                continue
            # The channels of a texel lie together: one load for each lane, and a transpose, beat a gather each.
            places = self._each_lane(address)
            rows = [load_lanes(b, Address(term.buffer.pointer, at), offsets, dtype, width) for at in places]
            if [first for _, first in members] == offsets and len(offsets) == len(points.starts):
                return self._interleave([row[first] for row in rows for first in offsets], points.lanes)
            columns = route(b, [[row[first] for row in rows] for _, first in members], width)
            results.update(zip((k for k, _ in members), columns, strict=True))
        for address, group in loads.items():
            lanes = load_vectors(b, Address(term.buffer.pointer, address), [run for _, run in group], dtype, width)
            results.update(zip((k for k, _ in group), route(b, lanes, width), strict=True))
        return [arithmetic.cast(Number(b, results[k]), term.dtype) for k in range(len(points.starts))]

    def _each_lane(self, addresses: Var) -> list[Var]:
        """Through memory: a load is cheaper than taking a lane out of a register."""
        b = self._b
        if addresses in self._lanes:
            return self._lanes[addresses]
        held = Address(b.scratch(addresses.lanes * addresses.dtype.itemsize), b.index(0))
        b.store(held, addresses)
        b.fence(held.pointer)
        lanes = (b.load(held._replace(offset=lane), addresses.dtype) for lane in range(addresses.lanes))
        return self._lanes.setdefault(addresses, [Number(b, lane).to(INDEX).var for lane in lanes])

    def _digit(self, index: Number, bound: int, digit: IndexTerm) -> Number:
        """`index` is below `bound`."""
        index = index.to(self._b.index_dtype if index.var.lanes == 1 else self._address_dtype)
        if digit.divisor >= bound or not digit.stride:
            return index.like(0)
        place = index.op("quotient", digit.divisor) if digit.divisor > 1 else index
        place = place.op("modulo", digit.extent) if digit.divisor * digit.extent < bound else place
        return place * digit.stride if digit.stride != 1 else place

    def _gather(self, term: Read[Operand], address: Number, offset: int) -> Var:
        b, origin, dtype = self._b, term.buffer, stored_as(term.dtype)
        size = dtype.itemsize
        if size >= 4 or origin.nbytes < 4:
            return b.gather(origin.pointer, origin.nbytes, (address + offset).var, dtype, size)
        # Machines gather nothing smaller than a word. The channels of a pixel then share one.
        within = offset * size % 4
        wanted = address * size + (offset * size - within)
        fetched = wanted.op("maximum", 0).op("minimum", origin.nbytes - 4)
        word = Number(b, b.gather(origin.pointer, origin.nbytes, fetched.var, np.dtype(np.uint32), 1))
        return (word >> ((wanted - fetched + within) * 8).to(np.uint32)).to(f"u{size}").bits(dtype).var

    def _reduce(self, term: Reduction, points: Points) -> list[Number]:
        counts = self._nest.box.counts[self._written :]
        fold = fold_for(term, prod(counts), is_in_order=len(counts) <= 1)
        totals = Totals(self._b, fold, points.lanes, len(points.starts))
        with totals.loops(counts) as (counters, inner):
            moved = points._replace(corner=[*points.corner[: self._written], *counters])
            inner.add(self.evaluate(term.arg, moved, points.axis, points.lanes))
        return list(map(fold.result, totals.states()))

    def _reduce_across_lanes(self, term: Reduction, point: Points, axis: int, lanes: int) -> Number:
        b, counts = self._b, self._nest.box.counts
        vectors = min(self._target.vectors.accumulators, counts[axis] // lanes)
        steps = prod(counts[self._written :]) // counts[axis] * -(-counts[axis] // (lanes * vectors))
        fold, points = fold_for(term, steps, is_in_order=False), point._replace(axis=axis, lanes=lanes)
        if not isinstance(fold, ScaledProduct):
            return fold.result(self._fold_across_lanes(fold, term, points, vectors))
        # Scaling takes several times as long, so it is done only for a product that has left the range without it.
        watched = WatchedProduct(term.op, term.dtype)
        state = self._fold_across_lanes(watched, term, points, vectors)
        held = Address(b.scratch(term.dtype.itemsize), b.index(0))
        b.store(held, watched.result(state).var)
        with b.when((~watched.has_stayed_in_range(state)).var):
            pinned = points._replace(corner=list(map(b.pinned, points.corner)))
            b.store(held, fold.result(self._fold_across_lanes(fold, term, pinned, vectors)).var)
        b.fence(held.pointer)
        return Number(b, b.load(held, term.dtype))

    def _fold_across_lanes(self, fold: Fold, term: Reduction, point: Points, vectors: int) -> State:
        """The reduced axis that the lanes run along is taken in rounds of so many `vectors`."""
        b, counts, axis, lanes = self._b, self._nest.box.counts, point.axis, point.lanes
        count, others = counts[axis], [*counts[self._written : axis], *counts[axis + 1 :]]
        rounds, rest = divmod(count, lanes * vectors)
        # A scaled product has work enough between its multiplications, and shares that among a round's vectors.
        totals = Totals(b, fold, lanes, 1 if isinstance(fold, ScaledProduct) else vectors)

        def values(counters: list[Var], along: Var, firsts: Sequence[int]) -> list[Number]:
            corner = [*point.corner[: self._written], *counters]
            corner.insert(axis, along)
            starts = [[first * (k == axis) for k in range(len(corner))] for first in firsts]
            return self.evaluate(term.arg, Points(corner, starts, axis, lanes), axis, lanes)

        def leftover(counters: list[Var], first: int) -> Number:
            # The last vector is moved back to end with the axis, and what it sees twice is masked.
            seen = max(0, first + lanes - count)
            (value,) = values(counters, b.index(0), [first - seen])
            fresh = Number(b, b.constant(np.arange(lanes) >= seen))
            return value.where(fresh, identity_of(term.op, term.dtype)) if seen else value

        with totals.loops(others, rounds + bool(rest)) as (counters, row):
            with row.loop(rounds) as (turn, run):
                run.add(values(counters, b.linear([(turn, lanes * vectors)]), range(0, lanes * vectors, lanes)))
            row.add([leftover(counters, first) for first in range(count - rest, count, lanes)])
        return self._merged_lanes(fold, reduce(fold.merge, totals.states()))

    def _merged_lanes(self, fold: Fold, state: State) -> State:
        def lanes(start: int, stop: int) -> State:
            picked = (self._b.shuffle([(part.var, k) for k in range(start, stop)]) for part in state)
            return tuple(Number(self._b, var) for var in picked)

        while half := state[0].var.lanes // 2:
            state = fold.merge(lanes(0, half), lanes(half, 2 * half))
        return state
