"""ONNX's types, and the static types that Regions need. A named extent is a `dim_param` that holds its formula."""

from functools import lru_cache

import numpy as np
from onnx import TensorProto, TensorShapeProto, TypeProto, helper

from regionc.errors import NeedsNumbersError
from regionc.ir.types import UNKNOWN, DType, TensorType
from regionc.regions.extent import extent_of, is_named
from regionc.regions.notation import parsed

_FORMULA = "regionc:"
"""Begins such a `dim_param`. Any other is a name that the model or ONNX's inference gave, and promises nothing."""


def dtype_of(element_type: int) -> DType | None:
    """None for strings, and for the types that ONNX packs several to a byte."""
    try:
        dtype: DType = np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        return None
    packed = any(mark in TensorProto.DataType.Name(element_type) for mark in ("INT2", "INT4", "FLOAT4", "FLOAT6"))
    return None if packed or dtype.hasobject else dtype


def tensor_type(proto: TypeProto) -> TensorType | None:
    """None for what is no tensor of fixed-size elements. An unknown rank is given as one unknown axis."""
    tensor = proto.tensor_type
    dtype = dtype_of(tensor.elem_type)
    if dtype is None:
        return None
    if not tensor.HasField("shape"):
        return TensorType((UNKNOWN,), dtype)
    return TensorType(tuple(map(_extent, tensor.shape.dim)), dtype)


def _extent(dim: TensorShapeProto.Dimension) -> int:
    return max(int(dim.dim_value), UNKNOWN) if dim.HasField("dim_value") else _read(dim.dim_param)


@lru_cache(1024)
def _read(param: str) -> int:
    try:
        return extent_of(parsed(param.removeprefix(_FORMULA))) if param.startswith(_FORMULA) else UNKNOWN
    except ValueError:
        return UNKNOWN


@lru_cache(1024)
def _written(extent: int) -> str:
    param = f"{_FORMULA}{extent}"
    if _read(param) == UNKNOWN:
        raise NeedsNumbersError("the formula of an extent is too long")
    return param


def is_named_type(proto: TypeProto) -> bool:
    return any(dim.dim_param.startswith(_FORMULA) for dim in proto.tensor_type.shape.dim)


def static_type(proto: TypeProto) -> TensorType | None:
    type = tensor_type(proto)
    return type if type is not None and type.is_static else None


def type_proto(type: TensorType) -> TypeProto:
    dims = [_written(n) if is_named(n) else None if n == UNKNOWN else n for n in type.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(type.dtype), dims)


def without_shape(proto: TypeProto) -> TypeProto:
    return helper.make_tensor_type_proto(proto.tensor_type.elem_type, None)
