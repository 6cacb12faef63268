"""Which node of a call does the most work. It is judged from the call's own model, which a saved plan has too."""

import re
from contextlib import suppress
from math import prod
from typing import TYPE_CHECKING

from regionc.errors import import_extra

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

_PRODUCT = re.compile("MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN")
_BOOKKEEPING = re.compile("uantize|Cast|Reshape|Flatten|queeze|Identity|Shape")
_SHAPING_BYTES = 1024
"""A constant of up to this size may decide a shape."""


def heaviest_node(model: bytes) -> str:
    """The one with the most multiply-adds or elements, of those that read more than constants."""
    graph = _with_shapes(model).graph
    infos = (*graph.input, *graph.value_info, *graph.output)
    shapes = {info.name: [max(dim.dim_value, 1) for dim in info.type.tensor_type.shape.dim] for info in infos}
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    varying = {info.name for info in graph.input}
    ranks = {}
    for node in graph.node:
        if is_varying := not varying.isdisjoint(node.input):
            varying.update(filter(None, node.output))
        ranks[node.name] = is_varying, not _BOOKKEEPING.search(node.op_type), _work(node, shapes)
    return max(ranks, key=ranks.__getitem__, default="")


def _with_shapes(serialised: bytes) -> "ModelProto":
    """Without its weights, and with the shapes that ONNX can infer."""
    onnx = import_extra("onnx", "onnx")
    model: ModelProto = onnx.ModelProto.FromString(serialised)
    for tensor in model.graph.initializer:
        if prod(tensor.dims) * 8 > _SHAPING_BYTES:
            tensor.ClearField("raw_data")
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model)
    return model


def _work(node: "NodeProto", shapes: dict[str, list[int]]) -> int:
    """Where the shape of its result is unknown, its largest operand stands for it."""
    operands = [shapes.get(name, []) for name in node.input]
    results = [shapes[name] for name in node.output if shapes.get(name)]
    elements = max(map(prod, results or operands), default=1)
    if "Conv" in node.op_type:
        weight = max(operands[1:], key=len, default=[])
        return elements * prod(weight[1:])
    if _PRODUCT.search(node.op_type) and operands:
        return elements * prod(operands[0][-1:])
    return elements
