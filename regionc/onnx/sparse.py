"""Making a model's sparse initializers and constants dense."""

from collections.abc import Iterator
from math import prod

import numpy as np
from onnx import AttributeProto, GraphProto, SparseTensorProto, TensorProto, helper, numpy_helper

from regionc.errors import RegioncError
from regionc.ir.ceilings import check_growth
from regionc.ir.types import MAX_RANK, Array, Shape
from regionc.onnx.protos import array_of, graphs_within
from regionc.regions.box import dense_strides


def _sparse_values(graph: GraphProto) -> Iterator[tuple[str, AttributeProto]]:
    for node in graph.node:
        for attribute in node.attribute if node.op_type == "Constant" and node.output else ():
            if attribute.name == "sparse_value":
                yield node.output[0], attribute


def has_sparse(graph: GraphProto) -> bool:
    return any(inner.sparse_initializer or any(_sparse_values(inner)) for inner in graphs_within(graph))


def densify(graph: GraphProto) -> None:
    """In place, and in the subgraphs too."""
    stored, unpacked = 0, 0

    def dense(sparse: SparseTensorProto, name: str) -> TensorProto:
        nonlocal stored, unpacked
        values = array_of(sparse.values, name)
        stored += sparse.ByteSize()
        unpacked += prod(max(1, n) for n in sparse.dims) * values.itemsize
        check_growth("the model's sparse tensors", stored, unpacked)
        addresses = _addresses(sparse, values.shape, name)
        array = np.full(prod(sparse.dims), "" if values.dtype.hasobject else 0, values.dtype)
        array[addresses] = values
        return numpy_helper.from_array(array.reshape(tuple(sparse.dims)), name)

    for inner in graphs_within(graph):
        inner.initializer.extend(dense(sparse, sparse.values.name) for sparse in inner.sparse_initializer)
        del inner.sparse_initializer[:]
        for name, attribute in _sparse_values(inner):
            attribute.CopyFrom(helper.make_attribute("value", dense(attribute.sparse_tensor, name)))


def _addresses(sparse: SparseTensorProto, counts: Shape, name: str) -> Array:
    """Where each value lies in C order. The indices are those addresses, or a row of coordinates for each."""
    shape = tuple(sparse.dims)
    if len(shape) > MAX_RANK or min(shape, default=0) < 0:
        raise RegioncError(f"not valid ONNX: the sparse tensor {name!r} has shape {shape}")
    indices = np.zeros(0, np.int64) if counts == (0,) else array_of(sparse.indices, name)
    if len(counts) != 1 or indices.dtype.kind != "i" or indices.shape not in (counts, (*counts, len(shape))):
        raise RegioncError(
            f"not valid ONNX: the sparse tensor {name!r} of shape {shape} has values of shape {counts} "
            f"and {indices.dtype} indices of shape {indices.shape}"
        )
    ends = np.array(prod(shape) if indices.ndim == 1 else shape)
    if ((indices < 0) | (indices >= ends)).any():
        raise RegioncError(f"not valid ONNX: the sparse tensor {name!r} has an index outside its shape {shape}")
    return indices if indices.ndim == 1 else indices @ np.array(dense_strides(shape), np.int64)
