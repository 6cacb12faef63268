"""Fusing a graph at full size, except across the ops that are run again on each box of their operands."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import attrs

from regionc.errors import TraceError
from regionc.externs.extremes import ArgExtreme
from regionc.graph.graph import Graph
from regionc.graph.node import Node
from regionc.graph.op import Op, each
from regionc.ir.extern import Extern
from regionc.ir.loops import Loops
from regionc.ir.types import INT64, Array, TensorType
from regionc.ir.value import Argument, Invocation, Literal, Ramp, Value, Virtual, literal
from regionc.lazy.by_axis import factors_of
from regionc.ops.extern import RunAlgorithm
from regionc.ops.reduce import Reduce
from regionc.passes.definition import Definition
from regionc.passes.fuse import fuse
from regionc.passes.lower import lower
from regionc.passes.lowered import Lowered
from regionc.passes.options import Options
from regionc.passes.partition import partition
from regionc.passes.simplify import simplify
from regionc.regions.box import dense_strides

_LONG_SEARCH = 64
"""An axis this long may run across chunks, so its extreme is found by reductions, which can be trees."""


class Barrier(NamedTuple):
    """It takes the place of an extern, before and after which fusion stops."""

    op: Op
    operands: tuple[TensorType, ...]


def fused(graph: Graph, in_memory: Mapping[str, Array]) -> Lowered:
    """The inputs that are `in_memory` become constants."""
    options = Options()
    listing = simplify(partition(graph, options), options)
    nodes: dict[Node, Node] = {}
    for node in listing.nodes:
        if not all(type.is_static for type in node.types):
            raise TraceError(f"the shape of {node.name} depends on data, but a lazy array's must be known")
        operands = tuple(operand._replace(node=nodes[operand.node]) for operand in node.operands)
        nodes[node] = Node(node.name, _WithBarriers(node.op, in_memory), operands, node.types)
    outputs = {name: result._replace(node=nodes[result.node]) for name, result in listing.outputs.items()}
    return fuse(lower(listing._replace(nodes=list(nodes.values()), outputs=outputs, changes=None), options), options)


@attrs.frozen(eq=False)
class _WithBarriers(Op):
    op: Op
    in_memory: Mapping[str, Array]

    def shape(self, *operands: TensorType) -> Any:
        return self.op.shape(*operands)

    def geometry(self, *operands: Value) -> Any:
        if not operands:
            return tuple(map(self._given, each(self.op.geometry())))
        types = [x.type for x in operands]
        is_empty = not all(type.size for type in (*types, *each(self.op.shape(*types))))
        if is_empty or self.op.batching(types) is None:
            made = each(self.op.geometry(*operands))
            if _are_only_nests(made, operands):
                return made
        match self.op:
            case RunAlgorithm(ArgExtreme((is_max, 0))) if operands[0].shape[1] >= _LONG_SEARCH and not is_empty:
                return _first_extreme(operands[0], "max" if is_max else "min")
        return _behind_barrier(self.op, *operands)

    def reference(self, *operands: Array) -> Any:
        return self.op.reference(*operands)

    def _given(self, value: Value) -> Value:
        if isinstance(value, Argument) and value.name in self.in_memory:
            return literal(self.in_memory[value.name])
        return value


def _are_only_nests(values: Sequence[Value], operands: Sequence[Value]) -> bool:
    seen, pending = set(operands), list(values)
    while pending:
        if (value := pending.pop()) not in seen:
            if not isinstance(value, Virtual | Literal):
                return False
            seen.add(value)
            pending += value.sources
    return True


def _behind_barrier(op: Op, *operands: Value) -> tuple[Value, ...]:
    types = tuple(x.type for x in operands)
    given = {str(k): _unreshaped(x) for k, x in enumerate(operands)}
    results = {str(k): type for k, type in enumerate(each(op.shape(*types)))}
    return Invocation(cast(Extern, Barrier(op, types)), given, results).returned()


def _unreshaped(value: Value) -> Value:
    """An op may flatten its operand, but windows are boxes of the axes that it had."""
    while isinstance(value, Virtual) and (source := Definition(value, value.nests).alias):
        value = source
    return value


def _first_extreme(x: Value, name: str) -> Value:
    """Along the middle of three axes: the least position of the extreme, or of a NaN."""
    (extreme,) = _behind_barrier(Reduce(name, (1,), x.type.dtype), x)
    outer, along, inner = factors_of(x.shape, _unreshaped(x).shape)
    loops, kept = Loops((*outer, *along, *inner)), dense_strides((*outer, *inner))
    element = loops.read(x, dense_strides(loops.shape))
    best = loops.read(extreme, (*kept[: len(outer)], *(0 for _ in along), *kept[len(outer) :]))
    position = loops.constant(0, INT64)
    for axis, n in enumerate(along, len(outer)):
        position = position * n + loops.along(Ramp(TensorType((n,), INT64), 0), [axis])
    is_extreme = element.apply("equal", best) | element.apply("not_equal", element)
    positions = loops.result(position.where(is_extreme, x.shape[1])).reshape(x.shape)
    return _behind_barrier(Reduce("min", (1,), INT64), positions)[0]
