"""Typed access to parsed JSON, with errors that say where a field is and what it should be."""

import reprlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

from regionc.errors import PlanError, within
from regionc.plan.formulas import read_formula
from regionc.regions.extent import is_named

T = TypeVar("T")
_REQUIRED: Any = object()


def _expect(value: Any, kind: type[T], noun: str) -> T:
    if type(value) is not kind:
        raise PlanError(f"expected {noun}, got {reprlib.repr(value)}")
    return value


def text(value: Any) -> str:
    return _expect(value, str, "a string")


def flag(value: Any) -> bool:
    return _expect(value, bool, "true or false")


def whole(value: Any) -> int:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:  # to JSON Schema, 2.0 is an integer
        return int(value)
    if abs(_expect(value, int, "an integer")) >= 2**63:
        raise PlanError(f"{reprlib.repr(value)} does not fit in 64 bits")
    return int(value)


def number(value: Any) -> int:
    """An integer, or a formula of named axes."""
    if type(value) is not str:
        return whole(value)
    return extent if is_named(extent := read_formula(value)) else whole(value)


def hexadecimal(value: Any) -> bytes:
    try:
        return bytes.fromhex(text(value))
    except ValueError as error:
        raise PlanError(str(error)) from None


def items(read: Callable[[Any], T]) -> Callable[[Any], tuple[T, ...]]:
    """A reader of lists."""

    def read_all(value: Any) -> tuple[T, ...]:
        result: list[T] = []
        try:
            for item in _expect(value, list, "a list"):
                result.append(read(item))
        except PlanError as error:
            raise PlanError(f"item {len(result)}: {error}" if type(value) is list else str(error)) from None
        return tuple(result)

    return read_all


def members(read: Callable[[Any], T]) -> Callable[[Any], dict[str, T]]:
    """A reader of objects whose keys are names."""

    def read_all(value: Any) -> dict[str, T]:
        fields = Fields(value)
        return {key: fields.get(key, read) for key in value}

    return read_all


class Fields:
    """The members of one JSON object. Members that are not asked for are ignored."""

    def __init__(self, value: Any) -> None:
        self._members = _expect(value, dict, "an object")

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def get(self, key: str, read: Callable[[Any], T], default: Any = _REQUIRED) -> T:
        if key in self._members:
            with within(repr(key)):
                return read(self._members[key])
        if default is _REQUIRED:
            raise PlanError(f"{key!r} is missing")
        return cast(T, default)
