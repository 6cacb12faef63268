"""Rejoining the nests that composition or concatenation left apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import pairwise
from operator import or_, sub

from regionc.ir.nest import Nest, are_named
from regionc.ir.terms import B
from regionc.regions.box import Axis, Box


def rejoin(nests: Iterable[Nest[B]]) -> list[Nest[B]]:
    """The same writes in as few canonical nests as a greedy search finds, in destination order.

    Nests that continue each other along an axis are joined first. Equal nests that differ by a constant
    step then become one nest with another axis. Nests with named extents stay apart.
    """
    current = sorted([nest.over(nest.box.canonical()) for nest in nests], key=_destination)
    if len(current) > 1 and are_named(current):
        return current
    while len(current) > 1:
        joined = _extend(current)
        if len(joined) == len(current):
            joined = _stack(current)
            if len(joined) == len(current):
                break
        current = sorted(joined, key=_destination)
    return current


def _destination(nest: Nest[B]) -> int:
    return nest.box.affines[0].offset


def _extend(nests: list[Nest[B]]) -> list[Nest[B]]:
    """Join each nest with those that start where one of its axes ends."""
    waiting = {_destination(nest): nest for nest in nests}
    result = []
    for start in list(waiting):
        nest = waiting.pop(start, None)
        if nest is None:
            continue
        while longer := _absorb_neighbour(nest, waiting):
            nest = longer
        result.append(nest)
    done = {_destination(nest): nest for nest in result}
    # A single slab has lost the axis on which it would continue, so it is found from the nest after it.
    for start in list(done):
        if start in done and (longer := _absorb_slab_before(done[start], done)):
            del done[start]
            done[_destination(longer)] = longer
    return list(done.values())


def _absorb_neighbour(nest: Nest[B], waiting: dict[int, Nest[B]]) -> Nest[B] | None:
    start, strides = nest.box.dst
    for axis, (length, stride) in enumerate(zip(nest.box.counts, strides, strict=True)):
        other = waiting.get(start + length * stride) if stride else None
        if other is not None and (longer := _joined(nest, other, axis, before=False)):
            del waiting[_destination(other)]
            return longer
    return None


def _absorb_slab_before(nest: Nest[B], others: dict[int, Nest[B]]) -> Nest[B] | None:
    start, strides = nest.box.dst
    for axis, stride in enumerate(strides):
        other = others.get(start - stride) if stride else None
        if other is not None and (longer := _joined(nest, other, axis, before=True)):
            return longer
    return None


def _joined(nest: Nest[B], other: Nest[B], axis: int, *, before: bool) -> Nest[B] | None:
    """`nest` lengthened along `axis` to take in `other`, if `other` is exactly such a continuation."""
    length = nest.box.counts[axis]
    extra, ragged = divmod(other.box.volume * length, nest.box.volume)
    if ragged or other.formula != nest.formula:
        return None
    if nest.box.narrow(axis, -extra if before else length, extra).canonical() != other.box:
        return None
    box = nest.box.narrow(axis, -extra if before else 0, length + extra)
    if not box.written().is_nested():
        return None
    return nest._replace(box=box.canonical(), ops=nest.ops | other.ops)


def _stack(nests: list[Nest[B]]) -> list[Nest[B]]:
    if len({nest.box.counts for nest in nests}) == len(nests):
        return nests
    alike = defaultdict(list)
    for nest in nests:
        alike[nest.formula, nest.box.counts, *(affine.strides for affine in nest.box.affines)].append(nest)
    return [stacked for group in alike.values() for stacked in _stack_progressions(group)]


def _stack_progressions(group: list[Nest[B]]) -> Iterator[Nest[B]]:
    """Turn each run of equal nests whose offsets are in arithmetic progression into one nest."""
    offsets = [nest.box.offsets for nest in group]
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
        if count > 1:
            ops = reduce(or_, (nest.ops for nest in group[start : start + count]))
            yield first._replace(box=stacked.canonical(), ops=ops)
        else:
            yield first
        start += count
