"""The forward pass: where the edges of the inputs' chunks lie in each tensor."""

from collections.abc import Iterator, Sequence
from math import gcd

from regionc.lazy.by_axis import AxisNest, Index
from regionc.lazy.cuts import Cuts, Grid
from regionc.lazy.tensors import Batched, Chunked, Nested, Tensors
from regionc.regions.box import Affine

_CHUNKS_TO_ALIGN = 5
"""A block may span so many chunks if its edges then meet theirs, as with a stride of 3 through chunks of 64."""


def grains(tensors: Tensors) -> dict[int, Grid]:
    """For each tensor, the blocks that come from one chunk each. An axis that follows no input is one block."""
    found: dict[int, Grid] = {}
    for number, tensor in tensors.items():
        offers: list[tuple[int, Cuts]] = []
        if isinstance(tensor, Chunked):
            offers += enumerate(tensor.chunks)
        elif isinstance(tensor, Batched):
            for operand in sorted(tensor.given, key=lambda operand: -operand.type.nbytes):
                pairs = zip(operand.factors, found[operand.tensor], strict=True)
                offers += [(tensor.factors.index(f), cuts) for f, cuts in pairs if f and f in tensor.factors]
        elif isinstance(tensor, Nested):
            offers += _offers_of(tensor, tensors, found)
        first = {axis: cuts for axis, cuts in reversed(offers) if cuts.blocks > 1}
        found[number] = tuple(first.get(axis, Cuts.even(n, n)) for axis, n in enumerate(tensor.type.shape))
    return found


def _offers_of(tensor: Nested, tensors: Tensors, found: dict[int, Grid]) -> Iterator[tuple[int, Cuts]]:
    """From the largest nest that reads each operand, and from the largest operand first."""
    for operand in sorted(tensor.operands, key=lambda operand: -tensors[operand].type.nbytes):
        nest = next(nest for nest in tensor.nests if operand in nest.formula.buffers)
        indices = nest.reads[next(read.slot for read in nest.formula.reads if read.buffer == operand)]
        for axis, (write, length) in enumerate(zip(nest.write, tensor.type.shape, strict=True)):
            if cuts := _through(nest, write, length, indices, found[operand]):
                yield axis, cuts


def _through(nest: AxisNest, write: Affine, length: int, indices: Sequence[Index], grain: Grid) -> Cuts | None:
    """The blocks of one written axis. Its outermost loop decides, unless that leaves a chunk with every turn."""
    loops = sorted((k for k, stride in enumerate(write.strides) if stride), key=lambda k: -abs(write.strides[k]))
    size = length
    for loop in loops:
        moved = [index for index in indices if index.affine.strides[loop]]
        if not moved:
            if any(_picks_chunks(index, loop, grain) for index in indices):
                size = abs(write.strides[loop])
            break
        axes, read, _ = min(moved, key=lambda index: grain[index.axes.start].size)
        cuts, stride, step = grain[axes.start], read.strides[loop], write.strides[loop]
        if cuts.edges is not None and len(axes) == 1 and len(loops) == 1 and abs(stride) <= cuts.size:
            turns = (cuts.edges[1:-1] - read.offset) // stride + (stride < 0)
            return Cuts.at(length, write.offset + turns * step + (step < 0))
        chunk = cuts.size
        for inner in axes[1:]:
            chunk *= grain[inner].length
        turns = _turns_in(chunk, abs(stride))
        if cuts.blocks == 1 or turns >= nest.counts[loop]:
            break
        size = turns * abs(step)
        if turns > 1:
            break
    return Cuts.even(length, size)


def _picks_chunks(index: Index, loop: int, grain: Grid) -> bool:
    """Whether a table names a whole chunk at each turn of the loop, as when frames are shuffled."""
    cuts = grain[index.axes.start]
    return cuts.size == 1 and any(term.table and term.table.address.strides[loop] for term in index.terms)


def _turns_in(chunk: int, stride: int) -> int:
    common = gcd(chunk, stride)
    return chunk // common if stride // common <= _CHUNKS_TO_ALIGN else max(1, round(chunk / stride))
