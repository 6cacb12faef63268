"""The static type of a tensor."""

from collections.abc import Iterable
from math import prod
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import DTypeLike, NDArray

from regionc.errors import ShapeError
from regionc.regions.box import Affine, dense_strides
from regionc.regions.extent import always, any_named, is_named

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

FLOAT32: DType = np.dtype(np.float32)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
BOOL: DType = np.dtype(np.bool_)

MAX_RANK = 64  # NumPy's own limit
MAX_BYTES = 2**60  # leaves 64-bit addresses room for any sum of strides

UNKNOWN = -1
"""The extent of an axis that depends on data. Only a `call` step's result can have one, as a graph output."""


@attrs.frozen
class TensorType:
    """A shape and a dtype."""

    shape: Shape
    dtype: DType

    def __attrs_post_init__(self) -> None:
        if len(self.shape) > MAX_RANK:
            raise ShapeError(f"rank {self.rank} is above the limit of {MAX_RANK}")
        if prod([n for n in self.shape if not is_named(n) and n > 1]) * self.dtype.itemsize > MAX_BYTES:
            raise ShapeError(f"{self} is above the limit of 2**60 bytes")

    @staticmethod
    def of(array: Array) -> "TensorType":
        return TensorType(array.shape, array.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def is_static(self) -> bool:
        return UNKNOWN not in self.shape

    @property
    def is_named(self) -> bool:
        return any_named(self.shape)

    def with_shape(self, shape: Iterable[int]) -> "TensorType":
        return TensorType(tuple(shape), self.dtype)

    def with_extent(self, axis: int, extent: int) -> "TensorType":
        return self.with_shape((*self.shape[:axis], extent, *self.shape[axis + 1 :]))

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if n == UNKNOWN else str(n) for n in self.shape)}]"


def movable_dtype(dtype: DTypeLike) -> DType:
    """A dtype of fixed size that holds no Python objects, in the machine's byte order."""
    try:
        result: DType = np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise ShapeError(f"{dtype!r} is not a NumPy dtype") from error
    if result.hasobject or result.itemsize == 0 or result.subdtype:
        raise ShapeError(f"expected a dtype of fixed size that holds no Python objects, got {result}")
    return result if result.isnative else result.newbyteorder("=")


def layout_of(array: Array) -> Affine | None:
    """Where an array's elements lie, counted from the lowest; None if it is C-contiguous.

    The array's strides are multiples of its item size.
    """
    if array.flags.c_contiguous:
        return None
    strides = tuple(s // array.itemsize if n > 1 else 0 for n, s in zip(array.shape, array.strides, strict=True))
    return Affine(-Affine(0, strides).bounds(array.shape)[0], strides)


def stretches(extent: int) -> bool:
    """Whether an axis is broadcast: its extent is 1, or is named and never more, as that of `x[:1]` is."""
    return extent == 1 or (is_named(extent) and always(1 - extent))


def dense_layout(shape: Shape) -> Affine:
    return Affine(0, dense_strides(shape))


def without_repeats(array: Array) -> Array:
    """A view in which each axis that is broadcast has length 1."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]
