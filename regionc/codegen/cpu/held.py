"""What waits in scratch between the loop that computes a block's addresses and the loop that gathers from them."""

from collections.abc import Sequence
from itertools import accumulate

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Var
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import Points, Values
from regionc.codegen.form.reads import Reader

_PREFETCH_LAG = 2
"""In tiles. Addresses that have only just been stored are slow to load."""


class Held:
    """The values of some terms, and the addresses that follow from them.

    Each of up to `tiles` has a record of them. Both loops must visit the tiles in the same order.
    """

    def __init__(self, b: Builder, reader: Reader, tiles: int) -> None:
        self._b, self._reader, self._tiles = b, reader, tiles
        self._visited = b.variable(b.index(0))

    def store(self, values: Values, points: Points) -> None:
        """Fill the next record, and ask for the lines at the addresses of an earlier one."""
        b, place = self._b, self._next()
        self._values, self._addresses = values, self._addresses_from(values, points)
        terms = (_narrow(number.var) for numbers in values.values() for number in numbers)
        self._records = _Records(b, [*self._addresses, *terms], self._tiles)
        self._records.store(place)
        earlier = b.arithmetic("maximum", b.arithmetic("subtract", place, _PREFETCH_LAG), 0)
        for var in self._addresses:
            self._reader.lanes.remember(var, self._records.home(var, earlier))
        self._reader.prefetch(values, points)

    def rewind(self) -> None:
        """To be called between the loops."""
        self._b.fence(self._records.pointer)
        self._visited = self._b.variable(self._b.index(0))

    def fetch(self, points: Points) -> Values:
        """The values in the next record. The reader learns where its addresses are."""
        b, place = self._b, self._next()

        def loaded(var: Var) -> Number:
            narrow = _narrow(var)
            return Number(b, b.load(self._records.home(narrow, place), narrow.dtype, narrow.lanes)).to(var.dtype)

        known = {position: [loaded(number.var) for number in numbers] for position, numbers in self._values.items()}
        for address, stored in zip(self._addresses_from(known, points), self._addresses, strict=True):
            self._reader.lanes.remember(address, self._records.home(stored, place))
        return known

    def _next(self) -> Var:
        place = self._b.current(self._visited)
        self._b.assign(self._visited, self._b.arithmetic("add", place, 1))
        return place

    def _addresses_from(self, values: Values, points: Points) -> list[Var]:
        return [address for _, gathers in self._reader.known_gathers(values, points) for address in gathers]


class _Records:
    """Scratch for `count` sets of some values. Within a set the largest come first, so that all are aligned."""

    def __init__(self, b: Builder, values: Sequence[Var], count: int) -> None:
        self._b = b
        ordered = sorted(dict.fromkeys(values), key=_nbytes, reverse=True)
        *starts, end = accumulate(map(_nbytes, ordered), initial=0)
        self._starts = dict(zip(ordered, starts, strict=True))
        self._nbytes = end + -end % _nbytes(ordered[0])
        self.pointer = b.scratch(count * self._nbytes)

    def home(self, var: Var, place: Var) -> Address:
        size = var.dtype.itemsize
        return Address(self.pointer, self._b.linear([(place, self._nbytes // size)]), self._starts[var] // size)

    def store(self, place: Var) -> None:
        for var in self._starts:
            self._b.store(self.home(var, place), var)
        self._b.fence(self.pointer)


def _narrow(var: Var) -> Var:
    """An index as it was before it was widened."""
    is_widened = var.op == "convert" and var.dtype == INDEX and var.args[0].dtype.kind in "iu"
    return var.args[0] if is_widened else var


def _nbytes(var: Var) -> int:
    return var.lanes * var.dtype.itemsize
