"""Making a call's results alias its operands just where NumPy's would."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np

from regionc.graph.arguments import instances_in
from regionc.graph.cell import FRESH, Cell, Link, Memory
from regionc.graph.node import Node, Result
from regionc.graph.orders import new_memory, strides_of, unknown_memory
from regionc.graph.places import NeedsCopyError, Placed, dense
from regionc.graph.sharing import Sharing
from regionc.ir.types import Array
from regionc.regions.box import Affine, dense_strides
from regionc.regions.conditions import Assumptions

C = TypeVar("C", bound=Cell)
_VIEWS = Sharing.VIEW, Sharing.READ_ONLY_VIEW, Sharing.FLAT_VIEW


def aliased(returned: Any, sharing: Sharing, arguments: Sequence[Any]) -> Any:
    """What a call returned, with each Tensor made anew: as a view of an operand, or with elements of its own."""
    operands = list(instances_in(arguments, Cell | np.ndarray))
    if isinstance(returned, Cell):
        return _aliased(returned, sharing, operands)
    if not isinstance(returned, tuple | list) or not any(isinstance(result, Cell) for result in returned):
        return returned
    is_pairwise = sharing in _VIEWS and len(returned) == len(arguments) == len(operands)
    results = [
        _aliased(result, sharing, operands[k:] if is_pairwise else operands) if isinstance(result, Cell) else result
        for k, result in enumerate(returned)
    ]
    return returned._make(results) if hasattr(returned, "_make") else type(returned)(results)


def _aliased(result: C, sharing: Sharing, operands: Sequence[Cell | Array]) -> Cell:
    first, value = operands[0] if operands else None, result._result
    if sharing is Sharing.ITSELF and isinstance(first, Cell) and first._type == value.type:
        return first
    if sharing not in _VIEWS:
        return type(result)(result._graph, value, new_memory(value.type.shape, sharing, operands))
    if not isinstance(first, Cell) or first._memory.is_scalar:
        return type(result)(result._graph, value, Memory(is_scalar=not value.type.shape))
    return view_of(first, value, sharing)


def view_of(operand: C, value: Result, sharing: Sharing = Sharing.VIEW) -> C:
    """The Tensor for `value`, which ops that only change strides have made of the operand's present value."""
    graph, nodes = operand._graph, _nodes_between(operand._result, value)
    if nodes is None:
        return type(operand)(graph, value, new_memory(value.type.shape, Sharing.UNKNOWN, ()))
    strides, is_copy = _strides_after(operand, nodes)
    if sharing is Sharing.FLAT_VIEW and strides != (1,) and value.type.size not in (0, 1):
        strides, is_copy = (1,), True
    before = operand._memory
    if is_copy and before.is_sure and not _is_named(nodes):  # where an axis is 1 long, NumPy may need no copy
        return type(operand)(graph, value, FRESH if strides == dense_strides(value.type.shape) else Memory(strides))
    is_writeable = before.is_writeable and sharing is not Sharing.READ_ONLY_VIEW
    link = _link_after(operand, nodes, is_sure=not is_copy)
    if is_copy:
        return type(operand)(graph, value, unknown_memory(value.type.shape)._replace(is_writeable=is_writeable), link)
    return type(operand)(graph, value, Memory(strides, before.is_sure, is_writeable), link)


def _nodes_between(start: Result, end: Result) -> list[Node] | None:
    nodes = []
    while end != start:
        if not end.node.op.is_view:
            return None
        nodes.append(end.node)
        (end,) = end.node.operands
    return nodes[::-1]


def _is_named(nodes: list[Node]) -> bool:
    return any(node.types[0].is_named or node.operands[0].type.is_named for node in nodes)


def _moved(node: Node, placed: Placed) -> Placed:
    with Assumptions():  # the node has them already
        return cast(Placed, node.op.geometry(placed))


def _strides_after(operand: Cell, nodes: list[Node]) -> tuple[tuple[int, ...], bool]:
    """NumPy's strides, and whether it had to copy on the way."""
    placed, is_copy = Placed(operand._type, Affine(0, strides_of(operand))), False
    for node in nodes:
        try:
            placed = _moved(node, placed)
        except NeedsCopyError:
            placed, is_copy = dense(node.types[0]), True
    return placed.strides, is_copy


def _link_after(operand: Cell, nodes: list[Node], *, is_sure: bool) -> Link:
    """To the owner of the elements, where one place in its flat order can say it. Otherwise to a view between."""
    base, placed = operand, dense(operand._type)
    if is_sure and operand._link and operand._link.is_sure:
        base, placed = operand._link.base, Placed(operand._type, operand._link.place)
    for node in nodes:
        try:
            placed = _moved(node, placed)
        except NeedsCopyError:
            base = Cell(operand._graph, node.operands[0], link=Link(base, placed.place, base._result))
            placed = dense(node.types[0])
    return Link(base, placed.place, base._result, is_sure)
