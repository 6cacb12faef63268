"""The protocol for work that is no nest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple, TypeAlias

from regionc.ir.types import Array, TensorType


class ExternArguments(NamedTuple):
    """One run of an extern. The arrays are contiguous, and are keyed by the extern's own names."""

    operands: Mapping[str, Array]
    results: Mapping[str, Array]
    """Where the results of static shape are to be written."""
    dynamic: Sequence[str]
    """The results whose shapes depend on data, which the run returns."""
    threads: int


ExternRun: TypeAlias = Callable[[ExternArguments], Sequence[Array]]


class Extern(ABC):
    """An algorithm or another engine, with all that it needs apart from its operands. Equal externs do the same."""

    kind: ClassVar[str]
    """The kind of its step in a plan file."""
    version: ClassVar[int] = 1
    """The first version of the plan format that has it."""
    is_delegated: ClassVar[bool] = False
    """Whether another engine runs it. It then gives only the results that are wanted, and its traffic is unknown."""

    @property
    def sets_flag(self) -> bool:
        """Whether its kernel sets the flag of a failed run, for data on which its NumPy meaning raises an error."""
        return False

    @property
    def numbers(self) -> tuple[int, ...]:
        """Those of its settings that may be named extents."""
        return ()

    def with_numbers(self, numbers: tuple[int, ...]) -> "Extern":
        return self

    @property
    @abstractmethod
    def summary(self) -> str:
        """What its step does, as `explain` says it."""

    @abstractmethod
    def check(self, operands: Mapping[str, TensorType], results: Mapping[str, TensorType]) -> None:
        """Raise PlanError unless it is safe to run on tensors of these types."""

    @abstractmethod
    def prepare(self, ops: Sequence[str]) -> ExternRun:
        """A function that runs it on NumPy's arrays. Errors name `ops`."""
