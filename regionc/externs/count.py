"""How often each small integer occurs, or the sum of its weights."""

from collections.abc import Sequence

import numpy as np

from regionc.codegen.extern import Compiled
from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Kernel, Var
from regionc.codegen.form.numbers import Number
from regionc.errors import DataError, ShapeError
from regionc.externs.algorithm import Algorithm
from regionc.externs.rows import Carried, load, store, unrolled
from regionc.ir.batching import Batching
from regionc.ir.operators import is_arithmetic
from regionc.ir.target import Target
from regionc.ir.types import INT64, Array, TensorType
from regionc.regions.conditions import assume_at_most, assume_equal

_RESULT, _VALUES, _WEIGHTS = range(3)


class Count(Algorithm, Compiled):
    """`np.bincount` of a list, with or without weights. Its parameter is the result's length."""

    name = "count"
    version = 2
    batching = Batching(((0,), (0,)), ((None,),))

    def types(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        are_lists = all(
            x.rank == 1
            and assume_equal(x.size, operands[0].size)
            and assume_at_most(1, x.size)
            and is_arithmetic(x.dtype)
            for x in operands
        )
        if len(operands) not in (1, 2) or not are_lists or operands[0].dtype.kind == "f":
            raise ShapeError("expected a list of integers that is not empty, and perhaps as many real weights")
        if len(self.parameters) != 1 or not assume_at_most(1, self.parameters[0]):
            raise ShapeError(f"expected one positive length, got {self.parameters}")
        return [TensorType(self.parameters, np.dtype(np.float64) if operands[1:] else INT64)]

    def reference(self, operands: Sequence[Array]) -> Sequence[Array]:
        (values, *weights), (length,) = operands, self.parameters
        low, high = int(values.min()), int(values.max())
        if low < 0:
            raise DataError(f"numpy.bincount: expected no negative value, got {low}")
        if high >= length:
            raise DataError(
                f"numpy.bincount: the value {high} needs minlength={high + 1} or more, got {length}; "
                "in a plan, minlength is the length of the result"
            )
        return [np.bincount(values.astype(np.intp, copy=False), *weights, minlength=length)]  # type: ignore[misc]

    @property
    def sets_flag(self) -> bool:
        return True

    def kernel(self, operands: Sequence[TensorType], target: Target) -> tuple[Kernel, int]:
        """One unit, so that weights are added in NumPy's order."""
        (values, *weights), (result,) = operands, self.types(operands)
        b, flag = Builder(len(operands) + 2), len(operands) + 1
        zero = Number(b, b.constant(np.zeros(1, result.dtype)))
        with b.loop(0, result.size) as k:
            store(Address(_RESULT, k), zero)
        greatest = Carried(Number(b, b.constant(np.zeros(1, np.uint64))))

        def count(i: Var) -> None:
            value = load(b, Address(_VALUES, i), values.dtype).to(INDEX).bits(np.uint64)  # negative is huge
            greatest.set(value.op("maximum", greatest.get()))
            place = Address(_RESULT, value.op("minimum", result.size - 1).bits(INDEX).var)
            weight = arithmetic.cast(load(b, Address(_WEIGHTS, i), weights[0].dtype), result.dtype) if weights else 1
            b.fence(_RESULT)
            store(place, load(b, place, result.dtype) + weight)

        unrolled(b, 0, values.size, count)
        (greatest.get() < result.size).require(flag)
        return b.finish(), 1
