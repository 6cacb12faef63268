"""Reshape and its kin: the same elements in the same order."""

from collections.abc import Callable
from math import prod
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import as_array, axes_of, extent_or_integer, integers, one_of
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply
from regionc.graph.op import Strides
from regionc.graph.shapes import require_numbers
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array, Shape, TensorType
from regionc.ir.value import Value
from regionc.regions.conditions import assume_at_most, assume_equal
from regionc.regions.extent import Extent, is_named


@attrs.frozen
class Reshape(Strides):
    """Give a tensor another shape. One extent may be -1, for whatever is left."""

    extents: Shape

    def shape(self, x: TensorType) -> TensorType:
        if self.extents.count(-1) > 1 or not all(n == -1 or assume_at_most(0, n) for n in self.extents):
            raise ShapeError(f"expected extents that are not negative, with at most one -1, got {self.extents}")
        known = prod(n for n in self.extents if n != -1)
        result = x.with_shape(x.size // (known or 1) if n == -1 else n for n in self.extents)
        if not assume_equal(result.size, x.size) or (-1 in self.extents and not assume_at_most(1, known)):
            raise ShapeError(f"cannot reshape {x.size} elements into shape {self.extents}")
        return result

    def geometry(self, x: Value) -> Value:
        return x.reshape(self.shape(x.type).shape if -1 in self.extents else self.extents)

    def reference(self, x: Array) -> Array:
        return x.reshape(self.extents)


@implements(np.reshape)
def reshape(a: Tensor, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tensor:
    extents = integers(shape, "the shape", extent_or_integer)
    # "A" and "K" depend on how an intermediate array lies in memory, and a Tensor lies nowhere.
    if one_of(order, "order", "CF") == "F":
        return apply(Reshape(extents[::-1]), a.T).T
    return apply(Reshape(extents), a)


@implements(np.ravel)
def ravel(a: Tensor, order: str = "C") -> Tensor:
    return reshape(a, a.size, order)


@implements(np.squeeze)
def squeeze(a: Tensor, axis: Any = None) -> Tensor:
    if axis is None:
        require_numbers(a.shape, "with no axis given, the result's rank depends on which extents are 1")
    axes = [k for k, n in enumerate(a.shape) if n == 1] if axis is None else axes_of(axis, a.ndim)
    if not all(assume_equal(a.shape[k], 1) for k in axes):
        raise ShapeError(f"only axes of extent 1 can be squeezed, got axis {axis} of shape {a.shape}")
    return reshape(a, [n for k, n in enumerate(a.shape) if k not in axes])


@implements(np.expand_dims)
def expand_dims(a: Tensor, axis: Any) -> Tensor:
    rank = a.ndim + len(integers(axis, "axes"))
    axes, old = axes_of(axis, rank), iter(a.shape)
    return reshape(a, [1 if k in axes else next(old) for k in range(rank)])


def with_rank(a: Any, rank: int) -> Any:
    """Put axes of extent 1 in front of a Tensor or an array until it has at least `rank`."""
    missing = rank - np.ndim(a)
    return np.reshape(a, (1,) * missing + np.shape(a)) if missing > 0 else a


def _at_least(rank: int) -> Callable[..., Any]:
    def widen(a: Any) -> Any:
        if rank == 3 and np.ndim(a) < 3:
            return np.expand_dims(with_rank(a, 2), 2)
        return with_rank(a, rank)

    return lambda *arys: widen(arys[0]) if len(arys) == 1 else tuple(map(widen, arys))


implements(np.atleast_1d)(_at_least(1))
implements(np.atleast_2d)(_at_least(2))
implements(np.atleast_3d)(_at_least(3))


@implements(np.copy)
def copy(a: Tensor, order: Any = "K", subok: bool = False) -> Tensor:
    np.copy(0, order)  # every order gives the same values, but it has to be one
    return a


@implements(np.shape)
def _shape(a: Tensor) -> Shape:
    return a.shape


@implements(np.ndim)
def _ndim(a: Tensor) -> int:
    return a.ndim


@implements(np.size)
def _size(a: Tensor, axis: Any = None) -> int:
    return a.size if axis is None else prod(a.shape[k] for k in axes_of(axis, a.ndim))


def is_weak(operand: Any) -> bool:
    """A Python number takes the dtype of the tensor that it meets, and so does a named extent."""
    return type(operand) in (int, float, complex, Extent)


def operand_of(value: Any) -> Any:
    """A Tensor or a Python number as it is, and anything else as an array."""
    return value if isinstance(value, Tensor) or is_weak(value) else as_array(value)


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> Any:
    try:
        return np.result_type(
            *(a.dtype if isinstance(a, Tensor) else 0 if is_named(a) else a for a in arrays_and_dtypes)
        )
    except TypeError as error:
        raise ShapeError(f"the operands have no common dtype: {error}") from None
