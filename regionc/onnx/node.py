"""An ONNX node as an op of the graph, and how nodes depend on each other."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import attrs
import networkx as nx
from onnx import NodeProto

from regionc.graph.imported import ImportedOp
from regionc.ir.types import TensorType
from regionc.onnx.lowering import Placement


@attrs.frozen(eq=False)
class OnnxNode(ImportedOp):
    """Its operands are the tensors in `reads`, and its results those in `writes`."""

    proto: NodeProto = attrs.field(repr=False)
    reads: tuple[str, ...]
    types: tuple[TensorType, ...] = ()
    is_folded: bool = False
    why_not_lowered: str = ""
    """Empty if regionc can lower it."""
    wanted_value: str = ""
    """The input whose value would let it be lowered, if there is one."""
    reshaped: str = ""
    """The input that it only reshapes, if that is all that it does."""
    is_copy: bool = False
    """Whether it only moves elements."""
    placement: Placement = Placement.LOWERED

    @property
    def name(self) -> str:
        return str(self.proto.name)

    @property
    def kind(self) -> str:
        return str(self.proto.op_type)

    @property
    def writes(self) -> list[str]:
        return [name for name in self.proto.output if name]

    def shape(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return self.types


if TYPE_CHECKING:
    NodeDag: TypeAlias = nx.DiGraph[OnnxNode]
else:
    NodeDag = nx.DiGraph


def dependencies(nodes: Sequence[OnnxNode], outputs: Iterable[str]) -> NodeDag:
    """The nodes that have to run for the outputs, in topological order, with an edge for each tensor."""
    needed = set(outputs)
    live = []
    for node in reversed(nodes):
        if not (node.is_folded or needed.isdisjoint(node.writes)):
            live.append(node)
            needed.update(node.reads)
    writer = {name: node for node in live for name in node.writes}
    dag: NodeDag = nx.DiGraph()
    dag.add_nodes_from(reversed(live))
    dag.add_edges_from((writer[name], node) for node in reversed(live) for name in node.reads if name in writer)
    return dag


def sources_of_shapes(nodes: Sequence[OnnxNode]) -> list[set[str]]:
    """For each node that lacks a value to be lowered, that tensor and all that it is computed from."""
    running = [node for node in nodes if not node.is_folded]
    flow: nx.DiGraph[str] = nx.DiGraph()
    flow.add_edges_from((read, write) for node in running for read in node.reads for write in node.writes)
    return [{node.wanted_value, *nx.ancestors(flow, node.wanted_value)} for node in running if node.wanted_value]
