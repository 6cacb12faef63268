"""The ops that take numbers apart and put them together, with every bit kept."""

from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.graph import apply
from regionc.graph.op import Op
from regionc.graph.tensor import Tensor
from regionc.ir.loops import Loops
from regionc.ir.operators import PARTS, can_recast, part_dtype
from regionc.ir.types import Array, DType, TensorType
from regionc.ir.value import Value


@attrs.frozen
class Recast(Op):
    """`real` or `imag` of complex numbers, `complex` of two parts, or `bitcast` to another dtype of the same size."""

    name: str
    dtype: DType

    @property
    def kind(self) -> str:
        return self.name

    def shape(self, *operands: TensorType) -> TensorType:
        if not can_recast(self.name, [x.dtype for x in operands], self.dtype) or len(set(operands)) > 1:
            raise ShapeError(f"cannot give {self.dtype} from these operands")
        return TensorType(operands[0].shape, self.dtype)

    def geometry(self, *operands: Value) -> Value:
        loops = Loops(operands[0].shape)
        first, *rest = map(loops.operand, operands)
        return loops.result(first.recast(self.name, self.dtype, *rest))

    def reference(self, *operands: Array) -> Array:
        if self.name == "complex":
            return np.stack(operands, -1).view(self.dtype)[..., 0]
        return np.asarray(operands[0].view(self.dtype) if self.name == "bitcast" else getattr(operands[0], self.name))


def part_of(z: Tensor, name: str) -> Tensor:
    """Of a number that was just put together it is the operand, so a chain of complex arithmetic is one of floats."""
    node = z._result.node
    if isinstance(node.op, Recast) and node.op.name == "complex":
        return Tensor(z._graph, node.operands[PARTS.index(name)])
    if (floats := part_dtype(z.dtype)) is None:
        raise ShapeError(f"complex arithmetic takes complex64 and complex128; got {z.dtype}")
    return apply(Recast(name, floats), z)


def complex_of(real: Any, imag: Any) -> Tensor:
    """The parts have one dtype, and broadcast together."""
    if real.shape != imag.shape:
        real, imag = np.broadcast_arrays(real, imag)
    return apply(Recast("complex", np.result_type(real.dtype, np.complex64)), real, imag)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype or "f" not in (x.dtype.kind, dtype.kind):
        return x.astype(dtype)
    return apply(Recast("bitcast", dtype), x)
