"""Emitting a nest's reads for the vectors of one tile: loads, gathers, and the checks of their indices."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.gathers import WORD, LaneAddresses, Neighbourhood, gathered, has_wide_piece
from regionc.codegen.form.kernel import INDEX, Address, Var
from regionc.codegen.form.lanes import load_vectors, route
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import Points, TileValue, Values, dot, stored_as
from regionc.codegen.form.settings import fixed_part, is_open
from regionc.codegen.routines import Operand
from regionc.ir.nest import Nest
from regionc.ir.target import Target
from regionc.ir.terms import CheckedIndex, IndexTerm, Read

_Loads: TypeAlias = dict[Var, list[tuple[int, list[int]]]]
_Gathers: TypeAlias = dict[Var, list[tuple[int, int]]]
"""By an address, or a vector of them: the numbers of the tile's vectors that are read there, with their offsets."""

_PREFETCH_EVERY = 2
"""Lanes."""
_WINDOW_BYTES = 64 << 10


class Reader:
    def __init__(self, b: Builder, nest: Nest[Operand], target: Target, flag: int) -> None:
        self._b, self._nest, self._target, self._flag = b, nest, target, flag
        self.lanes = LaneAddresses(b)
        # Narrow addresses double the lanes of a gather.
        reaches = [read.buffer.nbytes for read in nest.formula.reads if read.indices]
        reaches += [term.extent for term in nest.formula.terms if isinstance(term, CheckedIndex)]
        reaches = [reach for reach in reaches if not is_open(reach)]
        self._address_dtype = np.dtype(np.int32) if max(reaches, default=0) < 2**30 else INDEX

    def checked(self, term: CheckedIndex, value: Number) -> Number:
        """An index out of range raises the flag and becomes 0, so no stray address is ever formed."""
        extent, source = term.extent, self._nest.formula.terms[term.arg]
        highest = source.buffer.highest if isinstance(source, Read) else None
        if term.is_proved or (highest is not None and highest < extent):
            return value.to(INDEX)
        size = max(value.dtype.itemsize, self._address_dtype.itemsize)
        wide = value.to(f"{value.dtype.kind}{size}")
        if wide.dtype.kind == "i" and term.wraps:
            wide = (wide + extent).where(wide < 0, wide)
        wrapped = wide.bits(f"u{size}")
        inside = wrapped < extent
        inside.require(self._flag)
        return wrapped.where(inside, 0).to(INDEX)

    def known_gathers(self, known: Values, points: Points) -> Iterator[tuple[Read[Operand], _Gathers]]:
        """Those of each read whose indices are `known`."""
        for term in self._nest.formula.reads:
            if term.indices and all(arg in known for arg in term.args):
                indices = list(zip(*(known[arg] for arg in term.args), strict=True))
                yield term, self._addresses(term, indices, points)[1]

    def prefetch(self, known: Values, points: Points) -> None:
        """Ask for the lines of gathers whose indices are `known`. Neighbouring lanes tend to share them.

        So do the reads of one row, which have the same index with the longest stride.
        """
        asked: dict[tuple[int, int], list[int]] = defaultdict(list)
        for term, gathers in self.known_gathers(known, points):
            if term.buffer.nbytes < self._target.prefetch_from:
                continue
            row = term.buffer.pointer, max(term.indices, key=lambda index: abs(index.stride)).source
            line = self._target.caches.line // term.dtype.itemsize
            for addresses, members in gathers.items():
                for _, offset in members:
                    if all(abs(offset - other) >= line for other in asked[row]):
                        asked[row].append(offset)
                        self._prefetch_lanes(term, addresses, offset)
        self.lanes.forget()

    def _prefetch_lanes(self, term: Read[Operand], addresses: Var, offset: int) -> None:
        for lane in range(0, addresses.lanes, _PREFETCH_EVERY):
            place = self.lanes.address(term.buffer.pointer, addresses, lane)
            self._b.prefetch(place._replace(offset=offset), stored_as(term.dtype))

    def prefetch_along(self, root: int, corner: list[Var], axis: int, length: int) -> None:
        """While a term's large operands are read along an axis, ask for their next window, `length` points at a time.

        Each line comes from its own part of the window, as memory serves several streams faster than one.
        """
        b, formula, target = self._b, self._nest.formula, self._target
        for term in (formula.terms[position] for position in formula.needed_by([root])):
            if not isinstance(term, Read) or term.indices or term.buffer.nbytes < 2 * target.prefetch_from:
                continue
            offset, strides = self._nest.address(term)
            window, streams = _WINDOW_BYTES // term.dtype.itemsize, length * term.dtype.itemsize // target.caches.line
            if strides[axis] == 1 and streams:
                at = Number(b, b.dot(corner, strides, offset))
                within = at.op("modulo", window)
                ahead = (at - within + within.op("quotient", streams)).var
                for stream in range(streams):
                    place = Address(term.buffer.pointer, ahead, window + stream * window // streams)
                    b.prefetch(place, stored_as(term.dtype))

    def _addresses(
        self, term: Read[Operand], indices: list[tuple[Number, ...]], points: Points
    ) -> tuple[_Loads, _Gathers]:
        b = self._b
        offset, strides = self._nest.address(term)
        corner, offset = b.dot(points.corner, strides, offset - fixed_part(offset)), fixed_part(offset)
        step = strides[points.axis]
        bounds = [self._nest.formula.checked_index(index).extent for index in term.indices]
        loads: _Loads = defaultdict(list)
        gathers: _Gathers = defaultdict(list)
        for k, start in enumerate(points.starts):
            base, first, varying = Number(b, corner), offset + dot(start, strides), []
            for index, bound, index_term in zip(indices[k], bounds, term.indices, strict=True):
                moved = self._index_term(index_term, index, bound)
                if moved.var.lanes == 1:
                    base += moved.to(self._b.index_dtype)
                else:
                    varying.append(moved)
            if varying:
                steps = self._steps(points.lanes, step)
                gathers[(sum(varying, steps) + base.to(self._address_dtype)).var].append((k, first))
            else:
                loads[base.var].append((k, [first + lane * step for lane in range(points.lanes if step else 1)]))
        return loads, gathers

    def _steps(self, lanes: int, step: int) -> Number:
        b, numbers = self._b, np.arange(lanes, dtype=self._address_dtype)
        return Number(b, b.constant(numbers)) * step if is_open(step) else Number(b, b.constant(numbers * step))

    def read(self, term: Read[Operand], indices: list[tuple[Number, ...]], points: Points) -> TileValue:
        b, dtype = self._b, stored_as(term.dtype)
        loads, gathers = self._addresses(term, indices, points)
        results: dict[int, Var] = {}
        width = max(points.lanes, self._target.vectors.permute_lanes(dtype.itemsize))
        for addresses, members in gathers.items():
            numbers, offsets = zip(*members, strict=True)
            around = {offset + distance for distance in self._distances(term) for offset in offsets}
            if not self._loads_each_lane(term, addresses, around):
                results.update((k, gathered(Number(b, addresses), offset, term.buffer, dtype)) for k, offset in members)
                continue
            place = partial(self.lanes.address, term.buffer.pointer, addresses)
            neighbourhood = Neighbourhood(b, place, addresses.lanes, around, dtype, self._target.vectors)
            is_texel = len(offsets) >= 3 and offsets == tuple(range(offsets[0], offsets[0] + len(points.starts)))
            if is_texel and dtype.itemsize >= WORD.itemsize:
                return TileValue([Number(b, var) for var in neighbourhood.interleaved(offsets)], is_interleaved=True)
            results.update(zip(numbers, neighbourhood.in_order(offsets), strict=True))
        for address, group in loads.items():
            lanes = load_vectors(b, Address(term.buffer.pointer, address), [run for _, run in group], dtype, width)
            results.update(zip((k for k, _ in group), route(b, lanes, width), strict=True))
        return TileValue([arithmetic.cast(Number(b, results[k]), term.dtype) for k in range(len(points.starts))])

    def _loads_each_lane(self, term: Read[Operand], addresses: Var, offsets: Collection[int]) -> bool:
        """The machine's gather is left for single words. Taps are loaded even so, if their addresses are held."""
        is_tap = len(offsets) > 1 or sum(read.buffer == term.buffer for read in self._nest.formula.reads) > 1
        return has_wide_piece(offsets, term.dtype, self._target.vectors) or (is_tap and addresses in self.lanes)

    def _distances(self, term: Read[Operand]) -> list[int]:
        """From a read to each that differs from it only by a known offset, and to itself."""
        own = self._nest.access(term)
        alike = (self._nest.access(read) for read in self._nest.formula.reads if read.dtype == term.dtype)
        distances = (
            address.offset - own.address.offset
            for buffer, address, indices in alike
            if (buffer, address.strides, indices) == (own.buffer, own.address.strides, own.indices)
        )
        return [distance for distance in distances if not is_open(distance)]

    def _index_term(self, term: IndexTerm, index: Number, bound: int) -> Number:
        """What it adds to an address, for an `index` that is below `bound`."""
        index = index.to(self._b.index_dtype if index.var.lanes == 1 else self._address_dtype)
        if term.divisor >= bound or not term.stride:
            return index.like(0)
        place = index.op("quotient", term.divisor) if term.divisor > 1 else index
        place = place.op("modulo", term.extent) if term.divisor * term.extent < bound else place
        return place * term.stride if term.stride != 1 else place
