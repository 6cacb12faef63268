"""What walks along an axis in order: running sums and their kin, and the positions of extremes."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.externs.extremes import ArgExtreme
from regionc.externs.scan import SCANNED, Scan, widened
from regionc.graph.arguments import axis_of
from regionc.graph.dispatch import implements
from regionc.graph.orders import strides_of
from regionc.graph.tensor import Tensor
from regionc.ir.operators import is_arithmetic
from regionc.ops.extern import run_algorithm
from regionc.ops.in_numpy import in_numpy
from regionc.regions.extent import is_named, typical

_ON_BOOLS = {f"logical_{name}": f"bitwise_{name}" for name in ("and", "or", "xor")}
_SHORTEST_LIST, _SHORT_LIST = 64, 4096


def _around(a: Tensor, axis: int) -> Tensor:
    """As [outer, length, inner]."""
    return a.reshape(prod(a.shape[:axis]), a.shape[axis], prod(a.shape[axis + 1 :]))


def _as_it_lies(a: Tensor, axis: int) -> tuple[Tensor, int, Any]:
    """`a` with its axes in the order of memory, so that a transposed one is not copied; then `axis`, and that order."""
    order = sorted(range(a.ndim), key=lambda k: -abs(typical(strides_of(a)[k])))
    return a.transpose(order), order.index(axis), np.array(order)


def _along(a: Tensor, axis: Any) -> tuple[Tensor, int]:
    """No axis stands for all elements in a row, and a scalar has one axis."""
    a = a.ravel() if axis is None or not a.ndim else a
    return a, 0 if axis is None else axis_of(axis, a.ndim)


def _accumulate(ufunc: np.ufunc, array: Tensor, axis: Any = 0, dtype: Any = None) -> Any:
    result = ufunc.accumulate(np.zeros(1, array.dtype), dtype=dtype).dtype
    is_one_axis = isinstance(axis, int | np.integer)
    if not (array.size and is_one_axis and is_arithmetic(array.dtype) and is_arithmetic(result)):
        return in_numpy(ufunc.accumulate, array, axis, dtype)
    widens = result != array.dtype and result == widened(array.dtype)
    x, along, order = _as_it_lies(array, axis_of(axis, array.ndim))
    name = _ON_BOOLS.get(ufunc.__name__, ufunc.__name__)
    (scanned,) = run_algorithm(Scan((SCANNED.index(name), widens)), _around(x if widens else x.astype(result), along))
    return np.transpose(scanned.reshape(x.shape), order.argsort())


def _running(ufunc: np.ufunc, a: Tensor, axis: Any = None, dtype: Any = None) -> Any:
    return _accumulate(ufunc, *_along(a, axis), dtype)


def _running_without_nan(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    cleaned = np.where(np.isnan(a), a.dtype.type(ufunc.identity), a) if a.dtype.kind in "fc" else a
    return _running(ufunc, cleaned, axis, dtype)


def _cumulative(
    ufunc: np.ufunc, x: Tensor, *, axis: Any = None, dtype: Any = None, include_initial: Any = False
) -> Any:
    if axis is None and x.ndim > 1:
        raise ShapeError(f"expected an axis for shape {x.shape}")
    x, axis = _along(x, axis)
    result = _accumulate(ufunc, x, axis, dtype)
    if not include_initial:
        return result
    initial = np.full_like(result, ufunc.identity, shape=x._type.with_extent(axis, 1).shape)
    return np.concatenate([initial, result], axis)


for _name in (*SCANNED, *_ON_BOOLS):
    implements(getattr(np, _name).accumulate)(partial(_accumulate, getattr(np, _name)))
for _name, _ufunc in ("sum", np.add), ("prod", np.multiply):
    implements(getattr(np, f"cum{_name}"))(partial(_running, _ufunc))
    implements(getattr(np, f"nancum{_name}"))(partial(_running_without_nan, _ufunc))
    implements(getattr(np, f"cumulative_{_name}"))(partial(_cumulative, _ufunc))


def _rounded_up(x: Any) -> Any:
    """A loop that pivots searches a list of every length. With its last element repeated, they share a few kernels."""
    if not x._graph._has_writes or is_named(x.size) or x.shape[1] != x.size or x.size > _SHORT_LIST:
        return x
    missing = max(_SHORTEST_LIST, 1 << (x.size - 1).bit_length()) - x.size
    return np.pad(x, [(0, 0), (0, missing), (0, 0)], "edge")


def _arg_extreme(function: Callable[..., Any], a: Tensor, axis: Any = None, *, keepdims: Any = False) -> Any:
    if not (a.size and a.ndim and is_arithmetic(a.dtype)):
        return in_numpy(function, a, axis, keepdims=keepdims)
    name, (x, along, order) = function.__name__, _as_it_lies(*_along(a, axis))
    skips_nan = name.startswith("nan") and a.dtype.kind == "f"
    (found,) = run_algorithm(ArgExtreme((name.endswith("max"), skips_nan)), _rounded_up(_around(x, along)))
    if axis is None:
        return found.reshape([1] * a.ndim if keepdims else [])
    positions = np.transpose(found.reshape(x._type.with_extent(along, 1).shape), order.argsort())
    return positions if keepdims else positions.squeeze(axis)


for _function in np.argmax, np.argmin, np.nanargmax, np.nanargmin:
    implements(_function)(partial(_arg_extreme, _function))
