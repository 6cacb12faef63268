"""Choosing among several arrays, and functions that are applied piece by piece."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from regionc.errors import NoDataError, ShapeError, TraceError
from regionc.graph.arguments import axis_of, one_of
from regionc.graph.claims import as_the_user
from regionc.graph.dispatch import implements
from regionc.graph.graph import graph_of, known_value
from regionc.graph.rewrites import shape_depends_on_data
from regionc.graph.shapes import assume_same_shape
from regionc.ir.types import BOOL
from regionc.ops.gather import take
from regionc.ops.operands import array_of
from regionc.ops.reshape import operand_of

_MAX_SLICES = 10_000
"""`apply_along_axis` traces its function once for each slice."""


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ShapeError(f"expected a choice for each condition, got {len(choicelist)} for {len(condlist)}")
    *choices, result = options = [operand_of(choice) for choice in (*choicelist, default)]
    dtype = np.result_type(*options)
    for condition, choice in zip(map(array_of, list(condlist)[::-1]), choices[::-1], strict=True):
        if condition.dtype != BOOL:
            raise ShapeError(f"expected conditions that hold bools, got {condition.dtype}")
        result = np.where(condition, array_of(choice).astype(dtype), array_of(result).astype(dtype))
    return result


def in_range(index: Any, extent: int, mode: str) -> Any:
    """Integers as int64 from 0 to `extent` − 1. In the mode `raise`, any other is an error when the plan runs."""
    if index.dtype.kind not in "biu":
        raise ShapeError(f"expected integers as indices, got {index.dtype}")
    index = index.astype(np.int64)
    if one_of(mode, "mode", ["raise", "wrap", "clip"]) != "raise":
        return index % extent if mode == "wrap" else index.clip(0, extent - 1)
    is_outside = (index < 0) | (index >= extent)
    if isinstance(index, np.ndarray | np.generic):
        if is_outside.any():
            raise ShapeError(f"an index is out of range; expected 0 to {extent - 1}")
        return index
    with graph_of([index])._naming(f"an_index_that_must_be_below_{extent}"):
        return index + take(np.zeros(1, np.int64), is_outside.astype(np.int8))


@implements(np.choose)
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    options = list(map(operand_of, choices))
    if not options:
        raise ShapeError("expected at least one choice")
    dtype, index = np.result_type(*options), in_range(array_of(a), len(options), mode)
    result = array_of(options[0]).astype(dtype)
    for number, option in enumerate(options):
        result = np.where(index == number, array_of(option).astype(dtype), result)
    return result


@implements(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None) -> Any:
    if np.ndim(condition) != 1:
        raise ShapeError(f"expected a condition with one axis, got shape {np.shape(condition)}")
    if (flags := known_value(condition)) is None:
        raise TraceError(shape_depends_on_data("keep the shape, as in np.where(mask, a, 0), or reduce a[mask]"))
    return np.take(a, np.flatnonzero(flags), axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return compress(np.ravel(condition), arr)


@contextmanager
def _calling_back() -> Iterator[None]:
    """NumPy hides a Tensor's want of data behind an error of its own. jit must see it, to try again with stand-ins."""
    try:
        with as_the_user():
            yield
    except ValueError as error:
        if isinstance(error.__cause__, NoDataError):
            raise error.__cause__ from None
        raise


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    """Each function is given what its condition selects, as in `x[mask]`."""
    x = graph_of([x, *(condlist if isinstance(condlist, list | tuple) else [condlist])])._own(x)
    conditions = array_of(condlist).astype(BOOL)
    masks = list(conditions[None] if assume_same_shape(conditions.shape, x.shape) else conditions)
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(masks[0][None] if len(masks) == 1 else np.stack(masks), 0))
    if len(funclist) != len(masks):
        raise ShapeError(f"expected {len(masks)} functions or one more, got {len(funclist)}")
    with _calling_back():
        result = np.zeros_like(x)
        for mask, piece in zip(masks, funclist, strict=True):
            result[mask] = piece(x[mask], *args, **kw) if callable(piece) else piece
    return result


def _kept(result: Any) -> Any:
    """Its present value, which later calls cannot change. Copying a stand-in gives what it stands for."""
    return array_of(result.copy() if hasattr(result, "copy") else result)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis = axis_of(axis, arr.ndim)
    with _calling_back():
        lines = np.moveaxis(arr, axis, -1)
        others = lines.shape[:-1]
        if not 0 < np.prod(others) <= _MAX_SLICES:
            raise TraceError(f"expected 1 to {_MAX_SLICES:,} slices, as each is traced; use the function's own axis=")
        results = [_kept(func1d(lines[index], *args, **kwargs)) for index in np.ndindex(others)]
    each = results[0].shape
    stacked = np.stack([result.astype(results[0].dtype) for result in results]).reshape(others + each)
    return np.moveaxis(stacked, range(len(others), stacked.ndim), range(axis, axis + len(each)))
