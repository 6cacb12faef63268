"""The graph of one window. Where it lies shows only in its inputs, so windows that are alike share a plan."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from operator import mul
from typing import NamedTuple

import attrs
import numpy as np

from regionc.api import Plan, plan_of
from regionc.graph.graph import Graph
from regionc.graph.op import Input, Op
from regionc.graph.tensor import Tensor
from regionc.ir.batching import with_extents
from regionc.ir.formula import FormulaBuilder
from regionc.ir.nest import Nest, canonical_nest
from regionc.ir.terms import CheckedIndex, IndexTerm, Read
from regionc.ir.types import INT64, Array, Shape, TensorType
from regionc.ir.value import Value, Virtual
from regionc.lazy.boxes import Boxes, Slot
from regionc.lazy.by_axis import DataTerm, Index, Table
from regionc.lazy.footprints import Footprints, Piece
from regionc.lazy.tensors import Batched, InMemory, Nested
from regionc.passes.options import Options
from regionc.regions.box import Affine, Box

_PLANS = 256


@attrs.frozen
class Part(Op):
    """A box of a virtual tensor. The buffers of its nests are positions among its operands."""

    type: TensorType
    nests: tuple[Nest[int], ...]

    @property
    def is_foldable(self) -> bool:
        return False

    def shape(self, *operands: TensorType) -> TensorType:
        return self.type

    def geometry(self, *operands: Value) -> Value:
        def bound(read: Read[int]) -> Read[Value]:
            return Read(read.dtype, operands[read.buffer], read.slot, read.indices)

        return Virtual(self.type, tuple(canonical_nest(n.box, n.formula.with_reads(bound)) for n in self.nests))

    def reference(self, *operands: Array) -> Array:
        raise LookupError("a part means what the ops of its whole graph do")


class _Result(NamedTuple):
    node: int
    position: int = 0


class _Node(NamedTuple):
    name: str
    op: Op
    operands: tuple[_Result, ...] = ()


class Wanted(NamedTuple):
    """A box of a tensor that is given."""

    tensor: int
    ranges: tuple[range, ...]


class Window:
    """For footprints of one window. `inputs` has what its plan takes: boxes to read, and the entries of tables."""

    def __init__(self, footprints: Footprints, outputs: Sequence[int]) -> None:
        self.inputs: list[Wanted | Array] = []
        self._footprints = footprints
        self._nodes: list[_Node] = []
        self._results: dict[Slot, _Result] = {}
        self._ranges: dict[Slot, tuple[range, ...]] = {}
        for number, demand in footprints.demands.items():
            for position, slot in enumerate(demand.slots):
                ends = (each[0].tolist() for each in (slot.first, slot.last + 1, slot.step))
                self._ranges[slot] = tuple(map(range, *ends))
                self._results[slot] = self._box(number, position, slot)
        self._outputs = tuple(self._results[footprints.demands[number].slots[0]] for number in outputs)

    @property
    def plan(self) -> Plan:
        return _plan(tuple(self._nodes), self._outputs)

    def _box(self, number: int, position: int, slot: Slot) -> _Result:
        tensor, ranges = self._footprints.tensors[number], self._ranges[slot]
        type = tensor.type.with_shape(map(len, ranges))
        if isinstance(tensor, Nested):
            operands: dict[_Result, int] = {}
            nests = tuple(self._nest(piece, ranges, operands) for piece in self._footprints.pieces[slot])
            return self._add(_Node(tensor.name, Part(type, nests), tuple(operands)))
        if isinstance(tensor, Batched):
            return self._run_again(tensor, position, type.shape)
        if isinstance(tensor, InMemory) and type == tensor.type:
            return self._add(_Node("constant", tensor.constant))
        return self._input(Wanted(number, ranges), type)

    def _add(self, node: _Node) -> _Result:
        self._nodes.append(node)
        return _Result(len(self._nodes) - 1)

    def _input(self, given: Wanted | Array, type: TensorType) -> _Result:
        name = f"input {len(self.inputs)}"
        self.inputs.append(given)
        return self._add(_Node(name, Input(name, type)))

    def _run_again(self, tensor: Batched, position: int, shape: Shape) -> _Result:
        extents: dict[int, int] = {}
        for factor, n in zip(tensor.factors, shape, strict=True):
            if factor:
                extents[factor.label] = extents.get(factor.label, 1) * n
        operands = []
        for operand, labels in zip(tensor.given, tensor.batching.operands, strict=True):
            result = self._results[self._footprints.demands[operand.tensor].slots[position]]
            name, part, sources = self._nodes[result.node]
            assert isinstance(part, Part)
            type = operand.type.with_shape(with_extents(operand.type.shape, labels, extents))
            self._nodes[result.node] = _Node(name, Part(type, part.nests), sources)
            operands.append(result)
        results = zip(tensor.results, tensor.batching.results, strict=True)
        op = tensor.op.giving(tuple(y.with_shape(with_extents(y.shape, labels, extents)) for y, labels in results))
        return self._add(_Node(tensor.name, op, tuple(operands)))._replace(position=tensor.position)

    def _nest(self, piece: Piece, ranges: Sequence[range], operands: dict[_Result, int]) -> Nest[int]:
        """The piece, with addresses in the window's boxes. What it reads is added to `operands`."""
        nest, points, slots = piece
        local = _LocalNest(points, operands, self._table)
        local.write(nest.write, ranges)
        positions: list[int] = []
        for given in nest.formula.terms:
            term = given.moved(positions)
            if isinstance(term, Read):
                slot = self._footprints.demands[term.buffer].slots[slots[term.slot][0]]
                read = local.read(term, nest.reads[term.slot], self._results[slot], self._ranges[slot])
                positions.append(local.terms.add(read))
            else:
                positions.append(local.terms.add(term))
        return local.finish(positions[-1])

    def _table(self, entries: Array) -> _Result:
        return self._input(entries, TensorType.of(entries))


