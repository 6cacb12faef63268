"""Differences between neighbours, and the sums that undo them."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axis_of, integer
from regionc.graph.dispatch import implements
from regionc.graph.shapes import assume_same_shape
from regionc.ir.types import BOOL
from regionc.ops.operands import along, array_of, inexact, lying_along, reduced_axes, stretched
from regionc.ops.reshape import operand_of
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import is_named, knowing


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = ..., append: Any = ...) -> Any:
    if integer(n, "n") < 0:
        raise ShapeError(f"n must not be negative, got {n}")
    if n == 0:
        return a
    a = array_of(a)
    axis = axis_of(axis, a.ndim)
    one_slice = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    parts = [array_of(part) for part in (prepend, a, append) if part is not ...]
    if len(parts) > 1:
        a = np.concatenate([part if part.ndim else stretched(part, one_slice, parts) for part in parts], axis)
    for _ in range(n if is_named(a.shape[axis]) else min(n, a.shape[axis])):
        later, earlier = along(a, axis, 1, None), along(a, axis, None, -1)
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = array_of(ary).ravel()
    first, last = ([] if end is None else [array_of(end).ravel()] for end in (to_begin, to_end))
    return np.concatenate([*first, flat[1:] - flat[:-1], *last], dtype=flat.dtype)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = array_of(f)
    f = f if f.dtype == BOOL else inexact(f)
    axes = reduced_axes(f, axis)
    spacings = list(varargs) or [1.0]
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise ShapeError(f"expected one spacing, or one for each of {len(axes)} axes, got {len(varargs)}")
    if edge_order not in (1, 2):
        raise ShapeError(f"edge_order must be 1 or 2, got {edge_order!r}")
    slopes = [_slope(f, k, spacing, edge_order) for k, spacing in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(f: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    """At each point, the slope of the parabola through it and its neighbours."""
    if not assume_at_most(edge_order + 1, f.shape[axis]):
        raise ShapeError(f"axis {axis} needs at least {edge_order + 1} elements, and has {f.shape[axis]}")
    steps = _steps(spacing, f, axis)
    is_even = np.ndim(steps) == 0

    def step(start: int | None, stop: int | None) -> Any:
        return steps if is_even else along(steps, axis, start, stop)

    with knowing([f.shape[axis] - edge_order - 1]):
        before, at, after = along(f, axis, None, -2), along(f, axis, 1, -1), along(f, axis, 2, None)
        head = [along(f, axis, k, k + 1) for k in range(3)]
        tail = [along(f, axis, -k - 1, -k or None) for k in range(3)]
    inside = (after - before) / (2.0 * steps) if is_even else _middle(before, at, after, step(None, -1), step(1, None))
    if edge_order == 1:
        first, last = (head[1] - head[0]) / step(0, 1), (tail[0] - tail[1]) / step(-1, None)
    else:
        first, last = _end(head, step(0, 1), step(1, 2)), -_end(tail, step(-1, None), step(-2, -1))
    return np.concatenate(
        [part.astype(np.float64 if f.dtype == BOOL else f.dtype) for part in (first, inside, last)], axis
    )


def _steps(spacing: Any, f: Any, axis: int) -> Any:
    """One step, or those between coordinates, lying along the axis."""
    if np.ndim(spacing) == 0:
        return operand_of(spacing)
    coordinates = inexact(spacing)
    if not assume_same_shape(coordinates.shape, (f.shape[axis],)):
        raise ShapeError(f"expected {f.shape[axis]} coordinates for axis {axis}, got shape {coordinates.shape}")
    steps = np.diff(coordinates)
    if isinstance(steps, np.ndarray) and (steps == steps[0]).all():
        return steps[0]
    return lying_along(steps, axis, f.ndim)


def _middle(before: Any, at: Any, after: Any, left: Any, right: Any) -> Any:
    span = left + right
    return -right / (left * span) * before + (right - left) / (left * right) * at + left / (right * span) * after


def _end(points: list[Any], near: Any, far: Any) -> Any:
    """The slope at the first of three points, towards the others."""
    span = near + far
    weights = -(near + span) / (near * span), span / (near * far), -near / (far * span)
    return weights[0] * points[0] + weights[1] * points[1] + weights[2] * points[2]


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = array_of(y)
    position, widths = axis_of(axis, y.ndim), operand_of(dx)
    if x is not None:
        x = array_of(x)
        widths = lying_along(np.diff(x), position, y.ndim) if x.ndim == 1 else np.diff(x, axis=axis)
    return (widths * (along(y, position, 1, None) + along(y, position, None, -1)) / 2.0).sum(axis)
