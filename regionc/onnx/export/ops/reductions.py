"""Sums, products, means and extremes."""

from math import prod
from typing import Any

import numpy as np

from regionc.graph.graph import graph_of
from regionc.ir.operators import identity_of
from regionc.ir.types import BOOL, INT64
from regionc.onnx.export.ops.spelling import cast, node, ordered, spells, unordered, working
from regionc.ops.reduce import Reduce

_NODES = {"sum": "ReduceSum", "prod": "ReduceProd", "mean": "ReduceMean", "min": "ReduceMin", "max": "ReduceMax"}


@spells(Reduce)
def reduce(op: Reduce, x: Any) -> Any:
    shape, count = op.shape(x._type).shape, prod(x.shape[axis] for axis in op.axes)
    if x.size == 0:
        nothing = np.array(np.nan) if op.name == "mean" else identity_of(op.name, op.dtype)
        with np.errstate(invalid="ignore"):
            return np.broadcast_to(graph_of([x]).constant(nothing.astype(op.dtype)), shape)
    is_narrow, x = x.dtype.kind != "f" and x.dtype.itemsize <= 2, cast(x, op.dtype)
    if not op.axes:
        return x

    def reduced(name: str, terms: Any) -> Any:
        return node(_NODES[name], terms, shape=shape, axes=list(op.axes), keepdims=0)

    if op.name in ("min", "max") and op.dtype.kind == "f":  # ONNX does not say what becomes of a NaN
        return np.where(cast(reduced("max", cast(np.isnan(x), np.float32)), BOOL), np.nan, reduced(op.name, x))
    if op.name in ("min", "max"):
        return unordered(reduced(op.name, ordered(x)), op.dtype)
    if op.dtype.kind == "f":
        return cast(reduced(op.name, cast(x, working(op.dtype))), op.dtype)

    # onnxruntime reduces integers through floats, which is exact only for sums of narrow ones.
    kept = [axis for axis in range(x.ndim) if axis not in op.axes]
    rows = cast(x, INT64).transpose(*kept, *op.axes).reshape((*shape, count))
    if op.name == "prod":
        return cast(_product(rows), op.dtype)
    total = reduced("sum", cast(x, INT64)) if is_narrow else rows @ np.broadcast_to(graph_of([x]).constant(1), count)
    return cast(cast(total, op.dtype) / count if op.name == "mean" else total, op.dtype)


def _product(rows: Any) -> Any:
    """By halves."""
    while (n := rows.shape[-1]) > 1:
        half = n // 2
        rows = np.concatenate([rows[..., :half] * rows[..., half : 2 * half], rows[..., 2 * half :]], -1)
    return rows[..., 0]
