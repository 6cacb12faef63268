"""What a graph is checked against: a record of each call that built it, and other oracles of its values."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MutableSequence, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, Protocol

import attrs
import numpy as np

from regionc.graph.arguments import NUMBERS, are_numbers
from regionc.graph.node import Result
from regionc.graph.snapshots import snapshot
from regionc.ir.types import Array, without_repeats

_is_inside_a_call: ContextVar[bool] = ContextVar("is_inside_a_call", default=False)


@attrs.frozen
class Operand:
    """Stands for a Tensor among a claim's arguments."""

    result: Result


class Departure(NamedTuple):
    """Where an oracle is known to differ from what regionc means, and what it does there."""

    reason: str
    places: Array
    position: int = 0
    """Which of the results has those places."""


class Expectation(NamedTuple):
    """What something that shares no code with a graph says of some of its values."""

    name: str
    kind: str
    actual: Mapping[str, Array]
    answers: Iterable[Sequence[Array]]
    """What they should be, and then the same computed more precisely. It is empty if the oracle cannot say."""
    operands: Collection[Result] = ()
    results: Sequence[Result] = ()
    """Where the values come from, if nodes of the graph made them."""
    slack: float = 0
    """An absolute error that the oracle itself is known to make."""
    departure: Callable[[], Departure | None] = lambda: None
    """Asked only if a result is not as the oracle says."""


class LocalOracle(Protocol):
    @property
    def needs(self) -> Collection[Result]:
        """The results whose values it must be given, each once."""

    def expectations(self, values: Mapping[Result, Array]) -> Iterator[Expectation]: ...


class Claim(NamedTuple):
    """That `results` are what `meaning` returns for the arguments, once each Operand is replaced by its value."""

    name: str
    meaning: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    operands: tuple[Result, ...]
    results: tuple[Result, ...]
    is_of_a_write: bool = False
    """It may then matter to the outputs through a base, though they need none of its results."""

    @property
    def needs(self) -> set[Result]:
        return {*self.operands, *self.results}

    def moved(self, new: Mapping[Result, Result]) -> "Claim":
        """The same claim about copies of its results."""

        def leaf_moved(leaf: Any) -> Any:
            return Operand(new[leaf.result]) if isinstance(leaf, Operand) else leaf

        args, kwargs = _mapped(leaf_moved, self.args), _mapped(leaf_moved, self.kwargs)
        operands, results = (tuple(new[result] for result in side) for side in (self.operands, self.results))
        return self._replace(args=args, kwargs=kwargs, operands=operands, results=results)

    def expectations(self, values: Mapping[Result, Array]) -> Iterator[Expectation]:
        name = self.results[0].node.name
        names = [f"{name}.{k}" for k in range(len(self.results))] if self.results[1:] else [name]
        actual = {name: values[result] for name, result in zip(names, self.results, strict=True)}
        yield Expectation(name, self.name, actual, self._answers(values), set(self.operands), self.results)

    def _answers(self, values: Mapping[Result, Array]) -> Iterator[list[Array]]:
        # NumPy refuses a few calls that Tensors take, such as an integer to a negative power that is data.
        with suppress(TypeError, ValueError, IndexError, OverflowError):
            yield (plain := self._meant(values))
            # It also loses digits in a long sum along an outer axis.
            wide = {result: x.astype(np.float64) if x.dtype.kind == "f" else x for result, x in values.items()}
            with np.errstate(all="ignore"):
                precise = [x.astype(other.dtype) for x, other in zip(self._meant(wide), plain, strict=True)]
            yield precise

    def _meant(self, values: Mapping[Result, Array]) -> list[Array]:
        def filled(leaf: Any) -> Any:
            return values[leaf.result] if isinstance(leaf, Operand) else leaf

        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            returned = self.meaning(*_mapped(filled, self.args), **_mapped(filled, self.kwargs))
        return list(map(np.asanyarray, _leaves(returned)))


def is_inside_a_call() -> bool:
    return _is_inside_a_call.get()


@contextmanager
def unrecorded() -> Iterator[None]:
    token = _is_inside_a_call.set(True)
    try:
        yield
    finally:
        _is_inside_a_call.reset(token)


@contextmanager
def as_the_user() -> Iterator[None]:
    """For a call that calls the user's own function, in which views alias and masks select."""
    token = _is_inside_a_call.set(False)
    try:
        yield
    finally:
        _is_inside_a_call.reset(token)


def claimed(name: str, meaning: Callable[..., Any] | None, call: Callable[[], Any], args: Any, kwargs: Any) -> Any:
    """Make a call, and record what it means, unless it is only a part of another call."""
    if _is_inside_a_call.get():
        return call()
    with unrecorded():
        returned = call()
    tensors = list(_leaves(returned))
    if meaning and tensors and all(map(_is_tensor, tensors)):
        results = tuple(tensor._result for tensor in tensors)
        tensors[0]._graph._claims.append(_claim(name, meaning, tuple(args), dict(kwargs), results))
    return returned


def claimed_write(name: str, function: Callable[..., Any], call: Callable[[], Any], args: Any, kwargs: Any) -> None:
    """Make a call that changes its first argument, and record that it does to it what `function` does to an array."""
    if _is_inside_a_call.get():
        call()
        return
    claim = _claim(name, partial(_changed_copy, function), tuple(args), dict(kwargs), ())
    with unrecorded():
        call()
    target = args[0]
    if target._result != claim.operands[0]:
        target._graph._claims.append(claim._replace(results=(target._result,), is_of_a_write=True))


def _changed_copy(function: Callable[..., Any], target: Array, *args: Any, **kwargs: Any) -> Array:
    function(copy := np.array(target), *args, **kwargs)
    return copy


def _claim(name: str, meaning: Callable[..., Any], args: Any, kwargs: Any, results: tuple[Result, ...]) -> Claim:
    operands = tuple(leaf._result for leaf in _leaves([args, *kwargs.values()]) if _is_tensor(leaf))

    def frozen(leaf: Any) -> Any:
        if _is_tensor(leaf):
            return Operand(leaf._result)
        if isinstance(leaf, np.ndarray):  # the caller may change it later
            return np.broadcast_to(snapshot(without_repeats(np.asarray(leaf)), leaf.dtype), leaf.shape)
        return leaf

    return Claim(name, meaning, _mapped(frozen, args), _mapped(frozen, kwargs), operands, results)


def _is_tensor(value: Any) -> bool:
    return type(value) not in NUMBERS and hasattr(type(value), "_result")


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple | MutableSequence):
        items = value if are_numbers(value) else (_mapped(function, item) for item in value)
        return tuple(items) if isinstance(value, tuple) else list(items)
    if isinstance(value, dict):
        return {key: _mapped(function, item) for key, item in value.items()}
    return function(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | MutableSequence) and are_numbers(value):
        yield from value
    elif isinstance(value, tuple | MutableSequence):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
