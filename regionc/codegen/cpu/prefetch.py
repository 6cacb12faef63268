"""Computing a block's addresses before its gathers.

The way from a coordinate to an address is one long chain of dependent operations, and the processor idles while
the loads wait for it. In a loop of their own, the chains of successive tiles overlap.
"""

from collections.abc import Sequence

from regionc.codegen.routines import Operand
from regionc.ir.formula import Formula
from regionc.ir.terms import CheckedIndex, Read
from regionc.ir.types import BOOL

_LONG_CHAIN = 8


def early_terms(formula: Formula[Operand], results: Sequence[int], varies: Sequence[bool]) -> list[int]:
    """The terms that need no gather and that those which do are built on, if a gather waits long for them.

    `varies` says which terms differ from lane to lane.
    """
    waits = _waits_for_gather(formula, varies)
    if _longest_chain(formula, waits) < _LONG_CHAIN:
        return []
    early, late = [], set(results)
    for position, term in reversed(list(enumerate(formula.terms))):
        if position not in late:
            continue
        if waits[position] or term.dtype == BOOL:  # a condition has no form in memory
            late.update(term.args)
        elif varies[position] or isinstance(term, CheckedIndex):
            early.append(position)
    return early[::-1]


def _waits_for_gather(formula: Formula[Operand], varies: Sequence[bool]) -> list[bool]:
    """For each term, whether it is a gather or is built on one."""
    waits: list[bool] = []
    for term in formula.terms:
        is_gather = isinstance(term, Read) and any(varies[arg] for arg in term.args)
        waits.append(is_gather or any(waits[arg] for arg in term.args))
    return waits


def _longest_chain(formula: Formula[Operand], waits: Sequence[bool]) -> int:
    """The most dependent terms that end in a gather which waits for no other."""
    depths: list[int] = []
    longest = 0
    for position, term in enumerate(formula.terms):
        depths.append(1 + max((depths[arg] for arg in term.args), default=0))
        if waits[position] and not any(waits[arg] for arg in term.args):
            longest = max(longest, depths[position])
    return longest
