"""What an import did with each node and tensor of a model. It holds names and types, and no data."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from regionc.graph.inline import unique
from regionc.ir.names import Names
from regionc.ir.types import TensorType


class Fate(Enum):
    LOWERED = auto()
    """Ops stand for it: none, if it changes nothing."""
    DELEGATED = auto()
    """It is in a call."""
    FOLDED = auto()
    """Its results were known without running the model."""
    DEAD = auto()
    """No output depends on it."""
    NESTED = auto()
    """It lies in a subgraph of another node, and shares that one's fate."""
    INLINED = auto()
    """It calls one of the model's functions, whose nodes took its place."""


class SourceNode(NamedTuple):
    name: str
    kind: str
    fate: Fate
    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    ops: Sequence[str] = ()
    """The ops that it was lowered to."""
    hosts: Sequence[str] = ()
    """The nodes that it is nested in, or that were inlined for it."""
    why_not_lowered: str = ""


class SourceTensor(NamedTuple):
    type: TensorType | None = None
    result: tuple[str, int] | None = None
    """The op that gives it, and which of that one's results it is."""
    is_constant: bool = False


class Source(NamedTuple):
    """The nodes are in topological order, apart from those that have hosts."""

    nodes: Sequence[SourceNode]
    tensors: Mapping[str, SourceTensor]

    def joined(
        self,
        other: "Source",
        nodes: Mapping[str, str],
        ops: Mapping[str, str],
        results: Mapping[tuple[str, int], tuple[str, int]],
        taken: Iterable[str],
    ) -> "Source":
        """With an inlined model, given the new names of its parts. Its tensors keep theirs, unless those are taken."""
        node_names = Names([*(node.name for node in self.nodes), *nodes.values()])
        tensor_names = Names([*self.tensors, *taken])
        mentioned = [*other.tensors, *(name for node in other.nodes for name in (*node.reads, *node.writes))]
        tensors = {name: unique(tensor_names, name) for name in dict.fromkeys(mentioned)}

        def renamed(node: SourceNode) -> SourceNode:
            return node._replace(
                name=nodes.get(node.name) or unique(node_names, node.name),
                reads=[tensors[name] for name in node.reads],
                writes=[tensors[name] for name in node.writes],
                ops=[ops[name] for name in node.ops],
                hosts=[nodes[name] for name in node.hosts],
            )

        added = {tensors[name]: x._replace(result=x.result and results[x.result]) for name, x in other.tensors.items()}
        return Source([*self.nodes, *map(renamed, other.nodes)], {**self.tensors, **added})
