"""`outer` of the binary ufuncs, and `reduce` of those that are no plain reduction."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.dispatch import implements
from regionc.ir.types import BOOL
from regionc.ops.operands import along, array_of
from regionc.ops.reductions import axes_reduced, counted, mask_for, reduced

_FOLDED = np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.hypot, np.logaddexp, np.logaddexp2
"""Associative and commutative, and with an identity."""
_MAX_FOLDED = 8
"""One pass joins this many slices."""


def _outer(ufunc: np.ufunc) -> Callable[..., Any]:
    def outer(A: Any, B: Any, /, *, dtype: Any = None) -> Any:
        a, b = array_of(A), array_of(B)
        return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **({} if dtype is None else {"dtype": dtype}))

    return outer


def _logical(name: str) -> Callable[..., Any]:
    def reduce(a: Any, axis: Any = 0, *, keepdims: bool = False, where: Any = True) -> Any:
        return reduced(name, array_of(a).astype(BOOL), axis, BOOL, keepdims, where=where)

    return reduce


@implements(np.logical_xor.reduce)
def _parity(a: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    return counted(a.astype(BOOL), axis, keepdims) & 1 == 1


def _folded(ufunc: np.ufunc) -> Callable[..., Any]:
    def reduce(a: Any, axis: Any = 0, *, keepdims: bool = False, where: Any = True) -> Any:
        identity = ufunc.reduce(np.zeros(0, a.dtype))
        axes, a = axes_reduced(a, axis), a.astype(identity.dtype)
        a = a if where is True else np.where(mask_for(a, where), a, identity)
        a = ufunc(identity, a)
        for k in axes:
            a = _folded_along(ufunc, a, k, identity)
        return a if keepdims else a.squeeze(axes)

    return reduce


def _folded_along(ufunc: np.ufunc, a: Any, axis: int, identity: Any) -> Any:
    """In levels, each of which joins a few slabs. The axis stays, with one element."""
    while (length := a.shape[axis]) != 1:
        slabs = min(length, _MAX_FOLDED) or 1
        width = -(-length // slabs) or 1
        widths = [(0, slabs * width - length if k == axis else 0) for k in range(a.ndim)]
        padded = np.pad(a, widths, constant_values=identity)
        a = along(padded, axis, 0, width)
        for start in range(width, slabs * width, width):
            a = ufunc(a, along(padded, axis, start, start + width))
    return a


@implements(np.subtract.reduce)
def _difference(a: Any, axis: int = 0, *, keepdims: bool = False) -> Any:
    axes = axes_reduced(a, axis)
    if len(axes) != 1 or not a.shape[axes[0]]:
        raise ShapeError(f"expected one axis that is not empty, got axis {axis} of shape {a.shape}")
    result = along(a, axes[0], 0, 1) - along(a, axes[0], 1, None).sum(axes, a.dtype, keepdims=True)
    return result if keepdims else result.squeeze(axes)


implements(np.logical_or.reduce)(_logical("sum"))
implements(np.logical_and.reduce)(_logical("prod"))
for _ufunc in _FOLDED:
    implements(_ufunc.reduce)(_folded(_ufunc))
for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and (_ufunc.nin, _ufunc.nout, _ufunc.signature) == (2, 1, None):
        implements(_ufunc.outer)(_outer(_ufunc))
