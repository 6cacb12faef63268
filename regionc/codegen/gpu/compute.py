"""GPU kernels for compute steps."""

from itertools import product
from math import prod

from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.evaluate import Evaluator
from regionc.codegen.form.folds import Fold, State, Totals, fold_for, needed_runs
from regionc.codegen.form.kernel import Address, Kernel, Var
from regionc.codegen.form.lanes import route, vector_runs
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import Points, dot, stored_as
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
    if routine.tiles is not None:
        blocks = _take_tiles(b, routine, routine.tiles)
    elif _is_long_reduction(routine.bundles[0].nests[0]):
        blocks = _reduce_together(b, routine.bundles[0], routine.flag)
    else:
        grid = _choose_grid(routine.bundles[0])
        _emit(b, routine.bundles[0], grid, b.parameter("block"), [], routine.flag)
        blocks = grid.units
    return b.finish(), blocks


def _take_tiles(b: Builder, routine: Routine, tiles: int) -> int:
    """The blocks take a step's tiles in turn. Gives their number."""
    block = b.parameter("block")
    blocks = min(tiles, _MAX_BLOCKS, max(1, _MAX_SCRATCH // max(1, sum(routine.scratch))))
    turns = b.arithmetic("quotient", b.arithmetic("subtract", tiles + blocks - 1, block), blocks)
    with b.loop(0, turns) as turn:
        tile = b.linear([(turn, blocks), (block, 1)])
        for bundle in routine.bundles:
            first, grid = bundle.nests[0], _choose_grid(bundle)
            outer = b.coordinates(tile, first.counts[: first.tiled])
            for unit in each(b, grid.units):
                _emit(b, bundle, grid, unit, outer, routine.flag)
            b.barrier(bundle.output.pointer)
    return blocks


def _reaches(bundle: Bundle) -> list[int]:
    """The counts and addresses that occur."""
    reaches = []
    for nest in bundle.nests:
        reaches += [nest.box.bounds(0)[1], prod(nest.reduced_counts)]
        reaches += [read.buffer.nbytes // read.dtype.itemsize for read in nest.formula.reads]
        reaches += [term.extent for term in nest.formula.terms if isinstance(term, CheckedIndex)]
    return reaches


def _choose_grid(bundle: Bundle) -> Grid:
    """A thread gets as many results as make one aligned store."""
    first = bundle.nests[0]
    parallel = slice(first.tiled, first.reduced_axes.start)
    counts = first.counts[parallel]
    write = Walk(first.dst.strides[parallel], first.formula.dtype.itemsize, bundle.width)
    reads = [
        Walk(nest.address(read).strides[parallel], read.dtype.itemsize)
        for nest in bundle.nests
        for read in nest.formula.reads
    ]
    terms = sum(len(nest.formula.terms) for nest in bundle.nests)
    tile, lanes = aligned_tile(counts, write, bundle.offset, ACCESS_BYTES // write.itemsize)
    while lanes > 1 and prod(tile) * terms > _MAX_CODE:
        tile, lanes = aligned_tile(counts, write, bundle.offset, lanes // 2)
    # Where reads and writes run along different axes, a block is a patch, and the cache puts its lines together.
    block = list(tile)
    widen(block, counts, [write], WARP * lanes * write.itemsize)
    widen(block, counts, reads, READ_RUN)
    fill(block, counts, THREADS * prod(tile))
    return Grid(counts, tile, block)


def _emit(b: Builder, bundle: Bundle, grid: Grid, unit: Var, outer: list[Var], flag: int) -> None:
    """A thread's share of one block of a bundle."""
    first = bundle.nests[0]
    dtype, strides = stored_as(first.formula.dtype), first.dst.strides
    width = ACCESS_BYTES // dtype.itemsize
    starts = list(product(*map(range, (*[1] * first.tiled, *grid.tile, *[1] * first.reduced))))
    for turn in each(b, grid.turns):
        inner, guard = grid.share(b, unit, turn)
        corner = [*outer, *inner, *[b.index(0)] * first.reduced]
        points = Points(corner, starts, first.tiled, 1)
        results = {}
        for nest in bundle.nests:
            values = Evaluator(b, nest, GPU, flag).evaluate(nest.formula.result, points, first.tiled, 1)
            for start, value in zip(starts, values, strict=True):
                results[nest.dst.offset + dot(start, strides)] = value.to(dtype).var, 0
        base, runs = b.dot(corner, strides), vector_runs(results, width)
        with guard:
            vectors = route(b, [[results[at] for at in run] for run in runs], width)
            for run, vector in zip(runs, vectors, strict=True):
                b.store(Address(bundle.output.pointer, base, run.start), vector)


def _is_long_reduction(nest: Nest[Operand]) -> bool:
    """Whether a thread for each result would leave the GPU idle, or have neighbouring threads read far apart."""
    written = nest.reduced_axes.start
    walks = (read.address.strides for read in nest.reads)
    is_dense = any(1 in map(abs, strides[written:]) and 1 not in strides[:written] for strides in walks)
    most = _MANY_RESULTS if is_dense else _FEW_RESULTS
    return prod(nest.reduced_counts) >= _LONG_REDUCTION and nest.written.volume < most


def _reduce_together(b: Builder, bundle: Bundle, flag: int) -> int:
    """A block for each result."""
    first = bundle.nests[0]
    counts = first.written.counts
    corner = [*b.coordinates(b.parameter("block"), counts), *[b.index(0)] * first.reduced]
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
        counts = self._nest.reduced_counts
        runs = needed_runs([-(-prod(counts) // THREADS)])
        fold = fold_for(term, runs, is_in_order=False)
        totals = Totals(b, fold, 1, 1)
        turns = (thread.like(prod(counts) + THREADS - 1) - thread).op("quotient", THREADS)
        with totals.loop(turns.var, runs) as (turn, run):
            number = b.linear([(turn, THREADS), (thread.var, 1)])
            corner = [*points.corner[: self._written], *b.coordinates(number, counts)]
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
