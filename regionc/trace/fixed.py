"""Telling apart the values that are fixed in a trace.

Python's equality is too coarse for that: 2 == 2.0, 0.0 == -0.0 and True == 1, also inside any tuple or dataclass.
"""

import struct
from collections.abc import Hashable, Iterator
from enum import Enum
from typing import Any

import numpy as np

ATOMS = frozenset({bool, int, str, bytes, type(None), type})
"""Two equal values of one of these types are interchangeable."""
TRUTH_TYPES = frozenset({bool, np.bool_})
_FLOAT_TYPES = frozenset({float, np.float16, np.float32, np.float64})
NUMBER_TYPES = TRUTH_TYPES | _FLOAT_TYPES | {int, *(np.dtype(code).type for code in "bBhHiIlLqQ")}
"""Arguments of these types are a call's *numbers*, which may change without a new trace."""
_COLLECTIONS = frozenset({tuple, list, set, frozenset})
_MAX_DEPTH = 32
_bits = struct.Struct("d").pack


def fingerprint(number: Any) -> Hashable:
    """Equal for two numbers of one type only if their bits are."""
    return _bits(number) if type(number) in _FLOAT_TYPES else number


class Fixed:
    """Equal to another only if their values have the same types and bits throughout."""

    __slots__ = ("_fingerprint", "_met", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        # By address, each object's number, which ends cycles, and the object, so that no other takes its address.
        self._met: dict[int, tuple[int, Any]] = {}
        self._fingerprint = self._describe(value, 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self._fingerprint == other._fingerprint

    def __hash__(self) -> int:
        return hash(self._fingerprint)

    def _describe(self, value: Any, depth: int) -> Hashable:
        kind: Any = type(value)
        if kind in ATOMS:
            return kind, value
        if kind is float:
            return kind, _bits(value)
        if kind is complex or isinstance(value, np.generic):
            return kind, np.asarray(value).dtype, np.asarray(value).tobytes()
        if id(value) in self._met:
            return self._met[id(value)][0]
        self._met[id(value)] = len(self._met), value
        parts = _parts_of(value) if depth < _MAX_DEPTH else None
        if parts is None:
            return kind, id(value)
        described = [self._describe(part, depth + 1) for part in parts]
        if kind in _COLLECTIONS or kind is dict:
            return kind, *described
        if is_hashable(value):  # its own equality may see more than its parts show
            return kind, value, *described
        return (kind, *described) if described else (kind, id(value))


def _parts_of(value: Any) -> Any:
    """What a copy would be made from, as far as the value tells; None if it is known by its identity."""
    kind: Any = type(value)
    if kind in _COLLECTIONS:
        return value
    if kind is dict:
        return [*value, *value.values()]
    if kind.__eq__ is object.__eq__ or isinstance(value, Enum) or hasattr(kind, "__dlpack__"):
        return None
    if hasattr(kind, "__dataclass_fields__"):
        return [getattr(value, name, None) for name in kind.__dataclass_fields__]
    if isinstance(value, (np.dtype, type)):
        return []
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # a class may refuse to be copied with any error
        return []
    parts = [] if isinstance(recipe, str) else recipe[1:]
    return [list(part) if isinstance(part, Iterator) else part for part in parts if part is not None]


def is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except (TypeError, ValueError):
        return False
    return True
