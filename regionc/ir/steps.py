"""The kinds of step. A back end knows these, and never an op."""

from typing import ClassVar, NamedTuple, TypeAlias

import attrs

from regionc.ir.formula import Formula
from regionc.ir.types import Shape
from regionc.regions.box import Box
from regionc.regions.region import Region


@attrs.frozen
class RasterStep:
    """Fill one tensor from Regions. `reason` says why an intermediate was not fused into its readers."""

    kind: ClassVar[str] = "raster"

    output: str
    regions: tuple[Region[str], ...]
    reason: str = ""

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(region.origin for region in self.regions))

    @property
    def writes(self) -> tuple[str, ...]:
        return (self.output,)


@attrs.frozen
class Nest:
    """A formula evaluated at each point of a box, and written to the box's first form.

    The last `reduced` axes are those that its reductions run over. In a stage, the first `tiled` axes count the
    tiles in C order.
    """

    box: Box
    formula: Formula[str]
    reduced: int = 0
    tiled: int = 0
    ops: tuple[str, ...] = ()

    @property
    def written(self) -> Box:
        """The box without its reduced axes."""
        return Box.from_axes(self.box.offsets, self.box.axes[: len(self.box.counts) - self.reduced])


@attrs.frozen
class Stage:
    """Nests that write one tile of `output`."""

    output: str
    nests: tuple[Nest, ...]


@attrs.frozen
class ComputeStep:
    """Fill one tensor from plain Regions, from nests, and from the last of some stages.

    For each of the `tiles`, the stages run in order. All but the last write scratch, which holds one tile.
    """

    kind: ClassVar[str] = "compute"

    output: str
    regions: tuple[Region[str], ...]
    nests: tuple[Nest, ...]
    stages: tuple[Stage, ...] = ()
    tiles: int = 1
    reason: str = ""

    @property
    def all_nests(self) -> list[Nest]:
        return [*self.nests, *(nest for stage in self.stages for nest in stage.nests)]

    @property
    def scratch(self) -> list[str]:
        return [stage.output for stage in self.stages[:-1]]

    @property
    def reads(self) -> tuple[str, ...]:
        names = [region.origin for region in self.regions]
        scratch = set(self.scratch)
        names += [name for nest in self.all_nests for name in nest.formula.origins if name not in scratch]
        return tuple(dict.fromkeys(names))

    @property
    def writes(self) -> tuple[str, ...]:
        return (self.output,)


@attrs.frozen
class ScatterStep:
    """Fill one tensor from Regions, and then update rows of `width` elements, one after another.

    Row `i` of `updates` replaces row `rows[i]`, or is combined with it by the `reduction`.
    """

    kind: ClassVar[str] = "scatter"

    output: str
    regions: tuple[Region[str], ...]
    rows: str
    updates: str
    width: int
    reduction: str
    ops: tuple[str, ...] = ()

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(region.origin for region in self.regions), self.rows, self.updates]))

    @property
    def writes(self) -> tuple[str, ...]:
        return (self.output,)


class Binding(NamedTuple):
    """A model's input or output `name` is the plan's `tensor`, seen in `shape`."""

    name: str
    tensor: str
    shape: Shape


@attrs.frozen
class _Invoking:
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    ops: tuple[str, ...]

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(binding.tensor for binding in self.inputs))

    @property
    def writes(self) -> tuple[str, ...]:
        return tuple(binding.tensor for binding in self.outputs)


@attrs.frozen
class KernelStep(_Invoking):
    """Run one of the irregular algorithms. Its bindings count by position."""

    kind: ClassVar[str] = "kernel"

    algorithm: str
    parameters: tuple[int, ...]


@attrs.frozen
class CallStep(_Invoking):
    """Run a serialised ONNX model in onnxruntime."""

    kind: ClassVar[str] = "call"

    model: bytes = attrs.field(repr=False)


Step: TypeAlias = RasterStep | ComputeStep | ScatterStep | KernelStep | CallStep
