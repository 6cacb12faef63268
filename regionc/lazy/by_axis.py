"""Nests whose addresses are taken apart into an index along each axis. Those of a window follow by subtraction."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

import attrs
import numpy as np

from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.terms import CheckedIndex, IndexTerm, Read, index_bounds
from regionc.ir.types import INT64, Array, Shape
from regionc.ir.value import Literal, Value
from regionc.regions.box import Affine, Box, dense_strides
from regionc.regions.cut import Budget, OverBudgetError, divide

_BOXES_A_DIVISION = 16
_SHORT_LOOP = 8
_LEAP = 16
"""A loop leaps if one turn moves so many times as far as all other loops do."""
_MANY_PARTS = 64
"""A nest that has been cut into so many is cut no further."""


@attrs.frozen(eq=False)
class Table:
    """The values of an index term that comes from a constant, and the address at which a nest finds each."""

    values: Array
    address: Affine


class DataTerm(NamedTuple):
    """A read's index term of that `number` adds `stride` times a value below `extent` to an index."""

    number: int
    extent: int
    stride: int
    table: Table | None


class Index(NamedTuple):
    """A position within some neighbouring axes, taken as one. It is a single axis unless a read runs across rows."""

    axes: range
    affine: Affine
    terms: tuple[DataTerm, ...] = ()


class AxisNest(NamedTuple):
    """`reads` has the indices of each read of the formula, whose slot is its position there."""

    counts: Shape
    write: tuple[Affine, ...]
    reads: tuple[tuple[Index, ...], ...]
    formula: Formula[int]

    @property
    def volume(self) -> int:
        return prod(self.counts)


class _Part(NamedTuple):
    """Some points of a nest. For each access so far, `slots` has the maps of `box` that are its indices."""

    box: Box
    slots: tuple[dict[range, int], ...] = ()


def by_axis(
    nest: Nest[Value], shape: Shape, shape_of: Callable[[Value], Shape], number_of: Callable[[Value], int]
) -> list[AxisNest] | None:
    """Nests that do the same in a tensor of that shape. There are none if its writes run across that shape's rows."""
    parts = list(_divided(_Part(nest.box), 0, shape, (), may_cut=True))
    parts = [each for part in parts for each in _untangled(part)]
    for read in nest.formula.reads:
        may_cut = len(parts) < _MANY_PARTS
        split = (_divided(part, read.slot, shape_of(read.buffer), read.indices, may_cut=may_cut) for part in parts)
        parts = [part for each in split for part in each]
    if len(parts) < _MANY_PARTS:
        parts = [each for part in parts for each in _without_leaps(part)]
    if any(len(part.slots[0]) < len(shape) or _tangled(part) for part in parts):
        return None
    positions = {read: k for k, read in enumerate(nest.formula.reads)}
    formula = nest.formula.with_reads(lambda r: Read(r.dtype, number_of(r.buffer), positions[r], r.indices))
    return [_assembled(part, nest.formula, shape_of, formula) for part in parts]


