"""Choosing a schedule for a processor: the axis that lanes run along, the tile, and the traversal of the tiles.

A schedule is data, made from nests and a Target. `copies` and `compute` build the kernels that follow it.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from regionc.codegen.cpu.prefetch import early_terms
from regionc.codegen.cpu.traversal import Traversal, choose_traversal
from regionc.codegen.form.tiling import Walk, choose_tile, grow
from regionc.codegen.patterns import Pattern
from regionc.codegen.powers import floor_power_of_two
from regionc.codegen.routines import Bundle, Operand
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.target import Target
from regionc.ir.terms import Read, Reduction

_ROLL_FROM, _MAX_CODE = 192, 1536
"""Both count the terms that a tile emits."""
_MAX_VECTORS, _TRANSPOSED_LANES = 48, 16
"""Both bound the shuffles of a tile, which LLVM is slow to compile."""
_SHUFFLED_BYTES = 32
"""Lanes that lie this close together are picked out of whole vectors."""
_SHUFFLED_PER_TERM = 16
"""A copy's elements that take as long to compile as a term."""
_LEAST_ROWS, _MOST_TOGETHER = 16, 4
"""A matrix with fewer rows is multiplied row by row, and at most so many are taken together."""
_UNROLLED_VECTORS = 4
"""A contiguous row of up to this many is copied without a loop."""


class CopySchedule(NamedTuple):
    lanes: int
    traversal: Traversal


class Schedule(NamedTuple):
    """A bundle's. The traversal knows only the parallel axes; the other fields count all of a nest's."""

    axis: int
    """The one that lanes run along, which may be reduced."""
    lanes: int
    traversal: Traversal
    rolled: int | None
    """An axis of the tile that is evaluated in a loop. It is there only so that stores can be whole vectors."""
    early_terms: list[int]
    """Those that are evaluated for a whole block before the rest, so that its gathers can be prefetched."""

    @property
    def is_exact(self) -> bool:
        """Whether no tile overlaps another."""
        tiling = self.traversal.tiling
        return not any(count % extent for count, extent in zip(tiling.counts, tiling.tile, strict=True))


class RowSchedule(NamedTuple):
    """A shared kernel's, which evaluates one vector at a time along a parallel axis, and its estimates."""

    axis: int
    lanes: int
    cycles: float
    """For each element of the result."""
    code: int
    """In terms."""


def schedule_copy(pattern: Pattern, target: Target) -> CopySchedule:
    counts = pattern.counts
    tile, lanes = copy_tile(pattern, target)
    if _moves_rows(pattern) and counts[-1] <= _UNROLLED_VECTORS * lanes:
        tile[-1] = counts[-1]
    traversal = choose_traversal(counts, pattern.write, pattern.reads, tile, target, streamed=pattern.can_stream)
    return CopySchedule(lanes, traversal)


def copy_tile(pattern: Pattern, target: Target) -> tuple[list[int], int]:
    """Its extents, and the lanes of its vectors."""
    counts, word = pattern.counts, pattern.word
    if not _moves_rows(pattern):
        return choose_tile(counts, pattern.write, pattern.reads, target.vectors.permute_lanes(word))
    lanes = min(target.vectors.move_lanes(word), floor_power_of_two(counts[-1]))
    return [1] * (len(counts) - 1) + [lanes], lanes


def _moves_rows(pattern: Pattern) -> bool:
    """Whether the innermost axis is a plain copy or a fill that is long enough to need no shuffle."""
    return (
        len(pattern.nests) == 1
        and pattern.dst_strides[-1:] == (1,)
        and pattern.nests[0].box.src.strides[-1] in (0, 1)
        and pattern.counts[-1] * pattern.word >= 16
    )


def schedule_bundle(bundle: Bundle, target: Target, *, streamed: bool) -> Schedule:
    """In place, a tile must divide the loops, as one that is moved back would do some points twice."""
    scheduler = _Scheduler(bundle, target)
    schedule = scheduler.schedule(streamed)
    return scheduler.point_by_point(schedule) if bundle.is_in_place and not schedule.is_exact else schedule


def lane_axis(bundle: Bundle, target: Target) -> int:
    """That of its own kernel."""
    return _Scheduler(bundle, target).axis()


def schedule_along(bundle: Bundle, axis: int | None, target: Target) -> Schedule:
    """With lanes along that axis, if one is given, and with tiles that may overlap."""
    return _Scheduler(bundle, target).schedule(streamed=False, axis=axis)