class _LocalNest:
    """A nest in the making, over the one box of `points`."""

    def __init__(self, points: Boxes, operands: dict[_Result, int], table: Callable[[Array], _Result]) -> None:
        self.terms: FormulaBuilder[_Result] = FormulaBuilder()
        self._points, self._operands, self._table = points, operands, table
        self._start: list[int] = points.first[0].tolist()
        self._addresses: list[Affine] = []

    def write(self, indices: Sequence[Affine], box: Sequence[range]) -> None:
        self._slot([Index(range(axis, axis + 1), affine) for axis, affine in enumerate(indices)], box)

    def read(self, read: Read[int], indices: Sequence[Index], buffer: _Result, box: Sequence[range]) -> Read[_Result]:
        data, shifted = list(read.indices), []
        for index in indices:
            affine = index.affine
            for each in index.terms:
                term = data[each.number]
                if each.table:
                    term, least = self._narrowed(each, each.table)
                    affine = affine.shifted(least * each.stride)
                data[each.number] = term._replace(stride=_in_box(each.stride, index.axes, box))
            shifted.append(index._replace(affine=affine))
        return Read(read.dtype, buffer, self._slot(shifted, box), tuple(data))

    def finish(self, result: int) -> Nest[int]:
        def numbered(read: Read[_Result]) -> Read[int]:
            position = self._operands.setdefault(read.buffer, len(self._operands))
            return Read(read.dtype, position, read.slot, read.indices)

        counts = tuple((self._points.last[0] - self._points.first[0] + 1).tolist())
        return Nest(Box(counts, tuple(self._addresses)), self.terms.finish(result).with_reads(numbered))

    def _narrowed(self, term: DataTerm, table: Table) -> tuple[IndexTerm, int]:
        """A term that takes the entries which these points reach, less the least of them; and that one."""
        first, last = (int(bound[0]) for bound in self._points.bounds(table.address))
        entries = table.values[first : last + 1]
        least, extent = int(entries.min()), int(np.ptp(entries)) + 1
        self._addresses.append(self._from_start(table.address).shifted(-first))
        entry = self.terms.add(Read(INT64, self._table(entries - least), len(self._addresses) - 1))
        return IndexTerm(self.terms.add(CheckedIndex(INT64, entry, extent, wraps=False)), 1, extent, term.stride), least

    def _slot(self, indices: Sequence[Index], box: Sequence[range]) -> int:
        """Add the address at which a box holds these indices."""
        address = Affine(0, (0,) * len(self._start))
        for axes, affine, _ in indices:
            corner = box[axes.start].start * prod(map(len, box[axes.start + 1 : axes.stop]))
            offset, strides = self._from_start(affine).shifted(-corner)
            address = address.plus(Affine(_in_box(offset, axes, box), tuple(_in_box(s, axes, box) for s in strides)), 1)
        self._addresses.append(address)
        return len(self._addresses) - 1

    def _from_start(self, affine: Affine) -> Affine:
        return affine.shifted(sum(map(mul, self._start, affine.strides)))


def _in_box(distance: int, axes: range, box: Sequence[range]) -> int:
    """A distance along some axes of a tensor, in elements of a box of it."""
    return distance // box[axes.start].step * prod(map(len, box[axes.stop :]))


@lru_cache(_PLANS)
def _plan(nodes: tuple[_Node, ...], outputs: tuple[_Result, ...]) -> Plan:
    graph = Graph()
    made: list[Sequence[Tensor]] = []
    for name, op, operands in nodes:
        given = [made[node][position] for node, position in operands]
        made.append([graph._declare(op)] if isinstance(op, Input) else graph._add(op, given, name))
    for number, (node, position) in enumerate(outputs):
        graph.output(f"output {number}", made[node][position])
    return plan_of(graph, Options(), varies=True)
