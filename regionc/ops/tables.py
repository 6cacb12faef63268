"""Looking values up in a sorted table."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.externs.interpolate import Interpolate
from regionc.externs.search import Search, can_search, is_sorted
from regionc.graph.arguments import one_of
from regionc.graph.dispatch import implements
from regionc.graph.graph import known_value
from regionc.graph.shapes import assume_same_shape
from regionc.graph.tensor import Tensor
from regionc.ir.operators import is_arithmetic
from regionc.ops.extern import run_algorithm
from regionc.ops.in_numpy import in_numpy
from regionc.ops.operands import array_of


def _may_be_sorted(table: Any) -> bool:
    """Whether it is a list of real numbers, and not a constant that is out of order."""
    known = known_value(table)
    return table.ndim == 1 and table.size != 0 and is_arithmetic(table.dtype) and (known is None or is_sorted(known))


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    a, v = array_of(a), array_of(v)
    if sorter is not None or not (_may_be_sorted(a) and v.size and is_arithmetic(v.dtype)):
        return in_numpy(np.searchsorted, a, v, side, sorter)
    dtype = np.promote_types(a.dtype, v.dtype)
    dtype = dtype if can_search(dtype) else np.dtype(np.float32)
    is_right = one_of(side, "side", ["left", "right"]) == "right"
    (places,) = run_algorithm(Search((is_right,)), a.astype(dtype), v.astype(dtype).ravel())
    return places.reshape(v.shape)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = array_of(x), array_of(bins)
    if not (x.size and bins.size and is_arithmetic(x.dtype) and is_arithmetic(bins.dtype)):
        return in_numpy(np.digitize, x, bins, right)
    # NumPy itself checks the bins and finds their direction: NaN lies beyond the greatest.
    rises: Any = (in_numpy(np.digitize, np.nan, bins) if isinstance(bins, Tensor) else np.digitize(np.nan, bins)) > 0
    places = searchsorted(np.where(rises, bins, bins[::-1]), x, "left" if right else "right")
    return np.where(rises, places, bins.size - places)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, xp, fp = map(array_of, (x, xp, fp))
    ends = [array_of(end) for end in (left, right) if end is not None]
    is_real = all(is_arithmetic(each.dtype) for each in (x, fp, *ends))
    is_plain = period is None and is_real and not any(end.ndim for end in ends)
    if not (is_plain and x.size and xp.size not in (0, 1) and _may_be_sorted(xp)):
        return in_numpy(np.interp, x, xp, fp, left, right, period)
    if not assume_same_shape(fp.shape, xp.shape):
        raise ShapeError(f"expected xp and fp of one length, got shapes {xp.shape} and {fp.shape}")
    xp, values, fp = (each.astype(np.float64).ravel() for each in (xp, x, fp))
    outside = [fp[k] if end is None else array_of(end).astype(np.float64) for k, end in ((0, left), (-1, right))]
    (result,) = run_algorithm(Interpolate(), xp, values, fp, np.stack(outside))
    return result.reshape(x.shape)
