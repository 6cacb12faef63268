"""The primitive for ops that compute: an expression over a box, written with Python's operators.

loops = Loops(result_shape, reduce=kernel_shape)
window = loops.read(x, strides) + loops.read(weight, weight_strides)
return loops.result(window.reduce("max"))
"""

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any

import attrs
import numpy as np
from numpy.typing import DTypeLike

from regionc.ir.formula import BOOL, INT64, Bound, Digit, Read, Term, Terms, identity_of, result_dtype
from regionc.ir.types import Array, DType, Shape, TensorType
from regionc.ir.value import Value, Virtual, literal, tidy
from regionc.regions.box import Affine, Box, dense_strides


class Loops:
    """A box with the result's axes and then the axes that are reduced."""

    def __init__(self, shape: Iterable[int], reduce: Iterable[int] = ()) -> None:
        self.shape: Shape = tuple(shape)
        self.counts: Shape = (*self.shape, *reduce)
        self._terms = Terms()
        self._forms = [Affine(0, dense_strides(self.shape) + (0,) * (len(self.counts) - len(self.shape)))]

    def read(
        self, value: Value, strides: Iterable[int] = (), offset: int = 0, at: Sequence[tuple["Expr", int]] = ()
    ) -> "Expr":
        """The flat element at `offset + point · strides`, plus `index · stride` for each pair in `at`.

        Strides that are left out at the end are 0. Each index comes from `Expr.index`.
        """
        strides = tuple(strides)
        self._forms.append(Affine(offset, strides + (0,) * (len(self.counts) - len(strides))))
        digits = tuple(Digit(1, index.term.attr.extent, stride) for index, stride in at)
        read = Read(value, self._forms.index(self._forms[-1], 1), digits)
        return self.add(Term("read", value.type.dtype, tuple(index.position for index, _ in at), read))

    def along(self, value: Value | Array, axes: Sequence[int]) -> "Expr":
        """A tensor or table whose axes are these axes of the box. An axis of extent 1 is broadcast."""
        value = value if isinstance(value, Value) else literal(value)
        strides = [0] * len(self.counts)
        for axis, extent, stride in zip(axes, value.shape, value.strides, strict=True):
            strides[axis] += stride if extent > 1 else 0
        return self.read(value, strides)

    def operand(self, value: Value | Array) -> "Expr":
        """A tensor broadcast to the result's shape."""
        return self.along(value, range(len(self.shape) - len(value.shape), len(self.shape)))

    def constant(self, value: Any, dtype: DTypeLike) -> "Expr":
        data = np.asarray(value, dtype)
        return self.add(Term("constant", data.dtype, (), data.tobytes()))

    def add(self, term: Term) -> "Expr":
        return Expr(self, self._terms.add(term), term)

    def result(self, expr: "Expr") -> Value:
        type = TensorType(self.shape, expr.dtype)
        formula = self._terms.formula(expr.position)
        counts = self.counts if formula.reduces else self.shape
        box = Box(counts, tuple(Affine(offset, strides[: len(counts)]) for offset, strides in self._forms))
        return Virtual(type, (tidy(box, formula, 0),) if type.size else ())


def _operator(ufunc: str, *, swapped: bool = False) -> Callable[["Expr", "Expr | float | np.generic"], "Expr"]:
    def method(self: "Expr", other: Any) -> "Expr":
        return self.like(other).apply(ufunc, self) if swapped else self.apply(ufunc, other)

    return method


@attrs.frozen(eq=False)
class Expr:
    """A term at each point of a box. Operands have one dtype, which a Python number takes on."""

    loops: Loops
    position: int
    term: Term

    @property
    def dtype(self) -> DType:
        return self.term.dtype

    def like(self, value: Any) -> "Expr":
        return value if isinstance(value, Expr) else self.loops.constant(value, self.dtype)

    def apply(self, ufunc: str, *others: Any) -> "Expr":
        operands = [self, *map(self.like, others)]
        dtype = result_dtype(ufunc, [operand.dtype for operand in operands])
        assert dtype is not None, f"{ufunc} has no loop for {[operand.dtype for operand in operands]}"
        return self._term(ufunc, dtype, *operands)

    def astype(self, dtype: DTypeLike) -> "Expr":
        return self if self.dtype == dtype else self._term("cast", np.dtype(dtype), self)

    def where(self, condition: "Expr", otherwise: Any) -> "Expr":
        """This value where `condition` holds, and `otherwise` elsewhere."""
        assert (condition.dtype, self.like(otherwise).dtype) == (BOOL, self.dtype)
        return self._term("where", self.dtype, condition, self, self.like(otherwise))

    def clip(self, low: Any, high: Any) -> "Expr":
        return self.apply("maximum", low).apply("minimum", high)

    def rounded(self, dtype: DTypeLike) -> "Expr":
        """A float as another dtype. An integer dtype takes the nearest value that it has."""
        if np.dtype(dtype).kind not in "iu":
            return self.astype(dtype)
        return self.clip(*float_range(np.dtype(dtype), self.dtype)).apply("rint").astype(dtype)

    def index(self, extent: int, *, wraps: bool = True) -> "Expr":
        """An integer as an index into an axis, checked when the plan runs."""
        return self.loops.add(Term("index", INT64, (self.position,), Bound(extent, wraps=wraps)))

    def reduce(self, reduction: str) -> "Expr":
        volume = prod(self.loops.counts[len(self.loops.shape) :])
        if volume == 0:
            return self.like(identity_of(reduction, self.dtype))
        return self._term(reduction, self.dtype, self)

    def _term(self, op: str, dtype: DType, *operands: "Expr") -> "Expr":
        return self.loops.add(Term(op, dtype, tuple(operand.position for operand in operands)))

    def __neg__(self) -> "Expr":
        return self.apply("negative")

    def __invert__(self) -> "Expr":
        return self.apply("invert")

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __lshift__, __rshift__ = _operator("left_shift"), _operator("right_shift")
    __and__, __or__, __xor__ = _operator("bitwise_and"), _operator("bitwise_or"), _operator("bitwise_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")


def float_range(integer: DType, floating: DType) -> tuple[Any, Any]:
    """The least and the greatest float that fit an integer dtype."""
    info = np.iinfo(integer)
    high = floating.type(info.max)
    return floating.type(info.min), high if int(high) <= info.max else np.nextafter(high, floating.type(0))
