"""The values that a formula's terms can take, as far as that shows an index to be in range."""

from collections.abc import Callable, Sequence
from itertools import product
from math import inf, isnan, trunc
from operator import add, mul, sub
from typing import NamedTuple

import numpy as np

from regionc.codegen.routines import Operand
from regionc.ir.terms import CheckedIndex, Scalar, Term
from regionc.ir.types import DType

_ON_INTEGERS: dict[str, Callable[[float, float], float]] = {
    "add": add,
    "subtract": sub,
    "multiply": mul,
    "minimum": min,
    "maximum": max,
}
"""Each takes its extremes where its operands do."""


class Range(NamedTuple):
    """Both ends are included. Only the range that has no finite end has NaN too."""

    low: float
    high: float

    def lies_in(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high


def range_of(term: Term[Operand], terms: Sequence[Term[Operand]], ranges: Sequence[Range]) -> Range:
    """`ranges` are those of the earlier `terms`. Whatever may wrap around may be anything."""
    whole = _all_of(term.dtype)
    found = _exactly(term, terms, ranges) if term.dtype.kind in "iuf" and term.dtype.itemsize <= 8 else None
    return found if found is not None and found.lies_in(whole) else whole


def _all_of(dtype: DType) -> Range:
    return Range(np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else Range(-inf, inf)


def _exactly(term: Term[Operand], terms: Sequence[Term[Operand]], ranges: Sequence[Range]) -> Range | None:
    operands = [ranges[arg] for arg in term.args]
    if isinstance(term, Scalar):
        value = np.frombuffer(term.bits, term.dtype).item()
        return None if isnan(value) else Range(value, value)
    if isinstance(term, CheckedIndex):
        return Range(0, max(0, term.extent - 1))
    if term.op == "where":
        condition, chosen, _ = term.args
        first, second = _given(terms[condition], chosen, ranges), operands[2]
        return Range(min(first.low, second.low), max(first.high, second.high))
    if term.dtype.kind == "f":
        return None
    if term.op == "cast" and operands[0].lies_in(_all_of(term.dtype)):
        return Range(trunc(operands[0].low), trunc(operands[0].high))
    if term.op in _ON_INTEGERS:
        ends = [_ON_INTEGERS[term.op](*pair) for pair in product(*(operand[:2] for operand in operands))]
        return Range(min(ends), max(ends))
    return None


def _given(condition: Term[Operand], position: int, ranges: Sequence[Range]) -> Range:
    """That of the term at `position`, where a condition holds. No order holds for NaN."""
    own = ranges[position]
    if condition.op not in ("greater_equal", "greater", "less_equal", "less") or condition.args[0] != position:
        return own
    other = ranges[condition.args[1]]
    # If it never holds, any range will do.
    if condition.op.startswith("greater"):
        return Range(min(max(own.low, other.low), own.high), own.high)
    return Range(own.low, max(min(own.high, other.high), own.low))
