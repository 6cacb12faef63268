"""The primitive for ops that compute: an expression over a box, written with Python's operators.

loops = Loops(result_shape, reduce=kernel_shape)
window = loops.read(x, strides) + loops.read(weight, weight_strides)
return loops.result(window.reduce("max"))
"""

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import TypeAlias

import attrs
import numpy as np
from numpy.typing import DTypeLike

from regionc.ir.formula import FormulaBuilder
from regionc.ir.nest import canonical_nest
from regionc.ir.operators import identity_of, result_dtype
from regionc.ir.terms import Apply, CheckedIndex, IndexTerm, Read, Reduction, Scalar, Term
from regionc.ir.types import BOOL, INT64, Array, DType, Shape, TensorType, dense_layout, stretches
from regionc.ir.value import Value, Virtual, literal, ramp
from regionc.regions.box import Affine, Box
from regionc.regions.extent import any_named, is_named

Fixed: TypeAlias = float | np.generic | Array
"""One number, or a named extent."""
Operand: TypeAlias = "Expr | Fixed"


class Loops:
    """A box with the result's axes and then the axes that are reduced."""

    def __init__(self, shape: Iterable[int], reduce: Iterable[int] = (), dst: Affine | None = None) -> None:
        """With `dst`, the nest of its result writes only those elements of a larger tensor."""
        self.shape: Shape = tuple(shape)
        self.counts: Shape = (*self.shape, *reduce)
        self._terms: FormulaBuilder[Value] = FormulaBuilder()
        self._addresses = [self._affine(*(dst or dense_layout(self.shape)))]

    def read(
        self, value: Value, strides: Iterable[int] = (), offset: int = 0, at: Sequence[tuple["Expr", int]] = ()
    ) -> "Expr":
        """The flat element at `offset + point · strides`, plus `index · stride` for each pair in `at`.

        Strides that are left out at the end are 0. Each index comes from `Expr.index`.
        """
        address = self._affine(offset, strides)
        self._addresses.append(address)
        indices = tuple(IndexTerm(index.position, 1, index.extent, stride) for index, stride in at)
        return self.add(Read(value.type.dtype, value, self._addresses.index(address, 1), indices))

    def along(self, value: Value | Array, axes: Sequence[int]) -> "Expr":
        """A tensor or table whose axes are these axes of the box. An axis of extent 1 is broadcast."""
        value = value if isinstance(value, Value) else literal(value)
        strides = [0] * len(self.counts)
        for axis, extent, stride in zip(axes, value.shape, value.strides, strict=True):
            strides[axis] += 0 if stretches(extent) else stride
        return self.read(value, strides)

    def operand(self, value: Value | Array) -> "Expr":
        """A tensor broadcast to the result's shape."""
        return self.along(value, range(len(self.shape) - len(value.shape), len(self.shape)))

    def position(self, axis: int, step: int = 1) -> "Expr":
        """The index along an axis of the box, times `step`, as an int64."""
        count = self.counts[axis]
        if not any_named((count, step)):
            return self.along(np.arange(count, dtype=INT64) * step, [axis])
        index = self.along(ramp(0, (count,)), [axis])
        return index if step == 1 else index * step

    def constant(self, value: Fixed, dtype: DTypeLike) -> "Expr":
        if is_named(value):
            return self.read(ramp(value, ())).astype(dtype)
        data = np.asarray(value, dtype)
        return self.add(Scalar(data.dtype, data.tobytes()))

    def add(self, term: Term[Value]) -> "Expr":
        return Expr(self, self._terms.add(term), term)

    def result(self, expr: "Expr") -> Value:
        type = TensorType(self.shape, expr.dtype)
        if type.size == 0:
            return Virtual(type, ())
        formula = self._terms.finish(expr.position)
        box = Box(self.counts, tuple(self._addresses))
        if not formula.reduces:
            box = box.only_axes(range(type.rank))
        return Virtual(type, (canonical_nest(box, formula),))

    def _affine(self, offset: int, strides: Iterable[int]) -> Affine:
        given = tuple(strides)
        return Affine(offset, given + (0,) * (len(self.counts) - len(given)))


