"""The bits of elements: views as another dtype, swapped bytes and packed flags. All are shifts, and so fuse."""

import sys
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axis_of, extent_or_integer, one_of
from regionc.graph.dispatch import implements
from regionc.graph.orders import strides_of
from regionc.graph.shapes import assume_multiple
from regionc.graph.tensor import Tensor
from regionc.ir.operators import is_arithmetic, part_dtype
from regionc.ir.types import BOOL, Array, DType, movable_dtype
from regionc.ops.operands import along, lying_along
from regionc.ops.recasts import bitcast, complex_of
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import maximum


def _unsigned(itemsize: int) -> DType:
    return np.dtype(f"u{itemsize}")


def _require_numbers(*dtypes: DType) -> None:
    for dtype in dtypes:
        if not is_arithmetic(dtype) and part_dtype(dtype) is None:
            raise ShapeError(f"expected bools, integers, floats or complex numbers, got {dtype}")


def _interleaved(pieces: Sequence[Any]) -> Any:
    *outer, length = pieces[0].shape
    return np.stack(pieces, -1).reshape(*outer, length * len(pieces))


def _shifts(wide: int, narrow: int) -> range:
    """In bits, of each narrow word that a wide one holds, in the order of memory. The sizes are in bytes."""
    return range(0, 8 * wide, 8 * narrow)[:: 1 if sys.byteorder == "little" else -1]


def _regrouped(words: Any, itemsize: int) -> Any:
    """Unsigned words as those of another size, along the last axis."""
    dtype = _unsigned(itemsize)
    if itemsize < words.itemsize:
        return _interleaved([(words >> shift).astype(dtype) for shift in _shifts(words.itemsize, itemsize)])
    shifts = _shifts(itemsize, words.itemsize)
    return reduce(np.bitwise_or, (words[..., k :: len(shifts)].astype(dtype) << by for k, by in enumerate(shifts)))


def _viewed(x: Any, dtype: DType) -> Any:
    if x.dtype == dtype:
        return x
    if x.dtype.kind == "c":
        return _viewed(_interleaved([x.real, x.imag]), dtype)
    if (floats := part_dtype(dtype)) is not None:
        pairs = _viewed(x, floats)
        return complex_of(pairs[..., 0::2], pairs[..., 1::2])
    if x.itemsize != dtype.itemsize:
        x = _regrouped(bitcast(x, _unsigned(x.itemsize)), dtype.itemsize)
    return bitcast(x, dtype)


def _check_last_axis(x: Tensor, dtype: DType) -> None:
    if not x.ndim or not assume_multiple(x.shape[-1] * x.itemsize, dtype.itemsize):
        raise ShapeError(f"the last axis of {x._type} is no whole number of {dtype} elements")
    if x._memory.is_sure and x.size and x.shape[-1] != 1 and strides_of(x)[-1] != 1:
        raise ShapeError("the last axis must be contiguous for a view with another item size, as in NumPy")


def _numpy_view(x: Array, dtype: Any = None) -> Array:
    viewed = np.asarray(x, order="C").view(x.dtype if dtype is None else dtype)
    return viewed.astype(viewed.dtype.newbyteorder("="))


@implements(np.ndarray.view, meaning=_numpy_view)
def view(x: Tensor, /, dtype: Any = None) -> Any:
    if dtype is None:
        return x
    if isinstance(dtype, Tensor):
        raise ShapeError("expected a dtype, got an array")
    result = _with_bytes_as(x, movable_dtype(dtype))
    return result if np.dtype(dtype).isnative else byteswap(result)


def _with_bytes_as(x: Tensor, dtype: DType) -> Any:
    if dtype == x.dtype:
        return x
    _require_numbers(x.dtype, dtype)
    if dtype.itemsize != x.itemsize:
        _check_last_axis(x, dtype)
    return _viewed(x, dtype) if x.ndim else _viewed(x[None], dtype)[0]


@implements(np.ndarray.byteswap)
def byteswap(x: Any, /, inplace: bool = False) -> Any:
    _require_numbers(x.dtype)
    if x.dtype.kind == "c":
        result = complex_of(byteswap(x.real), byteswap(x.imag))
    else:
        words, shifts = bitcast(x, _unsigned(x.itemsize)), range(0, 8 * x.itemsize, 8)
        moved = ((words >> low & 255) << high for low, high in zip(shifts, shifts[::-1], strict=True))
        result = bitcast(reduce(np.bitwise_or, moved), x.dtype)
    if inplace:
        x._write(result._result)
    return result


def _places(bitorder: str) -> range:
    """Of each flag in its byte."""
    return range(8)[:: -1 if one_of(bitorder, "bitorder", ["big", "little"]) == "big" else 1]


def _on_axis(a: Any, axis: int | None) -> tuple[Any, int]:
    a = a.ravel() if axis is None or a.ndim == 0 else a
    return a, axis_of(0 if axis is None else axis, a.ndim)


def _lengthened(a: Any, axis: int, length: int) -> Any:
    return np.pad(a, [(0, length - n if k == axis else 0) for k, n in enumerate(a.shape)])


@implements(np.packbits)
def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Any:
    if a.dtype.kind not in "biu":
        raise ShapeError(f"expected bools or integers, got {a.dtype}")
    a, axis = _on_axis(a, axis)
    flags = _lengthened(a.astype(BOOL).astype(np.uint8), axis, -(-a.shape[axis] // 8) * 8)
    each = (flags[(*[slice(None)] * axis, slice(k, None, 8))] << place for k, place in enumerate(_places(bitorder)))
    return reduce(np.bitwise_or, each)


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Any:
    if a.dtype != np.uint8:
        raise ShapeError(f"expected uint8, got {a.dtype}")
    a, axis = _on_axis(a, axis)
    masks = lying_along(np.array([1 << place for place in _places(bitorder)], np.uint8), axis + 1, a.ndim + 1)
    length = 8 * a.shape[axis]
    flags = (np.expand_dims(a, axis + 1) & masks != 0).astype(np.uint8).reshape(a._type.with_extent(axis, length).shape)
    if count is None:
        return flags
    if not assume_at_most(-extent_or_integer(count, "count"), length):
        raise ShapeError(f"cannot leave out {-count} of {length} bits")
    return along(_lengthened(flags, axis, maximum(count, length)), axis, 0, count)
