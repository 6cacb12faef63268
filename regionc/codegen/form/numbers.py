"""Arithmetic on a kernel's values with Python's operators. These are the machine's operations, not NumPy's."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import DTypeLike

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Constant, Var
from regionc.codegen.form.settings import is_open
from regionc.ir.operators import COMPARISONS
from regionc.ir.types import BOOL, DType

LIBRARY = "library_"
"""Begins the name of the operation that `Number.or_library` emits. The rest is the name of a ufunc."""


def _operator(op: str) -> Callable[["Number", Any], "Number"]:
    return lambda self, other: self.op(op, other)


@attrs.frozen(eq=False)
class Number:
    """A scalar or a vector. A scalar that meets a vector is broadcast, and a Python number takes on its dtype."""

    b: Builder
    var: Var

    @property
    def dtype(self) -> DType:
        return self.var.dtype

    @property
    def is_constant(self) -> bool:
        return self.var.op == "constant"

    @property
    def known(self) -> float | None:
        """The value of a scalar constant."""
        if not isinstance(self.var, Constant) or self.var.lanes > 1:
            return None
        value: float = self.var.values.item()
        return value

    def like(self, value: Any) -> "Number":
        if isinstance(value, Number):
            return value
        if self.dtype.kind in "iu" and isinstance(value, int) and is_open(value):
            return Number(self.b, self.b.index(value)).to(self.dtype)
        return Number(self.b, self.b.constant(np.array([value], self.dtype)))

    def widened(self, lanes: int) -> Var:
        var = self.var
        if var.lanes == lanes:
            return var
        if isinstance(var, Constant):
            return self.b.constant(var.values.repeat(lanes))
        return self.b.shuffle([(var, 0)] * lanes)

    def op(self, name: str, *others: Any) -> "Number":
        return self._emit(name, BOOL if name in COMPARISONS else self.dtype, self, *map(self.like, others))

    def to(self, dtype: DTypeLike) -> "Number":
        if self.dtype == dtype:
            return self
        if (
            self.var.op == "convert"
            and self.dtype == INDEX
            and self.var.args[0].dtype.kind in "iu"
            and np.dtype(dtype).kind in "iu"
        ):
            return Number(self.b, self.var.args[0]).to(dtype)  # widening an integer lost nothing
        return self._emit("convert", np.dtype(dtype), self)

    def bits(self, dtype: DTypeLike) -> "Number":
        """The same bits. Neighbouring lanes may join into a wider one, whose low bits are the first."""
        if self.dtype == dtype:
            return self
        lanes = self.var.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize
        return Number(self.b, self.b.emit("bitcast", np.dtype(dtype), lanes, [self.var]))

    def where(self, condition: "Number", otherwise: Any) -> "Number":
        return self._emit("where", self.dtype, condition, self, self.like(otherwise))

    def multiply_add(self, factor: Any, addend: Any) -> "Number":
        """Rounded once where the machine can, and otherwise twice."""
        return self.op("multiply_add", factor, addend)

    def or_library(self, condition: "Number", ufunc: str, *operands: "Number") -> "Number":
        """This, but the C library's result in the lanes where a rare condition holds. Only those pay for a call."""
        return self._emit(LIBRARY + ufunc, self.dtype, condition, self, *operands)

    def any(self) -> Var:
        return self.b.emit("any", BOOL, 1, [self.var])

    def require(self, flag: int) -> None:
        """Set the word behind pointer `flag` unless this condition holds in every lane."""
        self.b.require(self.var, flag)

    def _emit(self, name: str, dtype: DType, *operands: "Number") -> "Number":
        lanes = max(operand.var.lanes for operand in operands)
        return Number(self.b, self.b.emit(name, dtype, lanes, [operand.widened(lanes) for operand in operands]))

    def __abs__(self) -> "Number":
        """Of a float."""
        return self.op("absolute")

    def __neg__(self) -> "Number":
        """Of a float."""
        return self.op("negative")

    def __invert__(self) -> "Number":
        return self ^ ~np.zeros((), self.dtype)

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("add", "subtract", "multiply", "divide"))
    __and__, __or__, __xor__ = map(_operator, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __lshift__, __rshift__ = map(_operator, ("left_shift", "right_shift"))
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("less", "less_equal", "greater", "greater_equal"))
    eq, ne = map(_operator, ("equal", "not_equal"))
