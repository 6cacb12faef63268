"""The nodes of an imported model. They stay as they are until the pass `partition` replaces them."""

from abc import abstractmethod
from typing import Any, NoReturn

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
