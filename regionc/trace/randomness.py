"""Refusing a function that draws random numbers, since its trace would repeat one draw on every call.

Nothing is patched. The generators within the function's reach are read before and after it runs, and one that has
moved is only a suspect: the function may have seeded it, or another thread may have drawn. More runs tell which.
"""

import os
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType, FunctionType
from typing import Any, NoReturn, TypeVar

import numpy as np

from regionc.errors import TraceError
from regionc.trace.reach import Reach, package_of

T = TypeVar("T")

_MAX_TRIALS, _MAX_SECONDS = 32, 1.0
"""Both bound the further runs of a function that stays under suspicion."""
_IDLE_SECONDS = 0.5
"""Time enough for another thread to get its turn on a busy machine."""
_ENTROPY = "a generator that has no seed"


def without_draws(trace: Callable[[], T], same: Callable[[T, T], bool], roots: Sequence[Any]) -> tuple[T, Reach]:
    """What `trace` gives, unless that is random, and what was within reach after it.

    `roots` are the function that it runs, and its arguments.
    """
    watch = _Watch(Reach(roots))
    first, suspects = watch.run(trace)
    suspects |= watch.add(reach := Reach(roots), "that it keeps between calls")  # one may be made on first use
    deadline = time.monotonic() + _MAX_SECONDS
    for _ in range(_MAX_TRIALS):
        if not suspects:
            return first, reach
        is_alone = threading.active_count() == 1  # before the run, as a thread may draw and end during it
        again, moved = watch.run(trace)
        if not same(first, again):
            _refuse(suspects)
        suspects &= moved
        if is_alone and suspects - {_ENTROPY}:
            _refuse(suspects)
        if time.monotonic() > deadline:
            break
    # A seeded RandomState takes entropy too, and discards it. So only a trace that differs convicts of that.
    if guilty := watch.still_while_idle(suspects - {_ENTROPY}):
        _refuse(guilty)
    return first, reach


def _refuse(sources: set[str]) -> NoReturn:
    source = min(sources - {_ENTROPY}, default=_ENTROPY)
    raise TraceError(
        f"the function draws from {source}, and its trace would repeat that draw on every call; "
        "draw outside the function and pass the values in as arrays"
    )


class _Watch:
    """Tells which sources of randomness were used in a stretch of time."""

    def __init__(self, reach: Reach) -> None:
        self._generators: dict[str, Any] = {}
        self._is_near_entropy = _is_near_entropy(reach)
        self._longest_run = 0.0
        self.add(reach, "made outside it")

    def add(self, reach: Reach, origin: str) -> set[str]:
        """Watch the generators within reach. Gives the names of those that are new."""
        kinds, known = _generator_types(), set(map(id, self._generators.values()))
        found = [value for value in reach.objects.values() if issubclass(type(value), kinds) and id(value) not in known]
        named = {f"a {type(value).__name__} {origin} (at {id(value):#x})": value for value in found}
        self._generators.update(named)
        return set(named)

    def run(self, function: Callable[[], T]) -> tuple[T, set[str]]:
        before, start = self._states(), time.monotonic()
        used: set[str] = set()
        with _noting_entropy(used, self._is_near_entropy):
            result = function()
        self._longest_run = max(self._longest_run, time.monotonic() - start)
        return result, used | self._moved_since(before)

    def still_while_idle(self, suspects: set[str]) -> set[str]:
        """Those that nothing else draws from. A thread that drew during every run would do so now too."""
        before, deadline = self._states(), time.monotonic() + 2 * self._longest_run + _IDLE_SECONDS
        while (still := suspects - self._moved_since(before)) and time.monotonic() < deadline:
            time.sleep(0.01)
        return still

    def _moved_since(self, before: dict[str, Any]) -> set[str]:
        return {name for name, state in self._states().items() if state != before.get(name)}

    def _states(self) -> dict[str, Any]:
        states: dict[str, Any] = {name: _state_of(generator) for name, generator in self._generators.items()}
        if "numpy.random" in sys.modules:
            states["NumPy's global generator"] = np.random.get_state(legacy=False)  # noqa: NPY002
        if generator := getattr(sys.modules.get("torch"), "default_generator", None):
            states["torch's global generator"] = _state_of(generator)
        return {name: _comparable(state) for name, state in states.items()} | {
            "Python's random module": random.getstate()
        }


def _comparable(state: Any) -> Any:
    if type(state) is dict:
        return {name: _comparable(part) for name, part in state.items()}
    if type(state) is tuple and dict in map(type, state):
        return tuple(map(_comparable, state))
    return state.tobytes() if type(state) is np.ndarray else state


def _is_near_entropy(reach: Reach) -> bool:
    """Whether the function could make a generator. Any other is spared the profiler, which slows tracing."""
    if not reach.names.isdisjoint({"random", "numpy.random", "secrets", "urandom", "uuid4"}):
        return True
    functions = (value for value in reach.objects.values() if type(value) is FunctionType)
    if any(package_of(function) in ("secrets", "uuid") for function in functions):
        return True
    makers = [os.urandom, random, random.Random, random.SystemRandom]
    if "numpy.random" in sys.modules:
        makers += [np.random, np.random.default_rng, *_generator_types(), *np.random.BitGenerator.__subclasses__()]
    has_maker = any(id(maker) in reach.objects for maker in makers)
    return has_maker or any(type(value) is random.SystemRandom for value in reach.objects.values())


def _generator_types() -> tuple[type, ...]:
    """Of the libraries that are loaded."""
    kinds: list[type] = [random.Random]
    if "numpy.random" in sys.modules:
        kinds += [np.random.Generator, np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence]
    if kind := getattr(sys.modules.get("torch"), "Generator", None):
        kinds.append(kind)
    return tuple(kinds)


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    if isinstance(generator, np.random.Generator):
        return _state_of(generator.bit_generator)
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    if isinstance(generator, np.random.BitGenerator):
        return generator.state, getattr(generator.seed_seq, "n_children_spawned", 0)
    if isinstance(generator, np.random.SeedSequence):
        return generator.n_children_spawned
    return generator.get_state().numpy().tobytes()


@contextmanager
def _noting_entropy(used: set[str], is_possible: bool) -> Iterator[None]:
    """Note whether this thread asks the operating system for random bytes."""

    def note(frame: FrameType, event: str, callee: Any) -> None:
        if callee is os.urandom or (frame.f_code is random.Random.seed.__code__ and frame.f_locals["a"] is None):
            used.add(_ENTROPY)

    if not is_possible:
        yield
    elif sys.getprofile() is not None:  # the user's profiler stays, so nothing can be ruled out
        used.add(_ENTROPY)
        yield
    else:
        try:
            sys.setprofile(note)
            yield
        finally:
            sys.setprofile(None)
