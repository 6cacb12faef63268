"""What follows a contraction's sum in its formula."""

from functools import lru_cache

from regionc.codegen.routines import Operand
from regionc.ir.formula import Contraction, Formula, FormulaBuilder
from regionc.ir.nest import Nest, canonical_nest
from regionc.ir.steps import Tensors
from regionc.ir.terms import Apply, Read, Reduction, Scalar, Term
from regionc.regions.box import Affine, dense_strides


@lru_cache(maxsize=1024)
def epilogue_of(formula: Formula[str], contraction: Contraction[str]) -> Formula[str]:
    """Its first term, a scalar with no bits, stands for the sum."""
    return _with_sum(formula, contraction, Scalar(contraction.left.dtype, b""))


def _with_sum(formula: Formula[str], contraction: Contraction[str], total: Term[str]) -> Formula[str]:
    terms: FormulaBuilder[str] = FormulaBuilder()
    positions = {contraction.position: terms.add(total)}
    for position in formula.needed_by([formula.result], positions):
        positions[position] = terms.add(formula.terms[position].moved(positions))
    return terms.finish(positions[formula.result])


def numbered(epilogue: Formula[str], tensors: Tensors) -> Formula[Operand]:
    """Without any name. Each read has a pointer and a slot of its own, and keeps its buffer's size if it gathers."""
    return _numbered(
        epilogue, tuple([tensors[read.buffer].extent_bytes if read.indices else 0 for read in epilogue.reads])
    )


@lru_cache(maxsize=1024)
def _numbered(epilogue: Formula[str], sizes: tuple[int, ...]) -> Formula[Operand]:
    numbers = {read: number for number, read in enumerate(epilogue.reads, 1)}

    def nameless(read: Read[str]) -> Read[Operand]:
        number = numbers[read]
        return Read(read.dtype, Operand(number, sizes[number - 1]), number, read.indices)

    return epilogue.with_reads(nameless).blaming("")


def parted(nest: Nest[str], contraction: Contraction[str], axis: int, sums: str) -> tuple[Nest[str], Nest[str]]:
    """A nest that writes the bare sums to the tensor `sums`, with `axis` innermost, and one that finishes them.

    In a stage, `sums` holds one tile.
    """
    order = [*(each for each in nest.parallel_axes if each != axis), axis]
    strides = dict(zip(order, dense_strides([nest.counts[each] for each in order]), strict=True))
    dense = Affine(0, tuple(strides.get(each, 0) for each in range(len(nest.counts))))
    _, left, right = contraction
    bare: Formula[str] = Formula(
        (left, right, Apply(left.dtype, "multiply", (0, 1)), Reduction(left.dtype, "sum", 2, contracts=True))
    )
    summing = nest.over(nest.box.with_affines((dense, *nest.box.affines[1:]))).computing(bare, nest.ops)
    rest = _with_sum(nest.formula, contraction, Read(left.dtype, sums, len(nest.box.affines)))
    box = nest.box.with_affines((*nest.box.affines, dense)).only_axes(range(nest.reduced_axes.start))
    return summing, Nest(box, rest, tiled=nest.tiled) if nest.tiled else canonical_nest(box, rest)
