"""Norms of vectors and matrices."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axes_of
from regionc.graph.dispatch import implements
from regionc.ops.operands import inexact, reduced_axes, squared_size


def _of_vectors(x: Any, order: Any, axes: tuple[int, ...]) -> Any:
    """Like the next, it keeps the axes."""
    if isinstance(order, str):
        raise ShapeError(f"the order {order!r} is for matrices; a vector takes a number")
    if order is None or order == 2:
        return np.sqrt(squared_size(x).sum(axes, keepdims=True))
    size = abs(x)
    if order == np.inf:
        return size.max(axes, keepdims=True, initial=0)
    if order == -np.inf:
        return size.min(axes, keepdims=True)
    if order == 0:
        return (x != 0).sum(axes, size.dtype, keepdims=True)
    return (size ** float(order)).sum(axes, keepdims=True) ** (1 / float(order))


def _of_matrices(x: Any, order: Any, rows: int, columns: int) -> Any:
    if order in (None, "fro", "f"):
        return _of_vectors(x, 2, (rows, columns))
    if order in (1, -1, np.inf, -np.inf):
        summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
        return _of_vectors(abs(x).sum(summed, keepdims=True), order * np.inf, (compared,))
    if order in (2, -2, "nuc"):
        singular = np.linalg.svdvals(np.moveaxis(x, (rows, columns), (-2, -1)))
        norms = _of_vectors(singular, 1 if order == "nuc" else order * np.inf, (singular.ndim - 1,))
        return np.expand_dims(norms[..., 0], (rows, columns))
    raise ShapeError(f"a matrix has no norm of order {order!r}")


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = reduced_axes(x, axis)
    if len(axes) == 1 or (axis is None and ord is None):
        norms = _of_vectors(inexact(x), ord, axes)
    elif len(axes) == 2:
        norms = _of_matrices(inexact(x), ord, *axes)
    else:
        raise ShapeError(f"a norm is over one axis or two, got {len(axes)}")
    return norms if keepdims else norms.squeeze(axes)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    axes = reduced_axes(x, axis)
    norms = _of_vectors(inexact(x), ord, axes)
    return norms if keepdims else norms.squeeze(axes)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, axes_of((-2, -1), x.ndim), keepdims)
