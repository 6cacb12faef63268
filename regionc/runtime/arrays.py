"""Checking the arrays that a caller hands in, before any pointer is taken from them."""

import importlib
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from regionc.errors import RegioncError, UnavailableError
from regionc.graph.foreign import is_torch_tensor
from regionc.graph.tensor import Tensor
from regionc.ir.buffer import Buffer
from regionc.ir.types import Array, TensorType, layout_of, movable_dtype
from regionc.plan.dtypes import dtype_name

_NUMBERS = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))
_OVERLAP_WORK: Any = 100_000
_CUDA_DEVICES = (2, 13)
"""DLPack's numbers for device memory and for managed memory."""


def is_on_gpu(value: Any) -> bool:
    try:
        return value.__dlpack_device__()[0] in _CUDA_DEVICES
    except (AttributeError, BufferError, ValueError):  # it is no array, or on a device that DLPack lacks
        return False


def as_array(value: Any, what: str) -> Array:
    """An ndarray over the value's own memory, unless its byte order or its strides force a copy."""
    if type(value) is np.ndarray and value.dtype in _NUMBERS and value.flags.c_contiguous:
        return value
    if isinstance(value, Tensor | np.ma.MaskedArray):
        raise RegioncError(f"{what} is a {type(value).__name__}; expected a plain array")
    foreign = not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")
    if foreign and is_on_gpu(value):
        raise RegioncError(f"{what} is on a GPU; run it with backend='cuda', or for anything else copy it to the host")
    if foreign and getattr(value, "is_neg", bool)():  # DLPack would drop the sign of torch's lazily negated view
        value = value.resolve_neg()
    try:
        array: Array = _imported(value) if foreign else np.asarray(value)
        dtype = movable_dtype(array.dtype)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise RegioncError(f"{what} cannot be read as an array in main memory: {error}") from None
    if dtype != array.dtype or any(stride % array.itemsize for stride in array.strides):
        return array.astype(dtype, order="C")
    return array


def _imported(value: Any) -> Array:
    """NumPy's DLPack lacks bfloat16 and the 8-bit floats, which ml_dtypes defines."""
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.isbuiltin == 2:  # JAX names them by ml_dtypes itself
        return np.asarray(value)
    name = str(dtype).removeprefix("torch.") if is_torch_tensor(value) else ""
    if not name.startswith(("bfloat16", "float8_")) or value.requires_grad:
        return np.from_dlpack(value)
    try:
        importlib.import_module("ml_dtypes")
    except ImportError as error:
        raise UnavailableError(f"NumPy has no {name} without ml_dtypes; run pip install ml_dtypes") from error
    integers = getattr(sys.modules["torch"], f"int{8 * value.element_size()}")
    return np.from_dlpack(value.view(integers)).view(name)


def _mismatch(array: Array, type: TensorType) -> bool:
    if array.shape != type.shape:
        return True
    # A loaded plan may know a dtype only by its name and size.
    return array.dtype != type.dtype and not (
        type.dtype.metadata
        and (dtype_name(array.dtype), array.itemsize) == (dtype_name(type.dtype), type.dtype.itemsize)
    )


def check_type(array: Array, name: str, type: TensorType) -> None:
    if _mismatch(array, type):
        remedy = f"convert it with astype('{type.dtype}')" if array.shape == type.shape else "pass that shape"
        raise RegioncError(
            f"input {name!r} is {TensorType.of(array)}, but the plan expects {type}; {remedy}, or compile for this one"
        )


def checked_input(value: Any, name: str, buffer: Buffer) -> Array:
    """The value as an array of the buffer's type and layout, copied only if it lies otherwise."""
    array = as_array(value, f"input {name!r}")
    if array.dtype == f"V{buffer.type.dtype.itemsize}" and buffer.type.dtype.isbuiltin == 2:
        array = array.view(buffer.type.dtype)  # an .npy file stores bfloat16 and its kin as plain bytes
    check_type(array, name, buffer.type)
    layout = buffer.layout
    if layout_of(array) == layout:
        return array
    if layout is None:
        return np.ascontiguousarray(array)
    itemsize = array.itemsize
    strides = [stride * itemsize if n > 1 else 0 for n, stride in zip(array.shape, layout.strides, strict=True)]
    block = np.zeros(buffer.extent_bytes, np.uint8)
    copy: Array = np.ndarray(array.shape, array.dtype, block, buffer.first_byte if array.size else 0, strides)
    copy[...] = array
    if copy.tobytes() != array.tobytes():
        raise RegioncError(
            f"input {name!r} does not fit the overlapping strides {layout.strides} that the plan was made for; "
            "compile a plan for this array"
        )
    return copy


def check_out(out: Any, name: str, type: TensorType, others: Iterable[tuple[str, Array]]) -> None:
    """Refuse an array that cannot safely receive an output."""
    what = f"out for {name!r}"
    if not type.is_static:
        raise RegioncError(f"{what} cannot be used, as that output's shape depends on data")
    if not isinstance(out, np.ndarray) or isinstance(out, np.ma.MaskedArray):
        raise RegioncError(f"{what} must be a NumPy array, got {out.__class__.__name__}")
    if _mismatch(out, type):
        raise RegioncError(f"{what} is {TensorType.of(out)}; expected {type}")
    if not (out.flags.c_contiguous and out.flags.writeable):
        raise RegioncError(f"{what} must be C-contiguous and writable; allocate it with np.empty")
    for other, array in others:
        if may_overlap(out, array):
            raise RegioncError(f"{what} overlaps {other!r}; to work in place, assign within the function")


def may_overlap(first: Array, second: Array) -> bool:
    try:
        return np.shares_memory(first, second, max_work=_OVERLAP_WORK)
    except np.exceptions.TooHardError:
        return True
