"""The part of a graph that its Tensors know."""

from collections.abc import Iterable

import networkx as nx

from regionc.errors import NoDataError, ShapeError
from regionc.graph.building import with_assumed
from regionc.graph.byte_orders import ByteOrders
from regionc.graph.claims import Claim
from regionc.graph.imported import Inlined
from regionc.graph.node import Node, Result
from regionc.graph.op import Op, each
from regionc.ir.names import Names
from regionc.regions.conditions import Assumptions


class Dag:
    """Nodes with an edge from each operand, in the order of their creation, and the calls that made them."""

    def __init__(self) -> None:
        self._dag: nx.DiGraph[Node] = nx.DiGraph()
        self._claims: list[Claim] = []
        self._inlined: list[Inlined] = []
        self._names = Names()
        self._scope = ""
        self._byte_orders = ByteOrders()
        self._has_writes = False
        self._refusals: list[NoDataError] = []
        """Raised where NumPy would have given a number, so code that catches one goes another way than with NumPy."""

    def _node_for(self, op: Op, sources: tuple[Result, ...], name: str | None = None) -> Node:
        """Run the op's shape computer."""
        name = self._names.fresh(name) if (name := name or self._scope) else self._names.numbered(op.kind)
        try:
            for source in sources:
                if not source.type.is_static:
                    raise ShapeError(f"the shape of {source.node.name!r} depends on data")
            with Assumptions() as conditions:
                types = each(op.shape(*(source.type for source in sources)))
        except ShapeError as error:
            given = ", ".join(str(source.type) for source in sources[:8])
            raise ShapeError(f"{error} (node {name!r}, {op.kind} of {given})") from None
        return Node(name, op, sources, types, with_assumed(conditions))

    def _insert(self, node: Node) -> None:
        self._dag.add_node(node)
        self._dag.add_edges_from((operand.node, node) for operand in node.operands)

    def _derive(self, op: Op, *sources: Result) -> Result:
        """Add a node with one result."""
        self._insert(node := self._node_for(op, sources))
        return Result(node, 0)

    def _descends(self, node: Node, ancestors: Iterable[Node]) -> bool:
        return any(other in self._dag and nx.has_path(self._dag, other, node) for other in ancestors)