def _divided(part: _Part, slot: int, shape: Shape, terms: Sequence[IndexTerm], *, may_cut: bool) -> Iterator[_Part]:
    """With one more access. An axis that its address cannot be divided by is taken together with the one before."""

    def outwards(box: Box, axis: int, stop: int, found: dict[range, int]) -> Iterator[_Part]:
        last = len(box.affines) - 1
        if axis <= 0:
            yield _Part(box, (*part.slots, {range(stop): last} | found if shape else {}))
            return
        unit, divisor = prod(shape[stop:]), prod(shape[axis:stop])
        within = [term._replace(stride=term.stride // unit) for term in terms if _lies_in(term, shape, axis, stop)]
        boxes = _division(box, divisor, within)
        if not boxes or (boxes[1:] and not may_cut):
            yield from outwards(box, axis - 1, stop, found)
            return
        for each in boxes:
            yield from outwards(each, axis - 1, axis, {range(axis, stop): last} | found)

    box = part.box.with_affines((*part.box.affines, part.box.affines[slot]))
    return outwards(box, len(shape) - 1, len(shape), {})


def _lies_in(term: IndexTerm, shape: Shape, axis: int, stop: int) -> bool:
    """Whether it moves the index of those axes, and none further in."""
    return term.stride % prod(shape[stop:]) == 0 and (axis == 0 or term.stride % prod(shape[axis:]) != 0)


def _division(box: Box, divisor: int, terms: Sequence[IndexTerm]) -> list[Box]:
    """As `divide`, or nothing if that would cut a reduction, or if the terms could carry into the quotient."""
    try:
        boxes = divide(box, divisor, Budget(_BOXES_A_DIVISION))
    except OverBudgetError:
        return []
    least, most = index_bounds(terms)
    for each in boxes:
        low, high = each.bounds(-2)
        if low + least < 0 or high + most >= divisor or _reduced_volume(each) != _reduced_volume(box):
            return []
    return boxes


def _reduced_volume(box: Box) -> int:
    return box.volume // box.written().volume


def _untangled(part: _Part) -> Iterator[_Part]:
    """Fusion joins like borders in a short loop that moves along several axes. Its turns are taken apart again."""
    box = part.box
    loops = [k for index in _tangled(part) for k, stride in enumerate(index.strides) if stride and box.counts[k] > 1]
    loop = min(loops, key=lambda k: box.counts[k], default=None)
    if loop is None or box.counts[loop] > _SHORT_LOOP:
        yield part
        return
    for turn in range(box.counts[loop]):
        yield from _untangled(part._replace(box=box.narrow(loop, turn, 1)))


def _without_leaps(part: _Part) -> Iterator[_Part]:
    """A loop of two turns may read both ends of an axis, as after a roll. One box would hold all that lies between."""
    box = part.box
    for index in (box.affines[slot] for read in part.slots[1:] for slot in read.values()):
        low, high = index.bounds(box.counts)
        for loop, (count, stride) in enumerate(zip(box.counts, map(abs, index.strides), strict=True)):
            if count == 2 and box.affines[0].strides[loop] and stride > _LEAP * (high - low - stride + 1):
                for turn in range(count):
                    yield from _without_leaps(part._replace(box=box.narrow(loop, turn, 1)))
                return
    yield part


def _tangled(part: _Part) -> list[Affine]:
    """The written indices that two points share, or whose loops interleave."""
    indices = (part.box.affines[slot] for slot in part.slots[0].values())
    return [index for index in indices if not part.box.with_affines([index]).written().is_nested()]


def _assembled(
    part: _Part, given: Formula[Value], shape_of: Callable[[Value], Shape], formula: Formula[int]
) -> AxisNest:
    box = part.box.squeezed()
    write, *reads = part.slots

    def index(read: Read[Value], axes: range, slot: int) -> Index:
        shape = shape_of(read.buffer)
        terms = (
            DataTerm(number, term.extent, term.stride // prod(shape[axes.stop :]), _table(term, given, box))
            for number, term in enumerate(read.indices)
            if _lies_in(term, shape, axes.start, axes.stop)
        )
        return Index(axes, box.affines[slot], tuple(terms))

    pairs = zip(given.reads, reads, strict=True)
    indices = tuple(tuple(index(read, axes, slot) for axes, slot in slots.items()) for read, slots in pairs)
    return AxisNest(box.counts, tuple(box.affines[slot] for slot in write.values()), indices, formula)


def _table(term: IndexTerm, formula: Formula[Value], box: Box) -> Table | None:
    """There is none for indices that are computed, or out of range: a run checks those."""
    checked: CheckedIndex = formula.checked_index(term)
    source = formula.terms[checked.arg]
    is_widened = source.op == "cast" and np.can_cast(formula.terms[source.args[0]].dtype, source.dtype)
    read = formula.terms[source.args[0]] if is_widened else source
    if not (isinstance(read, Read) and isinstance(read.buffer, Literal)) or read.indices:
        return None
    entries = read.buffer.data.reshape(-1)
    if entries.min() < (-checked.extent if checked.wraps else 0) or entries.max() >= checked.extent:
        return None
    return Table(entries.astype(INT64) % checked.extent // term.divisor % term.extent, box.affines[read.slot])


def refined(shape: Shape, other: Shape) -> Shape:
    """`shape` without its axes of extent 1, and split where `other` is, if the two fit together. Neither is empty."""

    def breaks(extents: Shape) -> set[int]:
        return {prod(extents[axis:]) for axis in range(len(extents) + 1)}

    joint = sorted(breaks(shape) | breaks(other))
    if any(outer % inner for inner, outer in pairwise(joint)):
        joint = sorted(breaks(shape))
    return tuple(outer // inner for inner, outer in pairwise(joint))[::-1]


def followed(shape: Shape, nest: Nest[Value], address: Affine) -> Shape:
    """The axes that a nest's result has if it keeps those of a tensor which it reads once, at that address."""
    rows = dense_strides(shape)
    breaks = {1, prod(shape)}
    for count, read, written in zip(nest.box.counts, map(abs, address.strides), nest.dst.strides, strict=True):
        turns = (row // read for row in rows if read and row % read == 0)
        breaks.update(abs(written) * n for n in turns if count % n == 0 and count > 1)
    return tuple(outer // inner for inner, outer in pairwise(sorted(breaks)))[::-1]


def factors_of(shape: Shape, other: Shape) -> list[Shape]:
    """What each axis is split into, in the `refined` shape."""
    rest, factors = list(refined(shape, other)), []
    for n in shape:
        taken = next(k for k in range(len(rest) + 1) if prod(rest[:k]) == n)
        factors.append(tuple(rest[:taken]))
        del rest[:taken]
    return factors
