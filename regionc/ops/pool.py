"""Max and average pooling."""

from functools import reduce
from typing import Any, ClassVar

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Op
from regionc.ir.loops import Expr
from regionc.ir.operators import identity_of
from regionc.ir.rounding import Bounds, around, rounded, unless_overflowing
from regionc.ir.types import INT64, Array, DType, TensorType
from regionc.ir.value import Value
from regionc.ops.elementwise import require_arithmetic
from regionc.ops.meanings import windows as meaning
from regionc.ops.morphology import finite_identity, or_if_empty
from regionc.ops.reduce import accumulator, sum_error
from regionc.ops.separable import pays_to_separate, separated
from regionc.ops.sliding import Fit, Patch, Slide, over_windows, slid_type, slides, tap_count


@attrs.frozen
class _Pool(Op):
    window: tuple[Slide, ...]


@attrs.frozen
class MaxPool(_Pool):
    """The greatest tap that is inside the tensor; with none, the dtype's lowest finite value."""

    def shape(self, x: TensorType) -> TensorType:
        require_arithmetic(x.dtype)
        return slid_type(x, self.window)

    def geometry(self, x: Value) -> Value:
        dtype = x.type.dtype

        def finished(patch: Patch, greatest: Expr) -> Expr:
            return or_if_empty(patch, self.window, greatest, finite_identity("max", dtype))

        def body(patch: Patch) -> Expr:
            return finished(patch, patch.masked(patch.tap, identity_of("max", dtype)).reduce("max"))

        if pays_to_separate(x.type, self.window):
            whole = separated(x, self.window, "max", dtype)
            return whole.loops.result(finished(whole, whole.tap))
        return over_windows(x, self.window, self.shape(x.type), body)

    def reference(self, x: Array) -> Array:
        return meaning.greatest(x, self.window)


@attrs.frozen
class MaxPoolIndices(_Pool):
    """The flat C-order address of the first tap that equals the second operand, the maximum; −1 if none does."""

    def shape(self, x: TensorType, greatest: TensorType) -> TensorType:
        return TensorType(greatest.shape, INT64)

    def geometry(self, x: Value, greatest: Value) -> Value:
        sliding = [slide.axis for slide in self.window]

        def body(patch: Patch) -> Expr:
            parts = [patch.positions(k) * x.strides[axis] for k, axis in enumerate(sliding)]
            parts += [patch.loops.position(k, stride) for k, stride in enumerate(x.strides) if k not in sliding]
            found = patch.tap.apply("equal", patch.of_result(greatest)) | patch.tap.apply("not_equal", patch.tap)
            first = patch.masked(sum(parts[1:], parts[0]).where(found, x.type.size), x.type.size).reduce("min")
            return first.where(first < x.type.size, -1)

        return over_windows(x, self.window, self.shape(x.type, greatest.type), body)

    def reference(self, x: Array, greatest: Array) -> Array:
        addresses = meaning.taps(np.arange(x.size).reshape(x.shape), self.window, -1)
        result = np.full(greatest.shape, -1, np.int64)
        for (_, seen), (_, address) in zip(meaning.taps(x, self.window, 0), addresses, strict=True):
            result = np.where((result < 0) & ((seen == greatest) | (seen != seen)), address, result)
        return result


@attrs.frozen
class AveragePool(_Pool):
    """The mean of the taps that are inside the tensor, or with `count_padding`, inside its padding too."""

    is_approximate: ClassVar[bool] = True

    count_padding: bool

    def shape(self, x: TensorType) -> TensorType:
        require_arithmetic(x.dtype)
        if x.dtype == np.bool_:
            raise ShapeError("expected integers or floats")
        return slid_type(x, self.window)

    def _count(self, patch: Patch, k: int, dtype: DType) -> Expr:
        slide = self.window[k]
        low, high = (-slide.before, slide.extent + slide.after) if self.count_padding else (0, slide.extent)
        if slide.is_named:
            return patch.taps_within(k, low, high).apply("maximum", 1).astype(dtype)
        return patch.per_output(k, np.maximum(1, slide.taps_within(low, high)).astype(dtype))

    def geometry(self, x: Value) -> Value:
        floating = np.promote_types(x.type.dtype, np.float32)
        wide = accumulator(floating, "sum", tap_count(self.window))

        def finished(patch: Patch, total: Expr) -> Expr:
            counts = [self._count(patch, k, total.dtype) for k in range(len(self.window))]
            return (total / reduce(Expr.__mul__, counts)).rounded(x.type.dtype)

        def body(patch: Patch) -> Expr:
            return finished(patch, patch.masked(patch.tap.astype(floating), 0).astype(wide).reduce("sum"))

        if pays_to_separate(x.type, self.window):
            whole = separated(x, self.window, "sum", wide)
            return whole.loops.result(finished(whole, whole.tap))
        return over_windows(x, self.window, self.shape(x.type), body)

    def reference(self, x: Array) -> Array:
        return rounded(meaning.mean(x, self.window, self.count_padding), x.dtype)

    def bounds(self, x: Array) -> Bounds:
        size = meaning.mean(np.abs(x.astype(np.float64)), self.window, self.count_padding)
        exact, count = meaning.mean(x, self.window, self.count_padding), tap_count(self.window)
        return unless_overflowing(around(exact, sum_error(count, x.dtype) * size, x.dtype), exact, count * size)


def spatial_axes(x: Any, layout: str) -> range:
    if not isinstance(layout, str) or not (
        layout.startswith("NC") or (layout.startswith("N") and layout.endswith("C"))
    ):
        raise ShapeError(f"layout must have its channels second, as 'NCHW', or last, as 'NHWC'; got {layout!r}")
    if x.ndim < 3:
        raise ShapeError(f"expected a batch axis, a channel axis and at least one more, got shape {x.shape}")
    return range(2, x.ndim) if layout.startswith("NC") else range(1, x.ndim - 1)


def pool_window(
    x: Any, kernel: Any, strides: Any, dilations: Any, padding: Any, fit: Fit, layout: str
) -> tuple[Slide, ...]:
    lengths = {axis: x.shape[axis] for axis in spatial_axes(x, layout)}
    return slides(lengths, kernel, kernel if strides is None else strides, dilations, padding, fit)


@operation("x", meaning=meaning.max_pool)
def max_pool(
    x: Any,
    kernel: Any,
    *,
    strides: Any = None,
    dilations: Any = 1,
    padding: Any = "valid",
    ceil_mode: bool = False,
    layout: str = "NCHW",
) -> Any:
    """The maximum of each window, over all axes but batch and channel. `strides` are the kernel's by default."""
    return apply(MaxPool(pool_window(x, kernel, strides, dilations, padding, Fit(bool(ceil_mode)), layout)), x)


@operation("x", meaning=meaning.average_pool)
def average_pool(
    x: Any,
    kernel: Any,
    *,
    strides: Any = None,
    dilations: Any = 1,
    padding: Any = "valid",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    layout: str = "NCHW",
) -> Any:
    """The mean of each window, with the arguments of `max_pool`. Integers are rounded to the nearest."""
    window = pool_window(x, kernel, strides, dilations, padding, Fit(bool(ceil_mode)), layout)
    return apply(AveragePool(window, bool(count_include_pad)), x)
