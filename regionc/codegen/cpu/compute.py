"""Kernels that compute: each bundle of a routine, built as its schedule says."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from regionc.codegen.cpu.held import Held
from regionc.codegen.cpu.loops import TileLoops
from regionc.codegen.cpu.schedule import Schedule, schedule_bundle
from regionc.codegen.cpu.taps import with_shared_taps
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.evaluate import Evaluator
from regionc.codegen.form.kernel import Address, Kernel, Var
from regionc.codegen.form.lanes import Lane, route, vector_runs
from regionc.codegen.form.points import Points, Values, dot, stored_as
from regionc.codegen.form.tiling import tile_offsets
from regionc.codegen.routines import Bundle, Routine
from regionc.ir.target import Target
from regionc.ir.terms import Read
from regionc.ir.types import DType

_Start: TypeAlias = tuple[int, ...]
"""Where a vector starts, from its tile's corner."""


class _Result(NamedTuple):
    """One vector of a tile, for the nest that writes at `offset`."""

    offset: int
    start: _Start
    vector: Var


def computing(routine: Routine, target: Target) -> tuple[Kernel, int]:
    """A routine's kernel and its number of units: its tiles, or without stages, its blocks."""
    b = Builder(routine.pointers)
    for nbytes in routine.scratch:
        b.scratch(nbytes)
    emitters = []
    for bundle in map(with_shared_taps, routine.bundles):
        schedule = schedule_bundle(bundle, target, streamed=routine.streamed and bundle.output.pointer == 0)
        evaluators = [Evaluator(b, nest, target, routine.flag) for nest in bundle.nests]
        emitters.append(Emitter(b, bundle, schedule, evaluators, target))
    emit_units(b, emitters, has_stages=routine.tiles is not None)
    return b.finish(), routine.tiles or emitters[0].units


def emit_units(b: Builder, emitters: Sequence["Emitter"], *, has_stages: bool) -> None:
    if not has_stages:
        (emitter,) = emitters
        with b.units() as unit:
            emitter.emit(unit, b.index(0))
        return
    with b.units() as tile:
        for emitter in emitters:
            with b.loop(0, emitter.units) as unit:
                emitter.emit(unit, tile)
            b.fence(emitter.bundle.output.pointer)


