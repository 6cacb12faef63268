"""The extern that runs one function of NumPy, from a fixed list. It is a `numpy` step."""

import json
import operator
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from math import isfinite
from typing import Any, ClassVar

import attrs
import numpy as np

from regionc.errors import DataError, OutOfMemoryError, PlanError, within
from regionc.externs.numpy_batches import batching_of
from regionc.externs.numpy_functions import FUNCTIONS, UFUNCS
from regionc.externs.numpy_parts import on_threads, parts_of
from regionc.ir.batching import Batching
from regionc.ir.extern import Extern, ExternArguments, ExternRun
from regionc.ir.steps import describe_nodes
from regionc.ir.types import Array, Shape, TensorType

REFUSALS = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What NumPy raises for arguments that it does not take."""
_MAX_DEPTH = 4
_DTYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
_DTYPES += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]


class LinAlgError(DataError, np.linalg.LinAlgError):
    """Code that catches NumPy's error catches this too."""


@attrs.frozen
class NumpyCall(Extern):
    """Its operands and results count by position."""

    kind: ClassVar[str] = "numpy"
    version: ClassVar[int] = 2

    function: str
    arguments: str
    """A JSON object, by parameter. It is kept as text because 1, 1.0 and True are equal in Python but not to NumPy."""
    results: tuple[int, ...]
    """Which of the arrays that the function returns are kept."""

    @staticmethod
    def of(function: str, arguments: Mapping[str, Any], results: Sequence[int] = ()) -> "NumpyCall":
        """Raises PlanError for all that a plan may not ask of NumPy."""
        if function not in FUNCTIONS:
            raise PlanError(f"{function!r} is no function that a plan may name; if a later regionc wrote it, upgrade")
        parameters = FUNCTIONS[function]
        for name, value in arguments.items():
            if name not in parameters.names:
                raise PlanError(f"{name!r} cannot be given; the parameters are {', '.join(parameters.names)}")
            with within(name):
                if list(_inputs_in(value)) and name in parameters.fixed:
                    raise PlanError("it may decide the result's shape, so it must be fixed in the trace")
        if missing := [name for name in parameters.positional if name not in arguments]:
            raise PlanError(f"{missing[0]!r} is missing")
        if arguments.get("dtype") not in (None, *_DTYPES):
            raise PlanError(f"expected a dtype of numbers, got {reprlib.repr(arguments['dtype'])}")
        return NumpyCall(function, json.dumps(arguments, sort_keys=True), tuple(results))

    @property
    def summary(self) -> str:
        return f"runs numpy.{self.function} in NumPy"

    def check(self, operands: Mapping[str, TensorType], results: Mapping[str, TensorType]) -> None:
        """The results' types are checked when it runs."""
        used = {position for value in self._parsed.values() for position in _inputs_in(value)}
        if used != set(range(len(operands))):
            raise PlanError(f"its arguments name the inputs {sorted(used)}, but it has {len(operands)}")
        if not results or len(results) != len(self.results) or min(self.results) < 0:
            raise PlanError(f"it keeps the results {list(self.results)}, but has {len(results)} outputs")
        if not all(type.is_static for type in (*operands.values(), *results.values())):
            raise PlanError("the shapes of its tensors must not depend on data")

    def batching(self, operands: Sequence[Shape], result_ranks: Sequence[int]) -> Batching | None:
        return batching_of(self.function, self._parsed, operands, result_ranks)

    def prepare(self, ops: Sequence[str]) -> ExternRun:
        place = f"{describe_nodes(ops)}: " if ops else ""
        fill, is_checked = self._filler(), False

        def compute(operands: Sequence[Array], targets: Sequence[Array]) -> None:
            if is_checked and fill:
                self._reporting(place, lambda: fill(operands, targets))
                return
            results = self.computed(operands, list(map(TensorType.of, targets)), place)
            for target, result in zip(targets, results, strict=True):
                target[...] = result

        def run(arguments: ExternArguments) -> Sequence[Array]:
            nonlocal is_checked
            operands, targets = list(arguments.operands.values()), list(arguments.results.values())
            parts = parts_of(self.function, self._parsed, operands, targets, arguments.threads)
            if not (is_checked and parts and on_threads(compute, parts)):  # only the whole call's errors are raised
                compute(operands, targets)
            is_checked = True
            return ()

        return run

    def returned(self, operands: Sequence[Array], **more: Any) -> Any:
        """What NumPy itself returns or raises. It cannot change the operands."""
        views = [array.view() for array in operands]
        for view in views:
            view.flags.writeable = False
        keywords = {name: _python(value, views) for name, value in self._parsed.items()}
        positional = [keywords.pop(name) for name in FUNCTIONS[self.function].positional]
        with np.errstate(all="ignore"):
            return self._callable(*positional, **keywords, **more)

    def computed(self, operands: Sequence[Array], types: Sequence[TensorType], place: str = "") -> tuple[Array, ...]:
        """The results that are kept, held to `types`."""
        arrays = list(arrays_of(self._reporting(place, lambda: self.returned(operands))))
        for position, type in zip(self.results, types, strict=True):
            given = TensorType.of(arrays[position]) if position < len(arrays) else "nothing"
            if given != type:
                raise DataError(f"{place}numpy.{self.function} gave {given} as result {position}; the plan has {type}")
        return tuple(arrays[position] for position in self.results)

    @cached_property
    def _parsed(self) -> dict[str, Any]:
        return dict(json.loads(self.arguments))

    @cached_property
    def _callable(self) -> Callable[..., Any]:
        function: Callable[..., Any] = operator.attrgetter(self.function)(np)
        return function

    def _filler(self) -> Callable[[Sequence[Array], Sequence[Array]], None] | None:
        """If no data changes its results' types, and NumPy can write them where they belong: what does so."""
        if self.results != tuple(range(getattr(self._callable, "nout", 1))):
            return None
        if self.function in UFUNCS or (self.function.startswith("fft.") and self.function.endswith("fft")):
            return self._with_out
        if self.function == "sort" and self._parsed["a"] == {"input": 0} and self._parsed.get("axis", -1) is not None:
            return self._sort_in_place
        return None

    def _with_out(self, operands: Sequence[Array], targets: Sequence[Array]) -> None:
        returned = self.returned(operands, out=tuple(targets) if self.function in UFUNCS else targets[0])
        for target, result in zip(targets, arrays_of(returned), strict=True):
            if result is not target:  # some transforms ignore `out`
                target[...] = result

    def _sort_in_place(self, operands: Sequence[Array], targets: Sequence[Array]) -> None:
        targets[0][...] = operands[0]
        targets[0].sort(**{name: _python(value, operands) for name, value in self._parsed.items() if name != "a"})

    def _reporting(self, place: str, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except MemoryError as error:
            raise OutOfMemoryError(f"{place}numpy.{self.function}: {error}") from None
        except REFUSALS as error:
            kind = LinAlgError if isinstance(error, np.linalg.LinAlgError) else DataError
            raise kind(f"{place}numpy.{self.function}: {error}") from None


def arrays_of(returned: Any) -> Iterator[Array]:
    if isinstance(returned, tuple | list):
        for item in returned:
            yield from arrays_of(item)
    else:
        yield np.asarray(returned)


def _inputs_in(value: Any, depth: int = 0) -> Iterator[int]:
    """The positions of the inputs that an argument names. Raises PlanError if it is no argument."""
    match value:
        case float() if isfinite(value):
            pass
        case None | int() | str():
            pass
        case {"float": "inf" | "-inf" | "nan"} | {"complex": [float(), float()]} if len(value) == 1:
            pass
        case {"input": int(position)} if len(value) == 1:
            yield position
        case {"select": [int(position), int(mask), int()]} if len(value) == 1:
            yield from (position, mask)
        case list() if depth < _MAX_DEPTH:
            for item in value:
                yield from _inputs_in(item, depth + 1)
        case _:
            raise PlanError(f"expected an input, a number, a string or a list of those, got {reprlib.repr(value)}")


def _python(value: Any, operands: Sequence[Array]) -> Any:
    match value:
        case list():
            return tuple(_python(item, operands) for item in value)
        case {"input": position}:
            return operands[position]
        case {"select": [position, mask, axis]}:
            return operands[position].compress(operands[mask], axis)
        case {"float": text}:
            return float(text)
        case {"complex": parts}:
            return complex(*parts)
    return value
