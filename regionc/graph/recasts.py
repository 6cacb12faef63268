"""Views that have another dtype than their base: `real`, `imag` and `view`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from regionc.graph.cell import Cell, Link, Memory
from regionc.graph.derived import Derived
from regionc.graph.orders import strides_of, unknown_memory
from regionc.ir.types import TensorType, dense_layout


class _Recast(Derived):
    __slots__ = ("_function", "_with")

    def __init__(self, parent: Cell, result: Cell, function: Callable[..., Any], others: Sequence[Any]) -> None:
        super().__init__(parent, result)
        self._function, self._with = function, others

    def _taken(self, whole: Any) -> Any:
        return whole._call(self._function, *self._with)

    def _restored(self, whole: Any, part: Any) -> Any:
        if self._function in (np.real, np.imag):
            pair = [part, whole.imag] if self._function is np.real else [whole.real, part]
            return np.stack(pair, -1).view(whole.dtype)[..., 0]
        return (part if np.dtype(*self._with).isnative else part.byteswap()).view(whole.dtype)


def recast_of(parent: Cell, result: Cell, function: Callable[..., Any], others: Sequence[Any]) -> Cell:
    """The Tensor for `result`, which is `function(parent, *others)`."""
    value, is_part = result._result, function in (np.real, np.imag)
    if not is_part:
        parent._graph._byte_orders.note_view(parent._type.dtype)
        parent._graph._byte_orders.note(*others)
    if parent._memory.is_scalar:
        return type(result)(result._graph, value, Memory(is_scalar=True))
    memory = _memory(parent, value.type, is_part=is_part)
    link = Link(_Recast(parent, result, function, others), dense_layout(value.type.shape), value)
    return type(result)(result._graph, value, memory._replace(is_writeable=parent._memory.is_writeable), link)


def _memory(parent: Cell, type: TensorType, *, is_part: bool) -> Memory:
    old, new = parent._type.dtype.itemsize, type.dtype.itemsize
    steps = [stride * old for stride in strides_of(parent)]
    if old != new and not is_part:
        steps[-1] = new
    if not parent._memory.is_sure or any(step % new for step in steps):
        return unknown_memory(type.shape)
    return Memory(tuple(step // new for step in steps))
