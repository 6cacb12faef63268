"""Computing a block's addresses ahead of its gathers.

The way from a coordinate to an address is one long chain of dependent operations, and the processor idles while
the loads wait for it. In a loop of their own, the chains of successive tiles overlap.
"""

from collections.abc import Mapping, Sequence

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Var
from regionc.codegen.form.numbers import Number
from regionc.codegen.routines import Operand
from regionc.ir.formula import Formula
from regionc.ir.types import BOOL

_LONG_CHAIN = 8


def terms_ahead(formula: Formula[Operand], varies: Sequence[bool]) -> list[int]:
    """The terms that need no gather and that those which do are built on, if a gather waits long for them.

    `varies` says which terms differ from lane to lane.
    """
    terms = formula.terms
    waits: list[bool] = []
    depths: list[int] = []
    longest = 0
    for term in terms:
        depths.append(1 + max((depths[arg] for arg in term.args), default=0))
        is_gather = term.op == "read" and any(varies[arg] for arg in term.args)
        is_later = any(waits[arg] for arg in term.args)
        waits.append(is_gather or is_later)
        longest = max(longest, depths[-1] * (is_gather and not is_later))
    if longest < _LONG_CHAIN:
        return []
    ahead, late = set(), {len(terms) - 1}
    for position in reversed(range(len(terms))):
        if position in late and (waits[position] or terms[position].dtype == BOOL):  # a condition has no form in memory
            late.update(terms[position].args)
        elif position in late and varies[position]:
            ahead.add(position)
    return sorted(ahead)


class Held:
    """Values of terms, stored in scratch for the tile that has the number `place`, of `tiles`."""

    def __init__(self, b: Builder, values: Mapping[int, list[Number]], place: Var, tiles: int) -> None:
        self._b = b
        self._values = values
        self._homes: dict[Var, tuple[int, Var]] = {}
        for var in dict.fromkeys(number.var for numbers in values.values() for number in numbers):
            narrow = (
                var.args[0] if var.op == "convert" and var.dtype == INDEX and var.args[0].dtype.kind in "iu" else var
            )
            self._homes[var] = b.scratch(tiles * narrow.lanes * narrow.dtype.itemsize), narrow
            b.store(Address(self._homes[var][0], b.linear([(place, var.lanes)])), narrow)

    def publish(self) -> None:
        """To be called after the loop that stored them."""
        for pointer, _ in self._homes.values():
            self._b.fence(pointer)

    def fetch(self, place: Var) -> dict[int, list[Number]]:
        b, loaded = self._b, {}
        for var, (pointer, narrow) in self._homes.items():
            at = Address(pointer, b.linear([(place, var.lanes)]))
            loaded[var] = Number(b, b.load(at, narrow.dtype, var.lanes)).to(var.dtype)
        return {position: [loaded[number.var] for number in numbers] for position, numbers in self._values.items()}
