"""Closeness, equality and membership. What NumPy answers with a Python bool is here a Tensor of rank 0."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.dispatch import implements
from regionc.graph.graph import known_value
from regionc.graph.shapes import assume_same_shape, broadcast_shape
from regionc.ir.types import Array
from regionc.ops.gather import take
from regionc.ops.operands import array_of
from regionc.ops.reshape import is_weak, operand_of
from regionc.regions.extent import is_named

_MAX_COMPARED = 16
"""So few members are compared one by one, in one pass."""
_MAX_TABLE = 1 << 22
"""Integers within this range of each other are looked up in a table of flags."""
_MAX_SCANNED = 256
"""Up to so many members are compared in a loop. More are sorted and searched."""


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y, rtol, atol = map(operand_of, (a, b, rtol, atol))
    y = y * 1.0 if is_weak(y) else y.astype(np.result_type(y, 1.0))
    close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return isclose(a, b, rtol, atol, equal_nan).all()


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = array_of(a1), array_of(a2)
    if not assume_same_shape(x.shape, y.shape):
        return False
    return ((x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y).all()


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    x, y = array_of(a1), array_of(a2)
    try:
        broadcast_shape(x.shape, y.shape)
    except ShapeError:
        return False
    return (x == y).all()


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    x, members = array_of(element), array_of(test_elements).ravel()
    known = known_value(members)
    if not is_named(members.size) and members.size <= _MAX_COMPARED:
        found = reduce(np.logical_or, (x == member for member in members), np.zeros_like(x, bool))
    elif known is not None and _suits_a_table(x, known):
        found = _looked_up(x, known)
    elif is_named(members.size) or members.size <= _MAX_SCANNED:
        found = (x[..., None] == members).any(-1)
    else:
        ordered = np.sort(members)
        found = take(ordered, np.searchsorted(ordered, x), mode="clip") == x
    return ~found if invert else found


def _suits_a_table(x: Any, members: Array) -> bool:
    are_integers = np.can_cast(x.dtype, np.int64) and np.can_cast(members.dtype, np.int64)
    return are_integers and int(members.max()) - int(members.min()) < _MAX_TABLE


def _looked_up(x: Any, members: Array) -> Any:
    low, high, wide = int(members.min()), int(members.max()), x.astype(np.int64)
    flags = np.isin(np.arange(high - low + 1), members.astype(np.int64) - low)
    return take(flags, wide.clip(low, high) - low) & (wide >= low) & (wide <= high)


def _is_infinity(infinity: float) -> Callable[[Any], Any]:
    def test(x: Any) -> Any:
        if x.dtype.kind == "c":
            raise ShapeError("a complex infinity has no sign")
        return x == infinity

    return test


implements(np.isposinf)(_is_infinity(np.inf))
implements(np.isneginf)(_is_infinity(-np.inf))
implements(np.iscomplexobj)(lambda x: x.dtype.kind == "c")
implements(np.isrealobj)(lambda x: x.dtype.kind != "c")
implements(np.iscomplex)(lambda x: x.imag != 0)
implements(np.isreal)(lambda x: x.imag == 0)
