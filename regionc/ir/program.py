"""A plan's data: tensors, where they lie, and the steps in order."""

from collections import Counter
from collections.abc import Iterable, Mapping

import attrs

from regionc.ir.steps import CallStep, ComputeStep, KernelStep, ScatterStep, Step
from regionc.ir.types import Array, TensorType
from regionc.regions.box import Affine
from regionc.regions.region import box_of

ALIGNMENT = 64
"""Arena offsets are multiples of this many bytes, a cache line."""


@attrs.frozen(eq=False)
class Buffer:
    """A stored tensor: an input or output, a constant with `data`, bytes of the arena from `arena` on, or one
    tile's `scratch` within a compute step.

    An input that is not C-contiguous has a `layout`, counted from its lowest element.
    """

    type: TensorType
    layout: Affine | None = None
    data: Array | None = None
    arena: int | None = None
    scratch: bool = False

    @property
    def extent(self) -> int:
        """How many elements Regions may address."""
        if self.layout is None or self.type.size == 0:
            return self.type.size
        return self.layout.bounds(self.type.shape)[1] + 1

    @property
    def extent_bytes(self) -> int:
        return self.extent * self.type.dtype.itemsize

    @property
    def first_byte(self) -> int:
        """How far an array's data pointer, at its first element, lies above the lowest, from which Regions count."""
        return self.layout.offset * self.type.dtype.itemsize if self.layout else 0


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

    @property
    def arena_bytes(self) -> int:
        return max((b.arena + b.type.nbytes for b in self.tensors.values() if b.arena is not None), default=0)

    @property
    def regions(self) -> int:
        """Regions and nests."""
        copies = sum(len(step.regions) for step in self.steps if not isinstance(step, KernelStep | CallStep))
        return copies + sum(len(step.all_nests) for step in self.steps if isinstance(step, ComputeStep))

    @property
    def stats(self) -> Stats:
        moved = scratch = 0
        for step in self.steps:
            if isinstance(step, KernelStep):
                moved += sum(self.tensors[name].type.nbytes for name in (*step.reads, *step.writes))
            if isinstance(step, KernelStep | CallStep):
                continue
            moved += sum(2 * box_of(r).volume for r in step.regions) * self.tensors[step.output].type.dtype.itemsize
            if isinstance(step, ScatterStep):
                moved += self.tensors[step.rows].type.nbytes + 2 * self.tensors[step.updates].type.nbytes
            elif isinstance(step, ComputeStep):
                moved += self._computed_bytes(step)
                scratch = max(scratch, sum(self.tensors[name].type.nbytes for name in step.scratch))
        return Stats(len(self.steps), self.regions, moved, self.arena_bytes, scratch)

    def _computed_bytes(self, step: ComputeStep) -> int:
        """Overlapping windows and broadcasts stay in the cache, so no tensor counts for more than its size."""
        output = self.tensors[step.output]
        elements = Counter({step.output: output.extent - sum(box_of(region).volume for region in step.regions)})
        for nest in step.all_nests:
            for read in nest.formula.reads:
                elements[read.origin] += nest.box.volume
        buffers = ((self.tensors[name], count) for name, count in elements.items())
        return sum(min(count, b.type.size) * b.type.dtype.itemsize for b, count in buffers if not b.scratch)


def last_uses(steps: Iterable[Step]) -> dict[str, int]:
    """The number of the last step that reads or writes each tensor."""
    return {name: number for number, step in enumerate(steps) for name in (*step.reads, *step.writes)}


def isolated(step: Step, program: Program) -> Program:
    """The program that runs one step alone: what the step reads is an input, unless it is a constant."""
    names = (*step.reads, *step.writes, *(step.scratch if isinstance(step, ComputeStep) else ()))
    tensors: dict[str, Buffer] = {name: attrs.evolve(program.tensors[name], arena=None) for name in names}
    return Program(tuple(name for name in step.reads if tensors[name].data is None), step.writes, tensors, (step,))
