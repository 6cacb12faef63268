"""The functions that NumPy and Python do not hand to a Tensor, for arguments that are traced."""

import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from regionc.graph.graph import graph_of
from regionc.graph.orders import is_contiguous
from regionc.graph.tensor import Tensor
from regionc.ops.python_numbers import PythonNumber, tensor_of
from regionc.ops.repeat import fill_array
from regionc.ops.reshape import is_weak, with_rank
from regionc.ops.selection import Selection

_COPY_MODES: dict[Any, bool | None] = {np._CopyMode.IF_NEEDED: None}
"""SciPy spells `copy=None` so. NumPy's other two modes have a truth value."""


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list | range):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _stacked(items: Any, dtype: Any) -> Any:
    leaves = list(_leaves(items))
    graph = graph_of(leaves)
    if dtype is None:  # Python's numbers count with their full width here
        dtype = np.result_type(*{np.asarray(leaf).dtype if is_weak(leaf) else np.result_type(leaf) for leaf in leaves})

    def stack(value: Any) -> Any:
        if isinstance(value, tuple | list) and any(isinstance(leaf, Tensor) for leaf in _leaves(value)):
            return np.stack(list(map(stack, value)))
        return value.astype(dtype) if isinstance(value, Tensor) else graph.constant(np.asarray(value, dtype))

    return stack(items).copy()


def array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Any:
    copy = _COPY_MODES.get(copy, copy)
    if isinstance(object, Selection):
        return object.astype(dtype or object.dtype, copy=bool(copy))
    result = object if isinstance(object, Tensor) else _stacked(object, dtype)
    if result._memory.is_scalar:
        result = Tensor(result._graph, result._result)
    is_any_order = order in (None, "K") or (order == "A" and not copy)
    if copy or not (is_any_order or is_contiguous(result, order)):
        result = np.copy(result, order or "K")
    result = result.astype(result.dtype if dtype is None else dtype, copy=False)
    return with_rank(result, ndmin)


def asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


def _contiguous(order: str, a: Any, dtype: Any = None) -> Any:
    """If only NumPy knows whether it has to copy, a reshape and its inverse are as unsure of it."""
    if isinstance(a, Tensor) and not a._memory.is_sure:
        return asarray(with_rank(a.ravel(order).reshape(a.shape, order=order), 1), dtype)
    return array(a, dtype, copy=None, order=order, ndmin=1)


def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.broadcast_to(asarray(fill_value, dtype), shape).copy(order)


NUMPY: dict[Callable[..., Any], Callable[..., Any]] = {
    np.array: array,
    np.asarray: asarray,
    np.asanyarray: asarray,
    np.ascontiguousarray: partial(_contiguous, "C"),
    np.asfortranarray: partial(_contiguous, "F"),
    np.full: full,
    np.isscalar: lambda element: isinstance(element, Tensor) and element._memory.is_scalar,
}
TAKE_SEQUENCES = frozenset(
    {
        *(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.block),
        *(np.linalg.multi_dot, np.select, np.lexsort, np.histogramdd, np.ravel_multi_index),
    }
)
"""To any other function, a list of Tensors as its first argument is one array."""


def joined(items: Any, *, as_columns: bool) -> Any:
    """`np.r_[...]`, or `np.c_[...]`."""
    parts = [np.r_[item] if isinstance(item, slice) else item for item in items]
    dtype = np.result_type(*map(_for_promotion, parts))
    parts = list(map(tensor_of, parts))
    arrays = [part.astype(dtype) if isinstance(part, Tensor) else np.asarray(part, dtype) for part in parts]
    return np.column_stack(arrays) if as_columns else np.concatenate([with_rank(part, 1) for part in arrays])


def _for_promotion(part: Any) -> Any:
    if isinstance(part, PythonNumber):
        return part.dtype.type(0).item()
    return np.asarray(part) if isinstance(part, list | tuple) else part


def length(value: Any, /) -> Any:
    """Python's `len`, also of what a mask selects, and of an axis that has a name."""
    if isinstance(value, Tensor) and value.shape:
        return value.shape[0]
    return value._length if isinstance(value, Selection) else len(value)


def extreme(builtin: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Python's `min` or `max`, also of traced scalars if all have one dtype. The first of equals wins."""
    items = args if len(args) != 1 else list(args[0])
    if not options and _are_python_numbers(items):
        return PythonNumber(extreme(builtin, list(map(tensor_of, items))))
    if any(isinstance(item, Tensor) and item.dtype == np.float64 for item in items):
        items = [tensor_of(item) if getattr(item, "dtype", None) == np.float64 else item for item in items]
    if any(isinstance(item, PythonNumber) for item in items):
        return builtin(items, **options)  # it fails, as the result's dtype would depend on data
    tensors = [item for item in items if isinstance(item, Tensor)]
    if options or not tensors or any(tensor.ndim for tensor in tensors):
        return builtin(items, **options)
    dtype = np.result_type(*items)
    if any(item.dtype != dtype for item in items if not is_weak(item)):
        return builtin(items)  # it fails, as the result's dtype would depend on data
    beats = operator.lt if builtin is min else operator.gt
    return reduce(lambda best, item: np.where(beats(item, best), item, best), [_as(item, dtype) for item in items])


def _are_python_numbers(items: Any) -> bool:
    """Whether all are, and some are traced."""
    return {type(item) for item in items} - {int, float} == {PythonNumber}


def _as(item: Any, dtype: Any) -> Any:
    return item if isinstance(item, Tensor) else fill_array(item, dtype)
