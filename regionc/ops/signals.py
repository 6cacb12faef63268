"""Correlations of vectors, and the values of polynomials."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from regionc.errors import ShapeError
from regionc.graph.arguments import one_of
from regionc.graph.dispatch import implements
from regionc.graph.graph import graph_of, known_value
from regionc.graph.shapes import require_numbers
from regionc.ops.in_numpy import in_numpy
from regionc.ops.operands import array_of, vector_of
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import any_named

_MAX_SHIFTED = 32
"""A kernel this short is a sum of shifted copies, which fuses. A longer one is a contraction."""
_MAX_TAPS = 512
_MIN_SIGNAL = 16
"""In kernels. In a shorter signal, too much of the work would be on the zeros beyond its ends."""


def _inside(signal: Any, kernel: Any) -> Any:
    """The kernel's dot product with each window of the signal."""
    taps = len(kernel)
    count = signal.size - taps + 1
    if taps > _MAX_SHIFTED or signal.dtype == np.float16:
        return sliding_window_view(signal, taps) @ kernel
    first, *rest = (signal[k : k + count] * kernel[k] for k in range(taps))
    return sum(rest, first)


def _overhanging(edge: Any, kernel: Any, widths: tuple[int, int]) -> Any:
    """The same for windows that stick out by up to `widths`. A tap outside is left out, as it may not be finite."""
    windows = sliding_window_view(np.pad(edge, widths), len(kernel))
    if (known := known_value(kernel)) is not None and np.isfinite(known).all():
        return windows @ kernel
    is_inside = sliding_window_view(np.pad(np.ones_like(edge, bool), widths), len(kernel))
    return (windows * np.where(is_inside, kernel, np.zeros((), kernel.dtype))).sum(-1, kernel.dtype)


def _correlated(a: Any, v: Any, mode: str, *, leans_back: bool = False) -> Any:
    """`v` is no longer than `a`. In the mode `same`, an even kernel reaches further before, unless it `leans_back`."""
    a, reach = graph_of([a, v])._own(a), len(v) - 1
    before = {"valid": 0, "same": (reach + (not leans_back)) // 2, "full": reach}[mode]
    after = reach - before if mode == "same" else before
    head = [_overhanging(a[:reach], v, (before, 0))] if before else []
    tail = [_overhanging(a[-reach:], v, (0, after))] if after else []
    return np.concatenate([*head, _inside(a, v), *tail])


def _vectors(a: Any, v: Any, mode: str) -> tuple[Any, Any]:
    one_of(mode, "mode", ["valid", "same", "full"])
    a, v = vector_of(a, "a"), vector_of(v, "v")
    if not (a.size and v.size):
        raise ShapeError("expected vectors that are not empty")
    dtype = np.result_type(a, v)
    return a.astype(dtype), v.astype(dtype)


def _is_the_signal(a: Any, v: Any) -> bool:
    """Whether `a` is the longer. One of named length has to be."""
    require_numbers(v.shape, "the second vector's taps are written out")
    return assume_at_most(v.size, a.size)


def _is_faster_in_numpy(a: Any, v: Any) -> bool:
    if any_named((a.size, v.size)):
        return False
    taps, length = sorted([len(a), len(v)])
    return taps > _MAX_TAPS or (taps > _MAX_SHIFTED and length < _MIN_SIGNAL * taps)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    first, second = _vectors(a, v, mode)
    longer, shorter = (first, second) if _is_the_signal(first, second) else (second, first)
    if _is_faster_in_numpy(longer, shorter):
        return in_numpy(np.convolve, a, v, mode)
    return _correlated(longer, shorter[::-1], mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    if 0 in (np.ndim(a), np.ndim(v)):
        raise ShapeError("expected two vectors, got a scalar")
    a, v = _vectors(a, v, mode)
    if _is_faster_in_numpy(a, v):
        return in_numpy(np.correlate, a, v, mode)
    v = v.conj() if v.dtype.kind == "c" else v
    return _correlated(a, v, mode) if _is_the_signal(a, v) else _correlated(v[::-1], a[::-1], mode, leans_back=True)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = array_of(x)
    total = np.zeros_like(x)
    for coefficient in array_of(p):
        total = total * x + coefficient
    return total
