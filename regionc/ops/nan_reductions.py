"""Reductions that ignore NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.dispatch import implements
from regionc.graph.graph import graph_of
from regionc.ir.operators import identity_of
from regionc.ops.operands import array_of
from regionc.ops.recasts import bitcast
from regionc.ops.reductions import counted, mask_for


def _present(a: Any, where: Any) -> Any:
    return ~np.isnan(a) if where is True else ~np.isnan(a) & mask_for(a, where)


def _can_be_nan(a: Any) -> bool:
    return array_of(a).dtype.kind in "fc"


def _total(function: Callable[..., Any], identity: int) -> Callable[..., Any]:
    def total(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
        return function(np.where(np.isnan(a), identity, a) if _can_be_nan(a) else a, axis, dtype, **options)

    return total


def _ordered(bits: Any) -> Any:
    """The bits of floats as integers in the same order, and back."""
    return bits ^ (bits >> 8 * bits.itemsize - 1 & np.iinfo(bits.dtype).max)


def _extreme(name: str, default_axis: int | None) -> Callable[..., Any]:
    """It is taken of integers, in one pass. Their identity stands for NaN, and turns back into one."""
    function, with_initial = getattr(np, name), getattr(np, f"f{name}")

    def extreme(
        a: Any, axis: Any = default_axis, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        if array_of(a).dtype.kind != "f":
            return function(a, axis, keepdims=keepdims, initial=initial, where=where)
        a = graph_of([a, where, initial])._own(a)
        integers = np.dtype(f"i{a.itemsize}")
        identity = identity_of(name, integers)
        keys = np.where(np.isnan(a), identity, _ordered(bitcast(a, integers)))
        best = function(keys, axis, keepdims=keepdims, initial=None if initial is None else identity, where=where)
        found = bitcast(_ordered(best), a.dtype)
        return found if initial is None else with_initial(found, np.full_like(found, initial, shape=()))

    return extreme


implements(np.nansum)(_total(np.sum, 0))
implements(np.nanprod)(_total(np.prod, 1))
implements(np.nanmin)(_extreme("min", None))
implements(np.nanmax)(_extreme("max", None))
implements(np.fmin.reduce)(_extreme("min", 0))
implements(np.fmax.reduce)(_extreme("max", 0))


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    if not _can_be_nan(a):
        return np.mean(a, axis, dtype, keepdims=keepdims, where=where)
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise ShapeError(f"the mean of floats needs a float dtype, got {np.dtype(dtype)}")
    return np.mean(a, axis, dtype, keepdims=keepdims, where=_present(a, where))


@implements(np.nanvar)
def nanvar(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True, **options: Any
) -> Any:
    if not _can_be_nan(a):
        return np.var(a, axis, dtype, keepdims=keepdims, where=where, **options)
    present = _present(a, where)
    variance = np.var(a, axis, dtype, keepdims=keepdims, where=present, **options)
    ddof = options.get("correction", options.get("ddof", 0))
    return np.where(counted(present, axis, keepdims) > float(ddof), variance, np.nan)


@implements(np.nanstd)
def nanstd(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return np.sqrt(nanvar(a, axis, dtype, **options))
