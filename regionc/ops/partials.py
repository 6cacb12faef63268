"""A long reduction as partial results over blocks, which threads share and which are read in the order of memory.

The blocks follow from shapes and strides alone, so the result does not depend on the number of threads.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from regionc.ir.loops import Loops
from regionc.ir.types import DType
from regionc.ir.value import Value, Virtual, concatenate
from regionc.regions.extent import estimating

_LARGE = 1 << 19
"""Fewer elements than this are not worth a second step."""
_BLOCK = 1 << 15
"""The elements that a block spans, where it is read from end to end."""
_FEW_RESULTS = 16
"""With more, threads share the results themselves."""
_NARROW = 64
"""A row of up to this many results is held in registers."""
_ROWS = 16
"""Wider rows are read side by side, and a processor prefetches only so many."""
_MAX_DEPTH = 32


class Blocks(NamedTuple):
    """A block has `length` indices of `axis`, and the whole of the reduced axes `inner`."""

    axis: int
    length: int
    inner: tuple[int, ...]


def _distance_in_memory(x: Value, step: int) -> int:
    """A guess at how far apart two elements are read once `x` is fused, if they are `step` apart in `x`."""
    for _ in range(_MAX_DEPTH):
        if not (isinstance(x, Virtual) and x.nests):
            break
        nest = max(x.nests, key=lambda nest: nest.box.volume)
        reads = [read for read in nest.formula.reads if not read.indices]
        if nest.formula.reduces or not reads:
            break
        read = max(reads, key=lambda read: read.buffer.type.size)
        distance = 0
        for dst, src in sorted(zip(map(abs, nest.dst.strides), nest.address(read).strides, strict=True), reverse=True):
            turns, step = divmod(step, dst or 1)
            distance += turns * src
        x, step = read.buffer, abs(distance)
        if not step:
            break
    return step


@estimating()
def blocks_for(x: Value, axes: Sequence[int]) -> Blocks | None:
    """The blocks in which to reduce `x` over `axes`, or None if one nest does as well."""
    if x.type.size < _LARGE:
        return None
    long = [axis for axis, n in enumerate(x.shape) if n > 1][::-1]
    inner_first = sorted(long, key=lambda axis: _distance_in_memory(x, x.strides[axis]) or x.type.size)
    results = prod(n for axis, n in enumerate(x.shape) if axis not in axes)
    inner: list[int] = []
    spanned = terms = 1
    for axis in inner_first:
        extent = x.shape[axis]
        if axis in axes:
            is_wide = inner_first[0] not in axes and spanned // terms > _NARROW
            length = max(1, _ROWS // terms if is_wide else max(_BLOCK // spanned, _ROWS // terms))
            if extent >= 2 * length and (results < _FEW_RESULTS or inner_first[0] not in axes):
                is_worth_it = not is_wide or x.type.size // results >= 8 * _ROWS
                return Blocks(axis, _dividing(extent, length), tuple(inner)) if is_worth_it else None
            inner.append(axis)
            terms *= extent
        spanned *= extent
    return None


def _dividing(extent: int, length: int) -> int:
    """A length near this one that leaves no shorter block at the end, if there is one."""
    return next((n for n in range(length, length * 2 // 3, -1) if extent % n == 0), length)


def partials(x: Value, blocks: Blocks, reduction: str, element: DType, total: DType) -> Value:
    """`x` with each block reduced to one element. Its elements are cast to `element`, and reduced in `total`."""
    axis, step = blocks.axis, x.strides[blocks.axis]

    def reduced(start: int, count: int, length: int) -> Value:
        shape = [count if k == axis else 1 if k in blocks.inner else n for k, n in enumerate(x.shape)]
        within = [axis, *reversed(blocks.inner)]
        loops = Loops(shape, reduce=(length if k == axis else x.shape[k] for k in within))
        strides = [*x.strides[:axis], length * step, *x.strides[axis + 1 :], *(x.strides[k] for k in within)]
        return loops.result(loops.read(x, strides, start * step).astype(element).astype(total).reduce(reduction))

    count, rest = divmod(x.shape[axis], blocks.length)
    whole = reduced(0, count, blocks.length)
    return concatenate([whole, reduced(count * blocks.length, 1, rest)], axis) if rest else whole
