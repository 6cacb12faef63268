"""A model that has been analysed, as a draft in which constants and shape arithmetic are folded."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, helper

from regionc.ir.names import Names
from regionc.ir.types import UNKNOWN, TensorType
from regionc.onnx.analyse import Analysis, in_order
from regionc.onnx.constants import FOLD_BYTES
from regionc.onnx.export.draft import Draft, attributes_of, is_standard
from regionc.onnx.importer import Source
from regionc.onnx.model import Model
from regionc.onnx.opsets import imports_of
from regionc.onnx.types import tensor_type
from regionc.regions.extent import is_named

_SMALL_SHARE = 0.01
"""A constant is folded if it is no larger than `FOLD_BYTES`, the weights that it replaces, or this share of all."""


def folded(source: Source, *, with_formulas: bool = True) -> Draft:
    """Without formulas, a named extent is unknown, and the nodes that compute with such stay."""
    model, inputs, analysis, known = source
    outputs = list(dict.fromkeys(info.name for info in model.proto.graph.output))
    draft = Draft(dict(analysis.opsets), analysis.names.copy(), Names(node.name for node in analysis.nodes))
    draft.inputs, draft.outputs, draft.known = list(inputs), outputs, known
    for name, proto in analysis.types.items():
        if type := _ranked_type(proto):
            draft.types[name] = type.with_shape(n if with_formulas or not is_named(n) else UNKNOWN for n in type.shape)
    kept = _too_large(analysis, outputs)
    draft.constants = {name: array for name, array in analysis.constants.items() if name not in kept}
    draft.formulas = dict(analysis.from_sizes.formulas) if with_formulas else {}
    for node in analysis.nodes:
        if node.kind == "Identity" and node.reads[0] in draft.constants:  # as exporters share equal weights
            draft.constants.pop(node.writes[0], None)
    for node in analysis.nodes:
        if any(draft.value(name) is None for name in node.writes):
            for name in node.writes:
                draft.constants.pop(name, None)
                draft.formulas.pop(name, None)
            draft.nodes.append(_copy(node.proto))
        elif is_standard(node.proto, ["Shape"]) and attributes_of(node.proto) in ({}, {"start": 0}):
            draft.shape_nodes[node.writes[0]] = helper.make_node("Shape", node.reads, node.writes, node.name)
    return draft


def _copy(node: NodeProto) -> NodeProto:
    copy = NodeProto()
    copy.CopyFrom(node)
    return copy


def _ranked_type(proto: TypeProto) -> TensorType | None:
    """Of strings and packed elements too. For a sequence or an optional, that of the tensors in it."""
    if (kind := proto.WhichOneof("value")) in ("sequence_type", "optional_type"):
        element = _ranked_type(getattr(proto, kind).elem_type)
        return element and TensorType((UNKNOWN,) * max(element.rank, 1), np.dtype(object))
    tensor = proto.tensor_type
    if not (tensor.elem_type and tensor.HasField("shape")):
        return None
    floats = tensor_type(TypeProto(tensor_type=TypeProto.Tensor(elem_type=TensorProto.FLOAT, shape=tensor.shape)))
    assert floats is not None
    return TensorType(floats.shape, np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)))


def _too_large(analysis: Analysis, outputs: Iterable[str]) -> set[str]:
    """The constants whose nodes stay. A weight that several nodes read counts for each by its share."""
    readers = Counter([*outputs, *(name for node in analysis.nodes if node.kind != "Shape" for name in node.reads)])
    replaced: dict[str, float] = {name: array.nbytes for name, array in analysis.constants.items()}
    computed = {name for node in analysis.nodes if node.reads for name in node.writes}
    small = max(FOLD_BYTES, _SMALL_SHARE * sum(size for name, size in replaced.items() if name not in computed))
    large = set()
    for node in analysis.nodes:
        if node.reads and node.writes and all(name in analysis.constants for name in node.writes):
            weights = sum(replaced.get(name, 0) / readers[name] for name in node.reads if readers[name])
            size = sum(analysis.constants[name].nbytes for name in node.writes)
            replaced.update(dict.fromkeys(node.writes, weights / len(node.writes)))
            if size > max(small, weights):
                large.update(node.writes)
    return large


def restore_calls(draft: Draft, model: Model) -> bool:
    """Put the calls of the model's functions in place of their bodies, if all are in the model's opsets."""
    original = model.original
    imports = imports_of(original)
    if not all(imports_of(proto).items() <= imports.items() for proto in (model.proto, *original.functions)):
        return False
    functions = {(function.domain, function.name) for function in original.functions}
    calls = [_copy(node) for node in original.graph.node if (node.domain, node.op_type) in functions]
    results = {name for node in calls for name in node.output} - {""}
    inlined = [node for node in draft.nodes if not results.isdisjoint(node.output)]
    if not calls or any(not results.issuperset(filter(None, node.output)) for node in inlined):
        return False
    for name in results:
        draft.constants.pop(name, None)
        draft.formulas.pop(name, None)
    draft.nodes = in_order([*(node for node in draft.nodes if results.isdisjoint(node.output)), *calls])
    return True
