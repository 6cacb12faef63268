"""Grids and matrices that are built from vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regionc.errors import ShapeError, TraceError
from regionc.graph.arguments import axis_of, extents, integer, one_of
from regionc.graph.dispatch import implements
from regionc.graph.graph import graph_of
from regionc.graph.tensor import Tensor
from regionc.ops.operands import array_of, inexact, lying_along
from regionc.ops.reshape import operand_of, with_rank
from regionc.regions.conditions import assume_equal


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Any, ...]:
    if not copy:
        raise TraceError("copy=False gives views that cannot be traced; leave it out, as no copy is made anyway")
    axes = list(range(len(xi)))
    if one_of(indexing, "indexing", ["xy", "ij"]) == "xy":
        axes[:2] = axes[:2][::-1]
    graph = graph_of(xi)
    lines = [lying_along(graph._own(x), axis, len(xi)) for x, axis in zip(xi, axes, strict=True)]
    return tuple(lines if sparse else np.broadcast_arrays(*lines))


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ShapeError(f"expected a vector or a matrix, got shape {v.shape}")
    return v.diagonal(k) if v.ndim == 2 else diagflat(v, k)


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    """Rows that are one element too long put each first element one place further along."""
    n, k, zero = v.size, integer(k, "k"), np.zeros((), v.dtype)
    square = np.pad(v.reshape(n, 1), ((0, 0), (0, n)), constant_values=zero).ravel()[: n * n].reshape(n, n)
    above, below = max(k, 0), max(-k, 0)
    return np.pad(square, ((below, above), (above, below)), constant_values=zero) if k else square


@implements(np.linalg.diagonal)
def diagonal_of_matrices(x: Any, /, *, offset: int = 0) -> Any:
    return x.diagonal(offset, -2, -1)


@implements(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    if x.ndim != 1:
        raise ShapeError(f"expected a vector, got shape {x.shape}")
    (columns,) = extents(len(x) if N is None else integer(N, "N"), "N")
    x = x.astype(np.promote_types(x.dtype, int))
    powers = [np.ones_like(x), x]
    while len(powers) < columns:
        powers.append(powers[-1] * x)
    return np.stack(powers, 1)[:, :columns][:, :: 1 if increasing else -1]


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    rank = max(np.ndim(a), np.ndim(b))
    a, b = (with_rank(array_of(x), rank) for x in (a, b))
    blocks = np.expand_dims(a, tuple(range(1, 2 * rank, 2))) * np.expand_dims(b, tuple(range(0, 2 * rank, 2)))
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


@implements(np.cross)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = array_of(a), array_of(b)
    dtype = np.result_type(a, b)
    u, v = _components(a.astype(dtype), axisa), _components(b.astype(dtype), axisb)

    def minor(i: int, j: int) -> Any:
        """A vector of two components has no third, which is not quite a zero: it makes no NaN of an infinity."""
        if i < len(u) and j < len(v):
            return u[i] * v[j] - u[j] * v[i] if j < len(u) and i < len(v) else u[i] * v[j]
        return -(u[j] * v[i])

    if len(u) == len(v) == 2:
        return minor(0, 1)
    return np.stack([minor(1, 2), minor(2, 0), minor(0, 1)], axisc)


def _components(vectors: Any, axis: int) -> list[Any]:
    if vectors.shape[axis_of(axis, vectors.ndim)] not in (2, 3):
        raise ShapeError(f"expected vectors of 2 or 3 components along axis {axis}, got shape {vectors.shape}")
    return list(np.moveaxis(vectors, axis, 0))


@implements(np.linalg.cross)
def cross_in_space(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    if any(len(_components(array_of(x), axis)) != 3 for x in (x1, x2)):
        raise ShapeError("expected vectors of 3 components")
    return cross(x1, x2, axis=axis)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    if a.ndim < 2 or not assume_equal(a.shape[-1], a.shape[-2]):
        raise ShapeError(f"expected square matrices, got shape {a.shape}")
    if integer(n, "n") < 0:
        return matrix_power(np.linalg.inv(a), -n)
    if n < 2:
        return a if n else np.full_like(a, np.eye(a.shape[-1], dtype=a.dtype))
    even = matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    (count,) = extents(integer(num, "num"), "num")
    working = np.result_type(operand_of(start), operand_of(stop), 1.0)
    start, stop = np.broadcast_arrays(*(array_of(end).astype(working) for end in (start, stop)))
    intervals = count - 1 if endpoint else count
    step = (stop - start) / max(intervals, 1)
    positions = lying_along(np.arange(count, dtype=working), 0, start.ndim + 1)
    samples = positions * step + start
    if endpoint and count > 1:
        samples = np.where(positions == positions[-1], stop, samples)
    if dtype is not None:
        samples = (np.floor(samples) if np.dtype(dtype).kind in "iu" else samples).astype(dtype)
    samples = np.moveaxis(samples, 0, axis)
    return (samples, step if intervals > 0 else np.nan) if retstep else samples


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Any:
    if np.ndim(base):
        raise ShapeError(f"expected one base, got shape {np.shape(base)}")
    samples = inexact(base ** np.linspace(start, stop, num, endpoint, axis=axis))
    return samples if dtype is None else samples.astype(dtype)


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    lines = [np.flatnonzero(line) if line.dtype == bool else line for line in map(array_of, args)]
    if any(np.ndim(line) != 1 for line in args):
        raise ShapeError("expected a vector for each axis")
    return tuple(lying_along(line, axis, len(lines)) for axis, line in enumerate(lines))


def _of_the_type_alone(function: Callable[..., Any]) -> None:
    """NumPy answers for an array of the same shape and dtype."""
    needs_shape = function not in (np.can_cast, np.common_type)

    def blank(x: Any) -> Any:
        return np.broadcast_to(np.zeros((), x.dtype), x.shape if needs_shape else ()) if isinstance(x, Tensor) else x

    implements(function)(
        lambda *args, **options: function(*map(blank, args), **{k: blank(x) for k, x in options.items()})
    )


for _function in np.diag_indices_from, np.tril_indices_from, np.triu_indices_from, np.can_cast, np.common_type:
    _of_the_type_alone(_function)
