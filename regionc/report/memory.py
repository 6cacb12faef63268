"""Which intermediates are live during each step, and where their sum peaks."""

from itertools import accumulate
from typing import NamedTuple

from regionc.ir.program import Program


class Lifetime(NamedTuple):
    """A tensor holds `nbytes` of the arena, from `start` on, during the steps `first` to `last`."""

    name: str
    start: int
    nbytes: int
    first: int
    last: int


class Memory(NamedTuple):
    lifetimes: list[Lifetime]
    """Largest first. One that others overwrite in place lasts until the last of those is dead."""
    live_bytes: list[int]
    """For each step."""
    besides: dict[str, int]
    """The bytes of the inputs, outputs and constants, which lie outside the arena."""

    @property
    def peak(self) -> int | None:
        """The first step during which the most bytes are live, if any are."""
        return self.live_bytes.index(max(self.live_bytes)) if self.lifetimes else None

    def live_at(self, step: int) -> list[Lifetime]:
        return [each for each in self.lifetimes if each.first <= step <= each.last]


def memory_of(program: Program) -> Memory:
    births = {name: number for number, step in enumerate(program.steps) for name in step.writes}
    lifetimes = []
    changes = [0] * (len(program.steps) + 1)
    for last, names in program.deaths.items():
        for name in names:
            buffer = program.tensors[name]
            if buffer.arena is not None and (nbytes := buffer.type.nbytes):
                lifetimes.append(Lifetime(name, buffer.arena, nbytes, births[name], last))
                changes[births[name]] += nbytes
                changes[last + 1] -= nbytes
    lifetimes.sort(key=lambda each: (-each.nbytes, each.first))

    groups = {
        "inputs": program.inputs,
        "outputs": [name for name in program.outputs if name not in program.inputs and name not in program.homes],
        "constants": [name for name, buffer in program.tensors.items() if buffer.is_constant],
    }
    types = {label: [program.tensors[name].type for name in names] for label, names in groups.items()}
    besides = {label: sum(type.nbytes for type in group if type.is_static) for label, group in types.items()}
    return Memory(lifetimes, list(accumulate(changes[:-1])), besides)
