"""Choosing how a bundle's points lie in vectors: which axis the lanes run along, and what a tile holds."""

from math import prod
from typing import NamedTuple

from regionc.codegen.cpu.prefetch import terms_ahead
from regionc.codegen.cpu.traversal import Sweep, choose_sweep
from regionc.codegen.form.folds import ACCUMULATORS
from regionc.codegen.form.lanes import floor_power_of_two
from regionc.codegen.form.tiling import Walk, grow
from regionc.codegen.routines import Bundle, Operand
from regionc.ir.nest import Nest
from regionc.ir.operators import REDUCTIONS
from regionc.ir.target import Vectors
from regionc.ir.terms import Read

_ROLL_FROM = 192
_MAX_CODE = 1536
"""Both count the terms that a tile emits."""
_MAX_VECTORS, _TRANSPOSED_LANES = 48, 16
"""Both bound the shuffles of a tile, which LLVM is slow to compile."""
_SHUFFLED_BYTES = 32
"""Lanes that lie this close together are picked out of whole vectors."""


class Layout(NamedTuple):
    """`tile` and `sweep` know the axes that are written and do not count a stage's tiles."""

    axis: int
    lanes: int
    tile: list[int]
    sweep: Sweep
    rolled: int | None
    """An axis of the tile that is evaluated in a loop. It is there only so that stores can be whole vectors."""
    ahead: list[int]
    """Terms that are evaluated for a whole block before the rest."""


class _Stream(NamedTuple):
    """A read or the write, over all of a nest's axes."""

    access: Walk
    times: int
    """How often it happens for each element of the result."""
    indexed: tuple[tuple[frozenset[int], int], ...] = ()
    """For each digit, the axes along which it changes, and its stride."""


def _streams(nest: Nest[Operand]) -> tuple[list[_Stream], list[frozenset[int]]]:
    """The reads, and for each term the axes along which it changes."""
    written = len(nest.counts) - nest.reduced
    streams = []
    changes: list[frozenset[int]] = []
    for term in nest.formula.terms:
        axes = frozenset[int]().union(*(changes[arg] for arg in term.args))
        if isinstance(term, Read):
            strides = nest.address(term).strides
            axes |= {axis for axis, stride in enumerate(strides) if stride}
            indexed = tuple((changes[index.source], index.stride) for index in term.indices)
            times = prod(nest.counts[written:]) if max(axes, default=0) >= written else 1
            streams.append(_Stream(Walk(strides, term.dtype.itemsize), times, indexed))
        changes.append(frozenset(axis for axis in axes if axis < written) if term.op in REDUCTIONS else axes)
    return streams, changes


def _vector_cost(stream: _Stream, axis: int, lanes: int, free: range) -> float:
    """Roughly the cycles that one vector of the stream takes, if the lanes run along `axis`."""
    strides, itemsize, width = stream.access
    stride = abs(strides[axis])
    if gathered := [abs(step) for axes, step in stream.indexed if axis in axes]:
        return lanes / 3 if max(stride, *gathered) * itemsize <= _SHUFFLED_BYTES else 2 * lanes
    if stride <= 1:
        return stride
    if stride * itemsize <= _SHUFFLED_BYTES:
        return 2 + stride / 4
    return 5 if axis in free and any(0 < abs(strides[other]) <= width for other in free) else lanes


def choose_layout(bundle: Bundle, vectors: Vectors, streamed: bool) -> Layout:
    first = bundle.nests[0]
    counts = first.counts
    free = range(first.tiled, len(counts) - first.reduced)
    terms = [term for nest in bundle.nests for term in nest.formula.terms]
    offsets = [nest.dst.offset for nest in bundle.nests]
    interleaved = len(offsets) if max(offsets) - min(offsets) < len(offsets) else 1
    write = _Stream(Walk(first.dst.strides, terms[-1].dtype.itemsize, interleaved), len(offsets))
    analysed = list(map(_streams, bundle.nests))
    reads = list(dict.fromkeys(stream for streams, _ in analysed for stream in streams))

    def code(tile: list[int]) -> int:
        """A term is emitted once for each point of the tile at which it differs."""
        return sum(prod(tile[k - free.start] for k in axes if k in free) for _, changes in analysed for axes in changes)

    # Indices and the odd wide sum are split over registers, and do not narrow the rest.
    widest = min(max(term.dtype.itemsize for term in terms), max(4, write.access.itemsize))
    widest = max(widest, *(stream.access.itemsize for stream in reads if stream.times > 1), 1)
    most = vectors.move_lanes(widest)
    arithmetic = len(terms) * prod(counts[free.stop :]) / 2

    def cost(axis: int) -> float:
        lanes = min(most, floor_power_of_two(counts[axis]))
        streams = [write, *reads] if axis in free else reads
        cycles = arithmetic + sum(stream.times * _vector_cost(stream, axis, lanes, free) for stream in streams)
        return cycles * -(-counts[axis] // lanes) / counts[axis] + (0 if axis in free else 12)

    axis = min(reversed(range(free.start, len(counts))), key=cost)
    if any(stream.access.strides[axis] not in (0, 1) for stream in (write, *reads)):
        most = min(most, vectors.permute_lanes(widest))
    if any(abs(s.access.strides[axis]) * s.access.itemsize > 8 for s in (write, *reads)):
        most = min(most, _TRANSPOSED_LANES)
    lanes = min(most, floor_power_of_two(counts[axis]))

    def own(access: Walk, skip: int = -1) -> Walk:
        return access._replace(strides=tuple(0 if k == skip else access.strides[k] for k in free))

    extents, tile, rolled = counts[free.start : free.stop], [1] * len(free), None
    if axis in free:
        for stream in reads:
            if any(axis in axes for axes, _ in stream.indexed):  # channels that one fetch brings
                grow(tile, extents, own(stream.access, axis), 4 if stream.access.itemsize != 2 else 2, 1, exact=False)
            elif abs(stream.access.strides[axis]) > 1:
                grow(tile, extents, own(stream.access, axis), lanes, 1, exact=False)
        if code(tile) > _MAX_CODE or prod(tile) > _MAX_VECTORS:
            tile = [1] * len(free)
        for_reads = list(tile)
        if abs(write.access.strides[axis]) > 1:
            grow(tile, extents, own(write.access, axis), lanes, 1, exact=False)
        for_write = [k for k, extent in enumerate(tile) if extent >= 4 and for_reads[k] == 1]
        if prod(tile) > 2 * _MAX_VECTORS:
            tile = for_reads
        elif for_write and code(tile) > _ROLL_FROM:
            rolled = max(for_write, key=tile.__getitem__)
        elif code(tile) > _MAX_CODE:
            tile = for_reads
        unroll = min(ACCUMULATORS // prod(tile), counts[axis] // lanes) if first.reduced else 1
        tile[axis - free.start] = lanes * max(1, unroll)
    ahead = terms_ahead(first.formula, [axis in axes for axes in analysed[0][1]])
    # Work that waits for gathers does not fill the memory bus, and would only pay for the staging.
    streamed = streamed and vectors.streams and interleaved == len(offsets) and not ahead
    effort = prod(counts[free.stop :])
    sweep = choose_sweep(extents, own(write.access), [own(s.access) for s in reads], tile, streamed, effort)
    is_plain = (
        lanes > 1 and len(bundle.nests) == 1 and not first.reduced and rolled is None and sweep.tiling.block_tiles > 1
    )
    return Layout(axis, lanes, tile, sweep, None if rolled is None else free.start + rolled, ahead if is_plain else [])
