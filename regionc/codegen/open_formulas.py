"""Formulas without the numbers that change with a program's sizes."""

import sys
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from regionc.codegen.form.settings import open_number
from regionc.codegen.interning import first_equal
from regionc.codegen.routines import Operand
from regionc.ir.formula import Formula
from regionc.ir.target import Target
from regionc.ir.terms import CheckedIndex, IndexTerm, Read, Scalar, Term

SHORT = 8
"""A count or a stride up to this may be one of channels, and is fixed wherever a register tile gains from that."""
_NARROW_REACH = 1 << 30
"""Below it, a gather has addresses of 32 bits."""
_WORD_BYTES = 4
_ON_INTEGERS = "floor_divide", "remainder", "fmod", "left_shift", "right_shift"
_ON_FLOATS = "minimum", "maximum"
"""The operations whose code depends on knowing their last operand, and on knowing either."""


class Scalars(NamedTuple):
    """The positions of the terms whose bits are the settings from `first` on."""

    positions: tuple[int, ...] = ()
    first: int = 0


class OpenFormula(NamedTuple):
    formula: Formula[Operand]
    scalars: Scalars


def open_formula(
    formula: Formula[Operand], settings: list[int], least_prefetched: float, target: Target
) -> OpenFormula:
    """What it loses is appended to `settings`. `least_prefetched` is in bytes, for a buffer that is not gathered."""
    opened, lost = _opened(formula, len(settings), least_prefetched, target)
    settings += lost
    return opened


@lru_cache(maxsize=1024)
def _opened(
    formula: Formula[Operand], first: int, least_prefetched: float, target: Target
) -> tuple[OpenFormula, list[int]]:
    settings: list[int] = []

    def opened(number: int) -> int:
        settings.append(number)
        return open_number(first + len(settings) - 1)

    @cache  # reads that share an index term, or a buffer, still do so
    def index_term(index: IndexTerm) -> IndexTerm:
        is_whole = index.divisor == 1 and index.extent >= formula.checked_index(index).extent
        checked = terms[index.source]
        assert isinstance(checked, CheckedIndex)
        stride = opened(index.stride) if abs(index.stride) > SHORT else index.stride
        return IndexTerm(index.source, index.divisor, checked.extent if is_whole else index.extent, stride)

    @cache
    def gathered(buffer: Operand) -> Operand:
        pointer, nbytes, *_ = buffer
        if nbytes < _WORD_BYTES:
            return Operand(pointer, nbytes)
        typical = 2 * target.prefetch_from if nbytes >= target.prefetch_from else _WORD_BYTES
        return Operand(pointer, _NARROW_REACH if nbytes >= _NARROW_REACH else typical, None, opened(nbytes))

    def operand(read: Read[Operand]) -> Operand:
        if read.indices:
            return gathered(read.buffer)
        typical = 2 * target.prefetch_from if read.buffer.nbytes >= least_prefetched else _WORD_BYTES
        return Operand(read.buffer.pointer, typical, 0 if _is_known_to_fit(formula, read) else None)

    scalars = Scalars(_open_scalars(formula), first)
    terms: list[Term[Operand]] = list(formula.terms)
    for position in scalars.positions:
        scalar = terms[position]
        assert isinstance(scalar, Scalar)
        settings.append(int.from_bytes(scalar.bits, sys.byteorder, signed=True))
        terms[position] = Scalar(scalar.dtype, b"")
    for position, term in enumerate(terms):
        if isinstance(term, CheckedIndex) and term.extent < _NARROW_REACH:
            terms[position] = term._replace(extent=opened(term.extent))
        elif isinstance(term, Read):
            terms[position] = Read(term.dtype, operand(term), term.slot, tuple(map(index_term, term.indices)))
    return OpenFormula(first_equal(Formula(tuple(terms))), scalars), settings


def _is_known_to_fit(formula: Formula[Operand], read: Read[Operand]) -> bool:
    """Whether it is of a constant table of indices, none of which is out of range."""
    highest = read.buffer.highest
    if highest is None:
        return False
    checks = (term for term in formula.terms if isinstance(term, CheckedIndex) and formula.terms[term.arg] == read)
    return all(highest < check.extent for check in checks)


def _open_scalars(formula: Formula[Operand]) -> tuple[int, ...]:
    """Any of them may be a size, as in a mean."""
    terms = formula.terms
    known: set[int] = set()
    scalars = [k for k, term in enumerate(terms) if isinstance(term, Scalar) and _is_number(term)]
    for term in terms if scalars else ():
        if term.dtype.kind == "f":
            known.update(term.args if term.op in _ON_FLOATS else ())
        elif term.op in _ON_INTEGERS:
            known.add(term.args[-1])
    return tuple([position for position in scalars if position not in known])


def _is_number(scalar: Scalar) -> bool:
    """An epilogue's sum has no bits."""
    return bool(scalar.bits) and (scalar.dtype.kind in "iu" or scalar.dtype in (np.float32, np.float64))
