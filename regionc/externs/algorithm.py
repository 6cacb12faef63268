"""Algorithms: externs that a plan names, and that are defined in NumPy. Each is a `kernel` step."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import attrs
import numpy as np

from regionc.errors import PlanError, RegioncError, ShapeError
from regionc.ir.extern import Extern, ExternArguments, ExternRun
from regionc.ir.rounding import Bounds
from regionc.ir.types import Array, TensorType

ALGORITHMS: dict[str, type["Algorithm"]] = {}
"""By name. Defining a subclass that has a `name` enters it, and plans that name it can then be loaded."""


@attrs.frozen
class Algorithm(Extern):
    """Every executor runs its `reference`, unless it is also `Compiled`. Its operands and results count by position."""

    kind: ClassVar[str] = "kernel"
    name: ClassVar[str]

    parameters: tuple[int, ...] = ()
    """All that a plan stores of it, besides its name."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        if (module := ALGORITHMS.get(cls.name, cls).__module__) != cls.__module__:
            raise RegioncError(f"the algorithm {cls.name!r} is already defined in {module}; choose another name")
        ALGORITHMS[cls.name] = cls

    @abstractmethod
    def types(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        """The results' types. Raises ShapeError for operands or parameters that do not fit, as in a damaged plan."""

    @abstractmethod
    def reference(self, operands: Sequence[Array]) -> Sequence[Array]:
        """Its meaning."""

    @property
    def is_approximate(self) -> bool:
        """Whether it has more than one right answer. It then gives their `bounds`."""
        return False

    def bounds(self, operands: Sequence[Array]) -> Sequence[Bounds]:
        raise NotImplementedError(f"{self.name} is approximate, so it must give its bounds")

    @property
    def summary(self) -> str:
        return f"runs the algorithm {self.name}"

    def check(self, operands: Mapping[str, TensorType], results: Mapping[str, TensorType]) -> None:
        try:
            expected = list(self.types(list(operands.values())))
        except ShapeError as error:
            raise PlanError(f"{self.name}: {error}") from None
        if list(results.values()) != expected:
            given = ", ".join(map(str, results.values()))
            raise PlanError(f"{self.name} gives {', '.join(map(str, expected))}, got {given}")

    def prepare(self, ops: Sequence[str]) -> ExternRun:
        return self._run

    def _run(self, arguments: ExternArguments) -> Sequence[Array]:
        with np.errstate(all="ignore"):
            results = self.reference(list(arguments.operands.values()))
        for target, result in zip(arguments.results.values(), results, strict=True):
            if (given := TensorType.of(np.asarray(result))) != TensorType.of(target):
                raise RegioncError(f"{self.name} gave {given}, but its types say {TensorType.of(target)}")
            target[...] = result
        return ()
