"""Patterns and routines as calls of kernels that serve other sizes too.

A register tile is chosen once for each size class: nests that are the same if counts are rounded down to powers of two
and long strides are left open. Blocks are chosen for the real sizes, and are settings. Light work with short rows runs
point by point, so that lengths below a vector's do not each need a kernel.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import inf, prod
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from regionc.codegen.cpu.open_kernels import MAX_BLOCK_TILES, Body, Loops, OpenRecipe
from regionc.codegen.cpu.schedule import copy_tile, lane_axis, schedule_along
from regionc.codegen.cpu.taps import with_shared_taps
from regionc.codegen.cpu.traversal import Streaming, choose_traversal
from regionc.codegen.form.folds import Runs, order_shows, runs_across, runs_of
from regionc.codegen.form.settings import open_number
from regionc.codegen.form.tiling import Walk
from regionc.codegen.interning import first_equal
from regionc.codegen.open_formulas import SHORT, OpenFormula, open_formula
from regionc.codegen.patterns import BUNDLE_BYTES, Pattern
from regionc.codegen.powers import floor_power_of_two
from regionc.codegen.routines import Bundle, Operand, Routine
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.target import Target
from regionc.ir.terms import B, Reduction
from regionc.regions.box import Affine, Box

_LONG = 256
"""No register tile depends on whether a count is above this."""
_LIGHT_TERMS, _LIGHT_SHARE = 1 << 15, 32
"""Work is light if it evaluates so few terms in all, or is one part in so many of its phase."""
_VECTOR_LOOPS, _SCALAR_LOOPS, _COPY_LOOPS = 2, 3, 3
"""Nests with fewer parallel axes get more, of length 1, so that a count of 1 needs no kernel of its own."""
_WIDE = SHORT + 1
"""Rows from this length on have a kernel for each power of two, and shorter ones would have one each."""
_LARGE_SHARE = 8
"""An operand is prefetched if the result is at most so many times as large."""

_Work: TypeAlias = Bundle | Pattern


class OpenCall(NamedTuple):
    recipe: OpenRecipe
    settings: list[int]
    units: int


class _Address(NamedTuple):
    """An affine map, as a size class knows it. The settings from `first` on are its offset and its strides."""

    first: int
    twin: int | None
    """The number of an earlier one that has the same pointer and strides."""
    offset: int | None
    """From its twin's, if that is fixed."""
    strides: tuple[int | None, ...]


class _SizeClass(NamedTuple):
    """The settings from `first` on are the counts."""

    first: int
    counts: tuple[int, ...]
    are_short: tuple[bool, ...]
    tiled: int
    reduced: int
    addresses: tuple[_Address, ...]
    """Those of each nest in turn."""
    formulas: tuple[OpenFormula, ...] | tuple[Formula[int], ...]
    output: int | None
    """A bundle's pointer."""
    axis: int | None
    """The lanes must run along it."""
    is_scalar: bool


