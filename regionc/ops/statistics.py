"""Weighted averages, ranges, counts and covariances."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axes_of, integer
from regionc.graph.dispatch import implements
from regionc.graph.graph import graph_of
from regionc.graph.shapes import assume_same_shape
from regionc.ir.types import BOOL
from regionc.ops.operands import array_of, reduced_count, vector_of
from regionc.ops.reductions import counted
from regionc.regions.conditions import assume_at_most, assume_equal
from regionc.regions.extent import is_named


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    """Weights that sum to zero give NaN or an infinity, where NumPy raises an error."""
    a = array_of(a)
    if weights is None:
        mean = a.mean(axis, keepdims=keepdims)
        return (mean, np.full_like(mean, reduced_count(a, axis))) if returned else mean
    weights = _aligned(array_of(weights), a, axis)
    dtype = np.result_type(a.dtype, weights.dtype, *([np.float64] if a.dtype.kind in "biu" else []))
    total = weights.sum(axis, dtype, keepdims=keepdims)
    if isinstance(total, np.ndarray | np.generic) and (total == 0).any():
        raise ShapeError("the weights sum to zero")
    mean = np.multiply(a, weights, dtype=dtype).sum(axis, keepdims=keepdims) / total
    return (mean, np.full_like(mean, total)) if returned else mean


def _aligned(weights: Any, a: Any, axis: Any) -> Any:
    """Weights have the shape of the data, or that of the averaged axes."""
    if (
        weights.ndim == a.ndim
        and (weights.shape == a.shape or is_named(weights.size * a.size))
        and assume_same_shape(weights.shape, a.shape)
    ):
        return weights
    axes = () if axis is None else axes_of(axis, a.ndim)
    if axis is None or not assume_same_shape(weights.shape, tuple(a.shape[k] for k in axes)):
        raise ShapeError(f"weights of shape {weights.shape} fit neither shape {a.shape} nor its axis {axis}")
    return np.moveaxis(weights.reshape(weights.shape + (1,) * (a.ndim - len(axes))), range(len(axes)), axes)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return counted(a.astype(BOOL), axis, keepdims).astype(np.intp)


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    """Weights that are data are not checked for being whole or positive."""
    x = _variables(array_of(m), None if y is None else array_of(y), rowvar, dtype)
    is_matrix = assume_at_most(2, x.shape[0])  # before the nodes, the first of which takes the condition
    ddof = int(not bias) if ddof is None else integer(ddof, "ddof")
    repeats, trust = (_weights(each, x.shape[1]) for each in (fweights, aweights))
    if isinstance(repeats, np.ndarray) and (repeats % 1).any():
        raise ShapeError("fweights must be whole numbers")
    if repeats is None and trust is None:
        centred = weighted = x - x.mean(1, keepdims=True)
        freedom: Any = graph_of([x]).constant(x.shape[1] - ddof) if is_named(x.shape[1]) else x.shape[1] - ddof
    else:
        weights = trust if repeats is None else repeats if trust is None else repeats * trust
        centred = (x - np.average(x, 1, weights, keepdims=True)).astype(x.dtype)
        weighted, total = centred * weights, weights.sum()
        freedom = total - (ddof if trust is None else ddof * (weights * trust).sum() / total)
    products = centred @ weighted.T.conj()
    with np.errstate(divide="ignore"):
        scale = 1 / np.maximum(freedom, 0.0)
    covariance = (products * scale).astype(products.dtype)
    return covariance if is_matrix else covariance.squeeze()


def _variables(m: Any, y: Any, rowvar: bool, dtype: Any) -> Any:
    """A row for each variable, and a column for each observation."""
    given = [m] if y is None else [m, y]
    if any(each.ndim > 2 for each in given):
        raise ShapeError(f"expected vectors or matrices, got shapes {[each.shape for each in given]}")
    dtype = np.result_type(*given, np.float64) if dtype is None else np.dtype(dtype)
    if dtype.kind not in "fc":
        raise ShapeError(f"expected a float dtype, got {dtype}")
    rows = [np.atleast_2d(m) if rowvar or m.ndim == 1 else np.atleast_2d(m).T]
    if y is not None:
        y = np.atleast_2d(y)
        rows.append(y if rowvar or len(y) == 1 else y.T)
    return np.concatenate([each.astype(dtype) for each in rows])


def _weights(given: Any, observations: int) -> Any:
    if given is None:
        return None
    weights = vector_of(given, "the weights").astype(np.float64)
    if not assume_equal(weights.size, observations):
        raise ShapeError(f"expected a weight for each of {observations} observations, got {weights.size}")
    if isinstance(weights, np.ndarray) and (weights < 0).any():
        raise ShapeError("the weights must not be negative")
    return weights


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = np.sqrt(covariance.diagonal().real)
    ratio = covariance / spread[:, None] / spread
    if ratio.dtype.kind == "c":
        return ratio.real.clip(-1, 1) + 1j * ratio.imag.clip(-1, 1)
    return ratio.clip(-1, 1)
