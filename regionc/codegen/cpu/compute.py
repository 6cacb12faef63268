"""Kernels for compute and scatter steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from regionc.codegen.cpu.layout import Layout, choose_layout
from regionc.codegen.cpu.prefetch import Held
from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.evaluate import Evaluator, Points, Values, dot, stored_as
from regionc.codegen.form.kernel import INDEX, Address, Kernel, Var
from regionc.codegen.form.lanes import Lane, route, vector_runs
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.tiling import PREFETCH_FROM, tile_offsets
from regionc.codegen.routines import Bundle, Routine
from regionc.ir.operators import REDUCTIONS
from regionc.ir.target import Vectors
from regionc.ir.terms import Read
from regionc.ir.types import DType


def computing(routine: Routine, vectors: Vectors) -> tuple[Kernel, int]:
    """A routine's kernel and its number of units: its tiles, or without stages, its blocks."""
    b = Builder(routine.pointers)
    for nbytes in routine.scratch:
        b.scratch(nbytes)
    emitters = [
        _Emitter(b, bundle, vectors, routine.pointers - 1, routine.streamed and bundle.output.pointer == 0)
        for bundle in routine.bundles
    ]
    if routine.tiles is None:
        (emitter,) = emitters
        with b.units() as unit:
            emitter.emit(unit, b.index(0))
        return b.finish(), emitter.units
    with b.units() as tile:
        for emitter in emitters:
            with b.loop(0, emitter.units) as unit:
                emitter.emit(unit, tile)
            b.fence(emitter.bundle.output.pointer)
    return b.finish(), routine.tiles


class _Emitter:
    """The loops of one bundle."""

    def __init__(self, b: Builder, bundle: Bundle, vectors: Vectors, flag: int, streamed: bool) -> None:
        self._b = b
        self.bundle = bundle
        self._vectors = vectors
        self._first = first = bundle.nests[0]
        self._layout: Layout = choose_layout(bundle, vectors, streamed)
        self._free = range(first.tiled, len(first.counts) - first.reduced)
        self._lanes = self._layout.lanes if self._layout.axis in self._free else 1
        self._dtype = stored_as(first.formula.dtype)
        self._evaluators = [Evaluator(b, nest, vectors, flag) for nest in bundle.nests]
        self.units = self._layout.sweep.units

    def emit(self, unit: Var, tile: Var) -> None:
        b, first, sweep = self._b, self._first, self._layout.sweep
        outer = [b.coordinate(tile, first.counts[: first.tiled], axis) for axis in range(first.tiled)]
        offsets = [nest.dst.offset for nest in self.bundle.nests]
        base = b.linear(list(zip(outer, first.dst.strides, strict=False)))
        strides = [*[0] * first.tiled, *sweep.strides, *[0] * first.reduced]
        block = sweep.tiling.block(b, unit)
        ahead = self._run_ahead(block, outer) if self._layout.ahead else None
        with sweep.loops(b, unit, Address(self.bundle.output.pointer, base, min(offsets)), self._dtype) as (inner, to):
            known = ahead.fetch(sweep.tiling.place(b, block, inner)) if ahead else {}
            lanes: dict[int, Lane] = {}
            for member, start, vector in self._results([*outer, *inner, *[b.index(0)] * first.reduced], known):
                at = offsets[member] - min(offsets) + dot(start, strides)
                lanes.update({at + k * strides[self._layout.axis]: (vector, k) for k in range(self._lanes)})
            width = max(self._lanes, self._vectors.permute_lanes(self._dtype.itemsize))
            runs = vector_runs(lanes, width)
            if not first.tiled:
                sweep.prefetch_stores(b, to, lanes, self._dtype)
                self._prefetch_reads(inner)
            for run, vector in zip(runs, route(b, [[lanes[at] for at in run] for run in runs], width), strict=True):
                b.store(to._replace(offset=to.offset + run.start), vector)

    def _prefetch_reads(self, corner: list[Var]) -> None:
        """Those with fixed addresses, outside reductions."""
        streams: dict[tuple[int, tuple[int, ...], DType], set[int]] = defaultdict(set)
        for nest in self.bundle.nests:
            for term in (nest.formula.terms[k] for k in nest.formula.needed_by([nest.formula.result])):
                if isinstance(term, Read) and not term.indices and term.buffer.nbytes >= PREFETCH_FROM:
                    offset, strides = nest.address(term)
                    strides = strides[: len(corner)]
                    key = term.buffer.pointer, strides, stored_as(term.dtype)
                    streams[key].update(offset + at for at in tile_offsets(self._layout.tile, strides))
        for (pointer, strides, dtype), offsets in streams.items():
            at = Address(pointer, self._b.dot(corner, strides))
            self._layout.sweep.prefetch(self._b, at, offsets, strides, dtype)

    def _run_ahead(self, block: list[Var], outer: list[Var]) -> Held:
        b, layout, tiling = self._b, self._layout, self._layout.sweep.tiling
        with tiling.tiles(b, block) as inner:
            points = Points([*outer, *inner], self._starts(None), layout.axis, self._lanes)
            values = {k: self._evaluators[0].evaluate(k, points, layout.axis, layout.lanes) for k in layout.ahead}
            held = Held(b, values, tiling.place(b, block, inner), tiling.block_tiles)
            self._evaluators[0].prefetch(values, points)
        held.publish()
        return held

    def _starts(self, skip: int | None) -> list[tuple[int, ...]]:
        """Where each vector of a tile starts, from its corner."""
        ranges = [range(1)] * len(self._first.box.counts)
        for axis, extent in zip(self._free, self._layout.tile, strict=True):
            ranges[axis] = range(0, 1 if axis == skip else extent, self._lanes if axis == self._layout.axis else 1)
        return list(product(*ranges))

    def _evaluate(
        self, corner: Sequence[Var], starts: list[tuple[int, ...]], known: Values
    ) -> Iterator[tuple[int, tuple[int, ...], Var]]:
        points = Points(corner, starts, self._layout.axis, self._lanes)
        for member, (nest, evaluator) in enumerate(zip(self.bundle.nests, self._evaluators, strict=True)):
            values = evaluator.evaluate(nest.formula.result, points, self._layout.axis, self._layout.lanes, known)
            for start, value in zip(starts, values, strict=True):
                yield member, start, value.to(self._dtype).widened(self._lanes)

    def _results(self, corner: list[Var], known: Values) -> list[tuple[int, tuple[int, ...], Var]]:
        """For each nest and each vector of the tile: the nest's number, the vector's start, and its value."""
        b, rolled, lanes = self._b, self._layout.rolled, self._lanes
        starts = self._starts(rolled)
        if rolled is None:
            return list(self._evaluate(corner, starts, known))
        rows, row = self._layout.tile[rolled - self._free.start], len(starts) * len(self.bundle.nests) * lanes
        held = b.scratch(rows * row * self._dtype.itemsize)
        with b.loop(0, rows) as turn:
            moved = [b.arithmetic("add", at, turn) if k == rolled else at for k, at in enumerate(corner)]
            results = list(self._evaluate(moved, starts, {}))
            for k, (_, _, vector) in enumerate(results):
                b.store(Address(held, b.linear([(turn, row)]), k * lanes), vector)
        b.fence(held)
        return [
            (
                member,
                (*start[:rolled], r, *start[rolled + 1 :]),
                b.load(Address(held, b.index(0), r * row + k * lanes), self._dtype, lanes),
            )
            for r in range(rows)
            for k, (member, start, _) in enumerate(results)
        ]


