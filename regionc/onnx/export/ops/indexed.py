"""Gathers and scatters. The axes that are taken whole stay as they are, and the others become one, of rows."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from regionc.graph.graph import arange, graph_of
from regionc.graph.shapes import broadcast_shape
from regionc.ir.types import BOOL, INT32, INT64
from regionc.onnx.export.ops.spelling import cast, node, ordered, spells, unordered, working
from regionc.ops.dynamic import DynamicSlice
from regionc.ops.gather import Gather, Scatter

_REDUCTIONS = {"sum": "add", "prod": "mul", "min": "min", "max": "max"}


class _Rows(NamedTuple):
    whole: dict[int, int]
    """For each axis of the data that is taken whole, that of the selection."""
    joined: list[int]
    """The data's other axes."""
    along: list[int]
    """The selection's other axes."""
    rows: Any
    """Over those, the position among the joined axes. A negative one counts from the end."""


def _rows(op: Gather | Scatter, x: Any, indices: Sequence[Any]) -> _Rows:
    rank = len(op.extents)
    joint = broadcast_shape((1,) * rank, *(index.shape for index in indices))
    whole = {
        axis: source
        for axis, source in enumerate(op.sources)
        if source is not None and op.extents[source] == x.shape[axis] and joint[source] == 1
    }
    joined = [axis for axis in range(x.ndim) if axis not in whole]
    along = [axis for axis in range(rank) if axis not in whole.values()]
    given = dict(zip(op.picked, indices, strict=True))
    rows: Any = None
    for axis in joined:
        if (source := op.sources[axis]) is not None:
            n = op.extents[source]
            position = arange(graph_of([x]), n).reshape(n, *[1] * (rank - 1 - source))
        elif len(joined) == 1:
            position = given[axis] if given[axis].dtype == INT32 else cast(given[axis], INT64)
        else:
            position = cast(given[axis], INT64)
            position = np.where(position < 0, position + x.shape[axis], position)
        rows = position if rows is None else rows * x.shape[axis] + position
    shape = [1 if axis in whole.values() else n for axis, n in enumerate(op.extents)]
    return _Rows(whole, joined, along, np.broadcast_to(rows, shape).reshape([shape[axis] for axis in along]))


@spells(Gather)
def gather(op: Gather, x: Any, *indices: Any) -> Any:
    if 0 in op.extents:
        return np.zeros_like(x, shape=op.extents)
    whole, joined, along, rows = _rows(op, x, indices)
    before, after = ([axis for axis in whole if (axis < joined[0]) == side] for side in (True, False))
    x = x.transpose(*before, *joined, *after)
    at, end = len(before), len(before) + len(joined)
    x = x.reshape(*x.shape[:at], prod(x.shape[at:end]), *x.shape[end:])
    order = [*map(whole.get, before), *along, *map(whole.get, after)]
    y = node("Gather", x, rows, shape=(*x.shape[:at], *rows.shape, *x.shape[at + 1 :]), dtype=x.dtype, axis=at)
    return y.transpose([order.index(axis) for axis in range(len(order))])


@spells(Scatter)
def scatter(op: Scatter, x: Any, updates: Any, *indices: Any) -> Any:
    """onnxruntime runs a ScatterElements in order, so the last update of an element wins. A ScatterND it does not."""
    if 0 in op.extents:
        return x
    whole, joined, along, rows = _rows(op, x, indices)
    order, width = [*joined, *whole], prod(x.shape[axis] for axis in whole)
    table = x.transpose(order).reshape(prod(x.shape[axis] for axis in joined), width)
    updates = updates.transpose([*along, *whole.values()]).reshape(rows.size, width)
    places = np.broadcast_to(rows.reshape(rows.size, 1), updates.shape)

    def scattered(table: Any, updates: Any, reduction: str | None) -> Any:
        return node("ScatterElements", table, places, updates, shape=table.shape, axis=0, reduction=reduction)

    if op.reduction == "none":
        table = scattered(table, updates, None)
    elif op.reduction in ("sum", "prod"):
        wide = working(x.dtype)
        table = cast(scattered(cast(table, wide), cast(updates, wide), _REDUCTIONS[op.reduction]), x.dtype)
    else:
        extremes = unordered(scattered(ordered(table), ordered(updates), _REDUCTIONS[op.reduction]), x.dtype)
        if x.dtype.kind == "f":  # ONNX does not say what becomes of a NaN
            has_nan = scattered(cast(np.isnan(table), INT32), cast(np.isnan(updates), INT32), "max")
            extremes = np.where(cast(has_nan, BOOL), np.nan, extremes)
        table = extremes
    return table.reshape([x.shape[axis] for axis in order]).transpose(np.argsort(order).tolist())


@spells(DynamicSlice)
def dynamic_slice(op: DynamicSlice, x: Any, *starts: Any) -> Any:
    for axis, start in zip(op.axes, starts, strict=True):
        x = np.take(x, cast(start, INT64) + arange(graph_of([x]), op.extents[axis]), axis)
    return x[tuple(slice(n) for n in op.extents)]
