"""Gather and scatter: reads and writes at indices that are data."""

from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar, NamedTuple, TypeAlias

import attrs
import numpy as np

from regionc.errors import ShapeError, TraceError
from regionc.graph.arguments import axis_of, one_of
from regionc.graph.dispatch import implements
from regionc.graph.eager import operation
from regionc.graph.graph import apply, arange, graph_of, known_value
from regionc.graph.op import Op
from regionc.graph.shapes import assume_same_shape, broadcast_shape
from regionc.graph.tensor import Tensor
from regionc.ir.loops import Loops
from regionc.ir.operators import REDUCTIONS
from regionc.ir.spans import from_front
from regionc.ir.types import INT64, Array, Shape, TensorType
from regionc.ir.value import Literal, Value, scattered
from regionc.ops.elementwise import require_arithmetic
from regionc.ops.meanings import indexed as meaning
from regionc.ops.operands import along, lying_along, stretched
from regionc.ops.runs import boxes_of, take_runs
from regionc.regions.box import Axis, dense_strides
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import any_named, is_named, minimum

Sources: TypeAlias = tuple[int | None, ...]
"""For each axis of the data: the axis of the selection that runs along it, or None if an index operand picks."""

_MAX_TABLE = 1 << 22


def _least_for(extents: Shape) -> int:
    """1 if a selection of these extents has an element, and otherwise 0."""
    return minimum(prod(extents), 1)


@attrs.frozen
class _Indexed(Op):
    """An op on a selection of `extents` elements. Its index operands broadcast to those, and may be negative."""

    sources: Sources
    extents: Shape

    @property
    def picked(self) -> list[int]:
        return [axis for axis, source in enumerate(self.sources) if source is None]

    def _check(self, x: TensorType, indices: Sequence[TensorType]) -> None:
        for axis, index in zip(self.picked, indices, strict=True):
            if index.dtype.kind not in "iu":
                raise ShapeError(f"indices must be integers, got {index.dtype}")
            if not assume_at_most(_least_for(self.extents), x.shape[axis]):
                raise ShapeError(f"axis {axis} is empty, so no index into it is valid")
        for axis, source in enumerate(self.sources):
            if source is not None and not assume_at_most(self.extents[source], x.shape[axis]):
                raise ShapeError(f"a selection of shape {self.extents} does not fit axis {axis} of {x.shape}")

    def _strides(self, x: Value) -> list[int]:
        """The data's stride along each axis of the selection, apart from the indices."""
        strides = dict(zip(self.sources, x.strides, strict=True))
        return [strides.get(axis, 0) for axis in range(len(self.extents))]

    def _key(self, indices: Sequence[Array]) -> tuple[Array, ...]:
        grid, given = np.indices(self.extents, sparse=True), iter(indices)
        key = (next(given) if source is None else grid[source] for source in self.sources)
        return tuple(np.broadcast_to(part, self.extents) for part in key)


