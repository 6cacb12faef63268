"""A contraction as matrix products, which NumPy hands to its BLAS, a block at a time."""

from collections.abc import Sequence
from math import prod

import numpy as np

from regionc.ir.types import Array, Shape

_BLOCK = 1 << 20
"""The most elements of an operand that are copied at once. A convolution's windows are many times its input."""
_RUN = 1024
"""The most products in one sum. Longer sums are halved, so that their error stays within the ops' bounds."""
_WHOLE_FLOATS = 2**53
"""Every integer up to this is a float64."""


def contract(left: Array, right: Array, summed: Shape) -> Array:
    """The sum of `left * right`, which have one rank, over last axes of the counts `summed`. Those stay, as 1."""
    kept = left.ndim - len(summed)
    result = np.empty((*map(max, left.shape[:kept], right.shape[:kept]), *(1 for _ in summed)), left.dtype)
    left, right = (np.broadcast_to(x, x.shape[:kept] + summed) for x in (left, right))
    _fill(result, left, right, kept)
    return result


def _fill(result: Array, left: Array, right: Array, kept: int) -> None:
    larger = max(left, right, key=np.size)
    if prod(left.shape[kept:]) > _RUN:
        axis = max(range(kept, left.ndim), key=left.shape.__getitem__)
        parts = result, np.empty_like(result)
        for block in zip(parts, _halves(left, axis), _halves(right, axis), strict=True):
            _fill(*block, kept)
        result += parts[1]
    elif larger.size > _BLOCK:
        axis = max(range(kept), key=lambda k: (larger.shape[k] > 1, abs(larger.strides[k])))
        for block in zip(_halves(result, axis), _halves(left, axis), _halves(right, axis), strict=True):
            _fill(*block, kept)
    else:
        result[...] = _product(left, right, kept).reshape(result.shape)


def _halves(x: Array, axis: int) -> Sequence[Array]:
    return (x, x) if x.shape[axis] == 1 else np.array_split(x, 2, axis)


def _product(left: Array, right: Array, kept: int) -> Array:
    """The sum over the axes from `kept` on."""
    stack = [k for k in range(kept) if left.shape[k] == right.shape[k]]
    rows = [k for k in range(kept) if left.shape[k] > right.shape[k]]
    columns = [k for k in range(kept) if left.shape[k] < right.shape[k]]
    if not (rows and columns) and any(left.shape[k] > 1 for k in stack):
        # As in a depthwise convolution, each element of one side is used once, so a copy of it would not pay.
        axes = list(range(left.ndim))
        return np.asarray(np.einsum(left, axes, right, axes, axes[:kept]))
    # In the order of its memory, the larger operand is copied fastest, or not at all.
    larger = max(left, right, key=np.size)
    summed = sorted(range(kept, left.ndim), key=lambda k: -abs(larger.strides[k]))
    total = _exact_matmul(_matrices(left, stack, rows, summed), _matrices(right, stack, columns, summed).mT)
    order = [*stack, *rows, *columns]
    return total.reshape([max(left.shape[k], right.shape[k]) for k in order]).transpose(np.argsort(order))


def _matrices(x: Array, *groups: Sequence[int]) -> Array:
    """With one axis for each of three groups, and strides that BLAS takes. The other axes have extent 1."""
    order = [k for group in groups for k in group]
    shape = [prod(x.shape[k] for k in group) for group in groups]
    x = np.moveaxis(x, order, range(len(order))).reshape(shape)
    (inner, length), (outer, _) = sorted(zip(x.strides[1:], x.shape[1:], strict=True))
    return x if inner == x.itemsize and outer >= length * inner else np.ascontiguousarray(x)


def _exact_matmul(a: Array, b: Array) -> Array:
    """BLAS has no integers, but float64 holds their sums if those are small enough."""
    if a.dtype.kind == "f" or a.shape[-1] * _magnitude(a) * _magnitude(b) > _WHOLE_FLOATS:
        return np.asarray(a @ b)
    return np.asarray(a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64).astype(a.dtype)


def _magnitude(x: Array) -> int:
    return max(-int(x.min()), int(x.max()))
