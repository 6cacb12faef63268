"""A graph as a draft: each op by its writer, at whatever rank and in however many nodes."""

from collections.abc import Mapping, Sequence

from onnx import GraphProto

from regionc.graph.graph import Graph, live_nodes
from regionc.graph.node import Node, Result
from regionc.graph.op import Constant
from regionc.ir.names import Names
from regionc.onnx.export import moves, ops  # noqa: F401
from regionc.onnx.export.draft import Draft, element_type
from regionc.onnx.export.writers import write
from regionc.onnx.importer import source_of
from regionc.onnx.model import Model
from regionc.onnx.node import OnnxNode
from regionc.onnx.opsets import imports_of, set_version, version_of
from regionc.onnx.protos import all_names, nodes_within, renamed


def models_of(graph: Graph) -> dict[Node, Model]:
    """The model that each imported node comes from."""
    return {node: source_of(each.importer).model for each in graph._models for node in each.nodes.values()}


def draft_of(graph: Graph, opsets: dict[str, int]) -> Draft:
    """An imported node is left in its own opset."""
    draft = Draft(opsets, Names([*graph._inputs, *graph._outputs]), inputs=[*graph._inputs], outputs=[*graph._outputs])
    models = models_of(graph)
    tensors = {tensor._result: name for name, tensor in graph._inputs.items()}
    for result, name in tensors.items():
        draft.types[name] = result.type
        with draft.writing(name, "input"):
            element_type(result.type.dtype)
    for node in live_nodes(graph, (tensor._result for tensor in graph._outputs.values())):
        if Result(node, 0) not in tensors:
            with draft.writing(node.name, node.op.kind):
                results = _write(draft, node, [tensors[operand] for operand in node.operands], models.get(node))
            tensors.update((Result(node, position), name) for position, name in enumerate(results))
    for name, tensor in graph._outputs.items():
        draft.types[name] = tensor._type
        if name not in graph._inputs:
            with draft.writing(name, "output"):
                draft.call(draft.node("Identity", tensors[tensor._result]), name)
    return draft


def _write(draft: Draft, node: Node, operands: Sequence[str], model: Model | None) -> list[str]:
    if model and isinstance(node.op, Constant):
        return [draft.constant(node.op.data, name=node.name)]
    if model and isinstance(node.op, OnnxNode):
        results = _copy(draft, node.name, node.op, operands, imports_of(model.proto))
        draft.types.update(zip(results, node.types, strict=True))
        return results
    return write(draft, node.op, *operands)


def _copy(draft: Draft, name: str, op: OnnxNode, operands: Sequence[str], imports: Mapping[str, int]) -> list[str]:
    alone = GraphProto(node=[op.proto])
    names = {own: draft.names.fresh(own) for own in sorted(all_names(alone))} | dict(
        zip(op.reads, operands, strict=True)
    )
    (node,) = renamed(alone, names).node
    node.name = draft.node_names.fresh(name)
    for inner in nodes_within([node]):
        set_version(inner, version_of(inner, imports))
    draft.nodes.append(node)
    return [names[own] for own in op.writes]
