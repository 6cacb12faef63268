"""A running sum or extreme along a chunked axis: each window runs its own, and Dask carries the totals onwards."""

from typing import Any, cast

import dask.array as da
import numpy as np
from dask.array.reductions import cumreduction

from regionc.externs.scan import Scan
from regionc.ir.batching import Batching
from regionc.ir.operators import identity_of
from regionc.ir.types import Array, DType
from regionc.lazy.tensors import Batched, Factor, Factors
from regionc.ops.extern import RunAlgorithm

_ALONG = Factor(2, 0)
_EVERY_AXIS = Batching(((0, _ALONG.label, 1),), ((0, _ALONG.label, 1),))


def ufunc_of(tensor: Batched) -> np.ufunc | None:
    """What it accumulates with, if it is a scan along more than one element."""
    match tensor.op:
        case RunAlgorithm(Scan() as scan) if None in tensor.factors:
            return scan.ufunc
    return None


def within_windows(scan: Batched) -> Batched:
    """The same scan, which starts again in each window."""
    (operand,) = scan.given
    given = (operand._replace(factors=_labelled(operand.factors)),)
    return scan._replace(factors=_labelled(scan.factors), batching=_EVERY_AXIS, given=given)


def carried(within: da.Array, ufunc: np.ufunc, axis: int) -> da.Array:
    """The whole scan, from one that starts again in each chunk."""
    return cast(da.Array, cumreduction(_scanned, ufunc, _neutral(ufunc, within.dtype), within, axis, within.dtype))


def _scanned(chunk: Array, axis: int) -> Array:
    """Dask asks for the scan of each chunk, which its window has already made."""
    return chunk


def _neutral(ufunc: np.ufunc, dtype: DType) -> Any:
    if ufunc.identity is None:
        return identity_of("max" if ufunc is np.maximum else "min", dtype)[()]
    # Adding 0.0 would lose the sign of a sum that is -0.0.
    return np.array(-0.0 if ufunc is np.add else ufunc.identity).astype(dtype)[()]


def _labelled(factors: Factors) -> Factors:
    return tuple(factor or _ALONG for factor in factors)
