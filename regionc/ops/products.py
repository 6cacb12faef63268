"""Sums of products, which matrix products and convolutions have in common: their dtypes, their nests, their error."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.graph import graph_of
from regionc.graph.tensor import Tensor
from regionc.ir.loops import Expr, Loops
from regionc.ir.rounding import Bounds, around, last_place, unless_overflowing
from regionc.ir.types import BOOL, Array, DType, Shape, TensorType, movable_dtype
from regionc.ir.value import Value
from regionc.ops.elementwise import require_arithmetic
from regionc.ops.reshape import result_type
from regionc.regions.extent import is_named

WRITTEN_OUT = 4
"""A sum of at most this many products is elementwise work, and fuses as such."""
_RUN = 1024
"""The most products that an executor adds in a row, before it adds such runs together."""
_SHORT_RUN = 256
"""Runs may be as short as this, and so more."""


class Factor(NamedTuple):
    """One side of the products: the flat elements of `value` at `offset + point · strides`."""

    value: Value
    strides: Sequence[int]
    offset: int = 0


def is_written_out(summed: Shape) -> bool:
    count = prod(summed)
    return not is_named(count) and count <= WRITTEN_OUT


def sum_of_products(loops: Loops, left: Factor, right: Factor) -> Expr:
    """The sum over the reduced axes of `loops`. Vectors run along a result axis that only `right` has."""
    rank, dtype = len(loops.shape), left.value.type.dtype
    summed = loops.counts[rank:]
    if 0 in summed:
        return loops.constant(0, dtype)
    if is_written_out(summed):
        products = [_at(loops, left, point) * _at(loops, right, point) for point in np.ndindex(summed)]
        if summed and dtype.kind == "f":  # as in NumPy, the sum starts at 0, and so is never −0
            products.insert(0, loops.constant(0, dtype))
        return reduce(Expr.__add__, products)
    x, y = loops.read(*left), loops.read(*right)
    return (x * y).reduce("sum") if dtype == BOOL else x.contract(y)


def _at(loops: Loops, factor: Factor, point: Shape) -> Expr:
    """A factor at one point of the reduced axes."""
    rank = len(loops.shape)
    shift = sum(index * stride for index, stride in zip(point, factor.strides[rank:], strict=True))
    return loops.read(factor.value, factor.strides[:rank], factor.offset + shift)


def product_bounds(exact: Array, magnitudes: Array, count: int, dtype: DType) -> Bounds:
    """Of sums of `count` products, whose absolute values add up to `magnitudes`.

    A product is rounded once, unless it is fused, and then passes through at most `depth` additions. Each rounds a
    partial sum, and in no order does one exceed the sum of the products of one sign.
    """
    depth = min(count, _RUN + count // _SHORT_RUN)
    greatest_partial = magnitudes / 2 + np.abs(exact) / 2
    # In float64 the sum that it is judged by rounds as much.
    rounding = last_place(dtype) if dtype == np.float64 else last_place(dtype) / 2
    underflow = count * float(np.finfo(dtype).smallest_subnormal)
    bounds = around(exact, (depth + 3) * rounding * greatest_partial + underflow, dtype)
    return unless_overflowing(bounds, exact, magnitudes)


def require_accumulating(dtype: DType, *operands: TensorType) -> None:
    require_arithmetic(dtype)
    if dtype == np.float16 or any(x.dtype != dtype for x in operands):
        raise ShapeError(f"expected operands of one dtype, which is not float16, to accumulate in; got {dtype}")


def as_tensors(*operands: Any) -> list[Tensor]:
    """Arrays, lists and numbers become constants. As in NumPy's products, a Python number has a dtype of its own."""
    return list(map(graph_of(operands)._own, operands))


def common_dtype(operands: Sequence[Tensor], dtype: Any = None, casting: Any = "same_kind") -> DType:
    """NumPy's promotion, or else the dtype that was asked for, if `casting` allows it."""
    common: DType = result_type(*operands) if dtype is None else movable_dtype(dtype)
    for x in operands:
        if not np.can_cast(x.dtype, common, casting):
            raise ShapeError(f"cannot cast {x.dtype} to {common} by the rule {casting!r}")
    return common


def accumulating(x: Tensor, dtype: DType) -> Tensor:
    """An operand of a product in `dtype`, in the dtype that its sums are kept in."""
    require_arithmetic(x.dtype, dtype)
    return x.astype(dtype).astype(np.float32) if dtype == np.float16 else x.astype(dtype)
