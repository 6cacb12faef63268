"""What nests take to run, to store and to compile, in simple operations on one element. See `Costs`."""

from collections.abc import Sequence

from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.operators import TRANSCENDENTALS
from regionc.ir.target import Costs, Target
from regionc.ir.terms import CheckedIndex, Scalar, Term
from regionc.ir.types import FLOAT32, TensorType
from regionc.ir.value import Value

_DIVISIONS = frozenset({"divide", "floor_divide", "remainder", "fmod", "sqrt"})


def per_element(formula: Formula[Value], costs: Costs) -> int:
    return sum(_term_cost(term, costs) for term in formula.terms)


def _term_cost(term: Term[Value], costs: Costs) -> int:
    if isinstance(term, Scalar | CheckedIndex):
        return 0
    if term.op in TRANSCENDENTALS:
        return costs.transcendental
    return costs.division if term.op in _DIVISIONS else 1


def storing(elements: float, type: TensorType, target: Target, *, in_scratch: bool = False) -> float:
    """A step of its own for so many of a tensor's elements, and their way to memory and back."""
    is_cached = in_scratch or elements * type.dtype.itemsize <= target.caches.l2 // 2
    return target.costs.step + elements * (target.costs.cached_store if is_cached else target.costs.store)


def storing_bytes(nbytes: float, target: Target) -> float:
    """The same for a tensor whose elements may be narrower or wider than the float32 that `Costs` has in mind."""
    return storing(nbytes / FLOAT32.itemsize, TensorType((), FLOAT32), target)


def compiling(nests: float, terms: float, costs: Costs) -> float:
    """So many nests, with so many terms in all."""
    return nests * costs.kernel + terms * costs.kernel_term


def added_compilation(fused: float, apart: float, costs: Costs) -> float:
    """One run's share of what fusion adds to the compiling, as far as that exceeds what a tensor may take for free."""
    return max(0, fused - max(apart, costs.free_compilation)) / costs.runs


def compiling_nests(nests: Sequence[Nest[Value]], costs: Costs) -> float:
    """Regions are left out, as they can all run on one kernel."""
    lengths = [length_of(nest.formula, costs) for nest in nests if not nest.formula.is_copy]
    return compiling(len(lengths), sum(lengths), costs)


def length_of(formula: Formula[Value], costs: Costs) -> int:
    """In terms, once each maths function has been written out."""
    return sum(costs.transcendental if term.op in TRANSCENDENTALS else 1 for term in formula.terms)


def duration(operations: float, costs: Costs) -> str:
    microseconds = operations / costs.per_microsecond
    return f"{microseconds:,.0f} µs" if microseconds < 10_000 else f"{microseconds / 1000:,.0f} ms"