def is_slight(pattern: Pattern, phase_bytes: int, target: Target) -> bool:
    """Whether it may as well be copied word by word."""
    first = pattern.nests[0]
    is_light = pattern.nbytes <= max(_LIGHT_TERMS * pattern.word // 2, phase_bytes // _LIGHT_SHARE)
    return not pattern.counts or (is_light and _shortest_row(first) < _lanes(first, target))


def open_copy(pattern: Pattern, target: Target) -> OpenCall:
    settings: list[int] = []
    usual = Pattern(_with_usual_rank(pattern.nests, _COPY_LOOPS), pattern.streamed)
    loops, units = _loops(usual, settings, target, streamed=pattern.can_stream)
    return OpenCall(OpenRecipe((loops,), 1 + len(pattern.reads)), settings, units)


def open_calls(routine: Routine, phase_bytes: int, target: Target) -> Iterator[OpenCall]:
    """Calls with the routine's pointers, which may run in any order. It must have no scratch of its own."""
    stages: list[Loops] = []
    settings: list[int] = []
    for bundle in routine.bundles:
        streamed = routine.streamed and bundle.output.pointer == 0
        for part, is_scalar in _parts(bundle, phase_bytes, target):
            rank = _SCALAR_LOOPS if is_scalar else _VECTOR_LOOPS
            usual = Bundle(part.output, _with_usual_rank(part.nests, rank, is_staged=bool(routine.tiles)))
            usual = usual if is_scalar else with_shared_taps(usual)
            loops, units = _loops(usual, settings, target, streamed=streamed, is_scalar=is_scalar)
            if routine.tiles:
                stages.append(loops)
            else:
                yield OpenCall(OpenRecipe((loops,), routine.pointers), settings, units)
                settings = []
    if routine.tiles:
        yield OpenCall(OpenRecipe(tuple(stages), routine.pointers), settings, routine.tiles)


def _parts(bundle: Bundle, phase_bytes: int, target: Target) -> Iterator[tuple[Bundle, bool]]:
    """Each with whether it goes point by point. In place, that is also how the rest of the last tile is done."""
    first = bundle.nests[0]
    effort = first.box.volume * (2 + len(first.formula.terms))
    is_border = effort <= phase_bytes // _LIGHT_SHARE and not first.tiled
    if (is_border or effort <= _LIGHT_TERMS) and _shortest_row(first) < (_lanes(first, target) if is_border else _WIDE):
        yield from ((Bundle(bundle.output, (nest,)), True) for nest in bundle.nests)
        return
    if not bundle.is_in_place:
        yield bundle, False
        return
    bundle = Bundle(bundle.output, _with_usual_rank(bundle.nests, _VECTOR_LOOPS))
    while True:  # what is left may be of another size class
        first = bundle.nests[0]
        tile = _body(_size_class(bundle, [], target, is_scalar=False), target).tile
        axis = next((axis for axis, extent in enumerate(tile) if first.counts[axis] % extent), None)
        if axis is None:
            yield bundle, False
            return
        rest = first.counts[axis] % tile[axis]
        whole = first.counts[axis] - rest
        yield from ((_narrowed(Bundle(bundle.output, (nest,)), axis, whole, rest), True) for nest in bundle.nests)
        bundle = _narrowed(bundle, axis, 0, whole)


def _narrowed(bundle: Bundle, axis: int, start: int, count: int) -> Bundle:
    return Bundle(bundle.output, tuple(nest.over(nest.box.narrow(axis, start, count)) for nest in bundle.nests))


def _shortest_row(nest: Nest[Operand] | Nest[int]) -> float:
    """The count of the densest axis, of the write and of each read that is no broadcast. A long stride makes it 1."""
    counts = nest.counts
    axes = [axis for axis in range(nest.tiled, len(counts)) if counts[axis] > 1]
    densest = [min([(abs(strides[k]), counts[k]) for k in axes], default=(1, 1)) for _, strides in nest.box.affines]
    return min([count if stride <= SHORT else 1 for stride, count in densest if stride], default=inf)


def _lanes(nest: Nest[Operand] | Nest[int], target: Target) -> int:
    return target.vectors.move_lanes(max(term.dtype.itemsize for term in (*nest.formula.reads, nest.formula.terms[-1])))


def _with_usual_rank(nests: tuple[Nest[B], ...], loops: int, *, is_staged: bool = False) -> tuple[Nest[B], ...]:
    """Without axes of length 1, and then with enough of those for so many parallel ones, and one over any tiles."""
    first = nests[0]
    longer = [axis for axis, count in enumerate(first.counts) if count > 1]
    tiled = [axis for axis in longer if axis < first.tiled]
    parallel = [axis for axis in longer if axis in first.parallel_axes]
    reduced = [axis for axis in longer if axis in first.reduced_axes]
    # Position -1 is that of an axis which is appended below.
    tiled = tiled or ([-1] if is_staged else [])
    reduced = reduced or list(first.reduced_axes[:1])
    axes = [*tiled, *[-1] * (loops - len(parallel)), *parallel, *reduced]

    picked = itemgetter(*axes)  # there are at least two
    counts, usual = picked((*first.counts, 1)), []
    for nest in nests:
        box = Box(counts, tuple([Affine(offset, picked((*strides, 0))) for offset, strides in nest.box.affines]))
        usual.append(Nest(box, nest.formula, reduced=len(reduced), tiled=len(tiled)))
    return tuple(usual)


def _loops(
    work: _Work, settings: list[int], target: Target, *, streamed: bool, is_scalar: bool = False
) -> tuple[Loops, int]:
    """With the number of units. Their settings are appended."""
    body, first = _body(_size_class(work, settings, target, is_scalar=is_scalar), target), work.nests[0]
    parallel = slice(first.tiled, first.reduced_axes.start)
    write = Walk(first.dst.strides[parallel], body.write.itemsize, body.write.width)
    if isinstance(work, Pattern):
        reads = work.reads
    else:
        addresses = ((nest.address(read), read.dtype) for nest in work.nests for read in nest.formula.reads)
        reads = [Walk(address.strides[parallel], dtype.itemsize) for address, dtype in addresses]
    streamed = streamed and write.width == len(work.nests) and not is_scalar
    counts, points = first.counts[parallel], prod(first.reduced_counts)
    holds = bool(body.early_terms)
    traversal = choose_traversal(
        counts, write, reads, body.tile, target, streamed=streamed, reduced_points=points, holds_addresses=holds
    )
    tiling, start = traversal.tiling, len(settings)
    settings += tiling.settings
    prefetches = traversal.prefetches and not (first.tiled or is_scalar)
    streaming = traversal.streaming and _open_streaming(traversal.streaming, body, settings, target)
    is_early = bool(body.early_terms) and tiling.block_tiles <= MAX_BLOCK_TILES
    runs = _open_runs(first, body, settings, target) if first.reduced else None
    loops = Loops(body, start, tiling.order, prefetches, streaming, traversal.streams_tiles, is_early, runs)
    return loops, tiling.units


def _open_streaming(streaming: Streaming, body: Body, settings: list[int], target: Target) -> Streaming:
    """Only a stride within a tile that the result has too is fixed."""
    pairs = enumerate(zip(streaming.strides, body.write.strides, strict=True), len(settings))
    strides = tuple(stride if stride == written else open_number(place) for place, (stride, written) in pairs)
    settings += streaming.strides
    return Streaming(strides, target.max_streamed_bytes // body.write.itemsize, streaming.run_axes, open_number(0))


def _open_runs(nest: Nest[Operand] | Nest[int], body: Body, settings: list[int], target: Target) -> Runs | None:
    """In order, a sum that is a single run has the same bits as a plain one."""
    counts, axis = nest.reduced_counts, body.axis - nest.reduced_axes.start
    runs = runs_across(counts, axis, body.lanes, target.vectors.accumulators) if axis >= 0 else runs_of(counts)
    if runs is None or not _order_shows(nest.formula):
        return None
    if runs.loop == len(counts) - 1:
        return runs
    settings.append(runs.turns)
    return Runs(runs.loop, open_number(len(settings) - 1))


@lru_cache(maxsize=1024)
def _order_shows(formula: Formula[Operand] | Formula[int]) -> bool:
    return any(isinstance(term, Reduction) and order_shows(term) for term in formula.terms)


def _size_class(work: _Work, settings: list[int], target: Target, *, is_scalar: bool) -> _SizeClass:
    """All the numbers of the nests are appended to `settings`."""
    first, start = work.nests[0], len(settings)
    settings += first.counts
    formulas: tuple[OpenFormula, ...] | tuple[Formula[int], ...]
    output = axis = None
    if isinstance(work, Pattern):
        formulas = tuple([nest.formula for nest in work.nests])
    else:
        output, least = work.output.pointer, _least_prefetched(work, target, is_scalar=is_scalar)
        formulas = _open_formulas(work, settings, least, target)
        if first.reduced and any(_order_shows(nest.formula) for nest in work.nests):
            axis = lane_axis(work, target)
    if is_scalar and (axis is None or axis < first.reduced_axes.start):
        counts, are_short, axis = (_LONG,) * len(first.counts), (False,) * len(first.counts), None
    else:
        counts = tuple([n if n <= SHORT else floor_power_of_two(min(n, _LONG)) for n in first.counts])
        are_short, is_scalar = tuple([n <= SHORT for n in first.counts]), False
    addresses = _addresses(work, settings, is_scalar=is_scalar)
    return _SizeClass(
        start, counts, are_short, first.tiled, first.reduced, addresses, formulas, output, axis, is_scalar
    )


def _open_formulas(bundle: Bundle, settings: list[int], least: float, target: Target) -> tuple[OpenFormula, ...]:
    """Nests that share their terms share their settings too."""
    if len(bundle.nests) == 1 or not bundle.shared_results:
        return tuple([open_formula(nest.formula, settings, least, target) for nest in bundle.nests])
    formula, scalars = open_formula(bundle.nests[0].formula, settings, least, target)
    return tuple([OpenFormula(Formula(formula.terms[:-1] + n.formula.terms[-1:]), scalars) for n in bundle.nests])


def _least_prefetched(bundle: Bundle, target: Target, *, is_scalar: bool) -> float:
    """The bytes from which an operand is. For most nests it depends on the result, so that all change at one size."""
    first = bundle.nests[0]
    if first.reduced:
        return 2 * target.prefetch_from
    written = first.box.volume * bundle.width * first.formula.dtype.itemsize
    return (
        inf
        if first.tiled or is_scalar or written < target.prefetch_from
        else floor_power_of_two(written // _LARGE_SHARE)
    )


def _addresses(work: _Work, settings: list[int], *, is_scalar: bool) -> tuple[_Address, ...]:
    addresses: list[_Address] = []
    earlier: dict[object, list[tuple[int, int]]] = {}
    short = -1 if is_scalar else max(SHORT, len(work.nests))
    for nest in work.nests:
        buffers = [None, *(read.buffer for read in nest.formula.reads)]
        gathers = any(read.indices for read in nest.formula.reads)
        for buffer, (offset, strides) in zip(buffers, nest.box.affines, strict=True):
            alike = earlier.setdefault((buffer, strides), [])
            fixed = tuple([stride if abs(stride) <= short else None for stride in strides])
            if not alike or is_scalar:
                address = _Address(len(settings), None, 0 if isinstance(work, Pattern) else None, fixed)
            else:
                # Taps stay neighbours in each of their rows, and the nests that share a read still do.
                twin, origin = min(alike, key=lambda each: abs(offset - each[1])) if gathers else alike[0]
                near = BUNDLE_BYTES if buffer is None and isinstance(work, Pattern) else short
                address = _Address(
                    len(settings), twin, offset - origin if abs(offset - origin) <= near else None, fixed
                )
            alike.append((len(addresses), offset))
            addresses.append(address)
            settings.append(offset)
            settings += strides
    return tuple(addresses)


@lru_cache(maxsize=4096)
def _body(size_class: _SizeClass, target: Target) -> Body:
    """The tile is chosen with all short strides fixed. They stay so only within it, and along the innermost loop."""
    rank, tiled = len(size_class.counts), size_class.tiled
    parallel = range(tiled, rank - size_class.reduced)
    typical = _work(size_class, size_class.counts, range(rank))
    axis, rolled = parallel[-1], None
    early: Sequence[int] = ()
    if size_class.is_scalar:
        tile, lanes = [1] * len(parallel), 1
    elif isinstance(typical, Pattern):
        tile, lanes = copy_tile(typical, target)
    else:
        axis, lanes, traversal, rolled, early = schedule_along(typical, size_class.axis, target)
        tile = list(traversal.tiling.tile)
    extents = [*[1] * tiled, *tile, *size_class.counts[parallel.stop :]]
    counts = [
        count if is_short and extent == count > 1 else open_number(size_class.first + k)
        for k, (count, is_short, extent) in enumerate(
            zip(size_class.counts, size_class.are_short, extents, strict=True)
        )
    ]
    innermost = axis, parallel[-1] if axis in parallel else axis
    work = _work(size_class, counts, [k for k in range(rank) if extents[k] > 1 or k in innermost])
    nest = work.nests[0]
    if isinstance(work, Pattern):
        return first_equal(Body(work, tuple(tile), lanes, work.write))
    write = Walk(nest.dst.strides[tiled : parallel.stop], nest.formula.dtype.itemsize, work.width)
    scalars = tuple(each.scalars for each in size_class.formulas if isinstance(each, OpenFormula))
    return first_equal(Body(work, tuple(tile), lanes, write, axis, rolled, tuple(early), scalars))


def _work(size_class: _SizeClass, counts: Sequence[int], inner: Sequence[int]) -> _Work:
    """Nests of that class, whose strides are fixed at most along the `inner` axes."""
    affines: list[Affine] = []
    for first, twin, offset, fixed in size_class.addresses:
        own = (
            stride if stride is not None and k in inner else open_number(first + 1 + k)
            for k, stride in enumerate(fixed)
        )
        origin, strides = Affine(0, tuple(own)) if twin is None else affines[twin]
        affines.append(Affine(open_number(first) if offset is None else origin + offset, strides))
    nests: list[Nest[Any]] = []
    remaining = iter(affines)
    for each in size_class.formulas:
        formula: Formula[Any] = each.formula if isinstance(each, OpenFormula) else each
        box = Box(tuple(counts), tuple(next(remaining) for _ in range(1 + len(formula.reads))))
        nests.append(Nest(box, formula, reduced=size_class.reduced, tiled=size_class.tiled))
    if size_class.output is None:
        return Pattern(tuple(nests))
    return Bundle(Operand(size_class.output, 0), tuple(nests))
