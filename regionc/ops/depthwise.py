"""Depthwise convolution. It mixes no channels, so it is a weighted pool, and bound by memory as one is."""

from typing import ClassVar

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.op import Op
from regionc.ir.loops import Expr
from regionc.ir.rounding import Bounds, around, last_place, unless_overflowing
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value
from regionc.ops.meanings import windows as meaning
from regionc.ops.sliding import Patch, Slide, over_windows, slid_type, tap_count


@attrs.frozen
class Depthwise(Op):
    """The sum of taps times weights, with zeros outside. Channels are axis 1.

    Weights are [*kernel, C], so that they are whole vectors when the lanes run along the channels.
    """

    is_approximate: ClassVar[bool] = True

    window: tuple[Slide, ...]

    def shape(self, x: TensorType, weight: TensorType) -> TensorType:
        expected = x.with_shape([*(slide.kernel for slide in self.window), x.shape[1]])
        if x.dtype not in (np.float32, np.float64) or weight != expected:
            raise ShapeError(f"expected float32 or float64, with weights {expected}")
        return slid_type(x, self.window)

    def geometry(self, x: Value, weight: Value) -> Value:
        def body(patch: Patch) -> Expr:
            return (patch.masked(patch.tap, 0) * patch.loops.along(weight, [*patch.tap_axes, 1])).reduce("sum")

        return over_windows(x, self.window, self.shape(x.type, weight.type), body)

    def reference(self, x: Array, weight: Array) -> Array:
        return self._sum(x, weight).astype(x.dtype)

    def bounds(self, x: Array, weight: Array) -> Bounds:
        exact, size = self._sum(x, weight), self._sum(np.abs(x), np.abs(weight))
        error = (tap_count(self.window) + 2) * last_place(x.dtype) * size
        return unless_overflowing(around(exact, error, x.dtype), exact, size)

    def _sum(self, x: Array, weight: Array) -> Array:
        spread = weight.astype(np.float64).reshape(*weight.shape, *[1] * len(self.window))
        return np.asarray(sum(seen * spread[tap] for tap, seen in meaning.taps(x, self.window, 0)))
