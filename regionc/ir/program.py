"""A plan's data: tensors, where they lie, and the steps in order."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

import attrs

from regionc.ir.axes import Axes, Requirement
from regionc.ir.buffer import Buffer
from regionc.ir.steps import Step

ALIGNMENT = 64
"""Arena offsets are multiples of this many bytes, a cache line."""


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


@attrs.frozen
class Stats:
    """What a plan costs. `bytes_moved` is bytes read plus bytes written, and `scratch_bytes` is for one thread."""

    steps: int
    regions: int
    bytes_moved: int
    arena_bytes: int
    scratch_bytes: int


@attrs.frozen(eq=False)
class Program:
    """Everything that a plan file holds."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    tensors: Mapping[str, Buffer]
    steps: tuple[Step, ...]
    requirements: tuple[Requirement, ...] = ()

    @cached_property
    def is_named(self) -> bool:
        """Whether it has named axes. Nothing runs it as it is; see `Sizer`."""
        return any(self.tensors[name].type.is_named for name in self.inputs if name in self.tensors)

    @cached_property
    def axes(self) -> Axes:
        return Axes({name: self.tensors[name].type for name in self.inputs}, self.requirements)

    @property
    def arena_bytes(self) -> int:
        return max((b.arena + b.type.nbytes for b in self.tensors.values() if b.arena is not None), default=0)

    @property
    def regions(self) -> int:
        """Regions and other nests that fill a tensor."""
        return sum(nest.update is None for step in self.steps for nest in step.nests)

    @property
    def slots(self) -> dict[str, int]:
        """Where each input and output is in an executor's list. An output that is an input has no place of its own."""
        return {name: slot for slot, name in enumerate(dict.fromkeys((*self.inputs, *self.outputs)))}

    @cached_property
    def homes(self) -> dict[str, str]:
        """For each tensor that lies in another's memory, the owner: an input, or else an output, or else the first."""
        first: dict[str, str] = {}
        for name in (name for step in self.steps for name in step.writes):
            if (old := self.tensors[name].reuses) is not None:
                first[name] = first.get(old, old)
        moved = {first[name]: name for name in self.outputs if name in first and first[name] not in self.inputs}
        homes = {name: moved.get(start, start) for name, start in first.items()} | moved
        return {name: home for name, home in homes.items() if name != home}

    @cached_property
    def changes(self) -> dict[str, str]:
        """For each input that a run overwrites, the output that it then holds."""
        return {self.homes[name]: name for name in self.outputs if name in self.homes}

    @cached_property
    def deaths(self) -> dict[int, list[str]]:
        """By the number of a step, the tensors whose memory it is the last to use."""
        ends: dict[str, int] = {}
        for name, number in last_uses(self.steps).items():
            home = self.homes.get(name, name)
            ends[home] = max(number, ends.get(home, 0))
        dying: dict[int, list[str]] = defaultdict(list)
        for name, number in ends.items():
            dying[number].append(name)
        return dying

    @property
    def stats(self) -> Stats:
        moved = sum(step.bytes_moved(self.tensors) for step in self.steps)
        scratch = max((step.scratch_bytes(self.tensors) for step in self.steps), default=0)
        return Stats(len(self.steps), self.regions, moved, self.arena_bytes, scratch)


def last_uses(steps: Iterable[Step]) -> dict[str, int]:
    """The number of the last step that reads or writes each tensor."""
    return {name: number for number, step in enumerate(steps) for name in (*step.reads, *step.writes)}


def isolated(step: Step, program: Program) -> Program:
    """The program that runs one step alone: what the step reads is an input, unless it is a constant."""
    names = (*step.reads, *step.writes, *step.scratch)
    tensors = {name: attrs.evolve(program.tensors[name], arena=None, reuses=None) for name in names}
    return Program(tuple(name for name in step.reads if tensors[name].data is None), step.writes, tensors, (step,))
