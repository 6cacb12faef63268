"""What a function did with its numbers while it was traced, recorded so that it can be done with others."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from regionc.trace.fixed import NUMBER_TYPES, fingerprint


class _DiffersError(Exception):
    """The function would go another way with these numbers."""


class _Step(NamedTuple):
    """`values[slot] = function(*operands)`, which must have the type `kind`. The operands are slots too."""

    function: Callable[..., Any]
    operands: tuple[int, ...]
    slot: int
    kind: type


def _branch(value: Any, expected: Hashable) -> None:
    if fingerprint(value) != expected:
        raise _DiffersError


def _pin(value: Any, expected: Hashable) -> None:
    _branch(value, expected)


class Tape:
    """Values in numbered slots, the first of which are a call's numbers, and the steps that give the others.

    A *guard* is a step that requires a value to be as it was. It is a *pin* if the trace holds that very value, so
    that it can hardly serve another, and a *branch* if the value only chose a way through the function.
    """

    def __init__(self, numbers: Sequence[Any]) -> None:
        self.values = list(numbers)
        self._steps: list[_Step] = []
        self._slots: dict[Hashable, int] = {}
        self.is_open = True
        self.is_spoilt = False
        """Whether a value was used after the trace had ended, which no step records."""

    def constant(self, value: Any) -> int:
        key: Any = type(value), fingerprint(value) if type(value) in NUMBER_TYPES else value
        if key not in self._slots:
            self._slots[key] = len(self.values)
            self.values.append(value)
        return self._slots[key]

    def record(self, function: Callable[..., Any], *operands: int) -> int:
        """The slot of a pure function's result. A call that raises is not recorded."""
        if (key := (function, operands)) not in self._slots:
            result = function(*[self.values[slot] for slot in operands])
            self._slots[key] = len(self.values)
            self._steps.append(_Step(function, operands, len(self.values), type(result)))
            self.values.append(result)
        return self._slots[key]

    def branch(self, slot: int) -> Any:
        return self._guarded(_branch, slot)

    def pin(self, slot: int) -> Any:
        return self._guarded(_pin, slot)

    def replay(self, numbers: Sequence[Any]) -> list[Any] | None:
        """The value of each slot for other numbers, unless a guard fails or a step raises."""
        return self._replayed(self._steps, numbers)

    def pins_allow(self, numbers: Sequence[Any]) -> bool:
        return self._replayed([step for step in self._steps if step.function is not _branch], numbers) is not None

    def _guarded(self, guard: Callable[..., None], slot: int) -> Any:
        if self.is_open:
            self.record(guard, slot, self.constant(fingerprint(self.values[slot])))
        else:
            self.is_spoilt = True
        return self.values[slot]

    def _replayed(self, steps: list[_Step], numbers: Sequence[Any]) -> list[Any] | None:
        values = self.values.copy()
        values[: len(numbers)] = numbers
        try:
            for function, operands, slot, kind in steps:
                values[slot] = result = function(*[values[operand] for operand in operands])
                if type(result) is not kind:
                    return None
        except Exception:  # tracing the function again will raise it where the user can see why
            return None
        return values
