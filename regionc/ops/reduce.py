"""The op that reduces along axes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.op import Op, Partial
from regionc.ir.batching import Batching
from regionc.ir.loops import Expr, Loops
from regionc.ir.rounding import Bounds, around, last_place, unless_overflowing
from regionc.ir.types import Array, DType, TensorType
from regionc.ir.value import Value
from regionc.ops.elementwise import require_arithmetic
from regionc.ops.partials import blocks_for, partials
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import always

_SHORT_SUM = 256


def accumulator(dtype: DType, reduction: str, count: int) -> DType:
    """For a float sum or product, a dtype wide enough that its error does not grow with `count`."""
    if dtype.kind != "f" or reduction not in ("sum", "prod"):
        return dtype
    return np.promote_types(dtype, np.float32 if reduction == "prod" or always(_SHORT_SUM - count) else np.float64)


def accumulated(x: Expr, reduction: str, count: int) -> Expr:
    return x.astype(accumulator(x.dtype, reduction, count)).reduce(reduction)


def sum_error(count: int, dtype: DType) -> float:
    """How far an `accumulated` sum may be off, as a share of the sum of its terms' magnitudes."""
    if count > _SHORT_SUM:
        return 4 * last_place(dtype) + min(count, _SHORT_SUM) * last_place(np.dtype(np.float64))
    return (count + 2) * last_place(dtype)


@attrs.frozen
class Reduce(Op):
    """`sum`, `prod`, `min`, `max` or `mean` over some axes, in `dtype`."""

    name: str
    axes: tuple[int, ...]
    dtype: DType
    may_be_empty: bool = False
    """The `min` or `max` of no element is then its identity."""

    @property
    def kind(self) -> str:
        return self.name

    @property
    def is_approximate(self) -> bool:
        return self.name not in ("min", "max") and self.dtype.kind == "f"

    def shape(self, x: TensorType) -> TensorType:
        require_arithmetic(x.dtype, self.dtype)
        needs_elements = self.name in ("min", "max") and not self.may_be_empty
        if needs_elements and not all(assume_at_most(1, x.shape[axis]) for axis in self.axes):
            raise ShapeError(f"axes {self.axes} are empty, so they have no {self.name}")
        return TensorType(tuple(n for axis, n in enumerate(x.shape) if axis not in self.axes), self.dtype)

    def geometry(self, x: Value) -> Value:
        reduction = "sum" if self.name == "mean" else self.name
        count = prod(x.shape[axis] for axis in self.axes)
        element, wide = self.dtype, accumulator(self.dtype, reduction, count)
        # A partial product could leave the range that the whole one stays in.
        if not (reduction == "prod" and self.dtype.kind == "f"):
            while blocks := blocks_for(x, self.axes):
                x, element = partials(x, blocks, reduction, element, wide), wide
        order = [*(axis for axis in range(x.type.rank) if axis not in self.axes), *self.axes]
        loops = Loops(self.shape(x.type).shape, reduce=(x.shape[axis] for axis in self.axes))
        total = loops.read(x, (x.strides[axis] for axis in order)).astype(element).astype(wide).reduce(reduction)
        if self.name == "mean":
            total = (total if total.dtype.kind == "f" else total.astype(np.float64)) / count
        return loops.result(total.astype(self.dtype))

    def reference(self, x: Array) -> Array:
        if self.name in ("min", "max"):
            return np.asarray(getattr(np, self.name)(x, self.axes, initial=_start(self.name, x.dtype)))
        rows = self._rows(x)
        if self.dtype.kind != "f":
            total = (np.multiply if self.name == "prod" else np.add).reduce(rows, -1, self.dtype.type)
        else:
            total = (_exact_product if self.name == "prod" else _exact_sum)(rows)
        return np.asarray(np.true_divide(total, rows.shape[-1]) if self.name == "mean" else total).astype(self.dtype)

    def bounds(self, x: Array) -> Bounds:
        rows = self._rows(x)
        if self.name == "prod":
            return _product_bounds(rows)
        count = rows.shape[-1]
        exact, size = _exact_sum(rows), _exact_sum(np.abs(rows))
        divisor = count if self.name == "mean" else 1
        bounds = around(exact / divisor, sum_error(count, self.dtype) * size / divisor, self.dtype)
        return unless_overflowing(bounds, exact, size)

    def batching(self, operands: Sequence[TensorType]) -> Batching:
        axes = range(operands[0].rank)
        return Batching((tuple(axes),), (tuple(axis for axis in axes if axis not in self.axes),))

    def partial(self, operands: Sequence[TensorType]) -> Partial:
        count = prod(operands[0].shape[axis] for axis in self.axes)
        reduction = "sum" if self.name == "mean" else self.name
        is_rounded = self.dtype.kind == "f" and reduction in ("sum", "prod")
        op = Reduce(reduction, self.axes, np.dtype(np.float64) if is_rounded else self.dtype)
        return Partial(op, reduction, count if self.name == "mean" else None)

    def _rows(self, x: Array) -> Array:
        """The operand in `dtype`, with the terms of each result along one last axis."""
        kept = [n for axis, n in enumerate(x.shape) if axis not in self.axes]
        moved = np.moveaxis(x.astype(self.dtype), self.axes, range(len(kept), x.ndim))
        return moved.reshape(*kept, prod(x.shape[axis] for axis in self.axes))


def _start(extreme: str, dtype: DType) -> Any:
    """What no element is beyond."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if extreme == "min" else np.iinfo(dtype).min
    return (extreme == "min") if dtype.kind == "b" else (np.inf if extreme == "min" else -np.inf)


def _exact_sum(rows: Array) -> Array:
    """NumPy adds in pairs only along memory. Along an outer axis it loses digits, and would be the less exact side."""
    return np.asarray(np.ascontiguousarray(rows, np.float64).sum(-1))


def _exact_product(rows: Array) -> Array:
    """In float64 and in pairs, with the exponents kept apart."""
    one = np.ones((*rows.shape[:-1], 1))
    factors, exponent = np.concatenate([rows, one], -1), np.zeros(rows.shape[:-1], np.int64)
    while factors.shape[-1] > 1:
        mantissas, exponents = np.frexp(np.concatenate([factors, one], -1) if factors.shape[-1] % 2 else factors)
        factors, exponent = mantissas[..., ::2] * mantissas[..., 1::2], exponent + exponents.sum(-1, np.int64)
    return np.asarray(np.ldexp(factors[..., 0], np.clip(exponent, -4096, 4096).astype(np.int32)))


def _product_bounds(rows: Array) -> Bounds:
    """An executor may also multiply in order, as NumPy does, and overflow or underflow on the way."""
    exact = _exact_product(rows)
    bounds = around(exact, (rows.shape[-1] + 1) * last_place(rows.dtype) * np.abs(exact), rows.dtype)
    in_order = np.prod(rows, -1, np.promote_types(rows.dtype, np.float32)).astype(rows.dtype)
    is_lost = np.isnan(in_order) & ~np.isnan(exact)
    low, high = np.minimum(bounds.low, in_order), np.maximum(bounds.high, in_order)
    return Bounds(np.where(is_lost, -np.inf, low), np.where(is_lost, np.inf, high))
