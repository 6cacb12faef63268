"""Reads at places that no plan can know, such as a warp's, and how many of them to expect."""

from collections.abc import Iterable

from regionc.ir.nest import Nest
from regionc.ir.terms import IndexTerm, Read
from regionc.ir.value import Literal, Value
from regionc.regions.extent import Sizes, axes_in, evaluated

LIKELY_SIZE = 8
"""It is small, as gathering from a computed tensor loses a fixed factor at worst, and storing it may lose any."""


def is_gathered(nest: Nest[Value], read: Read[Value]) -> bool:
    """Whether it gathers by indices that are data."""
    return nest.gathers(read) and not all(_is_from_a_table(nest, index) for index in read.indices)


def has_gathers(nests: Iterable[Nest[Value]]) -> bool:
    return any(is_gathered(nest, read) for nest in nests for read in nest.formula.reads)


def _is_from_a_table(nest: Nest[Value], index: IndexTerm) -> bool:
    source = nest.formula.terms[nest.formula.checked_index(index).arg]
    return isinstance(source, Read) and isinstance(source.buffer, Literal) and not source.indices


def likely(extent: int, sizes: Sizes) -> int:
    """At the sizes that have been seen, and a guess for the other named axes."""
    return evaluated(extent, {name: sizes.get(name, LIKELY_SIZE) for name in axes_in([extent])})
