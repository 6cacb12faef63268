"""The loops, prefetches and streaming copies that follow a traversal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from regionc.codegen.cpu.traversal import Streaming, Traversal
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Address, Var
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.settings import is_open
from regionc.ir.types import DType

_LEAST_STREAMED_BYTES = 16


class TileLoops:
    """Those of a kernel that stores elements of `dtype`."""

    def __init__(self, b: Builder, traversal: Traversal, dtype: DType) -> None:
        self._b, self._traversal, self._dtype = b, traversal, dtype
        self._tiling, self._write = traversal.tiling, traversal.write

    @contextmanager
    def tiles(self, unit: Var, start: Address) -> Iterator[tuple[list[Var], Address]]:
        """Open the loops over a unit's tiles. Gives the index of a tile's first point, and where it goes."""
        b, streaming = self._b, self._traversal.streaming
        block = self._tiling.block(b, unit)
        if streaming:
            yield from self._streamed_tiles(streaming, block, start)
            return
        with self._tiling.tiles(b, block) as corner:
            yield corner, start._replace(base=b.dot(corner, self._write.strides, start.base))

    def prefetch(self, at: Address, offsets: Iterable[int], strides: Sequence[int], dtype: DType) -> None:
        """Ask for the lines that the same tile of the next unit will touch, which the hardware cannot foresee."""
        distance = self._tiling.advance(self._b, strides) if self._traversal.prefetches else 0
        if isinstance(distance, Var):
            at, distance = at._replace(base=self._b.arithmetic("add", at.base, distance)), 0
        elif not distance:
            return
        last = None
        for offset in sorted(offsets):
            if last is None or (offset - last) * dtype.itemsize >= self._traversal.line:
                self._b.prefetch(at._replace(offset=at.offset + offset + distance), dtype)
                last = offset

    def prefetch_stores(self, at: Address, offsets: Iterable[int]) -> None:
        if not self._traversal.streaming:  # scratch is in the cache
            self.prefetch(at, offsets, self._write.strides, self._dtype)

    def store(self, at: Address, vectors: Mapping[int, Var], *, prefetches: bool) -> None:
        """Store a tile's vectors at their offsets."""
        b, line = self._b, self._traversal.line

        def emit(*, streams: bool) -> None:
            if prefetches and not streams:
                self.prefetch_stores(at, [start + k for start, var in vectors.items() for k in range(var.lanes)])
            for start, vector in vectors.items():
                b.store(at._replace(offset=at.offset + start), vector, streams=streams)

        if not (self._traversal.streams_tiles and self._are_whole_lines(vectors)):
            emit(streams=False)
            return
        first = Number(b, b.arithmetic("add", at.base, at.offset + min(vectors))) * self._dtype.itemsize
        is_aligned = ((first + Number(b, b.skew(at.pointer, line))) & (line - 1)).eq(0)
        with b.when(is_aligned.var):
            emit(streams=True)
        with b.when((~is_aligned).var):
            emit(streams=False)

    def _are_whole_lines(self, vectors: Mapping[int, Var]) -> bool:
        """If the first starts on one. They must be alike and adjacent."""
        (lanes, *others), first = {vector.lanes for vector in vectors.values()}, min(vectors)
        nbytes, line = lanes * self._dtype.itemsize, self._traversal.line
        are_adjacent = not others and sorted(vectors) == [first + k * lanes for k in range(len(vectors))]
        return are_adjacent and _LEAST_STREAMED_BYTES <= nbytes <= line and len(vectors) * nbytes % line == 0

    def _streamed_tiles(
        self, streaming: Streaming, block: list[Var], start: Address
    ) -> Iterator[tuple[list[Var], Address]]:
        b, dtype, strides = self._b, self._dtype, self._write.strides
        scratch = b.scratch(streaming.size * dtype.itemsize)
        origin, extents = self._tiling.span(b, block)
        first = b.dot(origin, strides, start.base)
        outermost = streaming.run_axes[-1]
        length = b.linear([(extents[outermost], streaming.strides[outermost])])
        if self._is_ragged(streaming, start.offset):
            with self._runs(streaming, extents) as index:
                at = b.linear([(i, strides[axis]) for axis, i in index.items()], first)
                b.prefetch(start._replace(base=at), dtype)
                b.prefetch(Address(start.pointer, b.arithmetic("add", at, length), start.offset - 1), dtype)
        with self._tiling.tiles(b, block) as corner:
            within = [b.arithmetic("subtract", *pair) for pair in zip(corner, origin, strict=True)]
            yield corner, Address(scratch, b.dot(within, streaming.strides))
        with self._runs(streaming, extents) as index:
            at = b.linear([(i, strides[axis]) for axis, i in index.items()], first)
            source = Address(scratch, b.linear([(i, streaming.strides[axis]) for axis, i in index.items()]))
            b.stream(start._replace(base=at), source, length, dtype, self._traversal.line)

    def _is_ragged(self, streaming: Streaming, offset: int) -> bool:
        """Whether runs start or end inside a line. Such a line gets ordinary stores, so it has to be fetched."""
        outer = (stride for axis, stride in enumerate(self._write.strides) if axis not in streaming.run_axes)
        ends = offset, streaming.run, *outer
        return any(is_open(n) or n * self._write.itemsize % self._traversal.line for n in ends)

    @contextmanager
    def _runs(self, streaming: Streaming, extents: Sequence[Var]) -> Iterator[dict[int, Var]]:
        """Open the loops over a block's runs, and give their counters by axis."""
        with ExitStack() as stack:
            axes = [axis for axis, n in enumerate(self._tiling.extents) if n > 1 and axis not in streaming.run_axes]
            yield {axis: stack.enter_context(self._b.loop(0, extents[axis])) for axis in axes}
