"""Algorithms: externs that a plan names, and that are defined in NumPy. Each is a `kernel` step."""

import operator
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import attrs
import numpy as np

from regionc.errors import PlanError, RegioncError, ShapeError
from regionc.ir.batching import Batching
from regionc.ir.extern import Extern, ExternArguments, ExternRun
from regionc.ir.rounding import Bounds
from regionc.ir.types import Array, TensorType
from regionc.regions.extent import is_named

ALGORITHMS: dict[str, type["Algorithm"]] = {}
"""By name. Defining a subclass that has a `name` enters it, and plans that name it can then be loaded."""


def _integers(parameters: Iterable[int]) -> tuple[int, ...]:
    try:
        numbers = tuple(number if is_named(number) else int(operator.index(number)) for number in parameters)
    except TypeError:
        raise ShapeError(f"an algorithm's parameters are a sequence of integers, got {parameters!r}") from None
    if any(abs(number) >= 2**63 for number in numbers if not is_named(number)):
        raise ShapeError(f"an algorithm's parameters must fit in 64 bits, got {numbers}")
    return numbers


@attrs.frozen
class Algorithm(Extern):
    """Every executor runs its `reference`, unless it is also `Compiled`. Its operands and results count by position."""

    kind: ClassVar[str] = "kernel"
    name: ClassVar[str]
    batching: ClassVar[Batching | None] = None
    """The axes along which it can run in parts. Parts along an axis that no result has are summed."""

    parameters: tuple[int, ...] = attrs.field(default=(), converter=_integers)
    """All that a plan stores of it, besides its name."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        if (module := ALGORITHMS.get(cls.name, cls).__module__) != cls.__module__:
            raise RegioncError(f"the algorithm {cls.name!r} is already defined in {module}; choose another name")
        ALGORITHMS[cls.name] = cls

    def __attrs_post_init__(self) -> None:
        """Its name and its parameters must say all about it, or a saved plan would come back as another."""
        kind = type(self)
        if ALGORITHMS.get(vars(kind).get("name", "")) is not kind:
            raise RegioncError(f"{kind.__name__} needs a `name` that no other algorithm has")
        if len(attrs.fields(kind)) > 1 or getattr(self, "__dict__", None):
            raise RegioncError(f"{kind.__name__} has attributes that a plan cannot store; put them in `parameters`")

    @abstractmethod
    def types(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        """The results' types. Raises ShapeError for operands or parameters that do not fit, as in a damaged plan."""

    @abstractmethod
    def reference(self, operands: Sequence[Array]) -> Sequence[Array]:
        """Its meaning."""

    def require_one_answer(self, operands: Sequence[Array]) -> None:
        """Raises DataError for operands on which executors may differ, and which `verify` must therefore not use."""

    @property
    def is_approximate(self) -> bool:
        """Whether it has more than one right answer. It then gives their `bounds`."""
        return False

    def bounds(self, operands: Sequence[Array]) -> Sequence[Bounds]:
        raise NotImplementedError(f"{self.name} is approximate, so it must give its bounds")

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.parameters

    def with_numbers(self, numbers: tuple[int, ...]) -> Extern:
        return type(self)(numbers)

    @property
    def summary(self) -> str:
        return f"runs the algorithm {self.name}"

    def check(self, operands: Mapping[str, TensorType], results: Mapping[str, TensorType]) -> None:
        try:
            expected = list(self.types(list(operands.values())))
        except ShapeError as error:
            raise PlanError(f"{self.name}: {error}") from None
        if list(results.values()) != expected:
            raise PlanError(f"{self.name} gives {_listed(expected)}, got {_listed(results.values())}")

    def prepare(self, ops: Sequence[str]) -> ExternRun:
        return self._run

    def results(self, operands: Sequence[Array]) -> tuple[Array, ...]:
        """What `reference` gives, held to `types`. It cannot change its operands."""
        views = [array.view() for array in operands]
        for view in views:
            view.flags.writeable = False
        with np.errstate(all="ignore"):
            results = tuple(map(np.asarray, self.reference(views)))
        given, promised = list(map(TensorType.of, results)), list(self.types(list(map(TensorType.of, operands))))
        if given != promised:
            raise RegioncError(f"{self.name} gave {_listed(given)}, but its types say {_listed(promised)}")
        return results

    def _run(self, arguments: ExternArguments) -> Sequence[Array]:
        results = self.results(list(arguments.operands.values()))
        for target, result in zip(arguments.results.values(), results, strict=True):
            target[...] = result
        return ()


def _listed(types: Iterable[TensorType]) -> str:
    return ", ".join(map(str, types))
