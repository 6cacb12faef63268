"""The nodes of an imported model. They stay as they are until the pass `partition` replaces them."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import attrs

from regionc.graph.node import Node, Result
from regionc.graph.op import Op


class ImportedOp(Op):
    """An op of another format. It has types, but gets a geometry and a meaning only from what replaces it."""

    @property
    @abstractmethod
    def is_folded(self) -> bool:
        """Whether its results are known without running the model."""

    def geometry(self, *operands: Any, **_: Any) -> NoReturn:
        raise AssertionError(f"{self.kind} has no geometry; partition its graph first")

    def reference(self, *operands: Any, **_: Any) -> NoReturn:
        raise AssertionError(f"{self.kind} has no meaning in NumPy; partition its graph first")


@attrs.frozen
class Assumption(ImportedOp):
    """Stands for what a node of the model requires of named axes, whatever became of it. It has no result."""

    of_kind: str

    @property
    def kind(self) -> str:
        return self.of_kind

    @property
    def is_folded(self) -> bool:
        return True

    def shape(self) -> tuple[()]:
        return ()


class Inlined(NamedTuple):
    """The nodes of one imported model, as they stand in a graph. They follow each other, after their operands."""

    importer: Any
    """The `Importer`, which knows the model at exactly the operands' extents."""
    nodes: Mapping[Node, Node]
    """The graph's node for each that the import made, apart from its inputs."""
    ends: Mapping[str, Result]
    """What stands for each of the model's inputs and outputs."""

    @property
    def names(self) -> dict[str, str]:
        """In the graph, for each name of a node in the model, or else of a constant."""
        constants_first = sorted(self.nodes, key=lambda node: isinstance(node.op, ImportedOp))
        return {node.name: self.nodes[node].name for node in constants_first}