def _operator(ufunc: str, *, swapped: bool = False) -> Callable[["Expr", Operand], "Expr"]:
    def method(self: "Expr", other: Operand) -> "Expr":
        return self.like(other).apply(ufunc, self) if swapped else self.apply(ufunc, other)

    return method


@attrs.frozen(eq=False)
class Expr:
    """A term at each point of a box. Operands have one dtype, which a Python number takes on."""

    loops: Loops
    position: int
    term: Term[Value]

    @property
    def dtype(self) -> DType:
        return self.term.dtype

    @property
    def extent(self) -> int:
        """What an index is checked against."""
        assert isinstance(self.term, CheckedIndex), "an index comes from Expr.index"
        return self.term.extent

    def like(self, value: Operand) -> "Expr":
        return value if isinstance(value, Expr) else self.loops.constant(value, self.dtype)

    def apply(self, ufunc: str, *others: Operand) -> "Expr":
        operands = [self, *map(self.like, others)]
        dtype = result_dtype(ufunc, [operand.dtype for operand in operands])
        assert dtype is not None, f"{ufunc} has no loop for {[operand.dtype for operand in operands]}"
        return self._applied(ufunc, dtype, *operands)

    def astype(self, dtype: DTypeLike) -> "Expr":
        return self if self.dtype == dtype else self._applied("cast", np.dtype(dtype), self)

    def recast(self, op: str, dtype: DType, *others: "Expr") -> "Expr":
        """One of `RECASTS`."""
        return self._applied(op, dtype, self, *others)

    def where(self, condition: "Expr", otherwise: Operand) -> "Expr":
        """This value where `condition` holds, and `otherwise` elsewhere."""
        assert (condition.dtype, self.like(otherwise).dtype) == (BOOL, self.dtype)
        return self._applied("where", self.dtype, condition, self, self.like(otherwise))

    def clip(self, low: Operand, high: Operand) -> "Expr":
        return self.apply("maximum", low).apply("minimum", high)

    def rounded(self, dtype: DTypeLike) -> "Expr":
        """A float as another dtype. An integer dtype takes the nearest value that it has."""
        if np.dtype(dtype).kind not in "iu":
            return self.astype(dtype)
        return self.clip(*float_range(np.dtype(dtype), self.dtype)).apply("rint").astype(dtype)

    def index(self, extent: int, *, wraps: bool = True) -> "Expr":
        """An integer as an index into an axis, checked when the plan runs."""
        return self.loops.add(CheckedIndex(INT64, self.position, extent, wraps))

    def reduce(self, reduction: str) -> "Expr":
        volume = prod(self.loops.counts[len(self.loops.shape) :])
        if volume == 0:
            return self.like(identity_of(reduction, self.dtype))
        return self.loops.add(Reduction(self.dtype, reduction, self.position))

    def contract(self, weights: "Expr") -> "Expr":
        """The sum of the products of two reads, as a contraction. `weights` is the side that is worth packing."""
        products = self * weights
        if 0 in self.loops.counts[len(self.loops.shape) :]:
            return self.like(0)
        return self.loops.add(Reduction(self.dtype, "sum", products.position, contracts=True))

    def _applied(self, op: str, dtype: DType, *operands: "Expr") -> "Expr":
        return self.loops.add(Apply(dtype, op, tuple(operand.position for operand in operands)))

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


def float_range(integer: DType, floating: DType) -> tuple[np.generic, np.generic]:
    """The least and the greatest float that fit an integer dtype."""
    info = np.iinfo(integer)
    high = floating.type(info.max)
    return floating.type(info.min), high if int(high) <= info.max else np.nextafter(high, floating.type(0))
