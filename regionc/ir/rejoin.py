"""Pieces, and rejoining those that composition or concatenation left apart."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import reduce
from itertools import pairwise
from operator import or_, sub
from typing import Generic, NamedTuple, TypeVar

from regionc.regions.box import Axis, Box

Origin = TypeVar("Origin", bound=Hashable)


class Piece(NamedTuple, Generic[Origin]):
    """A box of a virtual tensor, and what its source forms address.

    `ops` is a bit set of the nodes that it came from, so that a union stays cheap along a long chain.
    """

    box: Box
    origin: Origin
    ops: int = 0


def rejoin(pieces: Iterable[Piece[Origin]]) -> list[Piece[Origin]]:
    """The same copies in as few canonical, nested pieces as a greedy search finds, in destination order.

    Pieces that continue each other along an axis are joined first. Equal pieces that differ by a constant
    step then become one piece with another axis.
    """
    current = sorted((piece._replace(box=piece.box.canonical()) for piece in pieces), key=_destination)
    while len(current) > 1:
        joined = _extend(current)
        if len(joined) == len(current):
            joined = _stack(current)
            if len(joined) == len(current):
                break
        current = sorted(joined, key=_destination)
    return current


def _destination(piece: Piece[Origin]) -> int:
    return piece.box.affines[0].offset


def _extend(pieces: list[Piece[Origin]]) -> list[Piece[Origin]]:
    """Join each piece with those that start where one of its axes ends."""
    waiting = {_destination(piece): piece for piece in pieces}
    result = []
    for start in list(waiting):
        piece = waiting.pop(start, None)
        if piece is None:
            continue
        while longer := _absorb_neighbour(piece, waiting):
            piece = longer
        result.append(piece)
    done = {_destination(piece): piece for piece in result}
    # A single slab has lost the axis on which it would continue, so it is found from the piece after it.
    for start in list(done):
        if start in done and (longer := _absorb_slab_before(done[start], done)):
            del done[start]
            done[_destination(longer)] = longer
    return list(done.values())


def _absorb_neighbour(piece: Piece[Origin], waiting: dict[int, Piece[Origin]]) -> Piece[Origin] | None:
    for axis, (length, strides) in enumerate(piece.box.axes):
        other = waiting.get(_destination(piece) + length * strides[0]) if strides[0] else None
        if other is not None and (longer := _joined(piece, other, axis, before=False)):
            del waiting[_destination(other)]
            return longer
    return None


def _absorb_slab_before(piece: Piece[Origin], others: dict[int, Piece[Origin]]) -> Piece[Origin] | None:
    for axis, stride in enumerate(piece.box.affines[0].strides):
        other = others.get(_destination(piece) - stride) if stride else None
        if other is not None and (longer := _joined(piece, other, axis, before=True)):
            return longer
    return None


def _joined(piece: Piece[Origin], other: Piece[Origin], axis: int, *, before: bool) -> Piece[Origin] | None:
    """`piece` lengthened along `axis` to take in `other`, if `other` is exactly such a continuation."""
    length = piece.box.counts[axis]
    extra, ragged = divmod(other.box.volume * length, piece.box.volume)
    if ragged or other.origin != piece.origin:
        return None
    if piece.box.narrow(axis, -extra if before else length, extra).canonical() != other.box:
        return None
    box = piece.box.narrow(axis, -extra if before else 0, length + extra)
    return Piece(box.canonical(), piece.origin, piece.ops | other.ops) if box.written().is_nested() else None


def _stack(pieces: list[Piece[Origin]]) -> list[Piece[Origin]]:
    alike = defaultdict(list)
    for piece in pieces:
        alike[piece.origin, tuple(piece.box.axes)].append(piece)
    return [stacked for group in alike.values() for stacked in _stack_progressions(group)]


def _stack_progressions(group: list[Piece[Origin]]) -> Iterator[Piece[Origin]]:
    """Turn each run of equal pieces whose offsets are in arithmetic progression into one piece."""
    offsets = [piece.box.offsets for piece in group]
    steps = [tuple(map(sub, after, before)) for before, after in pairwise(offsets)]
    start = 0
    while start < len(group):
        first = group[start]
        stacked, count = first.box, 1
        while start + count < len(group) and steps[start + count - 1] == steps[start]:
            box = Box.from_axes(offsets[start], [Axis(count + 1, steps[start]), *first.box.axes])
            if not box.written().is_nested():
                break
            stacked, count = box, count + 1
        ops = reduce(or_, (piece.ops for piece in group[start : start + count]))
        yield Piece(stacked.canonical(), first.origin, ops) if count > 1 else first
        start += count
