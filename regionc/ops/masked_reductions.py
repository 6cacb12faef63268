"""Reductions over the elements at which a mask is true. Each takes the elements, the mask and a tuple of axes."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from regionc.errors import TraceError
from regionc.ir.operators import identity_of


def _filled(function: Callable[..., Any], reduction: str) -> Callable[..., Any]:
    def reduce(a: Any, mask: Any, axes: tuple[int, ...], *args: Any, **options: Any) -> Any:
        return function(np.where(mask, a, identity_of(reduction, a.dtype)), axes, *args, **options)

    return reduce


def _extreme(function: Callable[..., Any], reduction: str) -> Callable[..., Any]:
    """Of no element there is none. NumPy raises an error then, and so does the plan, for an index out of range."""

    def reduce(a: Any, mask: Any, axes: tuple[int, ...], **options: Any) -> Any:
        result = _filled(function, reduction)(a, mask, axes, **options)
        if "initial" in options:
            return result
        with a._graph._naming(f"{reduction}_of_a_selection_that_may_be_empty"):
            return result[None][(~mask.any()).astype(np.int8)]

    return reduce


def _count(a: Any, mask: Any, axes: tuple[int, ...]) -> Any:
    return mask.sum() * (prod(a.shape[axis] for axis in axes) // (mask.size or 1))


def _mean(a: Any, mask: Any, axes: tuple[int, ...], dtype: Any = None, *, keepdims: bool = False) -> Any:
    dtype = np.dtype(dtype or (a.dtype if a.dtype.kind in "fc" else np.float64))
    working = np.float32 if dtype == np.float16 else dtype
    total = _filled(np.sum, "sum")(a, mask, axes, working, keepdims=keepdims)
    return (total / _count(a, mask, axes)).astype(dtype)


def _var(a: Any, mask: Any, axes: tuple[int, ...], *, ddof: float = 0, keepdims: bool = False) -> Any:
    squares = np.square(abs(a - _mean(a, mask, axes, keepdims=True)))
    total = _filled(np.sum, "sum")(squares, mask, axes, keepdims=keepdims)
    return (total / np.maximum(_count(a, mask, axes) - ddof, 0)).astype(squares.dtype)


def _with_where(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, mask, axes, *args, **options: function(a, axes, *args, where=mask, **options)


def _average(a: Any, mask: Any, axes: tuple[int, ...], *, keepdims: bool = False, **options: Any) -> Any:
    if options:
        raise TraceError("write a weighted average of a[mask] as (a * w)[mask].sum() / w[mask].sum()")
    return _mean(a, mask, axes, keepdims=keepdims)


def _ptp(*args: Any, **options: Any) -> Any:
    return _extreme(np.max, "max")(*args, **options) - _extreme(np.min, "min")(*args, **options)


def _norm(a: Any, mask: Any, axes: tuple[int, ...], ord: Any = None, **options: Any) -> Any:
    if ord is not None and not (len(axes) == 1 and ord >= 0):
        raise TraceError(f"the norm of order {ord!r} needs the length of a[mask], which depends on data")
    return np.linalg.vector_norm(np.where(mask, a, 0), axis=axes, ord=2 if ord is None else ord, **options)


def options_of(function: Callable[..., Any]) -> tuple[str, ...]:
    if function in (np.var, np.std, np.nanvar, np.nanstd):
        return "ddof", "keepdims"
    if function is np.linalg.norm:
        return "ord", "keepdims"
    return ("dtype", "keepdims") if function is np.mean else ("dtype", "initial", "keepdims")


MASKED_REDUCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.sum: _filled(np.sum, "sum"),
    np.prod: _filled(np.prod, "prod"),
    np.any: _filled(np.any, "sum"),
    np.all: _filled(np.all, "prod"),
    np.count_nonzero: _filled(np.count_nonzero, "sum"),
    **dict.fromkeys([np.min, np.amin], _extreme(np.min, "min")),
    **dict.fromkeys([np.max, np.amax], _extreme(np.max, "max")),
    **{function: _with_where(function) for function in (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd)},
    np.average: _average,
    np.ptp: _ptp,
    np.linalg.norm: _norm,
    np.mean: _mean,
    np.var: _var,
    np.std: lambda *args, **options: np.sqrt(_var(*args, **options)),
}
