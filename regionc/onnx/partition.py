"""Deciding where each node runs, and grouping onnxruntime's into as few calls as the others allow."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import networkx as nx
import numpy as np
from onnx import TensorProto, helper

from regionc.onnx.analyse import Analysis, Work
from regionc.onnx.calls import has_kernel
from regionc.onnx.lowering import OPTIONAL
from regionc.onnx.opsets import Span, spans
from regionc.onnx.types import static_type

if TYPE_CHECKING:
    WorkDag: TypeAlias = nx.DiGraph[Work]


class Round(NamedTuple):
    """Lowered nodes, and then one call. Both are in topological order, and either may be empty."""

    lowered: list[Work]
    delegated: list[Work]


def dependencies(analysis: Analysis, outputs: Sequence[str]) -> "WorkDag":
    """The nodes that the outputs need, in topological order, with an edge for each tensor."""
    needed = set(outputs)
    live = []
    for work in reversed(analysis.work):
        if not needed.isdisjoint(work.writes):
            live.append(work)
            needed.update(work.reads)
    writer = {name: work for work in live for name in work.writes}
    dag: WorkDag = nx.DiGraph()
    dag.add_nodes_from(reversed(live))
    dag.add_edges_from((writer[name], work) for work in reversed(live) for name in work.reads if name in writer)
    return dag


def partition(analysis: Analysis, dag: "WorkDag") -> list[Round]:
    """The number of calls is that of the longest path that alternates between the two sides."""
    # A tensor with no static type cannot leave its call. Its writer and readers then stay together, along with
    # everything on a path between them.
    tied = dag.copy()
    for writer, reader in dag.edges:
        if any(static_type(analysis.types[name]) is None for name in writer.writes if name in reader.reads):
            tied.add_edge(reader, writer)
    groups = nx.condensation(tied)
    for work in dag:
        if len(groups.nodes[groups.graph["mapping"][work]]["members"]) > 1 and not work.why_delegated:
            work.why_delegated = "it lies between nodes whose shapes depend on data"

    sides = _Sides(analysis, dag)
    level: dict[Work, int] = {}
    for group in nx.topological_sort(groups):
        members = groups.nodes[group]["members"]
        for work in members:
            sides.settle(work, level)
        earliest = [
            level[writer] + (bool(writer.why_delegated) and not work.why_delegated)
            for work in members
            for writer in dag.predecessors(work)
            if writer not in members
        ]
        level.update(dict.fromkeys(members, max(earliest, default=0)))

    # A node that reads only constants joins the first call that needs it.
    for work in dag:
        readers = list(dag.successors(work))
        constant = all(name in analysis.constants for name in work.reads)
        if constant and work.why_delegated and readers and all(reader.why_delegated for reader in readers):
            level[work] = min(level[reader] for reader in readers)

    rounds: dict[int, Round] = defaultdict(lambda: Round([], []))
    for work in dag:
        (rounds[level[work]].delegated if work.why_delegated else rounds[level[work]].lowered).append(work)
    return [part for number in sorted(rounds) for part in _by_opset(rounds[number], analysis.opsets)]


def _by_opset(round: Round, imports: Mapping[str, int]) -> list[Round]:
    """A call has one opset. It ends before a node from a function whose opset defines that node otherwise."""
    parts = [Round(round.lowered, [])]
    shared: dict[str, Span] = {}
    for work in round.delegated:
        narrowed = spans([work.proto], imports, shared)
        if narrowed is None:
            parts.append(Round([], []))
        shared = narrowed or spans([work.proto], imports, {}) or {}
        parts[-1].delegated.append(work)
    return parts


class _Sides:
    """Reshapes and arithmetic can run on either side, if onnxruntime has a kernel for their dtype.

    They never end a call for their own sake.
    """

    def __init__(self, analysis: Analysis, dag: "WorkDag") -> None:
        self._analysis = analysis
        self._dag = dag
        # With no call to join, there is nothing to choose and no need to ask onnxruntime.
        has_calls = any(work.why_delegated for work in dag)
        self._has_a_choice = {work for work in dag if has_calls and self._could_be_called(work)}
        self._feeds_call: set[Work] = set()
        self._in_a_pass: set[Work] = set()  # nodes that are sure to be part of a pass over memory
        for work in reversed(list(dag)):
            readers = set(dag.successors(work))
            if work.why_delegated or (work in self._has_a_choice and readers & self._feeds_call):
                self._feeds_call.add(work)
            elif work not in self._has_a_choice or (readers and readers <= self._in_a_pass):
                self._in_a_pass.add(work)

    def _could_be_called(self, work: Work) -> bool:
        analysis = self._analysis
        if work.why_delegated:
            return False
        if work.is_free:
            types = {
                "x": analysis.types[work.reshaped],
                "shape": helper.make_tensor_type_proto(TensorProto.INT64, None),
            }
            return has_kernel(helper.make_node("Reshape", list(types), ["y"]), types, analysis.opsets)
        return work.proto.op_type in OPTIONAL and has_kernel(work.proto, analysis.types, analysis.opsets)

    def settle(self, work: Work, level: dict[Work, int]) -> None:
        """Choose a node's side, once that of each of its writers is known."""
        if work not in self._has_a_choice or work in self._in_a_pass:
            return
        writers = list(self._dag.predecessors(work))
        after_calls = max((level[writer] + 1 for writer in writers if writer.why_delegated), default=0)
        if any(writer in self._in_a_pass and level[writer] >= after_calls for writer in writers):
            self._in_a_pass.add(work)
        elif work.is_free:
            if after_calls and work in self._feeds_call:
                self._as_reshape(work)
        elif after_calls or work in self._feeds_call:
            work.why_delegated = "lowering it would save no pass"

    def _as_reshape(self, work: Work) -> None:
        """A Pad of nothing or a whole Slice would still be a copy in onnxruntime."""
        analysis = self._analysis
        type = static_type(analysis.types[work.writes[0]])
        assert type is not None
        shape = analysis.names.fresh(f"{work.writes[0]}.shape")
        analysis.constants[shape] = np.array(type.shape, np.int64)
        work.reads = [work.reshaped, shape]
        work.proto = helper.make_node("Reshape", work.reads, work.writes, work.proto.name)
        work.why_delegated = "it only reshapes"
