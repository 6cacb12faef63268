"""Emitting a nest's reads for the vectors of one tile: loads, gathers, and the checks of their indices."""

from collections import defaultdict
from typing import TypeAlias

import numpy as np

from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Var
from regionc.codegen.form.lanes import load_lanes, load_vectors, route
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import Points, TileValue, Values, dot, packed, stored_as
from regionc.codegen.form.settings import fixed_part, is_open
from regionc.codegen.routines import Operand
from regionc.ir.nest import Nest
from regionc.ir.target import Target
from regionc.ir.terms import CheckedIndex, IndexTerm, Read
from regionc.ir.types import DType

_Loads: TypeAlias = dict[Var, list[tuple[int, list[int]]]]
_Gathers: TypeAlias = dict[Var, list[tuple[int, int]]]
"""By an address, or a vector of them: the numbers of the tile's vectors that are read there, with their offsets."""

_PREFETCH_EVERY = 2
"""Lanes."""
_WINDOW_BYTES = 64 << 10


class Reader:
    def __init__(self, b: Builder, nest: Nest[Operand], target: Target, flag: int) -> None:
        self._b, self._nest, self._target, self._flag = b, nest, target, flag
        self._lanes: dict[Var, list[Var]] = {}
        # Narrow addresses double the lanes of a gather.
        reaches = [read.buffer.nbytes for read in nest.formula.reads if read.indices]
        reaches += [term.extent for term in nest.formula.terms if isinstance(term, CheckedIndex)]
        reaches = [reach for reach in reaches if not is_open(reach)]
        self._address_dtype = np.dtype(np.int32) if max(reaches, default=0) < 2**30 else INDEX

    def forget(self) -> None:
        """What a loop has loaded is not known outside it."""
        self._lanes.clear()

    def checked(self, term: CheckedIndex, value: Number) -> Number:
        """An index out of range raises the flag and becomes 0, so no stray address is ever formed."""
        extent, source = term.extent, self._nest.formula.terms[term.arg]
        if isinstance(source, Read) and source.buffer.highest is not None and source.buffer.highest < extent:
            return value.to(INDEX)
        size = max(value.dtype.itemsize, self._address_dtype.itemsize)
        wide = value.to(f"{value.dtype.kind}{size}")
        if wide.dtype.kind == "i" and term.wraps:
            wide = (wide + extent).where(wide < 0, wide)
        wrapped = wide.bits(f"u{size}")
        inside = wrapped < extent
        inside.require(self._flag)
        return wrapped.where(inside, 0).to(INDEX)

    def prefetch(self, known: Values, points: Points) -> None:
        """Ask for the lines of gathers whose indices are `known`. Neighbouring lanes tend to share them."""
        lines: dict[tuple[Var, int, int], tuple[int, DType]] = {}
        for term in self._nest.formula.reads:
            is_known = term.indices and all(arg in known for arg in term.args)
            if not is_known or term.buffer.nbytes < self._target.prefetch_from:
                continue
            _, gathers = self._addresses(term, list(zip(*(known[arg] for arg in term.args), strict=True)), points)
            for address, members in gathers.items():
                for _, first in members:
                    line = address, term.buffer.pointer, first * term.dtype.itemsize // self._target.caches.line
                    lines.setdefault(line, (first, stored_as(term.dtype)))
        for (address, pointer, _), (first, dtype) in lines.items():
            for at in self._each_lane(address)[::_PREFETCH_EVERY]:
                self._b.prefetch(Address(pointer, at, first), dtype)
        self.forget()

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
        for address, members in gathers.items():
            offsets = sorted({first for _, first in members})
            is_texel = dtype.itemsize >= 4 and len(offsets) >= 3 and offsets[-1] - offsets[0] < len(offsets)
            if not is_texel:
                results.update((k, self._gather(term, Number(b, address), first)) for k, first in members)
                continue
            # The channels of a texel lie together: one load for each lane, and a transpose, beat a gather each.
            places = self._each_lane(address)
            rows = [load_lanes(b, Address(term.buffer.pointer, at), offsets, dtype, width) for at in places]
            if [first for _, first in members] == offsets and len(offsets) == len(points.starts):
                return TileValue(
                    packed(b, [row[first] for row in rows for first in offsets], points.lanes), is_interleaved=True
                )
            columns = route(b, [[row[first] for row in rows] for _, first in members], width)
            results.update(zip((k for k, _ in members), columns, strict=True))
        for address, group in loads.items():
            lanes = load_vectors(b, Address(term.buffer.pointer, address), [run for _, run in group], dtype, width)
            results.update(zip((k for k, _ in group), route(b, lanes, width), strict=True))
        return TileValue([arithmetic.cast(Number(b, results[k]), term.dtype) for k in range(len(points.starts))])

    def _each_lane(self, addresses: Var) -> list[Var]:
        """Through memory: a load is cheaper than taking a lane out of a register."""
        b = self._b
        if addresses in self._lanes:
            return self._lanes[addresses]
        held = Address(b.scratch(addresses.lanes * addresses.dtype.itemsize), b.index(0))
        b.store(held, addresses)
        b.fence(held.pointer)
        lanes = (b.load(held._replace(offset=lane), addresses.dtype) for lane in range(addresses.lanes))
        return self._lanes.setdefault(addresses, [Number(b, lane).to(INDEX).var for lane in lanes])

    def _index_term(self, term: IndexTerm, index: Number, bound: int) -> Number:
        """What it adds to an address, for an `index` that is below `bound`."""
        index = index.to(self._b.index_dtype if index.var.lanes == 1 else self._address_dtype)
        if term.divisor >= bound or not term.stride:
            return index.like(0)
        place = index.op("quotient", term.divisor) if term.divisor > 1 else index
        place = place.op("modulo", term.extent) if term.divisor * term.extent < bound else place
        return place * term.stride if term.stride != 1 else place

    def _gather(self, term: Read[Operand], address: Number, offset: int) -> Var:
        b, origin, dtype = self._b, term.buffer, stored_as(term.dtype)
        size, nbytes = dtype.itemsize, origin.open_nbytes or origin.nbytes
        if size >= 4 or origin.nbytes < 4:
            return b.gather(origin.pointer, nbytes, (address + offset).var, dtype, size)
        # Machines gather nothing smaller than a word. The channels of a pixel then share one.
        within = offset * size % 4
        wanted = address * size + (offset * size - within)
        fetched = wanted.op("maximum", 0).op("minimum", nbytes - 4)
        word = Number(b, b.gather(origin.pointer, nbytes, fetched.var, np.dtype(np.uint32), 1))
        return (word >> ((wanted - fetched + within) * 8).to(np.uint32)).to(f"u{size}").bits(dtype).var
