"""Grey-scale dilation and erosion."""

from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import one_of
from regionc.graph.eager import operation
from regionc.graph.graph import apply, known_value
from regionc.graph.op import Op
from regionc.ir.loops import Expr
from regionc.ir.operators import identity_of
from regionc.ir.types import Array, DType, TensorType
from regionc.ir.value import Value
from regionc.ops.meanings import windows as meaning
from regionc.ops.separable import pays_to_separate, separated
from regionc.ops.sliding import Patch, Slide, over_windows, slid_type, slides
from regionc.regions.conditions import assume_equal


def finite_identity(reduction: str, dtype: DType) -> Any:
    """What a maximum or a minimum over no taps gives."""
    return np.nan_to_num(identity_of(reduction, dtype))


def or_if_empty(patch: Patch, window: tuple[Slide, ...], result: Expr, fill: Any) -> Expr:
    for k, slide in enumerate(window):
        if slide.is_named and not patch.is_inside(k):
            result = result.where(patch.taps_within(k, 0, slide.extent) > 0, fill)
        elif not slide.is_named and not (has_taps := slide.taps_within(0, slide.extent) > 0).all():
            result = result.where(patch.per_output(k, has_taps), fill)
    return result


@attrs.frozen
class Morphology(Op):
    """The maximum of taps plus weights, or the minimum of taps minus weights. Weights are [C, kh, kw]."""

    reduction: str
    window: tuple[Slide, ...]
    channels: int
    is_flat: bool = False
    """Whether the weights are one value, whose addition keeps the taps in order. It can then be added last."""

    @property
    def kind(self) -> str:
        return "dilation2d" if self.reduction == "max" else "erosion2d"

    def shape(self, x: TensorType, weight: TensorType) -> TensorType:
        if x.dtype.kind not in "iuf" or x.dtype.itemsize > 8 or weight.dtype != x.dtype:
            raise ShapeError("expected an image and weights of one integer or float dtype")
        return slid_type(x, self.window)

    def geometry(self, x: Value, weight: Value) -> Value:
        dtype = x.type.dtype
        narrow = dtype.kind != "f" and dtype.itemsize < 8
        working = np.dtype(f"i{2 * dtype.itemsize}") if narrow else dtype

        def weighted(patch: Patch) -> Expr:
            tap, offset = (
                patch.tap.astype(working),
                patch.loops.along(weight, [self.channels, *patch.tap_axes]).astype(working),
            )
            return tap + offset if self.reduction == "max" else tap - offset

        def finished(patch: Patch, result: Expr) -> Expr:
            result = result.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype) if narrow else result
            return or_if_empty(patch, self.window, result, finite_identity(self.reduction, dtype))

        def body(patch: Patch) -> Expr:
            value = patch.masked(weighted(patch), identity_of(self.reduction, working))
            return finished(patch, value.reduce(self.reduction))

        if self.is_flat and pays_to_separate(x.type, self.window):
            whole = separated(x, self.window, self.reduction, dtype)
            return whole.loops.result(finished(whole, weighted(whole)))
        return over_windows(x, self.window, self.shape(x.type, weight.type), body)

    def reference(self, x: Array, weight: Array) -> Array:
        return meaning.morphed(x, weight, self.window, self.channels, self.reduction == "max")


def _is_flat(weight: Array | None, dtype: DType) -> bool:
    if weight is None or not weight.size or weight.dtype.kind not in "biuf" or (weight != weight.flat[0]).any():
        return False
    if dtype.kind == "f":
        return abs(float(weight.flat[0])) <= float(np.finfo(dtype).max)  # infinities of both signs would make a NaN
    return dtype.itemsize < 8 or not weight.flat[0]  # 64-bit integers wrap


def _morphology(reduction: str, x: Any, weight: Any, strides: Any, dilations: Any, padding: Any, layout: str) -> Any:
    channels = one_of(layout, "layout", ["NCHW", "NHWC"]).index("C")
    if x.ndim != 4:
        raise ShapeError(f"expected an image of rank 4 in layout {layout}, got shape {x.shape}")
    if weight.ndim != 3 or not assume_equal(weight.shape[0 if channels == 1 else 2], x.shape[channels]):
        expected = f"[{x.shape[channels]}, kh, kw]" if channels == 1 else f"[kh, kw, {x.shape[channels]}]"
        raise ShapeError(f"expected weights {expected} for {x.shape[channels]} channels, got shape {weight.shape}")
    if weight.dtype != x.dtype and x.dtype.kind != "f":
        known = known_value(weight)
        if not np.can_cast(weight.dtype, x.dtype) and (known is None or (known.astype(x.dtype) != known).any()):
            raise ShapeError(f"expected weights that {x.dtype} can hold, got {weight.dtype}")
    is_flat = _is_flat(known_value(weight), x.dtype)
    weight = (weight if channels == 1 else weight.transpose(2, 0, 1)).astype(x.dtype)
    lengths = {axis: x.shape[axis] for axis in map(layout.index, "HW")}
    window = slides(lengths, weight.shape[1:], strides, dilations, padding)
    op = Morphology(reduction, window, channels, is_flat)
    return apply(op, x, weight if reduction == "max" else weight[:, ::-1, ::-1])


@operation("x", "weight", meaning=meaning.dilation2d)
def dilation2d(
    x: Any, weight: Any, *, strides: Any = (1, 1), dilations: Any = (1, 1), padding: Any = "valid", layout: str = "NCHW"
) -> Any:
    """`y[n, c, i, j] = max over a, b of x[n, c, i·sy + a·dy − top, j·sx + b·dx − left] + weight[c, a, b]`.

    Weights are [C, kh, kw] for NCHW and [kh, kw, C] for NHWC. `padding` is `valid`, `same` or
    (top, bottom, left, right). Taps outside the image are skipped; with none inside, the result is the dtype's
    lowest finite value. Integers below 64 bits saturate.
    """
    return _morphology("max", x, weight, strides, dilations, padding, layout)


@operation("x", "weight", meaning=meaning.erosion2d)
def erosion2d(
    x: Any, weight: Any, *, strides: Any = (1, 1), dilations: Any = (1, 1), padding: Any = "valid", layout: str = "NCHW"
) -> Any:
    """The dual of `dilation2d`, as TensorFlow defines it: `-dilation2d(-x, weight mirrored on both axes)`."""
    return _morphology("min", x, weight, strides, dilations, padding, layout)
