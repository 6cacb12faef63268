"""`outer` of the binary ufuncs, and `reduce` and `at` of those that are no plain reduction."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.dispatch import implements, writes
from regionc.ir.types import BOOL
from regionc.ops.in_numpy import in_numpy
from regionc.ops.operands import along, array_of, reduced_count
from regionc.ops.reductions import axes_reduced, counted, reduced

_MAX_UNROLLED = 16
"""A bitwise reduction of so few elements is written out, and fuses. NumPy runs a longer one."""


def _outer(ufunc: np.ufunc) -> Callable[..., Any]:
    def outer(A: Any, B: Any, /, *, dtype: Any = None) -> Any:
        a, b = array_of(A), array_of(B)
        return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **({} if dtype is None else {"dtype": dtype}))

    return outer


def _logical(name: str) -> Callable[..., Any]:
    def logical(a: Any, axis: Any = 0, *, keepdims: bool = False, where: Any = True) -> Any:
        return reduced(name, array_of(a).astype(BOOL), axis, BOOL, keepdims, where=where)

    return logical


@implements(np.logical_xor.reduce)
def _parity(a: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    return counted(a.astype(BOOL), axis, keepdims) & 1 == 1


def _bitwise(ufunc: np.ufunc) -> Callable[..., Any]:
    def bitwise(a: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        axes = axes_reduced(a, axis)
        if options or dtype is not None or reduced_count(a, axes) not in range(2, _MAX_UNROLLED + 1):
            return in_numpy(ufunc.reduce, a, axis, dtype, keepdims=keepdims, **options)
        leading = np.moveaxis(a, axes, range(len(axes)))
        result = reduce(ufunc, (leading[index] for index in np.ndindex(leading.shape[: len(axes)])))
        return np.expand_dims(result, axes) if keepdims else result

    return bitwise


def _log_sum(exp: np.ufunc, log: np.ufunc) -> Callable[..., Any]:
    def log_sum(a: Any, axis: Any = 0, *, keepdims: bool = False, where: Any = True) -> Any:
        dtype = exp(np.ones(0, a.dtype)).dtype
        x = a.astype(dtype).astype(np.promote_types(dtype, np.float32))
        top = x.max(axis, keepdims=True, initial=-np.inf, where=where)
        shift = np.where(np.isfinite(top), top, 0)
        total = (shift + log(exp(x - shift).sum(axis, keepdims=True, where=where))).astype(dtype)
        return total if keepdims else total.squeeze(axes_reduced(a, axis))

    return log_sum


@implements(np.subtract.reduce)
def _difference(a: Any, axis: int = 0, *, keepdims: bool = False) -> Any:
    axes = axes_reduced(a, axis)
    if len(axes) != 1 or not a.shape[axes[0]]:
        raise ShapeError(f"expected one axis that is not empty, got axis {axis} of shape {a.shape}")
    result = along(a, axes[0], 0, 1) - along(a, axes[0], 1, None).sum(axes, a.dtype, keepdims=True)
    return result if keepdims else result.squeeze(axes)


def _logical_at(on_bools: np.ufunc) -> Callable[..., None]:
    def at(a: Any, indices: Any, b: Any) -> None:
        if a.dtype != BOOL:
            raise ShapeError(f"expected bools to update, got {a.dtype}")
        on_bools.at(a, indices, array_of(b).astype(BOOL))

    return at


writes(np.logical_or.at)(_logical_at(np.maximum))
writes(np.logical_and.at)(_logical_at(np.minimum))
implements(np.logical_or.reduce)(_logical("sum"))
implements(np.logical_and.reduce)(_logical("prod"))
implements(np.logaddexp.reduce)(_log_sum(np.exp, np.log))
implements(np.logaddexp2.reduce)(_log_sum(np.exp2, np.log2))
for _ufunc in np.bitwise_and, np.bitwise_or, np.bitwise_xor:
    implements(_ufunc.reduce)(_bitwise(_ufunc))
for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and (_ufunc.nin, _ufunc.nout, _ufunc.signature) == (2, 1, None):
        implements(_ufunc.outer)(_outer(_ufunc))
