"""Words for how a nest walks memory."""

from regionc.ir.nest import Nest
from regionc.ir.steps import Tensors
from regionc.ir.terms import CheckedIndex, Read
from regionc.regions.box import Affine, Box
from regionc.report.summary import format_bytes


def pattern_of(nest: Nest[str], tensors: Tensors) -> str:
    """Its arithmetic, and how its largest operand is read if that is not in the order of writing."""
    terms = [term for term in nest.formula.terms if term.args and not isinstance(term, CheckedIndex)]
    words = ", ".join(dict.fromkeys("gather" if isinstance(term, Read) else term.op for term in terms))
    largest = max(nest.reads, key=lambda read: tensors[read.buffer].type.nbytes, default=None)
    if largest is None:
        return words or "fill"
    if largest.indices or nest.reduced:
        return words
    # Each tile writes the same scratch, so the loop over tiles is no part of the walk.
    counts = tuple(count if stride else 1 for count, stride in zip(nest.counts, nest.dst.strides, strict=True))
    box = Box(counts, (nest.dst, largest.address)).canonical()
    walk = _copy_pattern(box, tensors[largest.buffer].type.dtype.itemsize)
    return f"{words}; {walk}" if words and walk.startswith(("transposing", "strided")) else words or walk


def loops_of(nest: Nest[str]) -> str:
    """Their counts, outermost first."""
    return "×".join(str(count) for count in nest.counts if count != 1) or "1"


def address_of(nest: Nest[str], address: Affine) -> str:
    """An offset and a stride for each of `loops_of`, in elements."""
    strides = [stride for count, stride in zip(nest.counts, address.strides, strict=True) if count != 1]
    return f"{address.offset} + {strides}"


def _copy_pattern(box: Box, itemsize: int) -> str:
    """What the innermost loop of a canonical Region does, which decides most of its speed."""
    if not box.counts:
        return "one element"
    reads = box.src.strides
    length, (dst, src) = box.axes[-1]
    run = format_bytes(length * itemsize)
    if not any(reads):
        return "fill"
    if dst != 1:
        return f"strided, writes {dst:,} elements apart"
    if src == 1:
        return "contiguous" if len(reads) == 1 else f"runs of {run}"
    if src in (0, -1):
        return f"{'reversed' if src else 'broadcast'} runs of {run}"
    crosses = any(0 < abs(stride) < abs(src) for stride in reads)
    return f"{'transposing' if crosses else 'strided'}, reads {format_bytes(abs(src) * itemsize)} apart"