def needs_tail(bundle: Bundle, target: Target) -> bool:
    """Whether its own kernel would have to go point by point."""
    return bundle.is_in_place and not _Scheduler(bundle, target).schedule(streamed=False).is_exact


def schedule_rows(nest: Nest[Operand], scalar_axis: int, target: Target) -> tuple[RowSchedule, RowSchedule]:
    """The schedule with one lane, and the best with vectors."""
    scheduler = _Scheduler(Bundle(Operand(0, 0), (nest,)), target, has_tiles=False)
    return scheduler.rows(scalar_axis, 1), scheduler.vector_rows()


def copy_code(pattern: Pattern, target: Target) -> int:
    """Roughly how many terms take as long to compile as the pattern's own kernel."""
    if _moves_rows(pattern):
        return 1
    tile, _ = copy_tile(pattern, target)
    return len(pattern.nests) * (1 + prod(tile) // _SHUFFLED_PER_TERM)


def bundle_code(bundle: Bundle, target: Target) -> int:
    """The same for a bundle's."""
    return _Scheduler(bundle, target).code()


class _Index(NamedTuple):
    """An index term of a read."""

    axes: frozenset[int]
    """Those along which it changes."""
    stride: int


class _Traffic(NamedTuple):
    """A read or the write, over all of a nest's axes."""

    walk: Walk
    times: int
    """How often it happens for each element of the result."""
    indices: tuple[_Index, ...] = ()

    def index_strides(self, axis: int) -> list[int]:
        """Those of the index terms that change along an axis. With any, lanes along it are gathered."""
        return [abs(index.stride) for index in self.indices if axis in index.axes]


def _varying_axes(nest: Nest[Operand]) -> list[frozenset[int]]:
    """For each term, the axes along which it changes."""
    moves = tuple([tuple(map(bool, strides)) for _, strides in nest.box.affines])
    return _varying(nest.formula, moves, nest.reduced_axes)


@lru_cache(maxsize=1024)
def _varying(formula: Formula[Operand], moves: Sequence[Sequence[bool]], reduced: range) -> list[frozenset[int]]:
    """`moves` tells for each slot whether its address does along each axis."""
    varying: list[frozenset[int]] = []
    for term in formula.terms:
        axes = frozenset[int]().union(*(varying[arg] for arg in term.args))
        if isinstance(term, Read):
            axes |= {axis for axis, does in enumerate(moves[term.slot]) if does}
        elif isinstance(term, Reduction):
            axes = axes.difference(reduced)
        varying.append(axes)
    return varying


def _reads(nest: Nest[Operand], varying: Sequence[frozenset[int]]) -> Iterator[_Traffic]:
    for term, axes in zip(nest.formula.terms, varying, strict=True):
        if isinstance(term, Read):
            times = 1 if axes.isdisjoint(nest.reduced_axes) else prod(nest.reduced_counts)
            indices = tuple(_Index(varying[index.source], index.stride) for index in term.indices)
            yield _Traffic(Walk(nest.address(term).strides, term.dtype.itemsize), times, indices)


class _Scheduler:
    """A tile has an extent for each parallel axis. Rows have no tile, so they share no loads and transpose nothing."""

    def __init__(self, bundle: Bundle, target: Target, *, has_tiles: bool = True) -> None:
        self._bundle, self._target, self._has_tiles = bundle, target, has_tiles
        self._results = bundle.shared_results
        self._nests = bundle.nests[:1] if self._results else bundle.nests
        """Those whose terms are evaluated."""
        self._first = first = bundle.nests[0]
        self._parallel = first.parallel_axes
        self._extents = [first.counts[axis] for axis in self._parallel]
        self._terms = [term for nest in self._nests for term in nest.formula.terms]
        self._varying = [_varying_axes(nest) for nest in self._nests]
        reads = (
            read for nest, varying in zip(self._nests, self._varying, strict=True) for read in _reads(nest, varying)
        )
        self._reads = list(dict.fromkeys(reads) if has_tiles else reads)
        self._write = _Traffic(Walk(first.dst.strides, first.formula.dtype.itemsize, bundle.width), len(bundle.nests))

    def axis(self) -> int:
        lanes = self._target.vectors.move_lanes(self._lane_bytes())
        candidates = reversed(range(self._first.tiled, len(self._first.counts)))
        return min(candidates, key=lambda axis: self._cycles(axis, lanes))

    def schedule(self, streamed: bool, axis: int | None = None) -> Schedule:
        first, itemsize = self._first, self._lane_bytes()
        axis = self.axis() if axis is None else axis
        lanes = self._lanes(axis, itemsize)
        tile, rolled = self._tile(axis, lanes) if axis in self._parallel else (self._rows_together(axis, lanes), None)

        varies = [axis in axes for axes in self._varying[0]]
        early = early_terms(first.formula, self._results or [first.formula.result], varies)
        holds = bool(early and self._results) and lanes > 1 and not first.reduced and rolled is None
        # Work that waits for gathers does not fill the memory bus, and would only pay for the copy out of scratch.
        streamed = streamed and self._write.walk.width == len(self._bundle.nests) and (holds or not early)
        write, *reads = (self._in_parallel(traffic.walk) for traffic in (self._write, *self._reads))
        traversal = choose_traversal(
            self._extents,
            write,
            reads,
            tile,
            self._target,
            streamed=streamed,
            reduced_points=prod(first.reduced_counts),
            holds_addresses=holds,
        )
        return Schedule(axis, lanes, traversal, rolled, early if holds and traversal.tiling.block_tiles > 1 else [])

    def point_by_point(self, schedule: Schedule) -> Schedule:
        write, *reads = (self._in_parallel(traffic.walk) for traffic in (self._write, *self._reads))
        tile = [1] * len(self._parallel)
        traversal = choose_traversal(self._extents, write, reads, tile, self._target, streamed=False)
        return Schedule(schedule.axis, 1 if schedule.axis in self._parallel else schedule.lanes, traversal, None, [])

    def code(self) -> int:
        schedule = self.schedule(streamed=False)
        tile = list(schedule.traversal.tiling.tile)
        if schedule.axis in self._parallel:
            tile[schedule.axis - self._parallel.start] //= schedule.lanes
        if schedule.rolled is not None:
            tile[schedule.rolled - self._parallel.start] = 1
        return self._code_size(tile) + prod(tile) * self._lane_code(schedule.axis, schedule.lanes)

    def rows(self, axis: int, lanes: int) -> RowSchedule:
        return RowSchedule(axis, lanes, self._cycles(axis, lanes), len(self._terms) + self._lane_code(axis, lanes))

    def vector_rows(self) -> RowSchedule:
        itemsize = self._lane_bytes()
        schedules = (self.rows(axis, self._lanes(axis, itemsize)) for axis in reversed(self._parallel))
        return min(schedules, key=lambda schedule: schedule.cycles)

    def _lane_code(self, axis: int, lanes: int) -> int:
        """What accesses add to one vector's terms if their lanes are not neighbours."""
        walks = [self._write.walk] * len(self._bundle.nests)
        scattered = sum(abs(walk.strides[axis]) > walk.width for walk in walks)
        for nest, varying in zip(self._nests, self._varying, strict=True):
            reads = _reads(nest, varying)
            scattered += sum(abs(read.walk.strides[axis]) > 1 or bool(read.index_strides(axis)) for read in reads)
        return scattered * (min(lanes, _TRANSPOSED_LANES) // 2)

    def _lane_bytes(self) -> int:
        """Indices and the odd wide sum are split over registers, and do not narrow the rest."""
        widest = min(max(term.dtype.itemsize for term in self._terms), max(4, self._write.walk.itemsize))
        return max([widest, *(read.walk.itemsize for read in self._reads if read.times > 1)])

    def _cycles(self, axis: int, most_lanes: int) -> float:
        """Roughly what an element takes, if the lanes run along `axis`."""
        cycles, count = self._target.cycles, self._first.counts[axis]
        lanes = min(most_lanes, floor_power_of_two(count))
        is_parallel = axis in self._parallel
        traffic = [self._write, *self._reads] if is_parallel else self._reads
        arithmetic = len(self._terms) * prod(self._first.reduced_counts) * cycles.term
        memory = sum(each.times * self._vector_cycles(each, axis, lanes) for each in traffic)
        vectors = -(-count // lanes)
        return (arithmetic + memory) * vectors / count + (0 if is_parallel else cycles.across_lanes)

    def _vector_cycles(self, traffic: _Traffic, axis: int, lanes: int) -> float:
        cycles, (strides, itemsize, width) = self._target.cycles, traffic.walk
        stride = abs(strides[axis])
        if lanes == 1 and not self._has_tiles:
            return cycles.contiguous
        if gathered := traffic.index_strides(axis):
            if max(stride, *gathered) * itemsize <= _SHUFFLED_BYTES:
                return lanes * cycles.near_lane
            # Neighbours in the result tend to read neighbours, and so the same lines.
            written = self._write.walk.strides
            is_across = any(
                0 < abs(written[k]) < abs(written[axis]) and traffic.index_strides(k) for k in self._parallel
            )
            return lanes * (cycles.scattered_lane if is_across else cycles.gathered_lane)
        if stride <= 1:
            return cycles.contiguous if stride else 0
        if stride * itemsize <= _SHUFFLED_BYTES:
            return cycles.shuffled + stride * cycles.skipped
        is_tiled = self._has_tiles and axis in self._parallel
        if is_tiled and any(0 < abs(strides[other]) <= width for other in self._parallel):
            return cycles.transposed
        return lanes * cycles.strided_lane

    def _lanes(self, axis: int, itemsize: int) -> int:
        walks = [traffic.walk for traffic in (self._write, *self._reads)]
        lanes = min(self._target.vectors.move_lanes(itemsize), floor_power_of_two(self._first.counts[axis]))
        if any(walk.strides[axis] not in (0, 1) for walk in walks):
            lanes = min(lanes, self._target.vectors.permute_lanes(itemsize))
        if any(abs(walk.strides[axis]) * walk.itemsize > 8 for walk in walks):
            lanes = min(lanes, _TRANSPOSED_LANES)
        return lanes

    def _tile(self, axis: int, lanes: int) -> tuple[list[int], int | None]:
        """A tile for lanes along a parallel axis, and its rolled axis."""
        tile, rolled = self._widened_for_write(self._tile_for_reads(axis, lanes), axis, lanes)
        vectors = 1
        if self._first.reduced:
            vectors = max(1, min(self._target.vectors.accumulators // prod(tile), self._first.counts[axis] // lanes))
        tile[axis - self._parallel.start] = lanes * vectors
        return tile, rolled

    def _rows_together(self, axis: int, lanes: int) -> list[int]:
        """A tile for lanes along a reduced axis. A matrix's rows share the loads of the vector that multiplies them."""
        tile, first, vectors = [1] * len(self._parallel), self._first, self._target.vectors
        product, is_long = first.formula.contraction, first.counts[axis] >= vectors.accumulators * lanes
        if not (product and is_long and len(self._bundle.nests) == 1) or self._bundle.is_in_place:
            return tile
        left, right = (first.address(read).strides for read in (product.left, product.right))
        rows = [k for k in self._parallel if first.counts[k] >= _LEAST_ROWS and not (left[k] and right[k])]
        if rows:  # their totals leave some registers for the operands
            tile[rows[-1] - self._parallel.start] = min(_MOST_TOGETHER, vectors.registers // vectors.accumulators - 1)
        return tile

    def _tile_for_reads(self, axis: int, lanes: int) -> list[int]:
        """Extents along the other axes that use all of what is loaded."""
        tile = [1] * len(self._parallel)
        for read in self._reads:
            if read.index_strides(axis):
                channels = 2 if read.walk.itemsize == 2 else 4  # what one fetch brings
                grow(tile, self._extents, self._in_parallel(read.walk, axis), channels, 1, exact=False)
            elif abs(read.walk.strides[axis]) > 1:
                grow(tile, self._extents, self._in_parallel(read.walk, axis), lanes, 1, exact=False)
        return tile if self._code_size(tile) <= _MAX_CODE and prod(tile) <= _MAX_VECTORS else [1] * len(tile)

    def _widened_for_write(self, for_reads: list[int], axis: int, lanes: int) -> tuple[list[int], int | None]:
        """The tile with whole vectors to store, unless that is too much code, and its rolled axis."""
        tile = list(for_reads)
        if abs(self._write.walk.strides[axis]) > 1:
            grow(tile, self._extents, self._in_parallel(self._write.walk, axis), lanes, 1, exact=False)
        if prod(tile) > 2 * _MAX_VECTORS:
            return for_reads, None
        added = [k for k, extent in enumerate(tile) if extent >= 4 and for_reads[k] == 1]
        if added and self._code_size(tile) > _ROLL_FROM:
            return tile, self._parallel[max(added, key=tile.__getitem__)]
        return (tile if self._code_size(tile) <= _MAX_CODE else for_reads), None

    def _code_size(self, tile: list[int]) -> int:
        """A term is emitted once for each point of the tile at which it differs."""
        extents = dict(zip(self._parallel, tile, strict=True))
        return sum(prod(extents.get(axis, 1) for axis in axes) for varying in self._varying for axes in varying)

    def _in_parallel(self, walk: Walk, without: int | None = None) -> Walk:
        """The walk over the parallel axes alone, standing still along `without`."""
        return walk._replace(strides=tuple(0 if axis == without else walk.strides[axis] for axis in self._parallel))