class Scatter(NamedTuple):
    """`updates` rows of `width` elements go into a tensor of `rows` such rows.

    The pointers are the output, the row numbers, the updates, and a flag for a row that is out of range.
    """

    dtype: DType
    rows: int
    updates: int
    width: int
    reduction: str


def checked_row(b: Builder, address: Address, rows: int, flag: int) -> Number:
    """A row's number, wrapped if negative. One that is out of range raises the flag and becomes 0."""
    row = Number(b, b.load(address, INDEX))
    row = (row + rows).where(row < 0, row)
    inside = (row >= 0) & (row < rows)
    inside.require(flag)
    return row.where(inside, 0)


def scattering(scatter: Scatter, vectors: Vectors) -> tuple[Kernel, int]:
    """One unit: rows may repeat, so they are done in order."""
    dtype, rows, updates, width, reduction = scatter
    lanes = min(vectors.move_lanes(dtype.itemsize), width & -width)
    b = Builder(4)
    with b.loop(0, updates) as i:
        row = checked_row(b, Address(1, i), rows, 3)
        with b.loop(0, width // lanes) as j:
            target = Address(0, b.linear([(row.var, width), (j, lanes)]))
            value = Number(b, b.load(Address(2, b.linear([(i, width), (j, lanes)])), stored_as(dtype), lanes))
            if reduction != "set":
                b.fence(0)
                old = Number(b, b.load(target, stored_as(dtype), lanes))
                value = arithmetic.ufunc(REDUCTIONS[reduction], *(arithmetic.cast(x, dtype) for x in (old, value)))
            b.store(target, value.to(stored_as(dtype)).var)
    return b.finish(), 1
