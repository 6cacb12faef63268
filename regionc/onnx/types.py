"""ONNX's types, and the static types that Regions need."""

import numpy as np
from onnx import TensorProto, TypeProto, helper

from regionc.ir.types import UNKNOWN, DType, TensorType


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
    dims = tensor.shape.dim
    return TensorType(tuple(max(d.dim_value, UNKNOWN) if d.HasField("dim_value") else UNKNOWN for d in dims), dtype)


def static_type(proto: TypeProto) -> TensorType | None:
    type = tensor_type(proto)
    return type if type is not None and type.is_static else None


def type_proto(type: TensorType) -> TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(type.dtype), type.shape)


def without_shape(proto: TypeProto) -> TypeProto:
    return helper.make_tensor_type_proto(proto.tensor_type.elem_type, None)
