"""GPU kernels for compute steps."""

from itertools import product
from math import prod

from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.evaluate import Evaluator, Points, dot, stored_as
from regionc.codegen.form.folds import Fold, State, Totals, fold_for
from regionc.codegen.form.kernel import Address, Kernel, Var
from regionc.codegen.form.lanes import route, vector_runs
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.tiling import Walk
from regionc.codegen.gpu.grid import (
    ACCESS_BYTES,
    GPU,
    READ_RUN,
    THREADS,
    WARP,
    Grid,
    aligned_tile,
    each,
    fill,
    index_dtype_for,
    widen,
)
from regionc.codegen.routines import Bundle, Operand, Routine
from regionc.ir.nest import Nest
from regionc.ir.terms import CheckedIndex, Reduction

_MAX_CODE = 512
"""The terms that a thread's tile may emit."""
_MAX_BLOCKS, _MAX_SCRATCH = 1024, 256 << 20
"""Bounds on the blocks that work through a step's tiles, and on their scratch in all."""
_LONG_REDUCTION, _FEW_RESULTS = 2 * THREADS, 1 << 13
_MANY_RESULTS = 1 << 26
"""From here on a result gets no block of its own, as a launch has fewer than 2**31 for all its Regions."""


def computing(routine: Routine) -> tuple[Kernel, int]:
    """A kernel and its number of blocks. With stages, a block takes whole tiles, and its threads share the scratch."""
    b = Builder(routine.pointers, index_dtype_for(n for bundle in routine.bundles for n in _reaches(bundle)))
    for nbytes in routine.scratch:
        b.scratch(nbytes)
    block, flag = b.parameter("block"), routine.pointers - 1
    if routine.tiles is None:
        (bundle,) = routine.bundles
        if _is_long_reduction(bundle.nests[0]):
            blocks = _reduce_together(b, bundle, flag)
            return b.finish(), blocks
        emitter = _Emitter(b, bundle, flag)
        emitter.emit(block, [])
        return b.finish(), emitter.grid.units

    blocks = min(routine.tiles, _MAX_BLOCKS, max(1, _MAX_SCRATCH // max(1, sum(routine.scratch))))
    with b.loop(
        0, b.arithmetic("quotient", b.arithmetic("subtract", routine.tiles + blocks - 1, block), blocks)
    ) as turn:
        tile = b.linear([(turn, blocks), (block, 1)])
        for bundle in routine.bundles:
            first, emitter = bundle.nests[0], _Emitter(b, bundle, flag)
            outer = [b.coordinate(tile, first.counts[: first.tiled], axis) for axis in range(first.tiled)]
            for unit in each(b, emitter.grid.units):
                emitter.emit(unit, outer)
            b.barrier(bundle.output.pointer)
    return b.finish(), blocks


def _reaches(bundle: Bundle) -> list[int]:
    """The counts and addresses that occur."""
    reaches = []
    for nest in bundle.nests:
        reaches += [nest.box.bounds(0)[1], prod(nest.counts[len(nest.counts) - nest.reduced :])]
        reaches += [read.buffer.nbytes // read.dtype.itemsize for read in nest.formula.reads]
        reaches += [term.extent for term in nest.formula.terms if isinstance(term, CheckedIndex)]
    return reaches


def _read_strides(nest: Nest[Operand]) -> list[tuple[tuple[int, ...], int]]:
    return [(nest.address(read).strides, read.dtype.itemsize) for read in nest.formula.reads]


class _Emitter:
    """A bundle's results, with as many to a thread as make one aligned store."""

    def __init__(self, b: Builder, bundle: Bundle, flag: int) -> None:
        self._b, self._bundle, self._flag = b, bundle, flag
        first = bundle.nests[0]
        free = slice(first.tiled, len(first.counts) - first.reduced)
        counts, strides = first.counts[free], first.dst.strides
        self._dtype = stored_as(first.formula.dtype)
        offsets = [nest.dst.offset for nest in bundle.nests]
        write = Walk(
            strides[free], self._dtype.itemsize, len(offsets) if max(offsets) - min(offsets) < len(offsets) else 1
        )
        terms = sum(len(nest.formula.terms) for nest in bundle.nests)
        lanes = ACCESS_BYTES // write.itemsize
        while True:
            self._tile, lanes = aligned_tile(counts, write, min(offsets), lanes)
            if lanes == 1 or prod(self._tile) * terms <= _MAX_CODE:
                break
            lanes //= 2
        # Where reads and writes run along different axes, a block is a patch, and the cache puts its lines together.
        block = list(self._tile)
        widen(block, counts, [write], WARP * lanes * write.itemsize)
        widen(
            block, counts, (Walk(s[free], size) for nest in bundle.nests for s, size in _read_strides(nest)), READ_RUN
        )
        fill(block, counts, THREADS * prod(self._tile))
        self.grid = Grid(counts, self._tile, block)

    def emit(self, unit: Var, outer: list[Var]) -> None:
        b, first = self._b, self._bundle.nests[0]
        strides, width = first.dst.strides, ACCESS_BYTES // self._dtype.itemsize
        starts = list(product(*map(range, (*[1] * first.tiled, *self._tile, *[1] * first.reduced))))
        for turn in each(b, self.grid.turns):
            inner, guard = self.grid.share(b, unit, turn)
            corner = [*outer, *inner, *[b.index(0)] * first.reduced]
            results = {}
            for nest in self._bundle.nests:
                points = Points(corner, starts, first.tiled, 1)
                values = Evaluator(b, nest, GPU, self._flag).evaluate(nest.formula.result, points, first.tiled, 1)
                for start, value in zip(starts, values, strict=True):
                    results[nest.dst.offset + dot(start, strides)] = value.to(self._dtype).var, 0
            base, runs = b.dot(corner, strides), vector_runs(results, width)
            with guard:
                for run, vector in zip(
                    runs, route(b, [[results[at] for at in run] for run in runs], width), strict=True
                ):
                    b.store(Address(self._bundle.output.pointer, base, run.start), vector)


def _is_long_reduction(nest: Nest[Operand]) -> bool:
    """Whether a thread for each result would leave the GPU idle, or have neighbouring threads read far apart."""
    written = len(nest.counts) - nest.reduced
    is_dense = any(
        1 in map(abs, strides[written:]) and 1 not in strides[:written] for strides, _ in _read_strides(nest)
    )
    most = _MANY_RESULTS if is_dense else _FEW_RESULTS
    return prod(nest.counts[written:]) >= _LONG_REDUCTION and nest.written.volume < most


def _reduce_together(b: Builder, bundle: Bundle, flag: int) -> int:
    """A block for each result."""
    first = bundle.nests[0]
    counts = first.written.counts
    corner = [
        *(b.coordinate(b.parameter("block"), counts, axis) for axis in range(len(counts))),
        *[b.index(0)] * first.reduced,
    ]
    for nest in bundle.nests:
        points = Points(corner, [(0,) * len(corner)], 0, 1)
        (value,) = _BlockEvaluator(b, nest, GPU, flag).evaluate(nest.formula.result, points, 0, 1)
        offset, strides = nest.dst
        with b.when(Number(b, b.parameter("thread")).eq(0).var):
            address = Address(0, b.dot(corner, strides), offset)
            b.store(address, value.to(stored_as(value.dtype)).var)
    return prod(counts)


class _BlockEvaluator(Evaluator):
    """Each thread folds every `THREADS`th point of a reduction, and the block folds their totals as a tree."""

    def _reduce(self, term: Reduction, points: Points) -> list[Number]:
        b, thread = self._b, Number(self._b, self._b.parameter("thread"))
        counts = self._nest.box.counts[self._written :]
        fold = fold_for(term, -(-prod(counts) // THREADS), is_in_order=False)
        totals = Totals(b, fold, 1, 1)
        turns = (thread.like(prod(counts) + THREADS - 1) - thread).op("quotient", THREADS)
        with totals.loop(turns.var) as (turn, run):
            number = b.linear([(turn, THREADS), (thread.var, 1)])
            corner = [*points.corner[: self._written], *(b.coordinate(number, counts, k) for k in range(len(counts)))]
            run.add(self.evaluate(term.arg, points._replace(corner=corner), points.axis, 1))
        (state,) = totals.states()
        return [fold.result(_merged_threads(b, fold, state))]


def _merged_threads(b: Builder, fold: Fold, state: State) -> State:
    thread = Number(b, b.parameter("thread"))
    dtypes = {b.scratch(THREADS * part.dtype.itemsize): part.dtype for part in state}

    def put(state: State) -> None:
        for (pointer, dtype), part in zip(dtypes.items(), state, strict=True):
            b.store(Address(pointer, thread.var), part.to(stored_as(dtype)).var)

    def held(base: Var, offset: int) -> State:
        return tuple(
            arithmetic.cast(Number(b, b.load(Address(pointer, base, offset), stored_as(dtype))), dtype)
            for pointer, dtype in dtypes.items()
        )

    put(state)
    half = THREADS
    while half := half // 2:
        b.barrier(*dtypes)
        with b.when((thread < half).var):
            own = b.pinned(thread.var)
            put(fold.merge(held(own, 0), held(own, half)))
    b.barrier(*dtypes)
    return held(b.index(0), 0)
