"""A key with one mask. How many elements it selects may depend on data, so all of them are kept, beside the mask."""

from typing import Any, NamedTuple

import numpy as np

from regionc.errors import ShapeError, TraceError
from regionc.graph.graph import known_value
from regionc.graph.shapes import assume_same_shape
from regionc.graph.tensor import Tensor
from regionc.ops.keys import are_adjacent, is_mask, is_range, items_of, one_item_per_axis
from regionc.ops.reshape import with_rank
from regionc.regions.extent import Extent


class Masked(NamedTuple):
    """First `key`, which has slices and integers, and then `mask` over the axes from `axis` on."""

    key: tuple[Any, ...]
    mask: Any
    axis: int
    at: int
    """The axis of NumPy's result along which the selected elements lie."""

    def spread(self, part: Any) -> Any:
        """What the mask would select of `part` if it were true everywhere."""
        before, after = self._around(part)
        return np.moveaxis(part.reshape(*before, self.mask.size, *after), self.axis, self.at)

    def assigned(self, part: Any, value: Any, *, is_spread: bool = False) -> Any:
        """`part`, with the value where the mask is true. Unless it is spread, one value stands for all of them."""
        before, after = self._around(part)
        rank = len(before) + 1 + len(after)
        if set(value.shape[:-rank]) - {1}:
            raise ShapeError(f"a value of shape {value.shape} does not fit a selection of rank {rank}")
        value = np.moveaxis(with_rank(value.reshape(value.shape[-rank:]), rank), self.at, self.axis)
        if not is_spread and value.shape[self.axis] != 1:
            raise TraceError(
                "how many values a mask takes depends on data; "
                "write a[mask] = b[mask] with an array b that has a value for every element"
            )
        along = self.mask.shape if is_spread else (1,) * self.mask.ndim
        value = value.reshape(*value.shape[: self.axis], *along, *value.shape[self.axis + 1 :])
        mask = self.mask.reshape(*self.mask.shape, *[1] * len(after))
        return np.where(mask, np.broadcast_to(value, part.shape), part)

    def _around(self, part: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
        end = self.axis + self.mask.ndim
        if not assume_same_shape(part.shape[self.axis : end], self.mask.shape):
            raise ShapeError(f"a mask of shape {self.mask.shape} does not fit axes of {part.shape[self.axis : end]}")
        return part.shape[: self.axis], part.shape[end:]


def masked_by(key: Any, rank: int, *, or_constant: bool = False) -> Masked | None:
    """None unless the key has one mask that is data, and otherwise only slices and integers."""
    items = list(items_of(key))
    arrays = [
        item for item in items if not (is_range(item) or type(item) in (int, Extent) or isinstance(item, np.integer))
    ]
    if len(arrays) != 1 or not is_mask(mask := arrays[0]) or not mask.ndim:
        return None
    if not or_constant and known_value(mask) is not None:
        return None
    whole = one_item_per_axis([part for item in items for part in [item] * (mask.ndim if item is mask else 1)], rank)
    axis = next(k for k, item in enumerate(filter(_leaves_an_axis, whole)) if item is mask)
    key = tuple(slice(None) if item is mask else item for item in whole)
    return Masked(key, mask, axis, axis if are_adjacent(items) else 0)


def _leaves_an_axis(item: Any) -> bool:
    return is_range(item) or isinstance(item, Tensor | np.ndarray)
