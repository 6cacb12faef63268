"""Reading an index as NumPy does: its slices, its index arrays and its masks."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from regionc.errors import ShapeError, TraceError
from regionc.graph.graph import known_value
from regionc.graph.tensor import Tensor
from regionc.ir.types import BOOL, Array, Shape
from regionc.ops.gather import as_indices
from regionc.regions.conditions import assume_equal
from regionc.regions.extent import Extent


@attrs.frozen(eq=False)
class _MaskAxis:
    """One axis of a constant mask: where it is true, and the extent that the axis must have."""

    indices: Array
    extent: int


class Picks(NamedTuple):
    """A key with index arrays: first `key`, which has only slices, and then `indices` along some of its axes."""

    key: tuple[Any, ...]
    indices: dict[int, Any]
    at: int
    """Where the indices' common shape goes: to their place if they are adjacent, and else first."""


def items_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def is_range(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


def is_mask(item: Any) -> bool:
    return isinstance(item, Tensor | np.ndarray) and item.dtype == BOOL


def expanded(key: Any) -> list[Any]:
    """One item for each axis that the key takes."""
    return [part for item in items_of(key) for part in _expanded(item)]


def _expanded(item: Any) -> list[Any]:
    if is_range(item) or type(item) in (int, Extent):
        return [item]
    if isinstance(item, list) and any(isinstance(index, Tensor) for index in item):
        item = np.stack(item)
    known = known_value(item)
    if (item if known is None else known).dtype != BOOL:
        return [item if known is None else as_indices(known)]
    if known is None or known.ndim == 0:
        raise TraceError(
            "a mask that is data must have an axis, and can stand only beside slices and integers; use np.where"
        )
    return list(map(_MaskAxis, known.nonzero(), known.shape))


def has_arrays(items: list[Any]) -> bool:
    return any(isinstance(item, _MaskAxis | Tensor) or getattr(item, "ndim", 0) for item in items)


def are_adjacent(items: list[Any]) -> bool:
    """Whether no slice, None or ellipsis stands between two of the other items."""
    places = [k for k, item in enumerate(items) if not is_range(item)]
    return places[-1] - places[0] == len(places) - 1


def picks_of(items: list[Any], shape: Shape) -> Picks:
    whole, extents = one_item_per_axis(items, len(shape)), iter(shape)
    indices = {}
    for axis, item in enumerate(whole):
        extent = 1 if item is None else next(extents)
        if isinstance(item, _MaskAxis) and not assume_equal(item.extent, extent):
            raise ShapeError(f"a boolean index of extent {item.extent} does not fit an axis of extent {extent}")
        if not is_range(item):
            indices[axis] = item.indices if isinstance(item, _MaskAxis) else as_indices(item)
    key = tuple(item if is_range(item) else slice(None) for item in whole)
    return Picks(key, indices, min(indices) if are_adjacent(items) else 0)


def one_item_per_axis(items: list[Any], rank: int) -> list[Any]:
    """The items with whole slices for their ellipsis, or at their end. A None takes no axis."""
    ellipses = [k for k, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None for item in items) - len(ellipses)
    if len(ellipses) > 1 or used > rank:
        raise ShapeError(f"expected at most {rank} indices and one ellipsis, got {used} and {len(ellipses)}")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[slice(None)] * (rank - used), *items[at + 1 :]]
