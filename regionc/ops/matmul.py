"""NumPy's products of matrices and vectors. Each only labels the axes of its operands."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axes_of, axis_of, integer
from regionc.graph.dispatch import implements
from regionc.graph.shapes import broadcast_shape
from regionc.graph.tensor import Tensor
from regionc.ops.contract import Labelled, Labels, contract
from regionc.ops.einsum import contract_all
from regionc.ops.products import accumulating, as_tensors, common_dtype
from regionc.ops.symmetric import halved, is_worth_halving
from regionc.regions.conditions import assume_equal

_ROW, _SUMMED, _COLUMN = 0, 1, 2
"""The labels of a matrix product. Axes that are broadcast count down from −1, as NumPy aligns them."""


def _product(a: Labelled, b: Labelled, result: Iterable[int], dtype: Any = None) -> Tensor:
    """NumPy broadcasts no axis that is summed."""
    result = tuple(result)
    for first, label in enumerate(a.labels):
        if label not in result:
            second = b.labels.index(label)
            if not assume_equal(a.tensor.shape[first], b.tensor.shape[second]):
                raise ShapeError(
                    f"axis {first} of shape {a.tensor.shape} is summed with axis {second} of shape {b.tensor.shape}, "
                    f"but their extents are {a.tensor.shape[first]} and {b.tensor.shape[second]}"
                )
    common = common_dtype([a.tensor, b.tensor], dtype)
    left, right = (Labelled(accumulating(x, common), labels) for x, labels in (a, b))
    if is_worth_halving(a, b, result):
        rows = left.tensor if left.labels[0] in result else left.tensor.T
        return halved(rows).astype(common)
    return contract(left, right, result).astype(common)


def _stacked(a: Tensor, a_core: Labels, b: Tensor, b_core: Labels, dtype: Any) -> Tensor:
    """A product of the last axes, which the cores label. The axes before them are broadcast."""
    for position, x, core in (("first", a, a_core), ("second", b, b_core)):
        if x.ndim < len(core):
            raise ShapeError(f"expected the {position} operand to have rank {len(core)} or more, got shape {x.shape}")
    stack = broadcast_shape(a.shape[: -len(a_core)], b.shape[: -len(b_core)])
    left, right = (Labelled(x, (*range(len(core) - x.ndim, 0), *core)) for x, core in ((a, a_core), (b, b_core)))
    kept = [label for label in (*a_core, *b_core) if label != _SUMMED]
    return _product(left, right, [*range(-len(stack), 0), *kept], dtype)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, *, dtype: Any = None) -> Tensor:
    a, b = as_tensors(x1, x2)
    a_core = (_ROW, _SUMMED) if a.ndim > 1 else (_SUMMED,)
    b_core = (_SUMMED, _COLUMN) if b.ndim > 1 else (_SUMMED,)
    return _stacked(a, a_core, b, b_core, dtype)


def matvec(x1: Any, x2: Any, *, dtype: Any = None) -> Tensor:
    a, b = as_tensors(x1, x2)
    return _stacked(a, (_ROW, _SUMMED), b, (_SUMMED,), dtype)


def vecmat(x1: Any, x2: Any, *, dtype: Any = None) -> Tensor:
    a, b = as_tensors(x1, x2)
    return _stacked(a, (_SUMMED,), b, (_SUMMED, _COLUMN), dtype)


for _function in (matvec, vecmat):
    if hasattr(np, _function.__name__):  # from NumPy 2.2
        implements(getattr(np, _function.__name__))(_function)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: Any = -1, keepdims: bool = False, dtype: Any = None) -> Tensor:
    def labelled(x: Tensor) -> Labelled:
        labels = list(range(1 - x.ndim, 0))
        labels.insert(axis_of(axis, x.ndim), _SUMMED)
        return Labelled(x, tuple(labels))

    a, b = as_tensors(x1, x2)
    result = _product(labelled(a), labelled(b), range(1 - max(a.ndim, b.ndim), 0), dtype)
    return result._call(np.expand_dims, axis) if keepdims else result


def _over_axes(a: Tensor, a_axes: Sequence[int], b: Tensor, b_axes: Sequence[int]) -> Tensor:
    """The sum over pairs of axes. The result has the other axes of `a`, and then those of `b`."""
    partners = dict(zip(b_axes, a_axes, strict=True))
    left, right = tuple(range(a.ndim)), tuple(partners.get(k, a.ndim + k) for k in range(b.ndim))
    return _product(Labelled(a, left), Labelled(b, right), (label for label in left + right if label not in a_axes))


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    a, b = as_tensors(a, b)
    if not np.iterable(axes):
        count = max(integer(axes, "axes"), 0)
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise ShapeError(f"expected axes as a count, or as the axes of each of the two operands; got {axes}")
    a_axes, b_axes = axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim)
    if len(a_axes) != len(b_axes):
        raise ShapeError(f"expected as many axes of each operand, got {a_axes} and {b_axes}")
    return _over_axes(a, a_axes, b, b_axes)


@implements(np.dot)
def dot(a: Any, b: Any) -> Tensor:
    a, b = as_tensors(a, b)
    if 0 in (a.ndim, b.ndim):
        return _over_axes(a, [], b, [])
    return _over_axes(a, [a.ndim - 1], b, [max(b.ndim - 2, 0)])


@implements(np.inner)
def inner(a: Any, b: Any) -> Tensor:
    a, b = as_tensors(a, b)
    if 0 in (a.ndim, b.ndim):
        return _over_axes(a, [], b, [])
    return _over_axes(a, [a.ndim - 1], b, [b.ndim - 1])


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Tensor:
    a, b = as_tensors(a, b)
    return _over_axes(a.ravel(), [0], b.ravel(), [0])


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    a, b = as_tensors(a, b)
    return a.reshape(a.size, 1) * b.ravel()


@implements(np.linalg.outer)
def outer_of_vectors(x1: Any, x2: Any) -> Any:
    a, b = as_tensors(x1, x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ShapeError(f"expected two vectors, got shapes {a.shape} and {b.shape}")
    return outer(a, b)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Tensor:
    chain = as_tensors(*arrays)
    if len(chain) < 2:
        raise ShapeError("expected two arrays or more")
    if len(chain) == 2:
        return dot(*chain)
    shapes = ", ".join(str(x.shape) for x in chain)
    first, *middle, last = chain
    if first.ndim not in (1, 2) or last.ndim not in (1, 2) or any(x.ndim != 2 for x in middle):
        raise ShapeError(f"expected matrices, of which the first and the last may be vectors; got shapes {shapes}")
    if not all(assume_equal(left.shape[-1], right.shape[0]) for left, right in pairwise(chain)):
        raise ShapeError(f"expected each to have as many columns as the next has rows, got shapes {shapes}")
    operands = [Labelled(x, (k, k + 1)) for k, x in enumerate(chain)]
    result = [0, len(chain)]
    if first.ndim == 1:
        operands[0] = Labelled(first, (1,))
        result.remove(0)
    if last.ndim == 1:
        operands[-1] = Labelled(last, (len(chain) - 1,))
        result.remove(len(chain))
    return contract_all(operands, tuple(result), common_dtype(chain))


@implements(np.trace)
def trace(a: Tensor, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return a.diagonal(offset, axis1, axis2).sum(-1, dtype)


@implements(np.linalg.trace)
def trace_of_matrices(x: Tensor, *, offset: Any = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)
