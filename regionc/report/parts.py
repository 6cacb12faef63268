"""A step's Regions and nests in one form, each with words for how it walks memory."""

from collections.abc import Iterator
from typing import NamedTuple

from regionc.ir.formula import Read
from regionc.ir.program import Program
from regionc.ir.steps import CallStep, ComputeStep, KernelStep, Nest, Step
from regionc.regions.box import Affine, Box
from regionc.regions.region import box_of
from regionc.report.summary import format_bytes


class Part(NamedTuple):
    """A Region, or a `nest`, which writes `nbytes` of `output`."""

    output: str
    box: Box
    reads: tuple[Read[str], ...]
    ops: tuple[str, ...]
    nbytes: int
    nest: Nest | None = None

    def pattern(self, program: Program) -> str:
        """What it does, in a few words."""
        if self.nest:
            return _nest_pattern(self.nest, program)
        return _copy_pattern(self.box.canonical(), program.tensors[self.output].type.dtype.itemsize)

    @property
    def size(self) -> str:
        """The loops, outermost first."""
        return "×".join(str(count) for count in self.box.counts if count != 1) or "1"

    def address(self, form: int) -> str:
        """An offset and a stride for each loop of `size`, in elements."""
        offset, strides = self.box.affines[form]
        return f"{offset} + {[stride for count, stride in zip(self.box.counts, strides, strict=True) if count != 1]}"

    def reach(self, read: Read[str]) -> Box:
        """The addresses that a read may touch: an index that is data counts as one more loop."""
        offset, strides = self.box.affines[read.form]
        counts = (*self.box.counts, *(digit.extent for digit in read.digits))
        return Box(counts, (Affine(offset, (*strides, *(digit.stride for digit in read.digits))),))


def parts_of(step: Step, program: Program) -> Iterator[Part]:
    if isinstance(step, KernelStep | CallStep):
        return
    itemsize = program.tensors[step.output].type.dtype.itemsize
    for region in step.regions:
        box = box_of(region)
        yield Part(step.output, box, (Read(region.origin, 1),), region.ops, box.volume * itemsize)
    if isinstance(step, ComputeStep):
        for output, nests in (*((stage.output, stage.nests) for stage in step.stages), (step.output, step.nests)):
            itemsize = program.tensors[output].type.dtype.itemsize
            for nest in nests:
                reads = tuple(dict.fromkeys(nest.formula.reads))
                yield Part(output, nest.box, reads, nest.ops, nest.written.volume * itemsize, nest)


def _nest_pattern(nest: Nest, program: Program) -> str:
    """The arithmetic, and how the largest operand is read if that is not in the order of writing."""
    terms = [term for term in nest.formula.terms if term.args and term.op != "index"]
    words = ", ".join(dict.fromkeys("gather" if term.op == "read" else term.op for term in terms))
    largest = max(nest.formula.reads, key=lambda read: program.tensors[read.origin].type.nbytes, default=None)
    if largest is None:
        return words or "fill"
    if largest.digits or nest.reduced:
        return words
    box = nest.box.with_affines((nest.box.affines[0], nest.box.affines[largest.form])).canonical()
    walk = _copy_pattern(box, program.tensors[largest.origin].type.dtype.itemsize)
    return f"{words}; {walk}" if words and walk.startswith(("transposing", "strided")) else words or walk


def _copy_pattern(box: Box, itemsize: int) -> str:
    """What the innermost loop of a canonical Region does, which decides most of its speed."""
    if not box.counts:
        return "one element"
    reads = box.affines[1].strides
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
