"""The nodes of an imported model. They stay as they are until the pass `partition` replaces them."""

from abc import abstractmethod
from typing import Any, NoReturn

import attrs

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
