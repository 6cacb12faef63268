"""Which nodes of the graph a nest came from."""

from collections.abc import Iterable, Sequence

import attrs


@attrs.frozen
class Provenance:
    """The nodes of `table` whose bits are set. While fusing, all nests share one table, so a union is one operation."""

    table: Sequence[str] = attrs.field(default=(), repr=False)
    bits: int = 0

    @staticmethod
    def of(names: Iterable[str]) -> "Provenance":
        table = tuple(names)
        return Provenance(table, (1 << len(table)) - 1)

    def __or__(self, other: "Provenance") -> "Provenance":
        return Provenance(self.table or other.table, self.bits | other.bits)

    @property
    def names(self) -> tuple[str, ...]:
        """In the order of the table."""
        if self.bits.bit_count() == len(self.table):
            return tuple(self.table)
        names, bits = [], self.bits
        while bits:
            number = bits.bit_length() - 1
            bits ^= 1 << number
            names.append(self.table[number])
        return tuple(reversed(names))
