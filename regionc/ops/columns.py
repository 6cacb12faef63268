"""im2col, which lays each window out as a column, and col2im, its transpose."""

from math import prod
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extents
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Movement, Op
from regionc.graph.shapes import assume_multiple
from regionc.ir.loops import Loops
from regionc.ir.rounding import Bounds, around, unless_overflowing
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value, literal
from regionc.ops.elementwise import require_arithmetic
from regionc.ops.meanings import windows as meaning
from regionc.ops.pad import pad_with
from regionc.ops.reduce import accumulated, sum_error
from regionc.ops.sliding import Slide, slides, tap_count
from regionc.regions.box import dense_strides
from regionc.regions.conditions import assume_equal


@attrs.frozen
class Im2col(Movement):
    """[N, C, ...] to [N, C · taps, windows], with zeros for padding."""

    window: tuple[Slide, ...]

    def shape(self, x: TensorType) -> TensorType:
        return x.with_shape((x.shape[0], x.shape[1] * tap_count(self.window), prod(s.outputs for s in self.window)))

    def geometry(self, x: Value) -> Value:
        widths = ((0, 0), (0, 0), *((s.before, s.after) for s in self.window))
        padded = pad_with(x, widths, literal(np.zeros((), x.type.dtype)))
        taps = [(s.kernel, s.dilation * padded.strides[s.axis]) for s in self.window]
        places = [(s.outputs, s.stride * padded.strides[s.axis]) for s in self.window]
        counts, strides = zip(*zip(x.shape[:2], padded.strides, strict=False), *taps, *places, strict=True)
        return padded.view(counts, strides).reshape(self.shape(x.type).shape)

    def reference(self, x: Array) -> Array:
        return meaning.columns_of(x, self.window)


@attrs.frozen
class Col2im(Op):
    """[N, C · taps, windows] to [N, C, ...]: each element is the sum of the taps that fall on it."""

    window: tuple[Slide, ...]
    is_approximate: bool

    def shape(self, columns: TensorType) -> TensorType:
        require_arithmetic(columns.dtype)
        taps, windows = tap_count(self.window), prod(s.outputs for s in self.window)
        if columns.rank != 3 or not (
            assume_multiple(columns.shape[1], taps) and assume_equal(columns.shape[2], windows)
        ):
            raise ShapeError(f"expected columns of shape [N, C · {taps}, {windows}], got {columns.shape}")
        return columns.with_shape((columns.shape[0], columns.shape[1] // taps, *(s.extent for s in self.window)))

    def geometry(self, columns: Value) -> Value:
        """A gather: each element looks up its taps, so no two threads ever add to one place."""
        shape, count = self.shape(columns.type).shape, len(self.window)
        strides = dense_strides((*shape[:2], *(s.kernel for s in self.window), *(s.outputs for s in self.window)))
        tables = list(map(_contributions, self.window))
        loops = Loops(shape, reduce=(len(taps) for taps, _, _ in tables))
        at, masks = [], []
        for k, (slide, (taps, windows, real)) in enumerate(zip(self.window, tables, strict=True)):
            axes = [len(shape) + k, slide.axis]
            at.append((loops.along(taps, axes).index(slide.kernel), strides[2 + k]))
            at.append((loops.along(windows, axes).index(slide.outputs), strides[2 + count + k]))
            masks += [] if real.all() else [loops.along(real, axes)]
        value = loops.read(columns, strides[:2], at=at)
        for mask in masks:
            value = value.where(mask, 0)
        return loops.result(accumulated(value, "sum", tap_count(self.window)).astype(columns.type.dtype))

    def reference(self, columns: Array) -> Array:
        return meaning.folded(columns, self.window).astype(columns.dtype)

    def bounds(self, columns: Array) -> Bounds:
        exact, size = meaning.folded(columns, self.window), meaning.folded(np.abs(columns), self.window)
        error = sum_error(tap_count(self.window), columns.dtype) * size
        return unless_overflowing(around(exact, error, columns.dtype), exact, size)


def _contributions(slide: Slide) -> tuple[Array, Array, Array]:
    """Along one axis, as [contribution, element]: the tap, the window, and whether there is such a contribution."""
    taps = np.arange(slide.kernel, dtype=np.int32)[:, None].repeat(slide.extent, 1)
    windows, ragged = np.divmod(np.arange(slide.extent) + slide.before - taps * slide.dilation, slide.stride)
    real = (ragged == 0) & (windows >= 0) & (windows < slide.outputs)
    order = np.argsort(~real, axis=0, kind="stable")[: real.sum(0).max(initial=0)]
    taps, windows, real = (np.take_along_axis(table, order, 0) for table in (taps, windows, real))
    return taps, np.where(real, windows, 0).astype(np.int32), real


@operation("x", meaning=meaning.im2col)
def im2col(x: Any, kernel: Any, *, strides: Any = 1, dilations: Any = 1, padding: Any = "valid") -> Any:
    """[N, C, ...] to [N, C · taps, windows], as torch's `unfold`, on any number of spatial axes."""
    if x.ndim < 3:
        raise ShapeError(f"expected [N, C, ...] with at least one spatial axis, got shape {x.shape}")
    return apply(Im2col(slides(dict(enumerate(x.shape[2:], 2)), kernel, strides, dilations, padding)), x)


@operation("columns", meaning=meaning.col2im)
def col2im(
    columns: Any, size: Any, kernel: Any, *, strides: Any = 1, dilations: Any = 1, padding: Any = "valid"
) -> Any:
    """[N, C · taps, windows] to [N, C, *size], summing where windows overlap, as torch's `fold`."""
    window = slides(dict(enumerate(extents(size, "size"), 2)), kernel, strides, dilations, padding)
    return apply(Col2im(window, is_approximate=columns.dtype.kind == "f"), columns)
