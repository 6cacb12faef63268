"""The order in which NumPy would lay out the axes of a new array."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from regionc.graph.cell import FRESH, Cell, Memory
from regionc.graph.shapes import require_numbers
from regionc.graph.sharing import Sharing
from regionc.ir.types import Array, Shape
from regionc.regions.box import dense_strides
from regionc.regions.extent import always, any_named, knowing, typical

_MAX_MINIATURE_RANK = 16
_COPIES = Sharing.SAME_ORDER, Sharing.ITSELF, Sharing.C_ORDER, Sharing.F_ORDER


class _Operand(NamedTuple):
    shape: Shape
    strides: tuple[int, ...]
    is_sure: bool

    @property
    def order(self) -> list[int]:
        """Its axes, outermost first."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    @property
    def is_named(self) -> bool:
        return any_named(self.shape) or any_named(self.strides)

    @property
    def has_c_order(self) -> bool:
        if self.is_named:
            steps = [-s if typical(s) < 0 else s for n, s in zip(self.shape, self.strides, strict=True) if n != 1]
            with knowing(n - 1 for n in self.shape):
                return self.is_sure and all(always(outer - inner) for outer, inner in pairwise(steps))
        long = [axis for axis in self.order if self.shape[axis] > 1]
        return self.is_sure and long == sorted(long)


def strides_of(cell: Cell) -> tuple[int, ...]:
    return cell._memory.strides or dense_strides(cell._type.shape)


def is_contiguous(cell: Cell, order: str) -> bool:
    """In the order "C" or "F", or for "A" in either."""
    shape, axes = cell._type.shape, range(cell._type.rank)
    if not cell._memory.is_sure or 0 in shape:
        return 0 in shape
    orders = {"C": [axes], "F": [axes[::-1]], "A": [axes, axes[::-1]]}[order.upper()]
    strides = strides_of(cell)
    if any(all(shape[k] == 1 or strides[k] == _in_order(shape, each)[k] for k in axes) for each in orders):
        return True
    require_numbers(shape + strides, "the array is contiguous at some sizes")
    return False


def new_memory(shape: Shape, sharing: Sharing, arrays: Sequence[Cell | Array]) -> Memory:
    """Of a result of that shape, which is no view. `arrays` are the call's operands."""
    if not shape:
        return Memory(is_scalar=not (sharing in _COPIES and arrays and _is_array_of_rank_0(arrays[0])))
    if sharing is Sharing.C_ORDER or sum(extent not in (0, 1) for extent in shape) < 2:
        return FRESH
    if sharing is Sharing.F_ORDER:
        return Memory(_in_order(shape, range(len(shape))[::-1]))
    if sharing is Sharing.UNKNOWN:
        return unknown_memory(shape)
    is_like_first = sharing in (Sharing.SAME_ORDER, Sharing.ITSELF)
    operands = [_operand(a) for a in (arrays[:1] if is_like_first else arrays) if not _is_fresh(a)]
    if all(operand.has_c_order for operand in operands):
        return FRESH
    if any_named(shape) or any(operand.is_named or not operand.is_sure for operand in operands):
        return unknown_memory(shape)
    if is_like_first:
        return Memory(_in_order(shape, operands[0].order))
    if sharing is Sharing.ITERATION_ORDER and len(shape) <= _MAX_MINIATURE_RANK:
        miniatures = [_miniature(_operand(array)) for array in arrays]
        made = np.nditer([*miniatures, None], ["zerosize_ok"]).operands[-1]
        return Memory(_in_order(shape, _operand(made).order))
    return unknown_memory(shape)


def _is_array_of_rank_0(array: Cell | Array) -> bool:
    return isinstance(array, Cell) and not (array._type.shape or array._memory.is_scalar)


def _is_fresh(array: Cell | Array) -> bool:
    return isinstance(array, Cell) and array._memory.strides is None


def _operand(array: Cell | Array) -> _Operand:
    if isinstance(array, Cell):
        return _Operand(array._type.shape, strides_of(array), array._memory.is_sure)
    return _Operand(array.shape, array.strides, is_sure=True)


def _in_order(shape: Shape, order: Sequence[int]) -> tuple[int, ...]:
    strides = dict(zip(order, dense_strides([shape[axis] for axis in order]), strict=True))
    return tuple(strides[axis] for axis in range(len(shape)))


def unknown_memory(shape: Shape) -> Memory:
    """Strides with gaps, so that only the reshapes that every order allows are sure to be views."""
    return Memory(dense_strides([*(2 * extent + 1 for extent in shape), 2])[:-1], is_sure=False)


def _miniature(operand: _Operand) -> Array:
    """An array of at most two elements along each axis, which NumPy walks in the same order."""
    shape = tuple(min(extent, 2) for extent in operand.shape)
    strides = [own if given else 0 for own, given in zip(_in_order(shape, operand.order), operand.strides, strict=True)]
    return np.ndarray(shape, np.uint8, bytearray(2 ** len(shape)), strides=strides)
