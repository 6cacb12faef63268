"""Replacing a nest's reads of a virtual tensor by that tensor's own nests."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from regionc.ir.formula import Formula, FormulaBuilder
from regionc.ir.nest import Nest, canonical_nest
from regionc.ir.rejoin import rejoin
from regionc.ir.terms import IndexTerm, Read
from regionc.ir.value import Value, Virtual
from regionc.passes.definition import Definition, copies_whole
from regionc.passes.effort import budget_for
from regionc.regions.box import Affine, Axis, Box
from regionc.regions.cut import Budget

_FLAT = Affine(0, (1,)), Affine(0, ())
"""The destinations of nests that write a tensor in order, in one loop or none."""


class CutAxisError(Exception):
    """The producer changes from one nest to another along an axis that is reduced over or indexed."""


class _Lifted(NamedTuple):
    """A consumer's box with one more axis for each index term of a read, so that the read's address is affine.

    Composition may split those axes. The map in slot `markers[k]` is the value of index term k, and shows which
    axes came from it.
    """

    box: Box
    markers: range
    address_slot: int

    def producer_slot(self, slot: int) -> int:
        """Where `read_through` puts one of the producer's maps."""
        return self.address_slot + slot


class _IndexedAxis(NamedTuple):
    """An axis along which the index term of that `number` steps by `step`."""

    number: int
    step: int
    axis: Axis


def substitute(consumer: Nest[Value], producer: Definition, budget: Budget) -> list[Nest[Value]]:
    """Nests that compute the same as `consumer`, and no longer read the producer."""
    if consumer.formula.is_copy:
        return _through_region(consumer, producer, budget)
    done, pending = [], [consumer]
    while pending:
        nest = pending.pop()
        read = next((read for read in nest.formula.reads if read.buffer is producer.value), None)
        if read is None:
            done.append(nest)
        elif flat := _through_flat(nest, read, producer):
            budget.charge(1)
            pending.append(flat)
        else:
            pending += _inline(nest, read, producer, budget)
    return done


def through(consumer: Definition, producer: Definition) -> Definition:
    """The same value, which no longer reads the producer."""
    budget = budget_for(len(consumer.nests), len(producer.nests))
    parts = []
    for nest in consumer.nests:
        parts += substitute(nest, producer, budget) if producer.value in nest.formula.buffers else [nest]
    return Definition(consumer.value, rejoin(parts), consumer.reason)


def stored_instead(view: Value, producer: Definition, readers: Sequence[Definition]) -> list[Definition]:
    """Store a crop or a permutation of a value in its place. Gives the view's definition, and then the readers'."""
    assert isinstance(view, Virtual)
    (region,) = view.nests
    # The same box the other way round says where the value's elements lie in the view.
    back = region.box.with_affines((region.box.src, region.box.dst)).canonical()
    embedded = Definition(producer.value, [Nest.copying(back, view, view.type.dtype)])
    stored = through(Definition(view, view.nests, producer.reason), producer)
    return [stored, *(through(reader, embedded) for reader in readers)]


def _through_region(region: Nest[Value], producer: Definition, budget: Budget) -> list[Nest[Value]]:
    if copies_whole(region):
        return [writer._replace(ops=writer.ops | region.ops) for writer in producer.nests]
    if producer.alias:
        (reshape,) = producer.nests
        return [Nest(region.box, reshape.formula, region.ops | reshape.ops)]
    (read,) = region.formula.reads
    if flat := _through_flat(region, read, producer):
        budget.charge(1)
        return [flat]
    return list(_inline(region, read, producer, budget))[::-1]


def _through_flat(consumer: Nest[Value], read: Read[Value], producer: Definition) -> Nest[Value] | None:
    """What `_inline` gives if the producer is one loop, such as a row. Nothing is cut, and most of its work is idle."""
    if read.indices or len(producer.nests) != 1:
        return None
    (writer,) = producer.nests
    if writer.dst not in _FLAT:
        return None
    at, strides = consumer.address(read)
    added = []
    for offset, steps in writer.box.affines[1:]:
        step = steps[0] if steps else 0
        added.append(Affine(offset + at * step, tuple([stride * step for stride in strides])))
    ops = consumer.ops | writer.ops
    if consumer.formula.is_copy and writer.formula.is_copy:
        return Nest(Box(consumer.counts, (consumer.dst, added[0])), writer.formula, ops)
    lifted = _Lifted(consumer.box, range(0), len(consumer.box.affines) - 1)
    formula = _spliced(consumer.formula, read, writer.formula, lifted, [])
    return canonical_nest(Box(consumer.counts, (*consumer.box.affines, *added)), formula, ops)


