"""Replacing a piece's reads of a virtual tensor by that tensor's own pieces."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod

import numpy as np

from regionc.ir.formula import INT64, Digit, Formula, Read, Term, Terms, with_args
from regionc.ir.rejoin import Piece
from regionc.ir.value import Argument, Source, Value, formula_of, tidy
from regionc.regions.box import Affine, Axis, Box
from regionc.regions.compose import WriterIndex, read_through
from regionc.regions.cut import Budget


class CutAxisError(Exception):
    """The producer changes from one piece to another along an axis that is reduced over or indexed."""


class Definition:
    """A virtual tensor's pieces."""

    def __init__(self, value: Value, pieces: Sequence[Piece[Source]]) -> None:
        self.value = value
        self.pieces = pieces
        self.alias = _reshaped_origin(value, pieces)
        """The tensor that holds the same elements in the same order, if there is one."""
        self.reason = ""
        """Why it is stored, if a fusion was declined."""

    @cached_property
    def _index(self) -> WriterIndex:
        return WriterIndex([piece.box.written() for piece in self.pieces])

    def writers(self, box: Box, read: int, budget: Budget) -> Iterator[tuple[Box, Piece[Source]]]:
        """The parts of `box`, as `read_through` gives them, each with the piece that it reads."""
        found = 0
        for position in self._index.candidates(box, read):
            writer = self.pieces[position]
            for part in read_through(box, read, writer.box.written(), budget):
                found += part.volume
                yield part, writer
            if found == box.volume:
                return
        raise AssertionError("a producer's pieces cover it exactly once")


def substitute(piece: Piece[Source], producer: Definition, budget: Budget) -> list[Piece[Source]]:
    """Pieces that compute the same as `piece`, and no longer read the producer."""
    box, source, ops = piece
    if source is producer.value:
        if _is_identity(box) and box.volume == source.type.size:
            return [writer._replace(ops=writer.ops | ops) for writer in producer.pieces]
        if producer.alias:
            return [Piece(box, producer.alias, ops | producer.pieces[0].ops)]
    done, pending = [], [piece]
    while pending:
        piece = pending.pop()
        terms = formula_of(piece.origin).terms
        reads = [k for k, term in enumerate(terms) if term.op == "read" and term.attr.origin is producer.value]
        if reads:
            pending += _inline(piece, reads[0], producer, budget)
        else:
            done.append(piece)
    return done


def widened(piece: Piece[Source], value: Value) -> Piece[Source]:
    """The same piece, with each index into a part of one of `value`'s axes made an index into the whole axis.

    A crop may start or end in the middle of the producer's pattern, which the whole axis does not.
    """
    axes = {stride: extent for stride, extent in zip(value.strides, value.shape, strict=True) if extent > 1}
    forms, terms = list(piece.box.affines), Terms()
    moved: list[int] = []
    for term in formula_of(piece.origin).terms:
        term = with_args(term, moved)
        if term.op == "read" and term.attr.origin is value:
            form, args, digits = forms[term.attr.form], list(term.args), list(term.attr.digits)
            for k, (divisor, extent, stride) in enumerate(digits):
                bound, whole = terms.terms[args[k]].attr, axes.get(abs(stride), 0)
                start = form.offset // abs(stride) % whole if whole else -1
                last = start + (extent - 1) * (1 if stride > 0 else -1)
                if divisor == 1 and extent == bound.extent and min(start, last) >= 0 and max(start, last) < whole:
                    shift = terms.add(Term("constant", INT64, (), np.int64(start).tobytes()))
                    place = terms.add(Term("add" if stride > 0 else "subtract", INT64, (shift, args[k])))
                    args[k] = terms.add(Term("index", INT64, (place,), bound._replace(extent=whole)))
                    form, digits[k] = form.shifted(-start * abs(stride)), Digit(1, whole, abs(stride))
            # The wider read is composed over all its digits' values, so all of them must be addresses.
            low, high = Affine(0, tuple(d.stride for d in digits)).bounds([d.extent for d in digits])
            first, last = form.bounds(piece.box.counts)
            if first + low >= 0 and last + high < value.type.size:
                forms.append(form)
                term = Term("read", term.dtype, tuple(args), Read(value, len(forms) - 1, tuple(digits)))
        moved.append(terms.add(term))
    return tidy(piece.box.with_affines(forms), terms.formula(moved[-1]), piece.ops)


