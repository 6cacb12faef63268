"""Views that no fixed place can describe, such as the row at an index that is data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from regionc.graph.cell import Cell, Link, Memory
from regionc.graph.claims import unrecorded
from regionc.graph.node import Result
from regionc.graph.orders import strides_of, unknown_memory
from regionc.ir.types import dense_layout
from regionc.regions.extent import Extent, any_named


class Derived(Cell):
    """What ops make of its parent. It is the base of the user's view, and passes every write on."""

    __slots__ = ("_parent", "_seen", "_tensor")

    def __init__(self, parent: Cell, result: Cell) -> None:
        super().__init__(parent._graph, result._result)
        self._parent, self._seen = parent, parent._result
        self._tensor: Callable[..., Any] = type(result)

    @property
    def _result(self) -> Result:
        if (whole := self._parent._result) != self._seen:
            with unrecorded():
                self._value = self._taken(self._tensor(self._graph, whole))._result
            self._seen = whole
        return self._value

    def _holds(self, value: Result) -> bool:
        return self._value == value and self._parent._holds(self._seen)

    def _write(self, value: Result) -> None:
        if value != self._result:
            with unrecorded():
                whole = self._restored(self._tensor(self._graph, self._seen), self._tensor(self._graph, value))
            self._parent._write(whole._result)
            self._value, self._seen = value, self._parent._result

    def _spoil(self) -> None:
        self._parent._spoil()

    def _taken(self, whole: Any) -> Any:
        raise NotImplementedError

    def _restored(self, whole: Any, part: Any) -> Any:
        """The parent's value, from which `part` would be taken."""
        raise NotImplementedError


class _Picked(Derived):
    __slots__ = ("_key",)

    def __init__(self, parent: Cell, result: Cell, key: tuple[Any, ...]) -> None:
        super().__init__(parent, result)
        self._key = key

    def _taken(self, whole: Any) -> Any:
        return whole[self._key]

    def _restored(self, whole: Any, part: Any) -> Any:
        whole[self._key] = part
        return whole


def _is_traced_integer(item: Any) -> bool:
    return isinstance(item, Cell) and item._memory.is_scalar and item._type.dtype.kind in "iu"


def _is_basic(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice | np.integer | Extent) or type(item) is int


def picked_of(parent: Any, key: Any, result: Any) -> Cell | None:
    """The Tensor for `parent[key]`, if NumPy gives a view because the indices that are data are all scalars."""
    items = key if isinstance(key, tuple) else (key,)
    others = [item for item in items if not _is_basic(item)]
    if not (others and all(map(_is_traced_integer, others)) and isinstance(parent, Cell) and parent._type.size):
        return None
    if not result._type.shape and not any(item is Ellipsis for item in items):
        return None
    link = Link(_Picked(parent, result, items), dense_layout(result._type.shape), result._result)
    view: Cell = type(result)(result._graph, result._result, _memory(parent, items, result), link)
    return view


def _memory(parent: Cell, items: tuple[Any, ...], result: Cell) -> Memory:
    if any_named((*parent._type.shape, *strides_of(parent), *result._type.shape, *items)):
        return unknown_memory(result._type.shape)._replace(is_writeable=parent._memory.is_writeable)
    layout = as_strided(np.empty(1, np.uint8), parent._type.shape, strides_of(parent))
    return parent._memory._replace(strides=layout[tuple(item if _is_basic(item) else 0 for item in items)].strides)
