"""Moving elements between memory order and lane order with vector loads, stores and shuffles.

One mechanism covers transposes, interleaving, reversal and broadcasts: load runs that are contiguous in the
source, route their lanes, and store runs that are contiguous in the destination.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple, TypeAlias

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Address, Shuffle, Var
from regionc.codegen.form.settings import fixed_part
from regionc.codegen.powers import ceil_power_of_two, floor_power_of_two
from regionc.ir.types import DType

Lane: TypeAlias = tuple[Var, int]


def load_lanes(b: Builder, at: Address, offsets: Iterable[int], dtype: DType, width: int) -> dict[int, Lane]:
    """Load the elements at `offsets` from `at`, in their `pieces`."""
    lanes = {}
    for piece in pieces(offsets, width):
        vector = b.load(at._replace(offset=at.offset + piece.start), dtype, piece.size)
        lanes.update({offset: (vector, offset - piece.start) for offset in piece.wanted})
    return lanes


class Piece(NamedTuple):
    """A load of `size` elements, which is a power of two, and the offsets that it is for."""

    start: int
    size: int
    wanted: list[int]


def pieces(offsets: Iterable[int], width: int) -> Iterator[Piece]:
    """Loads of at most `width` that cover the offsets. None reaches below the least or above the greatest.

    Which of two offsets is the greater is not known if their difference is open, so those are loaded apart.
    """
    for _, near in groupby(sorted(set(offsets)), lambda offset: offset - fixed_part(offset)):
        wanted = list(near)
        longest = min(width, floor_power_of_two(wanted[-1] - wanted[0] + 1))
        first = 0
        while first < len(wanted):
            stop = bisect_left(wanted, wanted[first] + longest, first)
            size = ceil_power_of_two(wanted[stop - 1] - wanted[first] + 1)
            yield Piece(min(wanted[first], wanted[-1] + 1 - size), size, wanted[first:stop])
            first = stop


def load_vectors(
    b: Builder, at: Address, wanted: Sequence[Sequence[int]], dtype: DType, width: int
) -> list[list[Lane]]:
    """Load the lanes of each wanted vector of offsets. One that is a run, either way round, is a single load."""
    is_run = [{second - first for first, second in pairwise(run)} in ({1}, {-1}) for run in wanted]
    scattered = [offset for run, whole in zip(wanted, is_run, strict=True) if not whole for offset in run]
    shared = load_lanes(b, at, scattered, dtype, width) if scattered else {}
    result = []
    for run, whole in zip(wanted, is_run, strict=True):
        lanes = load_lanes(b, at, run, dtype, len(run)) if whole else shared
        result.append([lanes[offset] for offset in run])
    return result


def vector_runs(offsets: Iterable[int], width: int) -> list[range]:
    """Cover `offsets` exactly by runs whose lengths are powers of two. The last of a stretch may overlap."""
    ordered = sorted(offsets)
    breaks = [k for k in range(1, len(ordered)) if ordered[k] != ordered[k - 1] + 1]
    runs = []
    for first, stop in zip([0, *breaks], [*breaks, len(ordered)], strict=True):
        start, end = ordered[first], ordered[stop - 1] + 1
        size = min(width, floor_power_of_two(end - start))
        runs += [range(at, at + size) for at in range(start, end - size + 1, size)]
        if rest := (end - start) % size:
            runs.append(range(end - ceil_power_of_two(rest), end))
    return runs


def route(b: Builder, wanted: Sequence[Sequence[Lane]], width: int) -> list[Var]:
    """Build vectors of the wanted lanes from two-source shuffles.

    Each round halves the number of sources of each vector by merging them in pairs. Vectors that need the same
    pair share its merges, so an n × n transpose becomes the usual butterfly of n·log n shuffles.
    """
    vectors = list(map(_unshuffled, wanted))
    while True:
        requests: dict[tuple[Var, Var], list[tuple[list[Lane], list[int]]]] = defaultdict(list)
        for lanes in vectors:
            places = defaultdict(list)
            for place, (source, _) in enumerate(lanes):
                places[source].append(place)
            if len(places) > 2:
                sources = list(places)
                for pair in zip(sources[::2], sources[1::2], strict=False):
                    requests[pair].append((lanes, sorted(places[pair[0]] + places[pair[1]])))
        if not requests:
            return [b.shuffle(lanes) for lanes in vectors]
        for group in requests.values():
            _merge(b, group, width)


def _unshuffled(lanes: Sequence[Lane]) -> list[Lane]:
    """The same lanes. If they only undo earlier shuffles of one vector, then as lanes of that."""
    traced = list(lanes)
    while newest := max((var for var, _ in traced if isinstance(var, Shuffle)), key=_height, default=None):
        first = newest.args[0]
        for k, (var, lane) in enumerate(traced):
            if var is newest:
                place = newest.places[lane]
                traced[k] = (first, place) if place < first.lanes else (var.args[1], place - first.lanes)
        if traced == [(traced[0][0], lane) for lane in range(traced[0][0].lanes)]:
            return traced
    return list(lanes)


def _height(var: Var) -> int:
    return 1 + _height(var.args[0]) if var.op == "shuffle" else 0


def _merge(b: Builder, requests: list[tuple[list[Lane], list[int]]], width: int) -> None:
    """Pack the requested lanes of one pair into as few vectors as hold each request whole, and redirect them."""
    packs: list[dict[Lane, int]] = [{}]
    homes = []
    for lanes, places in requests:
        needed = dict.fromkeys(lanes[place] for place in places)
        if len(packs[-1]) + sum(lane not in packs[-1] for lane in needed) > width:
            packs.append({})
        for lane in needed:
            packs[-1].setdefault(lane, len(packs[-1]))
        homes.append(len(packs) - 1)
    # Odd widths are filled up with their last lane, as no machine has such vectors.
    merged = [
        b.shuffle([*pack, *[next(reversed(pack))] * (ceil_power_of_two(len(pack)) - len(pack))]) for pack in packs
    ]
    for (lanes, places), home in zip(requests, homes, strict=True):
        for place in places:
            lanes[place] = merged[home], packs[home][lanes[place]]
