"""An ONNX node as an op of the graph."""

import attrs
from onnx import NodeProto

from regionc.graph.imported import ImportedOp
from regionc.ir.types import TensorType


@attrs.frozen(eq=False)
class OnnxNode(ImportedOp):
    """Its operands are the tensors in `reads`, and its results those in `writes`."""

    proto: NodeProto = attrs.field(repr=False)
    reads: tuple[str, ...]
    types: tuple[TensorType, ...] = ()
    is_folded: bool = False
    why_not_lowered: str = ""
    """Empty if regionc can lower it."""
    wanted_value: str = ""
    """The input whose value would let it be lowered, if there is one."""
    reshaped: str = ""
    """The input that it only reshapes, if that is all that it does."""

    @property
    def name(self) -> str:
        return str(self.proto.name)

    @property
    def kind(self) -> str:
        return str(self.proto.op_type)

    @property
    def writes(self) -> list[str]:
        return [name for name in self.proto.output if name]

    def shape(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return self.types