@attrs.frozen
class Gather(_Indexed):
    """Without `wraps`, a negative index is out of range."""

    wraps: bool = True

    def shape(self, x: TensorType, *indices: TensorType) -> TensorType:
        self._check(x, indices)
        return x.with_shape(self.extents)

    def geometry(self, x: Value, *indices: Value) -> Value:
        tables = [index.data for index in indices if isinstance(index, Literal)]
        if len(tables) == len(indices) and (regions := self._as_regions(x, tables)) is not None:
            return regions
        loops = Loops(self.extents)
        pairs = zip(indices, self.picked, strict=True)
        at = [(loops.operand(index).index(x.shape[axis], wraps=self.wraps), x.strides[axis]) for index, axis in pairs]
        return loops.result(loops.read(x, self._strides(x), at=at))

    def reference(self, x: Array, *indices: Array) -> Array:
        for index in () if self.wraps else indices:
            if (index < 0).any():
                raise IndexError(f"index {index.min()} is negative")
        return np.asarray(x[self._key(indices)])

    def _as_regions(self, x: Value, tables: list[Array]) -> Value | None:
        """Constant indices in runs. They vary along one stretch of axes, and the data's own axes lie around it."""
        rank, strides, out = len(self.extents), self._strides(x), dense_strides(self.extents)
        joint = broadcast_shape((1,) * rank, *(table.shape for table in tables))
        varying = [axis for axis, extent in enumerate(joint) if extent > 1] or [rank]
        stretch = range(varying[0], min(varying[-1] + 1, rank))
        if any_named(n for axis in stretch for n in (self.extents[axis], strides[axis])):
            return None
        if any_named(n for axis in self.picked for n in (x.shape[axis], x.strides[axis])):
            return None
        if not 0 < prod(self.extents[axis] for axis in stretch) <= _MAX_TABLE or not prod(self.extents):
            return None
        shape = [extent if axis in stretch else 1 for axis, extent in enumerate(self.extents)]
        address = np.zeros(shape, np.int64)
        for axis in stretch:
            address += np.indices(shape, sparse=True)[axis] * strides[axis]
        for table, axis in zip(tables, self.picked, strict=True):
            if not _in_range(table, x.shape[axis]) or (not self.wraps and table.min() < 0):
                return None  # it is reported when the plan runs
            address += table.astype(np.int64) % x.shape[axis] * x.strides[axis]
        boxes = boxes_of(address)
        others = [Axis(n, (out[axis], strides[axis])) for axis, n in enumerate(self.extents) if axis not in stretch]
        unit = out[stretch[-1]] if stretch else 0
        return None if boxes is None else take_runs(x, boxes, others, (unit, 1), x.type.with_shape(self.extents))


@attrs.frozen
class Take(Gather):
    """A gather whose indices are constants."""

    moves_only: ClassVar[bool] = True


