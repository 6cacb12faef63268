"""The externs that ONNX can say: scans, the positions of extremes, searches, counts and sorts."""

import json
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from regionc.externs.count import Count
from regionc.externs.extremes import ArgExtreme
from regionc.externs.interpolate import Interpolate
from regionc.externs.scan import SCANNED, Scan
from regionc.externs.search import Search
from regionc.graph.arguments import axes_of
from regionc.graph.graph import graph_of
from regionc.ir.types import INT64, TensorType
from regionc.onnx.export.draft import NotWrittenError
from regionc.onnx.export.ops.spelling import Standard, cast, node, ordered, spells, working
from regionc.ops.extern import RunAlgorithm
from regionc.ops.gather import scatter_at
from regionc.ops.in_numpy import InNumpy


@spells(RunAlgorithm)
def run_algorithm(op: RunAlgorithm, *operands: Any) -> Any:
    if type(op.algorithm) not in _ALGORITHMS:
        raise NotWrittenError("ONNX has no nodes that do the same")
    (result,) = op.shape(*(x._type for x in operands))
    return _ALGORITHMS[type(op.algorithm)](result, *op.algorithm.parameters, *operands)


def _scan(result: TensorType, position: int, widens: int, x: Any) -> Any:
    """Along the middle of three axes. Where ONNX has no scan, each round doubles how far back a result reaches."""
    x, name = cast(x, result.dtype), SCANNED[position]
    if name == "add":
        return cast(node("CumSum", cast(x, working(x.dtype)), axis=1), x.dtype)
    reach = 1
    while reach < x.shape[1]:
        x, reach = np.concatenate([x[:, :reach], getattr(np, name)(x[:, :-reach], x[:, reach:])], 1), 2 * reach
    return x


def _arg_extreme(result: TensorType, is_max: int, skips_nan: int, x: Any) -> Any:
    def first(op_type: str, keys: Any) -> Any:
        return node(op_type, ordered(keys), shape=result.shape, dtype=INT64, axis=1, keepdims=0)

    op_type = "ArgMax" if is_max else "ArgMin"
    if x.dtype.kind != "f":
        return first(op_type, x)
    is_nan: Any = np.isnan(x)
    if skips_nan:
        return first(op_type, np.where(is_nan, -np.inf if is_max else np.inf, x))
    return np.where(is_nan.any(1), first("ArgMax", is_nan), first(op_type, x))


def _is_before(x: Any, y: Any) -> Any:
    """In NumPy's order, in which NaN is last."""
    return (x < y) | (np.isnan(y) & ~np.isnan(x)) if x.dtype.kind == "f" else x < y


def _search(result: TensorType, is_right: int, table: Any, values: Any) -> Any:
    """A binary search, which decides one bit of every position at a time."""
    found = np.zeros_like(values, INT64)
    for bit in reversed(range(int(table.size).bit_length())):
        trial = np.minimum(found + (1 << bit), table.size)
        entry = table[trial - 1]
        found = np.where(~_is_before(values, entry) if is_right else _is_before(entry, values), trial, found)
    return found


def _interpolate(result: TensorType, xp: Any, x: Any, fp: Any, ends: Any) -> Any:
    start = np.clip(_search(result, True, xp, x) - 1, 0, xp.size - 2)
    left, low = xp[start], fp[start]
    inside = np.where(x == left, low, (fp[start + 1] - low) / (xp[start + 1] - left) * (x - left) + low)
    return np.where(x < xp[0], ends[0], np.where(x > xp[-1], ends[1], np.where(x == xp[-1], fp[-1], inside)))


def _count(result: TensorType, length: int, values: Any, *weights: Any) -> Any:
    updates = cast(weights[0], result.dtype) if weights else np.ones_like(values, INT64)
    zeros = np.zeros_like(values, result.dtype, shape=length)
    return scatter_at(zeros, (None,), [cast(values, INT64)], updates, "sum")


_ALGORITHMS: dict[type, Callable[..., Any]] = {
    Scan: _scan,
    ArgExtreme: _arg_extreme,
    Search: _search,
    Interpolate: _interpolate,
    Count: _count,
}


@spells(InNumpy)
def in_numpy(op: InNumpy, *operands: Any) -> Any:
    function, arguments = op.call.function, json.loads(op.call.arguments)
    is_plain = arguments.get("a") == {"input": 0} and operands[0].dtype.kind in "biuf"
    if function not in _FUNCTIONS or not is_plain:
        raise NotWrittenError(f"it runs numpy.{function}, and ONNX has no nodes that do the same")
    (result,), x = op.types, operands[0]
    if x.size == 0:
        return np.full_like(x, np.nan if result.dtype.kind == "f" else 0, result.dtype, shape=result.shape)
    axis = arguments.get("axis", None if function == "median" else -1)
    return _FUNCTIONS[function](*((x.ravel(), 0) if axis is None else (x, axis))).reshape(result.shape)


def _argsort(x: Any, axis: int) -> Any:
    if x.dtype.kind != "f":
        return _stable_order(x, axis)
    order = _stable_order(np.where(np.isnan(x), np.inf, x), axis)
    # A second sort moves NaN behind the infinities.
    return np.take_along_axis(order, _stable_order(np.take_along_axis(np.isnan(x), order, axis), axis), axis)


def _sort(x: Any, axis: int) -> Any:
    return np.take_along_axis(x, _argsort(x, axis), axis)


def _median(x: Any, axis: int | list[int]) -> Any:
    axes = axes_of(axis, x.ndim)
    count = prod(x.shape[k] for k in axes)
    rows = _sort(np.moveaxis(x, axes, range(-len(axes), 0)).reshape(-1, count), 1)
    middle = rows[:, (count - 1) // 2 : count // 2 + 1].mean(1)
    return np.where(np.isnan(rows[:, -1]), np.nan, middle) if x.dtype.kind == "f" else middle


def _stable_order(x: Any, axis: int) -> Any:
    keys = ordered(x)
    top = Standard("TopK", {"K": [x.shape[axis]], "axis": axis, "largest": 0}, (keys._type, TensorType(x.shape, INT64)))
    return graph_of([x])._add(top, [keys])[1]


_FUNCTIONS: dict[str, Callable[..., Any]] = {"sort": _sort, "argsort": _argsort, "median": _median}
