"""Grouping the nodes that onnxruntime runs into as few calls as the movement between them allows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import networkx as nx
import numpy as np
from onnx import helper

from regionc.onnx.analyse import Analysis, Work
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
    _absorb_reshapes(analysis, dag)

    # A tensor with no static type cannot leave its call. Its writer and readers then stay together, along with
    # everything on a path between them.
    tied = dag.copy()
    for writer, reader in dag.edges:
        if any(static_type(analysis.types[name]) is None for name in writer.writes if name in reader.reads):
            tied.add_edge(reader, writer)
    groups = nx.condensation(tied)
    level: dict[Work, int] = {}
    for group in nx.topological_sort(groups):
        members = groups.nodes[group]["members"]
        for work in members:
            if len(members) > 1 and not work.why_delegated:
                work.why_delegated = "it lies between nodes whose shapes depend on data"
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
    return [rounds[number] for number in sorted(rounds)]


def _absorb_reshapes(analysis: Analysis, dag: "WorkDag") -> None:
    """A node that moves nothing is no reason to end a call, so between two delegated nodes it joins them."""
    feeds_call: set[Work] = set()
    for work in reversed(list(dag)):
        if work.why_delegated or (work.is_free and not feeds_call.isdisjoint(dag.successors(work))):
            feeds_call.add(work)
    for work in dag:
        if work.is_free and work in feeds_call and any(writer.why_delegated for writer in dag.predecessors(work)):
            type = static_type(analysis.types[work.writes[0]])
            assert type is not None
            shape = analysis.names.fresh(f"{work.writes[0]}.shape")
            analysis.constants[shape] = np.array(type.shape, np.int64)
            work.reads = [next(name for name in work.reads if name not in analysis.constants), shape]
            work.proto = helper.make_node("Reshape", work.reads, work.writes, work.proto.name)
            work.why_delegated = "it only reshapes"
