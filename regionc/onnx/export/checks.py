"""What is checked of every model that is written, with errors that name the node."""

import onnx
from onnx import TensorProto, shape_inference

from regionc.errors import RegioncError
from regionc.ir.types import DType
from regionc.onnx.export.draft import Draft, NotWrittenError, element_type
from regionc.onnx.export.models import with_data
from regionc.onnx.model import Model
from regionc.onnx.opsets import version_of
from regionc.onnx.protos import graphs_within, subgraphs

_SHAPE_BYTES = 1 << 10
"""No larger constant decides a shape."""


def check_types(draft: Draft) -> None:
    """Each op must have the dtypes of its tensors in its opset."""
    for node in draft.nodes:
        version = version_of(node, draft.opsets)
        if node.domain or not onnx.defs.has(node.op_type, version):
            continue
        schema = onnx.defs.get_schema(node.op_type, version)
        with draft.writing(node.name, node.op_type):
            for verb, formals, tensors in ("take", schema.inputs, node.input), ("give", schema.outputs, node.output):
                for position, x in enumerate(tensors):
                    formal = formals[min(position, len(formals) - 1)]
                    if x in draft.types and not _allows(formal, dtype := draft.types[x].dtype):
                        raise NotWrittenError(f"in opset {version}, {node.op_type} does not {verb} {dtype}")


def _allows(formal: onnx.defs.OpSchema.FormalParameter, dtype: DType) -> bool:
    """Strings and sequences are not told apart, and so pass."""
    return dtype.hasobject or f"tensor({TensorProto.DataType.Name(element_type(dtype)).lower()})" in formal.types


def check_subgraph_ranks(model: Model, limit: int) -> None:
    """Subgraphs are copied as they are, so their tensors must be within the limit already."""
    if not any(any(subgraphs(node)) for node in model.proto.graph.node):
        return
    for node in shape_inference.infer_shapes(with_data(model, _SHAPE_BYTES)).graph.node:
        for graph in (inner for outer in subgraphs(node) for inner in graphs_within(outer)):
            infos = *graph.input, *graph.value_info, *graph.output
            ranks = {info.name: len(info.type.tensor_type.shape.dim) for info in infos}
            ranks |= {tensor.name: len(tensor.dims) for tensor in graph.initializer}
            for name, rank in ranks.items():
                if rank > limit:
                    raise RegioncError(
                        f"cannot write node {node.name!r} ({node.op_type}): {name!r} in its subgraph has rank {rank}, "
                        f"above {limit}, and subgraphs are not rewritten"
                    )
