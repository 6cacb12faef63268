"""The error function, which NumPy lacks and every GELU needs."""

import math
from collections.abc import Sequence
from typing import ClassVar

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.op import Op
from regionc.ir.loops import Expr, Loops
from regionc.ir.rounding import Bounds, around, last_place
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value

# erf(x) = x · P(x²) / Q(x²) on [-4, 4], constant terms first. This is the fit with the least greatest relative
# error, 2.5e-8; rounding in float32 makes that 4e-7. From 4 on, erf rounds to 1.
_P = (1.12837914, 0.193545882, 0.0531018599, 0.00388338152, 0.000284567161, 1.98678107e-06)
_Q = (1.0, 0.504858127, 0.115350344, 0.0152073248, 0.00118558108, 3.74202285e-05)


@attrs.frozen
class Erf(Op):
    """The error function of float16 or float32 elements."""

    is_approximate: ClassVar[bool] = True

    def shape(self, x: TensorType) -> TensorType:
        if x.dtype not in (np.float16, np.float32):
            raise ShapeError(f"expected float16 or float32, got {x.dtype}")
        return x

    def geometry(self, x: Value) -> Value:
        loops = Loops(x.shape)
        near = loops.operand(x).astype(np.float32).clip(-4, 4)
        ratio = near * _polynomial(near * near, _P) / _polynomial(near * near, _Q)
        return loops.result(ratio.clip(-1, 1).astype(x.type.dtype))

    def reference(self, x: Array) -> Array:
        return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)

    def bounds(self, x: Array) -> Bounds:
        exact = self.reference(x.astype(np.float64))
        return around(exact, 8 * last_place(x.dtype) * np.abs(exact), x.dtype)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
