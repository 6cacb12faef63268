"""Running sums, products and extremes. Each result is made from the one before it, so floats have NumPy's bits."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from regionc.codegen.extern import Compiled
from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Address, Kernel, Var
from regionc.codegen.form.numbers import Number
from regionc.errors import ShapeError
from regionc.externs.algorithm import Algorithm
from regionc.externs.rows import Carried, Cover, load, one_operand_of_rank_3, store, unrolled
from regionc.ir.batching import Batching
from regionc.ir.target import Target
from regionc.ir.types import INT64, Array, DType, TensorType

SCANNED = ("add", "multiply", "minimum", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor")
_IN_REGISTERS = 4
"""A row of up to this many vectors is carried in registers. A longer one is read back from the result."""
_GROUP = 128
"""The vectors of a long row that one unit takes."""
_RESULT, _OPERAND = range(2)


def widened(dtype: DType) -> DType:
    return dtype if dtype.kind == "f" else np.dtype(np.uint64) if dtype.kind == "u" else INT64


class Scan(Algorithm, Compiled):
    """Its parameters are a position in `SCANNED`, and whether integers are first widened to 64 bits."""

    name = "scan"
    version = 2
    has_planes = True
    batching = Batching(((0, None, 1),), ((0, None, 1),))

    def types(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        x = one_operand_of_rank_3(operands)
        if self.parameters not in [(k, widens) for k in range(len(SCANNED)) for widens in (0, 1)]:
            raise ShapeError(f"expected a ufunc below {len(SCANNED)}, and 0 or 1; got {self.parameters}")
        if x.dtype.kind == "f" and self._ufunc.startswith("bitwise"):
            raise ShapeError(f"{self._ufunc} takes no floats")
        return [TensorType(x.shape, self._dtype(x.dtype))]

    def reference(self, operands: Sequence[Array]) -> Sequence[Array]:
        (x,) = operands
        return [self.ufunc.accumulate(x, 1, self._dtype(x.dtype).type)]

    def kernel(self, operands: Sequence[TensorType], target: Target) -> tuple[Kernel, int]:
        (x,), b = operands, Builder(2)
        (outer, length, inner), dtype = x.shape, self._dtype(x.dtype)
        cover = Cover.of(inner, dtype.itemsize, target, most=_GROUP)
        with b.units() as unit:
            plane, group = b.coordinates(unit, (outer, cover.groups))
            columns = _Columns(b, x, dtype, self._ufunc, cover, b.linear([(plane, length * inner)]), group)
            if cover.size <= _IN_REGISTERS:
                columns.in_registers()
            else:
                columns.through_memory()
        return b.finish(), outer * cover.groups

    @property
    def ufunc(self) -> np.ufunc:
        return cast(np.ufunc, getattr(np, self._ufunc))

    @property
    def _ufunc(self) -> str:
        return SCANNED[self.parameters[0]]

    def _dtype(self, given: DType) -> DType:
        return widened(given) if self.parameters[1] else given


class _Columns:
    """One group of neighbouring columns, from the first row to the last."""

    def __init__(self, b: Builder, x: TensorType, dtype: DType, ufunc: str, cover: Cover, base: Var, group: Var):
        self._b, self._x, self._dtype, self._ufunc = b, x, dtype, ufunc
        self._cover, self._base, self._group = cover, base, group
        self._rows = x.shape[1]

    def in_registers(self) -> None:
        totals = [Carried(self._begin(vector)) for vector in range(self._cover.size)]

        def advance(row: Var) -> None:
            for vector, total in enumerate(totals):
                total.set(self._continue(total.get(), self._place(row, vector)))

        unrolled(self._b, 1, self._rows, advance)

    def through_memory(self) -> None:
        b, cover = self._b, self._cover
        with b.loop(0, cover.size) as vector:
            self._begin(vector)
        if self._rows > 1:
            with b.loop(1, self._rows) as row, b.loop(0, cover.size) as vector:
                b.fence(_RESULT)
                place = self._place(row, vector)
                self._continue(load(b, Address(_RESULT, place, -cover.length), self._dtype, cover.lanes), place)

    def _begin(self, vector: Var | int) -> Number:
        place = self._place(self._b.index(0), vector)
        store(Address(_RESULT, place), first := self._read(place))
        return first

    def _continue(self, total: Number, place: Var) -> Number:
        store(Address(_RESULT, place), total := arithmetic.ufunc(self._ufunc, self._read(place), total))
        return total

    def _read(self, place: Var) -> Number:
        return arithmetic.cast(load(self._b, Address(_OPERAND, place), self._x.dtype, self._cover.lanes), self._dtype)

    def _place(self, row: Var, vector: Var | int) -> Var:
        column = self._cover.start(self._b, self._group, vector)
        return self._b.linear([(row, self._cover.length), (column, 1)], self._base)
