"""The part of a graph that its Tensors know."""

from collections.abc import Iterable

import networkx as nx

from regionc.graph.claims import Claim
from regionc.graph.node import Node


class Dag:
    """Nodes with an edge from each operand, in the order of their creation, and the calls that made them."""

    def __init__(self) -> None:
        self._dag: nx.DiGraph[Node] = nx.DiGraph()
        self._claims: list[Claim] = []

    def _descends(self, node: Node, ancestors: Iterable[Node]) -> bool:
        return any(other in self._dag and nx.has_path(self._dag, other, node) for other in ancestors)
