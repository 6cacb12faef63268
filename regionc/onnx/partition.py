"""Deciding where each node runs, and grouping onnxruntime's into as few calls as the others allow."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import attrs
import networkx as nx
import numpy as np
from onnx import TensorProto, helper

from regionc.ir.types import Array
from regionc.onnx.analyse import Analysis
from regionc.onnx.calls import has_kernel
from regionc.onnx.lowering import Placement
from regionc.onnx.node import NodeDag, OnnxNode
from regionc.onnx.opsets import Span, spans
from regionc.onnx.quantised import quantised_part
from regionc.onnx.types import static_type


class Round(NamedTuple):
    """Lowered nodes, and then one call. Both are in topological order, and either may be empty."""

    lowered: list[OnnxNode]
    delegated: list[OnnxNode]


class Partition(NamedTuple):
    rounds: list[Round]
    shapes: dict[str, Array]
    """The constants that nodes read which have been rewritten as reshapes."""


def partition(analysis: Analysis, dag: NodeDag) -> Partition:
    """The number of calls is that of the longest path that alternates between the two sides."""
    quantised = quantised_part(dag, analysis.constants) if analysis.policy.delegates else set()
    preferred = _better_called(analysis, dag, quantised)
    groups = _inseparable_groups(analysis, dag, quantised if quantised <= preferred else set())
    tied = {node for group in groups if len(group) > 1 for node in group}
    sides = _Sides(analysis, dag, tied | preferred)
    level: dict[OnnxNode, int] = {}
    for group in groups:
        for node in group:
            sides.settle(node, level)
        edges = [(writer, node) for node in group for writer in dag.predecessors(node) if writer not in group]
        earliest = max((level[writer] + sides.leaves_a_call(writer, node) for writer, node in edges), default=0)
        level.update(dict.fromkeys(group, earliest))

    # A node that reads only constants joins the first call that needs it.
    for node in dag:
        readers = list(dag.successors(node))
        reads_constants = all(name in analysis.constants for name in node.reads)
        if reads_constants and readers and sides.delegated.issuperset([node, *readers]):
            level[node] = min(level[reader] for reader in readers)

    rounds: dict[int, Round] = defaultdict(lambda: Round([], []))
    for node in dag:
        if node in sides.delegated:
            rounds[level[node]].delegated.append(sides.rewritten.get(node, node))
        else:
            rounds[level[node]].lowered.append(node)
    parts = [part for number in sorted(rounds) for part in _by_opset(rounds[number], analysis.opsets)]
    return Partition(parts, sides.shapes)


def _better_called(analysis: Analysis, dag: NodeDag, quantised: set[OnnxNode]) -> set[OnnxNode]:
    """The nodes that cannot be lowered, and those that onnxruntime can run and is faster at."""
    nodes = {node for node in dag if node.why_not_lowered}
    if analysis.policy.delegates:
        slow = quantised | {node for node in dag if node.placement is Placement.FALLBACK}
        nodes |= {node for node in slow - nodes if has_kernel(node.proto, analysis.types, analysis.opsets)}
    return nodes


def _inseparable_groups(analysis: Analysis, dag: NodeDag, quantised: set[OnnxNode]) -> list[set[OnnxNode]]:
    """In topological order. A tensor with no static type cannot leave its call, nor one between `quantised` nodes.

    Its writer and readers then stay together, along with everything on a path between them.
    """
    tied = dag.copy()
    for writer, reader in dag.edges:
        is_dynamic = any(static_type(analysis.types[name]) is None for name in writer.writes if name in reader.reads)
        if is_dynamic or (writer in quantised and reader in quantised):
            tied.add_edge(reader, writer)
    groups = nx.condensation(tied)
    return [groups.nodes[group]["members"] for group in nx.topological_sort(groups)]


def _by_opset(round: Round, imports: Mapping[str, int]) -> list[Round]:
    """A call has one opset. It ends before a node from a function whose opset defines that node otherwise."""
    parts = [Round(round.lowered, [])]
    shared: dict[str, Span] = {}
    for node in round.delegated:
        narrowed = spans([node.proto], imports, shared)
        if narrowed is None:
            parts.append(Round([], []))
        shared = narrowed or spans([node.proto], imports, {}) or {}
        parts[-1].delegated.append(node)
    return parts


class _Sides:
    """Reshapes and arithmetic can run on either side, if onnxruntime has a kernel for their dtype.

    They never end a call for their own sake.
    """

    def __init__(self, analysis: Analysis, dag: NodeDag, delegated: set[OnnxNode]) -> None:
        self._analysis = analysis
        self._dag = dag
        self._names = analysis.names.copy()
        self.delegated = delegated
        self.rewritten: dict[OnnxNode, OnnxNode] = {}
        self.shapes: dict[str, Array] = {}
        # With no call to join, there is nothing to choose and no need to ask onnxruntime.
        self._has_a_choice = {node for node in dag if delegated and self._could_be_called(node)}
        self._feeds_call: set[OnnxNode] = set()
        self._in_a_pass: set[OnnxNode] = set()  # nodes that are sure to be part of a pass over memory
        for node in reversed(list(dag)):
            readers = set(dag.successors(node))
            if node in delegated or (node in self._has_a_choice and readers & self._feeds_call):
                self._feeds_call.add(node)
            elif node not in self._has_a_choice or (readers and readers <= self._in_a_pass):
                self._in_a_pass.add(node)

    def leaves_a_call(self, writer: OnnxNode, reader: OnnxNode) -> bool:
        return writer in self.delegated and reader not in self.delegated

    def settle(self, node: OnnxNode, level: Mapping[OnnxNode, int]) -> None:
        """Choose a node's side, once that of each of its writers is known."""
        if node not in self._has_a_choice or node in self._in_a_pass:
            return
        writers = list(self._dag.predecessors(node))
        after_calls = max((level[writer] + 1 for writer in writers if writer in self.delegated), default=0)
        if any(writer in self._in_a_pass and level[writer] >= after_calls for writer in writers):
            self._in_a_pass.add(node)
        elif node.reshaped:
            if after_calls and node in self._feeds_call:
                self.delegated.add(node)
                self.rewritten[node] = node if node.types[0].is_named else self._as_reshape(node)
        elif after_calls or node in self._feeds_call:  # lowering it would save no pass
            self.delegated.add(node)

    def _could_be_called(self, node: OnnxNode) -> bool:
        analysis = self._analysis
        if node in self.delegated:
            return False
        if node.reshaped and node.types[0].is_named:
            return has_kernel(node.proto, analysis.types, analysis.opsets)
        if node.reshaped:
            shape = helper.make_tensor_type_proto(TensorProto.INT64, None)
            types = {"x": analysis.types[node.reshaped], "shape": shape}
            return has_kernel(helper.make_node("Reshape", list(types), ["y"]), types, analysis.opsets)
        return node.placement is Placement.OPTIONAL and has_kernel(node.proto, analysis.types, analysis.opsets)

    def _as_reshape(self, node: OnnxNode) -> OnnxNode:
        """A Pad of nothing or a whole Slice would still be a copy in onnxruntime."""
        shape = self._names.fresh(f"{node.writes[0]}.shape")
        self.shapes[shape] = np.array(node.types[0].shape, np.int64)
        reads = node.reshaped, shape
        return attrs.evolve(node, proto=helper.make_node("Reshape", reads, node.writes, node.name), reads=reads)
