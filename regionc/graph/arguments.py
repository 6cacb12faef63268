"""Reading ops' attributes the way NumPy does, with errors that name the argument."""

import reprlib
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from math import isfinite
from operator import index, is_
from types import UnionType
from typing import Any

import numpy as np

from regionc.errors import NeedsNumbersError, RegioncError, ShapeError
from regionc.ir.types import Array
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import is_named, named

NUMBERS = frozenset({bool, int, float})


def are_numbers(values: Iterable[Any]) -> bool:
    """Whether all are Python's own numbers, found with no call for each."""
    return NUMBERS.issuperset(map(type, values))


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Through tuples and lists. One in which nothing changes is kept."""
    if not isinstance(value, tuple | list) or are_numbers(value):
        return function(value)
    items = [mapped(function, item) for item in value]
    if all(map(is_, items, value)):
        return value
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def instances_in(values: Iterable[Any], kind: type | UnionType) -> Iterator[Any]:
    """Through tuples and lists."""
    for value in values:
        if isinstance(value, kind):
            yield value
        elif isinstance(value, tuple | list) and not are_numbers(value):
            yield from instances_in(value, kind)


def integer(value: Any, what: str) -> int:
    try:
        return index(value)
    except RegioncError:
        raise
    except TypeError:
        raise ShapeError(f"{what} must be an integer, got {reprlib.repr(value)}") from None


def extent_or_integer(value: Any, what: str) -> int:
    return value if is_named(value) else integer(value, what)


def integers(values: Any, what: str, read: Callable[[Any, str], int] = integer) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    if isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0:
        return tuple(read(value, f"each of {what}") for value in values)
    return (read(values, what),)


def extents(values: Any, what: str) -> tuple[int, ...]:
    result = integers(values, what, extent_or_integer)
    if not all(assume_at_most(0, n) for n in result):
        raise ShapeError(f"{what} must not be negative, got {result}")
    return result


def input_extents(shape: Any) -> tuple[int, ...]:
    """Numbers, names, and extents of other tensors."""
    is_sequence = isinstance(shape, Iterable) and not isinstance(shape, str) and getattr(shape, "ndim", 1) > 0
    given = [named(n) if isinstance(n, str) and n else n for n in (shape if is_sequence else [shape])]
    if any(n is None for n in given):
        raise ShapeError("each of the shape must be an integer, got None; name an axis that varies, as in ('n', 3)")
    numbers = iter(extents([n for n in given if not is_named(n)], "the shape"))
    return tuple(n if is_named(n) else next(numbers) for n in given)


def as_array(value: Any) -> Array:
    """`np.asarray`, which would keep a named extent as an object."""
    array = np.asarray(value)
    if array.dtype == object and (extent := next(filter(is_named, array.flat), None)):
        raise NeedsNumbersError(
            f"an array of fixed numbers is needed here, but {extent} depends on the named axis {extent.names}"
        )
    return array


def axis_of(value: Any, rank: int) -> int:
    """An axis counted from the front."""
    axis = integer(value, "axis")
    if not -rank <= axis < rank:
        expected = f"{-rank} to {rank - 1}" if rank else "no axis"
        raise ShapeError(f"axis {axis} is out of range for rank {rank}; expected {expected}")
    return axis % rank


def axes_of(values: Any, rank: int) -> tuple[int, ...]:
    """Distinct axes counted from the front."""
    given = integers(values, "axes")
    axes = tuple(axis_of(axis, rank) for axis in given)
    if len(set(axes)) < len(axes):
        raise ShapeError(f"axes {given} name an axis twice")
    return axes


def one_of(value: Any, what: str, choices: Iterable[str]) -> str:
    choices = tuple(choices)
    if not isinstance(value, str) or value not in choices:
        raise ShapeError(f"{what} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def exact(value: Any, what: str) -> Fraction:
    """The simplest fraction that a float stands for, at its own precision: float32(0.6) is 3/5."""
    if not isinstance(value, int | float | Fraction | np.integer | np.floating) or not isfinite(value):
        raise ShapeError(f"{what} must be a finite number, got {value!r}")
    if not isinstance(value, float | np.floating):
        return Fraction(value if isinstance(value, Fraction) else int(value))
    fraction = Fraction(float(value))
    for digits in range(1, 8):
        simple = fraction.limit_denominator(10**digits)
        if type(value)(float(simple)) == value:
            return simple
    return fraction