class Emitter:
    """The loops of one bundle."""

    def __init__(
        self, b: Builder, bundle: Bundle, schedule: Schedule, evaluators: list[Evaluator], target: Target
    ) -> None:
        self._b, self._schedule, self._target = b, schedule, target
        self.bundle = bundle
        self._first = first = bundle.nests[0]
        self._tiling = schedule.traversal.tiling
        self._lanes = schedule.lanes if schedule.axis in first.parallel_axes else 1
        """Those of a result."""
        self._dtype = stored_as(first.formula.dtype)
        self._loops = TileLoops(b, schedule.traversal, self._dtype)
        self._evaluators = evaluators
        self.units = self._tiling.units

    def emit(self, unit: Var, stage_tile: Var) -> None:
        b, first = self._b, self._first
        outer = b.coordinates(stage_tile, first.counts[: first.tiled])
        start = Address(self.bundle.output.pointer, b.dot(outer, first.dst.strides[: first.tiled]), self.bundle.offset)
        start, block = b.closed(start), self._tiling.block(b, unit)
        early = self._evaluate_early(block, outer) if self._schedule.early_terms else None
        with self._loops.tiles(unit, start) as (inner, to):
            corner = [*outer, *inner, *[b.index(0)] * first.reduced]
            known = early.fetch(self._points(corner)) if early else {}
            lanes = self._by_address(self._results(corner, known))
            if not first.tiled:
                self._prefetch_reads(inner)
            self._store(to, lanes)

    def _by_address(self, results: list[_Result]) -> dict[int, Lane]:
        """Each lane of a tile, by where it goes from the tile's first."""
        strides = [*[0] * self._first.tiled, *self._schedule.traversal.strides, *[0] * self._first.reduced]
        step, least = strides[self._schedule.axis], self.bundle.offset
        lanes: dict[int, Lane] = {}
        for offset, start, vector in results:
            at = offset - least + dot(start, strides)
            lanes.update({at + k * step: (vector, k) for k in range(self._lanes)})
        return lanes

    def _store(self, to: Address, lanes: dict[int, Lane]) -> None:
        width = max(self._lanes, self._target.vectors.permute_lanes(self._dtype.itemsize))
        runs = vector_runs(lanes, width)
        vectors = route(self._b, [[lanes[at] for at in run] for run in runs], width)
        stores = {run.start: vector for run, vector in zip(runs, vectors, strict=True)}
        self._loops.store(to, stores, prefetches=not self._first.tiled)

    def _prefetch_reads(self, corner: list[Var]) -> None:
        """Those with fixed addresses, outside reductions."""
        reads: dict[tuple[int, tuple[int, ...], DType], set[int]] = defaultdict(set)
        for nest in self.bundle.nests:
            for term in (nest.formula.terms[k] for k in nest.formula.needed_by([nest.formula.result])):
                if isinstance(term, Read) and not term.indices and term.buffer.nbytes >= self._target.prefetch_from:
                    offset, strides = nest.address(term)
                    strides = strides[: len(corner)]
                    key = term.buffer.pointer, strides, stored_as(term.dtype)
                    reads[key].update(offset + at for at in tile_offsets(self._tiling.tile, strides))
        for (pointer, strides, dtype), offsets in reads.items():
            self._loops.prefetch(Address(pointer, self._b.dot(corner, strides)), offsets, strides, dtype)

    def _evaluate_early(self, block: list[Var], outer: list[Var]) -> Held:
        b, schedule, evaluator = self._b, self._schedule, self._evaluators[0]
        held = Held(b, evaluator.reader, self._tiling.block_tiles)
        with self._tiling.tiles(b, block) as inner:
            points = self._points([*outer, *inner])
            numbers = evaluator.evaluate_each(schedule.early_terms, points, schedule.axis, schedule.lanes)
            held.store(dict(zip(schedule.early_terms, numbers, strict=True)), points)
        held.rewind()
        return held

    def _points(self, corner: Sequence[Var]) -> Points:
        return Points(corner, self._starts(), self._schedule.axis, self._lanes)

    def _starts(self) -> list[_Start]:
        """Those of a tile's vectors, in the first turn of any rolled axis."""
        ranges = [range(1)] * len(self._first.counts)
        for axis, extent in zip(self._first.parallel_axes, self._tiling.tile, strict=True):
            if axis != self._schedule.rolled:
                ranges[axis] = range(0, extent, self._lanes if axis == self._schedule.axis else 1)
        return list(product(*ranges))

    def _results(self, corner: list[Var], known: Values) -> list[_Result]:
        if self._schedule.rolled is None:
            return list(self._evaluate(corner, known))
        return list(self._evaluate_rolled(corner, self._schedule.rolled))

    def _evaluate(self, corner: Sequence[Var], known: Values) -> Iterator[_Result]:
        axis, lanes, points = self._schedule.axis, self._schedule.lanes, self._points(corner)
        if roots := self.bundle.shared_results:
            results = self._evaluators[0].evaluate_each(roots, points, axis, lanes, known)
        else:
            pairs = zip(self.bundle.nests, self._evaluators, strict=True)
            results = [evaluator.evaluate(nest.formula.result, points, axis, lanes) for nest, evaluator in pairs]
        for nest, values in zip(self.bundle.nests, results, strict=True):
            for start, value in zip(points.starts, values, strict=True):
                yield _Result(nest.dst.offset, tuple(start), value.to(self._dtype).widened(self._lanes))

    def _evaluate_rolled(self, corner: list[Var], axis: int) -> Iterator[_Result]:
        """A loop along `axis` puts a row of results in scratch at each turn, and then all are loaded."""
        b, lanes = self._b, self._lanes
        rows, row = self._tiling.tile[axis - self._first.tiled], len(self._starts()) * len(self.bundle.nests) * lanes
        held = b.scratch(rows * row * self._dtype.itemsize)
        with b.loop(0, rows) as turn:
            moved = [b.arithmetic("add", at, turn) if k == axis else at for k, at in enumerate(corner)]
            results = list(self._evaluate(moved, {}))
            for k, result in enumerate(results):
                b.store(Address(held, b.linear([(turn, row)]), k * lanes), result.vector)
        b.fence(held)
        for r in range(rows):
            for k, (offset, start, _) in enumerate(results):
                vector = b.load(Address(held, b.index(0), r * row + k * lanes), self._dtype, lanes)
                yield _Result(offset, (*start[:axis], r, *start[axis + 1 :]), vector)
