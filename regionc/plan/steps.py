"""The kinds of step. A back end knows these, and never an op."""

from typing import ClassVar, NamedTuple, TypeAlias

import attrs

from regionc.graph.types import Shape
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


class Binding(NamedTuple):
    """A model's input or output `name` is the plan's `tensor`, seen in `shape`."""

    name: str
    tensor: str
    shape: Shape


@attrs.frozen
class CallStep:
    """Run a serialised ONNX model in onnxruntime."""

    kind: ClassVar[str] = "call"

    model: bytes = attrs.field(repr=False)
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    ops: tuple[str, ...] = ()

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(binding.tensor for binding in self.inputs))

    @property
    def writes(self) -> tuple[str, ...]:
        return tuple(binding.tensor for binding in self.outputs)


Step: TypeAlias = RasterStep | CallStep
