"""The product of two tensors whose axes have labels. Every matrix product is this op, with no movement around it."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.graph import apply
from regionc.graph.op import Op, Partial
from regionc.graph.shapes import broadcast_extent
from regionc.graph.tensor import Tensor
from regionc.ir.batching import Batching
from regionc.ir.loops import Loops
from regionc.ir.rounding import Bounds
from regionc.ir.types import Array, DType, Shape, TensorType, stretches
from regionc.ir.value import Value
from regionc.ops.meanings import products as meaning
from regionc.ops.products import Factor, is_written_out, product_bounds, require_accumulating, sum_of_products
from regionc.ops.reduce import Reduce

Labels: TypeAlias = tuple[int, ...]
"""One for each axis. Axes with the same label move together."""


@attrs.frozen
class Contract(Op):
    """Multiply, and sum over the labels that `result` lacks. An axis of extent 1 is broadcast."""

    left: Labels
    right: Labels
    result: Labels
    dtype: DType

    @property
    def is_approximate(self) -> bool:
        return self.dtype.kind == "f"

    def shape(self, a: TensorType, b: TensorType) -> TensorType:
        require_accumulating(self.dtype, a, b)
        extents = self._extents(a.shape, b.shape)
        return a.with_shape(extents[label] for label in self.result)

    def geometry(self, a: Value, b: Value) -> Value:
        extents = self._extents(a.shape, b.shape)
        summed = [label for label in extents if label not in self.result]
        shape, lengths = (tuple(extents[label] for label in labels) for labels in (self.result, summed))
        order = [*self.result, *summed]
        left, right = _factor(a, self.left, order), _factor(b, self.right, order)
        free = [k for k in range(len(shape)) if bool(left.strides[k]) != bool(right.strides[k])]
        if not free and not is_written_out(lengths):
            # Nothing is read twice, so there is nothing for a register tile to save.
            each = Loops((*shape, *lengths))
            total = Reduce("sum", tuple(range(len(shape), len(order))), self.dtype)
            return total.geometry(each.result(each.read(*left) * each.read(*right)))
        if free and left.strides[free[-1]]:
            left, right = right, left
        loops = Loops(shape, reduce=lengths)
        return loops.result(sum_of_products(loops, left, right))

    def reference(self, a: Array, b: Array) -> Array:
        return meaning.contracted(a, self.left, b, self.right, self.result).astype(self.dtype)

    def bounds(self, a: Array, b: Array) -> Bounds:
        exact = meaning.contracted(a, self.left, b, self.right, self.result)
        magnitudes = meaning.contracted(np.abs(a), self.left, np.abs(b), self.right, self.result)
        count = prod(n for label, n in self._extents(a.shape, b.shape).items() if label not in self.result)
        return product_bounds(exact, magnitudes, count, self.dtype)

    def batching(self, operands: Sequence[TensorType]) -> Batching:
        a, b = (x.shape for x in operands)
        extents = self._extents(a, b)
        left, right = (
            tuple(label if n == extents[label] else None for label, n in zip(labels, shape, strict=True))
            for labels, shape in ((self.left, a), (self.right, b))
        )
        return Batching((left, right), (self.result,))

    def partial(self, operands: Sequence[TensorType]) -> Partial:
        return Partial(self, "sum")

    def _extents(self, a: Shape, b: Shape) -> dict[int, int]:
        if (len(a), len(b)) != (len(self.left), len(self.right)):
            raise ShapeError(f"expected ranks {len(self.left)} and {len(self.right)}")
        extents: dict[int, int] = {}
        for label, n in zip((*self.left, *self.right), (*a, *b), strict=True):
            if (joint := broadcast_extent(extents.get(label, 1), n)) is None:
                raise ShapeError(f"extents {extents[label]} and {n} do not broadcast together")
            extents[label] = joint
        return extents


def _factor(x: Value, labels: Labels, order: Sequence[int]) -> Factor:
    strides = dict.fromkeys(order, 0)
    for label, n, stride in zip(labels, x.shape, x.strides, strict=True):
        strides[label] += 0 if n == 0 or stretches(n) else stride
    return Factor(x, list(strides.values()))


class Labelled(NamedTuple):
    tensor: Tensor
    labels: Labels


def contract(left: Labelled, right: Labelled, result: Sequence[int]) -> Tensor:
    """Both operands are in the dtype that accumulates."""
    return apply(Contract(left.labels, right.labels, tuple(result), left.tensor.dtype), left.tensor, right.tensor)
