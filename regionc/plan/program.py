"""A plan's data: tensors, where they lie, and the steps in order."""

from collections.abc import Iterable, Mapping

import attrs

from regionc.graph.types import Array, TensorType
from regionc.plan.steps import RasterStep, Step
from regionc.regions.box import Form
from regionc.regions.region import box_of

ALIGNMENT = 64
"""Arena offsets are multiples of this many bytes, a cache line."""


@attrs.frozen(eq=False)
class Buffer:
    """A stored tensor: an input or output, a constant with `data`, or bytes of the arena from `arena` on.

    An input that is not C-contiguous has a `layout`, counted from its lowest element.
    """

    type: TensorType
    layout: Form | None = None
    data: Array | None = None
    arena: int | None = None

    @property
    def extent(self) -> int:
        """How many elements Regions may address."""
        if self.layout is None or self.type.size == 0:
            return self.type.size
        return self.layout.bounds(self.type.shape)[1] + 1


@attrs.frozen
class Stats:
    """What a plan costs. `bytes_moved` counts each element that a Region copies once read and once written."""

    steps: int
    regions: int
    bytes_moved: int
    arena_bytes: int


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
    def stats(self) -> Stats:
        regions = [region for step in self.steps if isinstance(step, RasterStep) for region in step.regions]
        copied = sum(box_of(r).volume * self.tensors[r.origin].type.dtype.itemsize for r in regions)
        return Stats(len(self.steps), len(regions), 2 * copied, self.arena_bytes)


def last_uses(steps: Iterable[Step]) -> dict[str, int]:
    """The number of the last step that reads or writes each tensor."""
    return {name: number for number, step in enumerate(steps) for name in (*step.reads, *step.writes)}
