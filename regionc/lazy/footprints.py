"""The backward pass: the boxes of each tensor that some windows of the results need."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from regionc.ir.types import INT64, Array
from regionc.lazy.boxes import Boxes, Demand, Slot, clipped
from regionc.lazy.by_axis import AxisNest, DataTerm, Index
from regionc.lazy.cuts import Cuts
from regionc.lazy.tensors import Batched, Chunked, InMemory, Nested, Tensors, Whole


class Piece(NamedTuple):
    """The points of a nest that write into a slot, and for each of its reads, the slots that hold what that needs."""

    nest: AxisNest
    points: Boxes
    slots: list[Array]


def windows_at(cuts: Sequence[Cuts], blocks: Array) -> Boxes:
    """`blocks` has a row for each window: its place in the grid."""
    windows = Boxes(np.arange(len(blocks)), np.empty_like(blocks), np.empty_like(blocks))
    for axis, each in enumerate(cuts):
        windows.first[:, axis] = each.start(blocks[:, axis])
        windows.last[:, axis] = each.start(blocks[:, axis] + 1) - 1
    return windows


class Footprints:
    """`tensors` are in topological order. Each output has no reader among them, and gets the windows as its slot 0."""

    def __init__(self, tensors: Tensors, outputs: Iterable[int], windows: Boxes) -> None:
        self.tensors, self.count = tensors, len(windows.windows)
        self.demands = {number: Demand(self.count, _units(tensor)) for number, tensor in tensors.items()}
        self.pieces: dict[Slot, list[Piece]] = defaultdict(list)
        for number in outputs:
            self.demands[number].add_exactly(windows)
        for number, tensor in reversed(list(tensors.items())):
            for slot in self.demands[number].slots:
                if isinstance(tensor, Nested):
                    self._of_nests(tensor, slot)
                elif isinstance(tensor, Batched):
                    self._of_operands(tensor, slot)

    def volumes(self, number: int) -> Array:
        """The elements of a tensor that each window has."""
        return sum((slot.volumes for slot in self.demands[number].slots), np.zeros(self.count, INT64))

    def nbytes(self, number: int) -> Array:
        return self.volumes(number) * self.tensors[number].type.dtype.itemsize

    def chunk_bytes(self, number: int) -> Array:
        """The bytes of all the chunks that each window touches."""
        tensor, total = self.tensors[number], np.zeros(self.count, INT64)
        assert isinstance(tensor, Chunked)
        for slot in self.demands[number].slots:
            touched, counts = slot.is_used * tensor.type.dtype.itemsize, slot.counts
            for axis, cuts in enumerate(tensor.chunks):
                span = cuts.start(cuts.block_of(slot.last[:, axis]) + 1) - cuts.start(
                    cuts.block_of(slot.first[:, axis])
                )
                touched *= np.minimum(span, counts[:, axis] * cuts.size)  # a long step skips chunks
            total += touched
        return total

    def _of_nests(self, tensor: Nested, slot: Slot) -> None:
        wanted = slot.boxes
        for nest in tensor.nests:
            written = np.array([index.bounds(nest.counts) for index in nest.write], INT64).reshape(-1, 2)
            meets = ((wanted.first <= written[:, 1]) & (written[:, 0] <= wanted.last)).all(1)
            parts = [Boxes.whole(wanted.windows[meets], nest.counts)] if meets.any() else []
            for axis, index in enumerate(nest.write):
                parts = [
                    each for part in parts for each in clipped(part, index, slot.first[:, axis], slot.last[:, axis])
                ]
            for points in parts:
                reads = zip(nest.formula.reads, nest.reads, strict=True)
                slots = [self._read(read.buffer, indices, points) for read, indices in reads]
                self.pieces[slot].append(Piece(nest, points, slots))

    def _read(self, number: int, indices: Sequence[Index], points: Boxes) -> Array:
        tensor, demand = self.tensors[number], self.demands[number]
        if demand.slots and tensor.type.size == 1 and isinstance(tensor, InMemory):
            demand.slots[0].is_used[points.windows] = True
            return np.zeros(len(points.windows), INT64)
        shape = tensor.type.shape
        boxes = Boxes.whole(points.windows, shape)
        steps = np.ones_like(boxes.first)
        for index in indices:
            axis = index.axes.start
            if isinstance(tensor, Batched) and tensor.factors[axis] is None:
                continue
            low, high = points.bounds(index.affine)
            for term in index.terms:
                least, most = (each * term.stride for each in _term_range(term, points))
                low, high = low + np.minimum(least, most), high + np.maximum(least, most)
            row = prod(shape[axis + 1 : index.axes.stop])
            boxes.first[:, axis], boxes.last[:, axis] = low // row, high // row
            if isinstance(tensor, Chunked) and len(index.axes) == 1:
                steps[:, axis] = (low < high) * gcd(*index.affine.strides, *(term.stride for term in index.terms))
        return demand.add(boxes, steps)

    def _of_operands(self, tensor: Batched, slot: Slot) -> None:
        wanted = slot.boxes
        for operand in tensor.given:
            boxes = Boxes.whole(wanted.windows, self.tensors[operand.tensor].type.shape)
            for axis, factor in enumerate(operand.factors):
                if factor and factor in tensor.factors:
                    own = tensor.factors.index(factor)
                    boxes.first[:, axis], boxes.last[:, axis] = wanted.first[:, own], wanted.last[:, own]
            self.demands[operand.tensor].add_exactly(boxes)


def _units(tensor: Whole) -> tuple[int, ...]:
    return tuple(cuts.size for cuts in tensor.chunks) if isinstance(tensor, Chunked) else (1,) * tensor.type.rank


def _term_range(term: DataTerm, points: Boxes) -> tuple[Array, Array]:
    """The least and the greatest value that an index term may have at the points of each box."""
    if term.table is None:
        zeros = np.zeros(len(points.windows), INT64)
        return zeros, zeros + term.extent - 1
    spans, which = np.unique(np.stack(points.bounds(term.table.address), 1), axis=0, return_inverse=True)
    entries = [term.table.values[first : last + 1] for first, last in spans]
    least, most = np.array([(each.min(), each.max()) for each in entries])[which.reshape(-1)].T
    return least, most
