"""What is checked of every model that is written, with errors that name the node."""

import onnx
from onnx import TensorProto, shape_inference

from regionc.errors import RegioncError
from regionc.onnx.export.draft import Draft, NotWrittenError, element_type
from regionc.onnx.export.models import with_data
from regionc.onnx.model import Model
from regionc.onnx.opsets import version_of
from regionc.onnx.protos import graphs_within, subgraphs

_SHAPE_BYTES = 1 << 10
"""No larger constant decides a shape."""


def check_types(draft: Draft) -> None:
    """Each op must take its operands' dtypes in its opset."""
    for node in draft.nodes:
        version = version_of(node, draft.opsets)
        if node.domain or not onnx.defs.has(node.op_type, version):
            continue
        formals = onnx.defs.get_schema(node.op_type, version).inputs
        for position, x in enumerate(node.input):
            if x in draft.types and not (dtype := draft.types[x].dtype).hasobject:
                with draft.writing(node.name, node.op_type):
                    name = TensorProto.DataType.Name(element_type(dtype)).lower()
                    if f"tensor({name})" not in formals[min(position, len(formals) - 1)].types:
                        raise NotWrittenError(f"in opset {version}, {node.op_type} does not take {dtype}")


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