def _inline(consumer: Nest[Value], read: Read[Value], producer: Definition, budget: Budget) -> Iterator[Nest[Value]]:
    """Replace one read."""
    lifted = _lifted(consumer, read)
    for part, writer in producer.writers(lifted.box, lifted.address_slot, budget):
        ops = consumer.ops | writer.ops
        if consumer.formula.is_copy and writer.formula.is_copy:
            src = part.affines[lifted.producer_slot(1)]
            yield Nest(part.with_affines((part.dst, src)), writer.formula, ops)
            continue
        if _unwritten_volume(part) != _unwritten_volume(lifted.box):
            raise CutAxisError
        assert not (consumer.formula.reduces and writer.formula.reduces), "their reduced axes would mix"
        loops, indexed = _sorted_axes(part, lifted.markers)
        if writer.reduced:
            consumers_strides = (0,) * lifted.producer_slot(1)
            reduced = writer.box.axes[writer.reduced_axes.start :]
            loops += [Axis(length, consumers_strides + strides[1:]) for length, strides in reduced]
        formula = _spliced(consumer.formula, read, writer.formula, lifted, indexed)
        yield canonical_nest(Box.from_axes(part.offsets, loops), formula, ops)


def _lifted(nest: Nest[Value], read: Read[Value]) -> _Lifted:
    own, added = len(nest.box.affines), len(read.indices)
    if not added:
        return _Lifted(nest.box.with_affines((*nest.box.affines, nest.address(read))), range(0), own)
    footprint = nest.access(read).footprint(nest.counts)
    affines = [Affine(offset, strides + (0,) * added) for offset, strides in nest.box.affines]
    axes = range(len(footprint.counts))
    markers = [Affine(0, tuple([int(axis == marked) for axis in axes])) for marked in axes[-added:]]
    box = footprint.with_affines((*affines, *markers, *footprint.affines))
    return _Lifted(box, range(own, own + added), own + added)


def _unwritten_volume(box: Box) -> int:
    return prod(count for count, stride in zip(box.counts, box.dst.strides, strict=True) if not stride)


def _sorted_axes(box: Box, markers: range) -> tuple[list[Axis], list[_IndexedAxis]]:
    """The axes that are loops, and those that stand for index terms."""
    loops, indexed = [], []
    for axis in box.axes:
        number = next((k for k, slot in enumerate(markers) if axis.strides[slot]), None)
        if number is None:
            loops.append(axis)
        elif axis.length != 1:
            indexed.append(_IndexedAxis(number, axis.strides[markers[number]], axis))
    return loops, indexed


def _spliced(
    outer: Formula[Value], replaced: Read[Value], inner: Formula[Value], lifted: _Lifted, indexed: list[_IndexedAxis]
) -> Formula[Value]:
    """`outer`, with `inner` in the place of one read."""
    terms: FormulaBuilder[Value] = FormulaBuilder()
    positions: list[int] = []
    for term in outer.terms:
        if term is replaced:
            positions.append(_add_inner(terms, inner, replaced.moved(positions).indices, lifted, indexed))
        else:
            positions.append(terms.add(term.moved(positions)))
    return terms.finish(positions[-1])


def _add_inner(
    terms: FormulaBuilder[Value],
    inner: Formula[Value],
    indices: Sequence[IndexTerm],
    lifted: _Lifted,
    indexed: list[_IndexedAxis],
) -> int:
    """Add the producer's terms, with its reads moved by the `indices` of the read that they replace."""
    moving = {number for number, _, axis in indexed if any(axis.strides[lifted.producer_slot(1) :])}
    # An index that moves no address is still checked, as a term of the first read.
    idle = [IndexTerm(index.source, 1, 1, 0) for number, index in enumerate(indices) if number not in moving]
    positions: list[int] = []
    for term in inner.terms:
        term = term.moved(positions)
        if isinstance(term, Read):
            slot = lifted.producer_slot(term.slot)
            composed = _composed(indices, indexed, slot) if indices else ()
            term = Read(term.dtype, term.buffer, slot, (*term.indices, *idle, *composed))
            idle = []
        positions.append(terms.add(term))
    return positions[-1]


def _composed(indices: Sequence[IndexTerm], indexed: list[_IndexedAxis], slot: int) -> Iterator[IndexTerm]:
    """What the index terms become in the address of that slot: one for each axis, joined where those are contiguous."""
    for number, whole in enumerate(indices):
        parts: list[IndexTerm] = []
        for _, step, axis in sorted(entry for entry in indexed if entry.number == number):
            stride = axis.strides[slot]
            if parts and parts[-1].extent * parts[-1].stride == stride:
                parts[-1] = parts[-1]._replace(extent=parts[-1].extent * axis.length)
            else:
                parts.append(IndexTerm(whole.source, whole.divisor * step, axis.length, stride))
        yield from (part for part in parts if part.stride)