@attrs.frozen
class Scatter(_Indexed):
    """A copy of the data in which each selected element is replaced by its update, or reduced with it."""

    reduction: str

    def shape(self, x: TensorType, updates: TensorType, *indices: TensorType) -> TensorType:
        self._check(x, indices)
        if updates.dtype != x.dtype or not assume_same_shape(updates.shape, self.extents):
            raise ShapeError(f"expected updates of type {x.with_shape(self.extents)}, got {updates}")
        if self.reduction != "none":
            require_arithmetic(x.dtype)
        return x

    def geometry(self, x: Value, updates: Value, *indices: Value) -> Value:
        if updates.type.size == 0:
            return x
        # Trailing axes that are taken whole form the rows.
        rank, strides, width = len(self.extents), self._strides(x), 1
        joint = broadcast_shape((1,) * rank, *(index.shape for index in indices))
        for axis in reversed(range(x.type.rank)):
            if self.sources[axis] != rank - 1 or self.extents[rank - 1] != x.shape[axis] or joint[rank - 1] != 1:
                break
            rank, width = rank - 1, width * x.shape[axis]
        combine = "set" if self.reduction == "none" else self.reduction
        if self.picked == [0] and width == x.strides[0] and not any(strides[:rank]):
            (index,) = indices
            if index.type.dtype == INT64 and index.type.size * width == updates.type.size:  # they are the rows
                return scattered(x, index, updates, width, combine)
        loops = Loops((*self.extents[:rank], *[1] * (len(self.extents) - rank)))
        row = loops.constant(0, INT64)
        for axis in range(rank):
            row += loops.position(axis, strides[axis] // width) if strides[axis] else 0
        for index, axis in zip(indices, self.picked, strict=True):
            row += loops.operand(index).index(x.shape[axis]) * (x.strides[axis] // width)
        return scattered(x, loops.result(row), updates, width, combine)

    def reference(self, x: Array, updates: Array, *indices: Array) -> Array:
        result = x.copy()
        if self.reduction != "none":
            getattr(np, REDUCTIONS[self.reduction]).at(result, self._key(indices), updates)
        else:
            result[tuple(part.ravel() for part in self._key(indices))] = updates.ravel()
        return result


def _in_range(table: Array, extent: int) -> bool:
    return not table.size or assume_at_most(max(-int(table.min()), int(table.max()) + 1), extent)


def as_indices(indices: Any) -> Any:
    """A Tensor as it is, unless it is constant; else an integer array."""
    known = known_value(indices)
    if known is None:
        return indices
    return known.astype(np.int64) if known.size == 0 or known.dtype == np.bool_ else known


def _check_constants(x: Any, sources: Sources, indices: Sequence[Any]) -> None:
    for axis, index in zip((k for k, source in enumerate(sources) if source is None), indices, strict=True):
        n = x.shape[axis]
        if isinstance(index, np.ndarray) and index.dtype.kind in "iu" and not _in_range(index, n):
            bad = np.abs(index).max() if is_named(n) else index[(index < -n) | (index >= n)].flat[0]
            raise ShapeError(f"index {bad} is out of range for axis {axis} of shape {x.shape}")


def gather(x: Any, sources: Sources, extents: Shape, indices: Sequence[Any]) -> Tensor:
    _check_constants(x, sources, indices)
    op = Gather if any(isinstance(index, Tensor) for index in indices) else Take
    return apply(op(sources, extents), x, *indices)


def scatter_at(x: Any, sources: Sources, indices: Sequence[Any], updates: Any, reduction: str) -> Any:
    """`mean` counts the old value as one contribution, and rounds integers down."""
    _check_constants(x, sources, indices)
    if reduction != "mean":
        return apply(Scatter(sources, updates.shape, reduction), x, updates, *indices)
    wide = np.float64 if x.dtype.kind == "f" else np.dtype(f"{x.dtype.kind.replace('b', 'u')}8")
    total = scatter_at(x.astype(wide), sources, indices, updates.astype(wide), "sum")
    count = scatter_at(np.ones_like(x, wide), sources, indices, np.ones_like(updates, wide), "sum")
    return (total / count if x.dtype.kind == "f" else total // count).astype(x.dtype)


class Selected(NamedTuple):
    """Elements of a tensor, as `gather` and `scatter_at` take them."""

    sources: Sources
    extents: Shape
    indices: Sequence[Any]


def select(x: Any, picks: dict[int, Any], at: int) -> Tensor:
    return gather(x, *selected(x, picks, at))


def selected(x: Any, picks: dict[int, Any], at: int) -> Selected:
    """Index some axes together. The indices' common shape goes to axis `at`, among the axes that remain."""
    joint = broadcast_shape(*(index.shape for index in picks.values()))
    kept = [axis for axis in range(x.ndim) if axis not in picks]
    places = {axis: k if k < at else k + len(joint) for k, axis in enumerate(kept)}
    extents = (*(x.shape[axis] for axis in kept[:at]), *joint, *(x.shape[axis] for axis in kept[at:]))
    after = (1,) * (len(kept) - at)
    indices = [picks[axis].reshape((*picks[axis].shape, *after)) if after else picks[axis] for axis in sorted(picks)]
    return Selected(tuple(map(places.get, range(x.ndim))), extents, indices)


def _numpy_take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    """NumPy wraps an index by subtracting the extent again and again, which for a large one never ends."""
    if mode == "wrap" and np.size(a, axis):
        indices = np.fmod(np.asarray(indices).astype(np.int64), np.size(a, axis))
    return np.take(a, indices, axis, mode=mode)  # type: ignore[call-overload]


@implements(np.take, meaning=_numpy_take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Tensor:
    a, indices = a if isinstance(a, Tensor) else np.asarray(a), as_indices(indices)
    if axis is None:
        a, axis = a.ravel(), 0
    axis = axis_of(axis, a.ndim)
    if one_of(mode, "mode", ["raise", "wrap", "clip"]) != "raise" and a.shape[axis] and indices.dtype.kind in "iu":
        wide = (graph_of([a, indices])._own(indices) if is_named(a.shape[axis]) else indices).astype(np.int64)
        indices = as_indices(wide % a.shape[axis] if mode == "wrap" else wide.clip(0, a.shape[axis] - 1))
    return select(a, {axis: indices}, axis)


def along_axis(rank: int, axis: int) -> Sources:
    return tuple(None if k == axis else k for k in range(rank))


def _check_same_rank(x: Any, indices: Any) -> None:
    if indices.ndim != x.ndim:
        raise ShapeError(f"expected indices of rank {x.ndim}, as the data has, got shape {indices.shape}")


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    arr, indices = arr if isinstance(arr, Tensor) else np.asarray(arr), as_indices(indices)
    if axis is None:
        arr, axis = arr.ravel(), 0
    axis = axis_of(axis, arr.ndim)
    _check_same_rank(arr, indices)
    extents = broadcast_shape(indices.shape, (*arr.shape[:axis], 1, *arr.shape[axis + 1 :]))
    shape = (*extents[:axis], arr.shape[axis], *extents[axis + 1 :])
    arr = arr if arr.shape == shape else stretched(arr, shape, [arr, indices])
    return gather(arr, along_axis(arr.ndim, axis), extents, [indices])


@implements(np.delete)
def delete(arr: Tensor, obj: Any, axis: int | None = None) -> Any:
    if isinstance(obj, Tensor):
        raise TraceError("what is deleted decides the shape, so it must be constant")
    extent = arr.size if axis is None else arr.shape[axis_of(axis, arr.ndim)]
    if is_named(extent) and isinstance(obj, int | np.integer):
        index = int(obj)
        if not assume_at_most(index + 1 if index >= 0 else -index, extent):
            raise ShapeError(f"index {obj} is out of range for an axis of extent {extent}")
        a, axis = (arr.ravel(), 0) if axis is None else (arr, axis_of(axis, arr.ndim))
        at = from_front(index, extent)
        return np.concatenate([along(a, axis, None, at), along(a, axis, at + 1, None)], axis)
    try:
        return take(arr, np.delete(np.arange(extent), obj), axis)
    except (IndexError, ValueError) as error:
        raise ShapeError(str(error)) from None


@operation("x", "indices", "updates", meaning=meaning.scatter)
def scatter(x: Any, indices: Any, updates: Any, *, axis: int = 0, reduction: str = "none") -> Any:
    """A copy of `x` with `updates` put at `indices` along `axis`: the inverse of `np.take_along_axis`.

    With the reduction `none`, the last update of an element wins. `sum`, `prod`, `min`, `max` and `mean` combine
    its old value with all of them.
    """
    one_of(reduction, "reduction", ["none", *REDUCTIONS, "mean"])
    _check_same_rank(x, indices)
    if updates.dtype != x.dtype and not np.can_cast(updates.dtype, x.dtype, "same_kind"):
        raise ShapeError(f"expected {x.dtype} updates, got {updates.dtype}")
    shape = broadcast_shape(indices.shape, updates.shape)
    updates = updates.astype(x.dtype) if updates.shape == shape else np.broadcast_to(updates.astype(x.dtype), shape)
    return scatter_at(x, along_axis(x.ndim, axis_of(axis, x.ndim)), [as_indices(indices)], updates, reduction)


@operation("x", "lengths", meaning=meaning.reverse_sequence)
def reverse_sequence(x: Any, lengths: Any, *, time_axis: int = 0, batch_axis: int = 1) -> Any:
    """Reverse the first `lengths[b]` steps along `time_axis`, for each `b` along `batch_axis`."""
    time, batch = axis_of(time_axis, x.ndim), axis_of(batch_axis, x.ndim)
    lengths = as_indices(lengths)
    if time == batch or not assume_same_shape(lengths.shape, (x.shape[batch],)) or lengths.dtype.kind not in "iu":
        raise ShapeError(
            f"expected two different axes and {x.shape[batch]} integer lengths, "
            f"got axes {time_axis} and {batch_axis} and {lengths.dtype}{list(lengths.shape)}"
        )
    steps: Any
    if is_named(x.shape[time]):
        steps, lengths = arange(graph_of([x]), x.shape[time]), graph_of([x])._own(lengths)
    else:
        steps = np.arange(x.shape[time])
    steps, ends = lying_along(steps, time, x.ndim), lying_along(lengths.astype(np.int64), batch, x.ndim)
    if isinstance(ends, np.ndarray) and ((ends < 0) | (ends > x.shape[time])).any():
        raise ShapeError(f"expected lengths from 0 to {x.shape[time]}, got {lengths.tolist()}")
    # A negative length is sent out of range, as one that is too long already is.
    source = np.where(ends < 0, ends - x.shape[time], np.where(steps < ends, ends - 1 - steps, steps))
    return gather(x, along_axis(x.ndim, time), x.shape, [source])
