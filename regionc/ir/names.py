"""Unique, predictable names."""

from collections import Counter
from collections.abc import Iterable


class Names:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._reserved: frozenset[str] = frozenset()
        self._counts: Counter[str] = Counter()

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def copy(self) -> "Names":
        other = Names(self._taken)
        other._counts = self._counts.copy()
        other._reserved = self._reserved
        return other

    def reserve(self, names: Iterable[str]) -> None:
        """Keep these for whoever asks for them. No other name is numbered into one."""
        self._reserved = self._reserved.union(names)

    def fresh(self, wanted: str) -> str:
        """`wanted` if it is free, else `wanted` with a number."""
        if wanted in self._taken:
            return self.numbered(wanted)
        self._taken.add(wanted)
        return wanted

    def numbered(self, stem: str) -> str:
        """The first free one of `stem_0`, `stem_1` and so on."""
        while (name := f"{stem}_{self._counts[stem]}") in self._taken or name in self._reserved:
            self._counts[stem] += 1
        self._taken.add(name)
        return name
