"""The bodies of the ops that the standard defines as functions of other ops."""

from collections.abc import Mapping, Sequence

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TypeProto, helper
from onnx.defs import OpSchema

from regionc.ir.names import Names
from regionc.onnx.lowering import NotLoweredError
from regionc.onnx.model import Model
from regionc.onnx.protos import all_names, nodes_within, renamed


def is_function(schema: OpSchema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def body_of(node: NodeProto, schema: OpSchema, opset: int, types: Mapping[str, TypeProto], names: Names) -> Model:
    """A model that reads the node's inputs and gives its outputs. Its other tensors have fresh names."""
    function = _function(node, schema, opset, types)
    graph = GraphProto(node=function.node)
    defaults = {name: formal.default_value for name, formal in schema.attributes.items() if formal.default_value.type}
    _bind_attributes(graph, defaults | {attribute.name: attribute for attribute in node.attribute})

    actual = {name: names.fresh(f"{node.name}.{name}") for name in sorted(all_names(graph))}
    actual |= dict.fromkeys(function.input, "") | dict(zip(function.input, node.input, strict=False))
    actual |= {formal: name for formal, name in zip(function.output, node.output, strict=False) if name}
    graph = renamed(graph, actual)
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in node.output if name)
    proto = ModelProto(graph=graph, opset_import=function.opset_import)
    return Model(proto, proto)


def _function(node: NodeProto, schema: OpSchema, opset: int, types: Mapping[str, TypeProto]) -> FunctionProto:
    if schema.has_context_dependent_function:  # type: ignore[attr-defined]
        version = _nearest(schema.context_dependent_function_opset_versions, opset)  # type: ignore[attr-defined]
        given = [(types[name] if name else TypeProto()).SerializeToString() for name in node.input]
        try:
            text = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), given)  # type: ignore[attr-defined]
        except Exception:  # ONNX's C++ errors have no base class of their own
            text = b""
    else:
        version = _nearest(schema.function_opset_versions, opset)  # type: ignore[attr-defined]
        text = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    function: FunctionProto = FunctionProto.FromString(text)
    if not function.node:
        raise NotLoweredError("the standard gives no body for its attributes and types")
    return function


def _nearest(versions: Sequence[int], opset: int) -> int:
    """One definition may have bodies in several opsets, and none in the model's. They all mean the same."""
    return max((version for version in versions if version <= opset), default=min(versions))


def _bind_attributes(graph: GraphProto, values: Mapping[str, AttributeProto]) -> None:
    """In place. A reference to an attribute that has no value is dropped."""
    for node in nodes_within(graph.node):
        for attribute in [attribute for attribute in node.attribute if attribute.ref_attr_name]:
            if attribute.ref_attr_name in values:
                name = attribute.name
                attribute.CopyFrom(values[attribute.ref_attr_name])
                attribute.name = name
            else:
                node.attribute.remove(attribute)
