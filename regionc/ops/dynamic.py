"""Slices, writes and rolls whose offsets are data. A *start* is an int, or a Tensor that holds one integer."""

from collections.abc import Sequence
from math import prod
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extents
from regionc.graph.calls import deciding
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Op
from regionc.graph.shapes import require_numbers
from regionc.graph.tensor import Tensor
from regionc.ir.loops import Loops
from regionc.ir.types import Array, Shape, TensorType
from regionc.ir.value import Literal, Value
from regionc.ops.gather import scatter_at, select
from regionc.ops.indexing import slice_axes
from regionc.ops.meanings import indexed as meaning
from regionc.ops.operands import lying_along
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import always

_LONG_ROW_BYTES = 64
"""A roll gathers rows from this length. Shorter ones are sliced out of two copies of the axis."""


@attrs.frozen
class DynamicSlice(Op):
    """A box of `extents`, which starts at an operand along each of `axes`, and at 0 along the others."""

    axes: tuple[int, ...]
    extents: Shape

    def shape(self, x: TensorType, *starts: TensorType) -> TensorType:
        if len(self.extents) != x.rank or not all(map(assume_at_most, self.extents, x.shape)):
            raise ShapeError(f"a slice of shape {self.extents} does not fit in shape {x.shape}")
        for start in starts:
            if start.shape or start.dtype.kind not in "iu":
                raise ShapeError(f"each start must be one integer, got {start}")
        return x.with_shape(self.extents)

    def geometry(self, x: Value, *starts: Value) -> Value:
        require_numbers((*x.shape, *self.extents), "it checks its starts against the axes")
        loops, offset, at = Loops(self.extents), 0, []
        for axis, start in zip(self.axes, starts, strict=True):
            places = x.shape[axis] - self.extents[axis] + 1
            if isinstance(start, Literal) and start.data >= 0 and always(places - 1 - int(start.data)):
                offset += int(start.data) * x.strides[axis]
            else:
                at.append((loops.read(start).index(places, wraps=False), x.strides[axis]))
        return loops.result(loops.read(x, x.strides, offset, at)) if at else x.view(self.extents, x.strides, offset)

    def reference(self, x: Array, *starts: Array) -> Array:
        given = dict(zip(self.axes, starts, strict=True))
        return meaning.dynamic_slice(x, [given.get(axis, 0) for axis in range(x.ndim)], self.extents)


def box_at(x: Tensor, starts: Sequence[Any], shape: Shape) -> Tensor:
    """The elements of that shape, from a start along each axis."""
    moving = {axis: start for axis, start in enumerate(starts) if isinstance(start, Tensor)}
    fixed = {axis: range(start, start + shape[axis]) for axis, start in enumerate(starts) if axis not in moving}
    if moving:
        sizes = tuple(shape[axis] if axis in moving else n for axis, n in enumerate(x.shape))
        x = apply(DynamicSlice(tuple(moving), sizes), x, *moving.values())
    return x if x.shape == shape else slice_axes(x, fixed)


def with_box_at(x: Tensor, starts: Sequence[Any], part: Tensor) -> Tensor:
    """A copy of `x` in which `box_at` gives `part`. The starts must be in range."""
    sources = tuple(axis if size == x.shape[axis] else None for axis, size in enumerate(part.shape))
    cut = [axis for axis, source in enumerate(sources) if source is None]
    indices = [starts[axis] + lying_along(np.arange(part.shape[axis]), axis, x.ndim) for axis in cut]
    return scatter_at(x, sources, indices, part, "none") if cut else part


def rolled_from(x: Any, axis: int, start: Tensor) -> Any:
    """An axis from `start` to its end, and then from its beginning. The start must be in range."""
    n = x.shape[axis]
    if prod(x.shape[axis + 1 :]) * x.itemsize >= _LONG_ROW_BYTES:
        return select(x, {axis: start + np.arange(-n, 0)}, axis)
    return apply(DynamicSlice((axis,), x.shape), np.concatenate([x, x], axis), start)


def dynamic_slice(x: Any, starts: Any, shape: Sequence[int]) -> Any:
    """The part of `x` that has this shape and begins at `starts`, one integer for each axis.

    The starts are data, so one plan serves them all. One that is negative, or leaves no room for the shape, is a
    `RangeError` when the plan runs.
    """
    if (decider := deciding((x, starts, shape))) is not None:
        return decider._takes_call(dynamic_slice, (x, starts, shape), {})
    if isinstance(starts, tuple | list):
        starts = tuple(np.asarray(start) if np.isscalar(start) else start for start in starts)
    return _dynamic_slice(x, starts, shape)


@operation("x", "starts", several="starts", meaning=meaning.dynamic_slice)
def _dynamic_slice(x: Any, starts: Any, shape: Sequence[int]) -> Any:
    given = (len(starts),) if isinstance(starts, tuple) else starts.shape
    if given != (x.ndim,):
        raise ShapeError(f"expected a start for each of the {x.ndim} axes, got starts of shape {given}")
    return apply(DynamicSlice(tuple(range(x.ndim)), extents(shape, "the shape")), x, *starts)
