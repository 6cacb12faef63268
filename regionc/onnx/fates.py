"""The record of what became of each node and tensor of a model, by which `explain` answers for all of them."""

from collections.abc import Container, Iterator, Mapping, Sequence

from regionc.graph.source import Fate, Source, SourceNode, SourceTensor
from regionc.graph.tensor import Tensor
from regionc.ir.types import TensorType
from regionc.onnx.analyse import Analysis
from regionc.onnx.model import Model
from regionc.onnx.node import OnnxNode
from regionc.onnx.protos import nodes_within, subgraphs
from regionc.onnx.types import tensor_type


def source_of(
    model: Model,
    analysis: Analysis,
    lowered: Mapping[str, Sequence[str]],
    delegated: Container[str],
    tensors: Mapping[str, Tensor],
) -> Source:
    """`lowered` has the ops of each such node, and `tensors` what stands for each tensor that an op reads or gives."""

    def described(node: OnnxNode) -> SourceNode:
        name, reads, writes = node.name, node.reads, node.writes
        if name in lowered:
            return SourceNode(name, node.kind, Fate.LOWERED, reads, writes, lowered[name])
        if name in delegated:
            return SourceNode(name, node.kind, Fate.DELEGATED, reads, writes, why_not_lowered=node.why_not_lowered)
        return SourceNode(name, node.kind, Fate.FOLDED if node.is_folded else Fate.DEAD, reads, writes)

    nodes = list(map(described, analysis.nodes))
    inner = [*_nested(analysis), *_inlined(model, analysis)]
    inner += _not_taken(model, analysis, [*nodes, *inner])

    types: dict[str, TensorType] = {}
    for node, analysed in zip(nodes, analysis.nodes, strict=True):
        types.update(zip(node.writes, analysed.types, strict=True))
    described_tensors = {}
    for name in (*analysis.types, *(name for node in inner for name in node.writes)):
        type = types.get(name) or (tensor_type(analysis.types[name]) if name in analysis.types else None)
        result = tensors[name]._result if name in tensors else None
        is_constant = name in analysis.constants or name in analysis.from_sizes.formulas
        described_tensors[name] = SourceTensor(type, result and (result.node.name, result.position), is_constant)
    return Source(nodes + inner, described_tensors)


def _nested(analysis: Analysis) -> Iterator[SourceNode]:
    for host in analysis.nodes:
        for graph in subgraphs(host.proto) if host.why_not_lowered else ():
            for node in nodes_within(graph.node):
                writes = tuple(filter(None, node.output))
                yield SourceNode(node.name or node.op_type, node.op_type, Fate.NESTED, (), writes, hosts=(host.name,))


def _inlined(model: Model, analysis: Analysis) -> Iterator[SourceNode]:
    """A function's nodes are those that lie between the call's inputs and its outputs."""
    functions = {(function.domain, function.name) for function in model.original.functions}
    if not functions:
        return
    writer = {name: node for node in analysis.nodes for name in node.writes}
    for call in model.original.graph.node:
        if (call.domain, call.op_type) in functions:
            body: dict[str, OnnxNode] = {}
            pending = list(call.output)
            while pending:
                node = None if (name := pending.pop()) in call.input else writer.get(name)
                if node and node.name not in body:
                    body[node.name] = node
                    pending += node.reads
            yield SourceNode(call.name or call.op_type, call.op_type, Fate.INLINED, hosts=tuple(reversed(body)))


def _not_taken(model: Model, analysis: Analysis, listed: Sequence[SourceNode]) -> Iterator[SourceNode]:
    """The nodes of the branches that an If with a known condition passed over."""
    if any(node.kind == "If" and node.fate is Fate.FOLDED for node in listed):
        names = {node.name for node in listed}
        for node in nodes_within(model.proto.graph.node):
            if node.name and node.name not in names:
                writes = tuple(name for name in node.output if name and name not in analysis.types)
                yield SourceNode(node.name, node.op_type, Fate.DEAD, (), writes)