def _inline(piece: Piece[Source], position: int, producer: Definition, budget: Budget) -> Iterator[Piece[Source]]:
    """Replace one read. Each of its digits is composed as one more axis, which a marker form keeps track of."""
    formula = formula_of(piece.origin)
    read = formula.terms[position].attr
    own, digits = len(piece.box.affines), len(read.digits)
    still = (0,) * digits
    forms = [Affine(offset, strides + still) for offset, strides in piece.box.affines]
    markers = [
        Affine(0, (0,) * len(piece.box.counts) + tuple(int(j == k) for j in range(digits))) for k in range(digits)
    ]
    offset, strides = piece.box.affines[read.form]
    address = Affine(offset, strides + tuple([digit.stride for digit in read.digits]))
    box = Box(piece.box.counts + tuple([digit.extent for digit in read.digits]), (*forms, *markers, address))
    first = own + digits + 1  # where the writer's forms begin

    for part, writer in producer.writers(box, first - 1, budget):
        if not isinstance(piece.origin, Formula) and not isinstance(writer.origin, Formula):
            yield Piece(part.with_affines((part.affines[0], part.affines[-1])), writer.origin, piece.ops | writer.ops)
            continue
        if _unwritten_volume(part) != _unwritten_volume(box):
            raise CutAxisError
        assert not (formula.reduces and formula_of(writer.origin).reduces), "their reduced axes would mix"
        loops, indexed = [], []
        for axis in part.axes:
            marked = [k for k in range(digits) if axis.strides[own + k]]
            if not marked:
                loops.append(axis)
            elif axis.length > 1:
                indexed.append((marked[0], axis.strides[own + marked[0]], axis))
        loops += [Axis(n, (*[0] * first, *strides[1:])) for n, strides in writer.box.axes if not strides[0]]
        spliced = _splice(formula, position, formula_of(writer.origin), first, indexed)
        yield tidy(Box.from_axes(part.offsets, loops), spliced, piece.ops | writer.ops)


def _unwritten_volume(box: Box) -> int:
    return prod(count for count, stride in zip(box.counts, box.affines[0].strides, strict=True) if not stride)


def _splice(
    outer: Formula[Value], position: int, inner: Formula[Value], first: int, indexed: list[tuple[int, int, Axis]]
) -> Formula[Value]:
    """`outer` with `inner` for one read. `indexed` has, for each axis that a digit became, its digit and place."""
    terms = Terms()
    moved: list[int] = []
    for number, term in enumerate(outer.terms):
        term = with_args(term, moved)
        if number != position:
            moved.append(terms.add(term))
            continue
        placed: list[int] = []
        # An index that moves no address is still checked, as a digit of the first read.
        moving = {k for k, _, axis in indexed if any(axis.strides[first:])}
        idle = [(index, Digit(1, 1, 0)) for k, index in enumerate(term.args) if k not in moving]
        for part in inner.terms:
            part = with_args(part, placed)
            if part.op == "read":
                part, idle = _indexed_read(part, term, first, indexed, idle), []
            placed.append(terms.add(part))
        moved.append(placed[-1])
    return terms.formula(moved[-1])


def _indexed_read(
    inner: Term, replaced: Term, first: int, indexed: list[tuple[int, int, Axis]], idle: list[tuple[int, Digit]]
) -> Term:
    """One of the producer's reads, moved by the digits of the read that it replaces."""
    form = first + inner.attr.form - 1
    pairs = [*zip(inner.args, inner.attr.digits, strict=True), *idle]
    for k, (index, whole) in enumerate(zip(replaced.args, replaced.attr.digits, strict=True)):
        digits: list[Digit] = []
        for _, place, axis in sorted(entry for entry in indexed if entry[0] == k):
            digit = Digit(whole.divisor * place, axis.length, axis.strides[form])
            if digits and digits[-1].extent * digits[-1].stride == digit.stride:
                lower = digits.pop()
                digit = lower._replace(extent=lower.extent * digit.extent)
            digits.append(digit)
        pairs += [(index, digit) for digit in digits if digit.stride]
    read = Read(inner.attr.origin, form, tuple(digit for _, digit in pairs))
    return Term("read", inner.dtype, tuple(index for index, _ in pairs), read)


def _is_identity(box: Box) -> bool:
    return box.affines in ((Affine(0, (1,)),) * 2, (Affine(0, ()),) * 2)


def _reshaped_origin(value: Value, pieces: Sequence[Piece[Source]]) -> Value | None:
    if len(pieces) != 1 or not _is_identity(pieces[0].box):
        return None
    origin = pieces[0].origin
    if isinstance(origin, Formula) or (isinstance(origin, Argument) and origin.layout is not None):
        return None
    return origin if origin.type.size == value.type.size else None
