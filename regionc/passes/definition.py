"""The nests of a virtual tensor, and finding those that write what another nest reads."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from regionc.ir.nest import Nest
from regionc.ir.value import Argument, Value
from regionc.regions.box import Affine, Box
from regionc.regions.compose import WriterIndex, read_through
from regionc.regions.compose_named import NamedComposer, UndecidedError
from regionc.regions.cut import Budget

_IDENTITIES = (Affine(0, (1,)),) * 2, (Affine(0, ()),) * 2
"""The destination and the source of a canonical copy that moves nothing."""


class Definition:
    def __init__(self, value: Value, nests: Sequence[Nest[Value]], reason: str = "") -> None:
        self.value = value
        self.nests = nests
        self.alias = _reshaped(value, nests)
        """The tensor that holds the same elements in the same order, if there is one."""
        self.reason = reason
        """Why it is stored, if a fusion was declined."""

    @cached_property
    def _index(self) -> WriterIndex:
        return WriterIndex([nest.written for nest in self.nests])

    @cached_property
    def _writes_by_name(self) -> bool:
        return any(nest.written.is_named_in(0) for nest in self.nests)

    def writers(self, box: Box, slot: int, budget: Budget) -> Iterator[tuple[Box, Nest[Value]]]:
        """The parts of `box`, as `read_through` gives them, each with the nest that writes what it reads."""
        if self._writes_by_name or box.is_named_in(slot):
            yield from self._named_writers(box, slot, budget)
            return
        found = 0
        for position in self._index.candidates(box, slot) if self.nests[1:] else range(len(self.nests)):
            writer = self.nests[position]
            for part in read_through(box, slot, writer.written, budget):
                found += part.volume
                yield part, writer
            if found == box.volume:
                return
        raise AssertionError("a producer's nests cover it exactly once")

    def _named_writers(self, box: Box, slot: int, budget: Budget) -> Iterator[tuple[Box, Nest[Value]]]:
        if not self.nests:  # only a loop that is empty can read it, which the ops' conditions see to
            raise UndecidedError
        composer = NamedComposer(box, self.value.shape, budget, fills=len(self.nests) == 1)
        for writer in self.nests:
            yield from ((part, writer) for part in composer.read_through(box, slot, writer.written))


def copies_whole(nest: Nest[Value]) -> bool:
    """Whether it copies all of a tensor, in order."""
    if nest.box.affines not in _IDENTITIES or not nest.formula.is_copy:
        return False
    return nest.box.volume == nest.source.buffer.type.size


def _reshaped(value: Value, nests: Sequence[Nest[Value]]) -> Value | None:
    if len(nests) != 1 or not copies_whole(nests[0]):
        return None
    source = nests[0].source.buffer
    is_strided = isinstance(source, Argument) and source.layout is not None
    return None if is_strided else source
