"""NumPy's sums, products, extremes and means, with their `where` and `initial`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import integer
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply, graph_of
from regionc.graph.tensor import Tensor
from regionc.ir.operators import REDUCTIONS, identity_of
from regionc.ir.types import BOOL, INT32, INT64, DType, movable_dtype
from regionc.ops.elementwise import require_arithmetic
from regionc.ops.operands import array_of, reduced_axes, reduced_count, squared_size, stretched
from regionc.ops.reduce import Reduce
from regionc.ops.repeat import fill_array
from regionc.regions.extent import always, is_named


def axes_reduced(a: Any, axis: Any) -> tuple[int, ...]:
    """A ufunc's `reduce` lets a scalar have the axis 0 or −1."""
    if a.ndim == 0 and axis is not None and np.ndim(axis) == 0 and integer(axis, "axis") in (0, -1):
        return ()
    return tuple(sorted(reduced_axes(a, axis)))


def mask_for(a: Any, where: Any) -> Any:
    """`where`, in the shape of `a`."""
    mask = array_of(where)
    if mask.dtype != BOOL:
        raise ShapeError(f"where must hold bools, got {mask.dtype}")
    return stretched(mask, a.shape, [a])


def counted(mask: Any, axis: Any, keepdims: bool) -> Any:
    """How many are true, in the narrowest integer that is quick to add."""
    return mask.sum(axis, INT32 if always(2**31 - 1 - mask.size) else INT64, keepdims=keepdims)


def _plain(
    name: str, a: Tensor, axes: tuple[int, ...], dtype: DType, keepdims: bool, may_be_empty: bool = False
) -> Tensor:
    require_arithmetic(a.dtype)
    result = apply(Reduce(name, axes, dtype, may_be_empty), a)
    return result.reshape([1 if k in axes else n for k, n in enumerate(a.shape)]) if keepdims else result


def _start(initial: Any, dtype: DType) -> Any:
    start = initial.astype(dtype) if isinstance(initial, Tensor) else fill_array(initial, dtype)
    if start.ndim:
        raise ShapeError(f"initial must be one value, got shape {start.shape}")
    return start


def reduced(name: str, a: Any, axis: Any, dtype: Any, keepdims: bool, initial: Any = None, where: Any = True) -> Any:
    """One of `REDUCTIONS`."""
    a = graph_of([a, where, initial])._own(a)
    axes = axes_reduced(a, axis)
    dtype = getattr(np, name)(np.ones(1, a.dtype)).dtype if dtype is None else movable_dtype(dtype)
    if where is not True:
        if name in ("min", "max") and initial is None:
            raise ShapeError(f"the {name} of no element is undefined, so where= needs initial=")
        a = np.where(mask_for(a, where), a.astype(dtype), identity_of(name, dtype))
    if initial is None:
        return _plain(name, a, axes, dtype, keepdims)
    if not reduced_count(a, axes):
        return np.full_like(_plain("sum", a, axes, dtype, keepdims), _start(initial, dtype))
    total = _plain(name, a, axes, dtype, keepdims, may_be_empty=is_named(reduced_count(a, axes)))
    return getattr(np, REDUCTIONS[name])(_start(initial, dtype), total)


def _reduction(name: str, default_axis: int | None) -> Callable[..., Any]:
    def with_dtype(
        a: Any,
        axis: Any = default_axis,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = ...,
        where: Any = True,
    ) -> Any:
        if initial is None and name in ("sum", "prod"):
            raise ShapeError("initial must be a number; leave it out to start from the identity")
        return reduced(name, a, axis, dtype, keepdims, None if initial is ... else initial, where)

    def extreme(
        a: Any, axis: Any = default_axis, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        return reduced(name, a, axis, None, keepdims, initial, where)

    return extreme if name in ("min", "max") else with_dtype


def _logical(name: str) -> Callable[..., Any]:
    def logical(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
        return reduced(name, array_of(a).astype(BOOL), axis, BOOL, keepdims, where=where)

    return logical


for _name, _ufunc in REDUCTIONS.items():
    implements(getattr(np, _name))(_reduction(_name, None))
    implements(getattr(np, _ufunc).reduce)(_reduction(_name, 0))
implements(np.amin)(_reduction("min", None))
implements(np.amax)(_reduction("max", None))
implements(np.any)(_logical("sum"))
implements(np.all)(_logical("prod"))


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    a = graph_of([a, where])._own(a)
    axes = tuple(sorted(reduced_axes(a, axis)))
    result = np.mean(np.ones(1, a.dtype)).dtype if dtype is None else movable_dtype(dtype)
    if where is True:
        return _plain("mean", a, axes, result, keepdims)
    working = np.float32 if dtype is None and result == np.float16 else result
    total = reduced("sum", a, axes, working, keepdims, where=where)
    return (total / counted(mask_for(a, where), axes, keepdims)).astype(result)


@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    ddof = _degrees(ddof, correction)
    if dtype is not None and movable_dtype(dtype) not in (np.float32, np.float64):
        raise ShapeError(f"expected the dtype float32 or float64, got {np.dtype(dtype)}")
    centre = np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
    squares = squared_size(a - centre)
    if dtype is None and a.dtype.kind in "biu":
        dtype = np.float64
    if where is not True:
        total = squares.sum(axis, dtype, keepdims=keepdims, where=where)
        return (total / np.maximum(counted(mask_for(a, where), axis, keepdims) - ddof, 0)).astype(total.dtype)
    count = reduced_count(a, axis)
    if is_named(count) and ddof:
        total = squares.sum(axis, dtype, keepdims=keepdims)
        return (total / np.maximum(graph_of([total]).constant(count) - ddof, 0)).astype(total.dtype)
    if count == 0:
        return squares.sum(axis, dtype, keepdims=keepdims) / max(-ddof, 0)
    variance = squares.mean(axis, dtype, keepdims=keepdims)
    return variance * (count / (count - ddof) if count > ddof else np.inf) if ddof else variance


def _degrees(ddof: Any, correction: Any) -> float:
    """A Python number, as a NumPy scalar would take part in promotion."""
    if correction is not None:
        if ddof != 0:
            raise ShapeError("expected ddof or correction, and not both")
        ddof = correction
    if np.ndim(ddof) or np.asarray(ddof).dtype.kind not in "biuf":
        raise ShapeError(f"ddof must be a number that is fixed in the trace, got {ddof!r}")
    return float(ddof)


@implements(np.std)
def std(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return np.sqrt(np.var(a, axis, dtype, **options))
