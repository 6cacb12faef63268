"""Writes: assignment to slices, masks and index arrays, and NumPy's functions that change an operand."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from regionc.errors import NoDataError, ShapeError, TraceError
from regionc.graph.aliasing import view_of
from regionc.graph.arguments import axis_of, one_of
from regionc.graph.dispatch import writes
from regionc.graph.graph import graph_of
from regionc.graph.shapes import assume_broadcasts, broadcast_shape
from regionc.graph.tensor import Tensor
from regionc.ir.operators import REDUCTIONS
from regionc.ir.types import BOOL, DType, Shape
from regionc.ops.gather import Selected, along_axis, as_indices, scatter_at, selected
from regionc.ops.indexing import sliced
from regionc.ops.keys import Picks, expanded, has_arrays, picks_of
from regionc.ops.masks import masked_by
from regionc.ops.repeat import filling
from regionc.ops.reshape import is_weak, result_type
from regionc.ops.runs import as_slices

_MAX_SLICES = 8
"""Constant indices that make at most this many slices are assigned as those."""


def _target(a: Any) -> Tensor:
    if not isinstance(a, Tensor):
        raise NoDataError("a traced value cannot be written into this array; pass the array in as an argument")
    return a


def _write(a: Tensor, value: Tensor) -> None:
    a._write(value._result)


def _part(a: Tensor, key: Sequence[Any]) -> Tensor:
    """The view that a key of slices and integers gives."""
    return view_of(a, sliced(a, key)._result)


def converted(a: Tensor, value: Any) -> Tensor:
    """A value in the dtype of `a`, as assignment converts it."""
    if isinstance(value, tuple | list) and _has_tensors(value):
        return np.stack([converted(a, item) for item in value])  # type: ignore[return-value]
    if not isinstance(value, Tensor):
        return filling(graph_of([a]), value, a.dtype)
    return graph_of([a])._own(value).astype(a.dtype)


def _has_tensors(items: Any) -> bool:
    return any(isinstance(item, Tensor) or (isinstance(item, tuple | list) and _has_tensors(item)) for item in items)


def fitted(value: Any, shape: Shape) -> Any:
    """Broadcast, after dropping any leading axes of extent 1 that the shape lacks."""
    extra = max(0, value.ndim - len(shape))
    if set(value.shape[:extra]) - {1} or not assume_broadcasts(value.shape[extra:], shape):
        raise ShapeError(f"cannot broadcast a value of shape {value.shape} into shape {shape}")
    value = value.reshape(value.shape[extra:]) if extra else value
    return value if value.shape == shape else np.broadcast_to(value, shape)


@writes(operator.setitem)
def setitem(a: Tensor, key: Any, value: Any) -> None:
    if masked := masked_by(key, a.ndim, or_constant=not isinstance(value, tuple | list) and np.ndim(value) == 0):
        part = _part(a, masked.key)
        _write(part, masked.assigned(part, converted(a, value)))
    elif has_arrays(items := expanded(key)):
        picks = picks_of(items, a.shape)
        _set_picks(_part(a, picks.key), picks, converted(a, value))
    else:
        part = _part(a, items)
        if not _are_one_view(part, value):
            _write(part, fitted(converted(a, value), part.shape))


def _are_one_view(part: Tensor, value: Any) -> bool:
    """Python ends `a[key] += 1` by assigning the changed view to where it lies."""
    if not (isinstance(value, Tensor) and part._link and value._link and value._link.is_sure):
        return False
    return part._link.base is value._link.base and (part.shape, part._link.place) == (value.shape, value._link.place)


def _set_picks(a: Tensor, picks: Picks, value: Tensor) -> None:
    selection = selected(a, picks.indices, picks.at)
    value = fitted(value, selection.extents)
    (axis, index), *others = picks.indices.items()
    is_one_list = not others and isinstance(index, np.ndarray) and index.ndim == 1 and picks.at == axis
    if not is_one_list or (slices := as_slices(index, a.shape[axis], _MAX_SLICES)) is None:
        _scatter(a, selection, value, "none")
        return
    before = (slice(None),) * axis
    parts = [(within_a, value[(*before, within_value)]) for within_value, within_a in slices]
    for within_a, part in parts:  # all were read first, as the value may be a view of `a`
        _write(_part(a, (*before, within_a)), part)


def _scatter(a: Tensor, selection: Selected, updates: Tensor, reduction: str) -> None:
    _write(a, scatter_at(a, selection.sources, selection.indices, updates, reduction))


def _check_cast(value: Any, dtype: DType, casting: Any) -> None:
    source = result_type(value, dtype) if is_weak(value) else getattr(value, "dtype", None)
    if not np.can_cast(source := np.asarray(value).dtype if source is None else source, dtype, casting):
        raise ShapeError(f"cannot cast {source} to {dtype} by the rule {casting!r}; convert it with astype")


@writes(np.copyto)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    _check_cast(src, _target(dst).dtype, casting)
    value = fitted(converted(dst, src), dst.shape)
    if where is not True:
        mask = graph_of([dst])._own(where)
        _check_cast(mask, BOOL, "safe")
        value = np.where(fitted(mask, dst.shape), value, dst)
    _write(dst, value)


def _repeated(a: Tensor, values: Any, shape: Shape) -> Any:
    """The values in flat order, again and again."""
    values = converted(a, values)
    if not values.size:
        raise ShapeError("expected at least one value")
    return fitted(values.reshape(()), shape) if values.size == 1 else np.resize(values, shape)


@writes(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    _write(a, np.where(np.reshape(mask, _target(a).shape), _repeated(a, values, a.shape), a))


@writes(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    if np.size(vals) != 1:
        raise TraceError("only one value can be placed; write arr[mask] = values[mask] for one at each element")
    putmask(arr, mask, vals)


@writes(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    flat, index = _target(a).ravel(), as_indices(ind).ravel()
    if one_of(mode, "mode", ["raise", "wrap", "clip"]) != "raise" and a.size:
        wide = index.astype(np.int64)
        index = wide % a.size if mode == "wrap" else wide.clip(0, a.size - 1)
    _write(a, scatter_at(flat, (None,), [index], _repeated(a, v, index.shape), "none").reshape(a.shape))


@writes(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    indices = as_indices(indices)
    if axis is None:
        put(arr, indices, fitted(converted(_target(arr), values), indices.shape))
        return
    axis = axis_of(axis, _target(arr).ndim)
    if indices.ndim != arr.ndim:
        raise ShapeError(f"expected indices of rank {arr.ndim}, as the data has, got shape {indices.shape}")
    extents = broadcast_shape(indices.shape, (*arr.shape[:axis], 1, *arr.shape[axis + 1 :]))
    selection = Selected(along_axis(arr.ndim, axis), extents, [indices])
    _scatter(arr, selection, fitted(converted(arr, values), extents), "none")


@writes(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if _target(a).ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ShapeError(f"expected a matrix, or more axes of one extent, got shape {a.shape}")
    if wrap and a.ndim == 2 and a.shape[0] > a.shape[1]:
        put(a, np.arange(0, a.size, a.shape[1] + 1), val)
        return
    diagonal = a
    while diagonal.ndim > 1:
        diagonal = diagonal.diagonal()
    _write(view_of(a, diagonal._result), _repeated(a, val, diagonal.shape))


def _at(ufunc: np.ufunc, reduction: str) -> Callable[..., None]:
    def at(a: Any, indices: Any, b: Any) -> None:
        b = b if isinstance(b, Tensor) or is_weak(b) else np.asarray(b)
        if masked_by(indices, _target(a).ndim) or not has_arrays(items := expanded(indices)):  # none occurs twice
            raise TraceError(f"expected arrays of integers as indices; write a[key] = np.{ufunc.__name__}(a[key], b)")
        if not np.can_cast(np.result_type(a, b), a.dtype, "same_kind"):
            raise TraceError(f"{a.dtype} would be rounded after each update; convert the updates with astype")
        if reduction in ("min", "max") and a.dtype.kind != "f" and np.result_type(a, b) != a.dtype:
            raise TraceError(f"the updates may not fit {a.dtype}; convert them with astype")
        picks = picks_of(items, a.shape)
        part, updates = _part(a, picks.key), converted(a, b)
        selection = selected(part, picks.indices, picks.at)
        _scatter(part, selection, fitted(-updates if ufunc is np.subtract else updates, selection.extents), reduction)

    return at


for _reduction, _name in [*REDUCTIONS.items(), ("sum", "subtract")]:
    writes(getattr(np, _name).at)(_at(getattr(np, _name), _reduction))
