"""ONNX's reductions, and the ops that find where an extreme lies."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from regionc.graph.arguments import axis_of
from regionc.graph.graph import apply, arange, graph_of
from regionc.graph.tensor import Tensor
from regionc.ir.operators import identity_of
from regionc.ir.types import Array, DType
from regionc.onnx.lowering import NotLoweredError, Placement, Site, lowers
from regionc.onnx.lowerings.shapes import along
from regionc.ops.operands import reduced_axes, reduced_count
from regionc.ops.reduce import Reduce
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import always, is_named


def norm(x: Any, order: float, **how: Any) -> Any:
    if order == 1:
        return np.sum(np.absolute(x), **how)
    if order == 2:
        return np.sqrt(np.sum(np.square(x.astype(np.promote_types(x.dtype, np.float32))), **how))
    return np.sum(np.absolute(x) ** order, **how) ** (1 / order)


def extreme_of(name: str, x: Any, axis: Any, keepdims: bool) -> Any:
    """The `min` or the `max`. Along a named axis that turns out to be empty, it is the identity."""
    axes = tuple(sorted(reduced_axes(x, axis)))
    if not is_named(reduced_count(x, axes)):
        return getattr(np, name)(x, axis=axis, keepdims=keepdims)
    result = apply(Reduce(name, axes, x.dtype, may_be_empty=True), x)
    return np.expand_dims(result, axes) if keepdims else result


def _log_sum_exp(x: Any, axis: Any, keepdims: bool) -> Any:
    greatest = extreme_of("max", x, axis, keepdims=True)
    shift = np.where(np.isfinite(greatest), greatest, 0)
    total = np.log(np.exp(x - shift).sum(axis, keepdims=keepdims))
    return total + shift.reshape(total.shape)


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceMin": partial(extreme_of, "min"),
    "ReduceMax": partial(extreme_of, "max"),
    "ReduceL1": lambda x, **how: norm(x, 1, **how),
    "ReduceL2": lambda x, **how: norm(x, 2, **how),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceLogSum": lambda x, **how: np.log(np.sum(x, **how)),
    "ReduceLogSumExp": _log_sum_exp,
}
_EXTREMES = {"ReduceMin": "min", "ReduceMax": "max"}


@lowers(*_REDUCTIONS, placement=Placement.OPTIONAL)
def reduction(site: Site) -> Any:
    x = site.arithmetic(0) if site.op_type in _EXTREMES else site.widened(0)
    if site.op_type.startswith("ReduceLog") and x.dtype.kind != "f":
        raise NotLoweredError("the specification does not say how it rounds integers")
    axes, keepdims = site.numbers(1, "axes"), bool(site.attribute("keepdims", 1))
    axis = tuple(axes or ()) if axes or site.attribute("noop_with_empty_axes", 0) else None
    if x.size == 0:
        shape = np.sum(x, axis=axis, keepdims=keepdims).shape
        return np.broadcast_to(site.graph.constant(_of_nothing(site.op_type, site.tensor().dtype)), shape)
    if site.op_type == "ReduceMean":  # that of nothing would be NaN here, and is 0 above
        assume_at_most(1, reduced_count(x, axis))
    result = _REDUCTIONS[site.op_type](x, axis=axis, keepdims=keepdims)
    return result if site.op_type in _EXTREMES else site.narrowed(result)


def _of_nothing(op_type: str, dtype: DType) -> Array:
    """The specification leaves the mean undefined, and onnxruntime gives 0."""
    if op_type in _EXTREMES:
        return np.array(identity_of(_EXTREMES[op_type], dtype), dtype)
    if op_type.startswith("ReduceLog"):
        return identity_of("max", dtype)
    return np.array(op_type == "ReduceProd", dtype)


@lowers("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", placement=Placement.OPTIONAL)
def global_pool(site: Site) -> Any:
    x = site.real(0)
    if x.ndim < 3 or not x.size:
        raise NotLoweredError("its input has no spatial axis, or is empty")
    space = tuple(range(2, x.ndim))
    if site.op_type == "GlobalLpPool":
        return site.narrowed(norm(x, order_of(site), axis=space, keepdims=True))
    if site.op_type == "GlobalMaxPool":
        return site.tensor().max(space, keepdims=True)
    return site.narrowed(x.mean(space, keepdims=True))


def order_of(site: Site) -> int:
    order: int = site.attribute("p", 2)
    if order < 1:
        raise NotLoweredError("its p is not positive")
    return order


def place_of_extreme(x: Tensor, axis: int, extreme: str, *, last: bool = False) -> Any:
    """Where the `min` or `max` along an axis first lies, or last. The axis is kept. NaN is extreme, as in NumPy."""
    count = x.shape[axis]
    if not count:
        raise NotLoweredError(f"axis {axis} is empty, so it has no {extreme}")
    found = x == getattr(np, extreme)(x, axis, keepdims=True)
    if x.dtype.kind == "f":
        found = found | np.isnan(x)
    places = along(
        arange(graph_of([x]), count, dtype=np.int32 if always(2**31 - 1 - count) else np.int64), axis, x.ndim
    )
    if last:
        return np.where(found, places, 0).max(axis, keepdims=True).astype(np.int64)
    return np.where(found, places, count - 1).min(axis, keepdims=True).astype(np.int64)


@lowers("ArgMax", "ArgMin", placement=Placement.OPTIONAL)
def arg_extreme(site: Site) -> Any:
    x = site.arithmetic(0)
    axis, extreme = axis_of(site.attribute("axis", 0), x.ndim), site.op_type.removeprefix("Arg").lower()
    place = place_of_extreme(x, axis, extreme, last=bool(site.attribute("select_last_index", 0)))
    return place if site.attribute("keepdims", 1) else place.squeeze(axis)
