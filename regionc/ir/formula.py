"""Formulas: what a compute step evaluates at each point of a box.

A formula is a list of terms, each of which refers to earlier ones by position. The last is the result.

| `op` | `args` | `attr` | value |
| --- | --- | --- | --- |
| `read` | one `index` term a digit | `Read` | an element of a tensor |
| `constant` | | its bytes | |
| `index` | an integer | `Bound` | the same as int64, wrapped if negative; out of range is an error |
| `cast` | a value | | as `astype` |
| `where` | a bool and two values | | as `np.where` |
| in `UFUNCS` | its operands | | as NumPy's ufunc, on operands of one dtype |
| in `REDUCTIONS` | a value | | that value reduced over the box's axes that do not move the destination |
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import attrs
import numpy as np

from regionc.ir.types import Array, DType

Origin = TypeVar("Origin", bound=Hashable)

INT64: DType = np.dtype(np.int64)
BOOL: DType = np.dtype(np.bool_)

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
TRANSCENDENTALS = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "power", "hypot", "arctan2"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
UFUNCS = frozenset(
    (
        *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "negative", "absolute"),
        *("minimum", "maximum", "sign", "copysign", "sqrt", "floor", "ceil", "trunc", "rint", "signbit"),
        *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
        *COMPARISONS,
        *TRANSCENDENTALS,
    )
)
REDUCTIONS = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}
"""Each reduction, and the ufunc that it folds with."""
SUM_RUN = 64
"""An executor adds at most this many floats one after another, so that a sum's error does not grow with its length."""


class Digit(NamedTuple):
    """Adds `index // divisor % extent * stride` to a read's address."""

    divisor: int
    extent: int
    stride: int


class Read(NamedTuple, Generic[Origin]):
    """The address is the box's form of that number, plus the digits."""

    origin: Origin
    form: int
    digits: tuple[Digit, ...] = ()


class Bound(NamedTuple):
    """An index must lie in [0, extent), or if it `wraps`, in [-extent, extent). `op` names the node in errors."""

    extent: int
    op: str = ""
    wraps: bool = True


class Term(NamedTuple):
    op: str
    dtype: DType
    args: tuple[int, ...] = ()
    attr: Any = None


@attrs.frozen(cache_hash=True)
class Formula(Generic[Origin]):
    terms: tuple[Term, ...]

    @staticmethod
    def copying(origin: Origin, dtype: DType) -> "Formula[Origin]":
        """The formula that a plain Region evaluates."""
        return Formula((Term("read", dtype, (), Read(origin, 1)),))

    @cached_property
    def reads(self) -> list[Read[Origin]]:
        return [term.attr for term in self.terms if term.op == "read"]

    @cached_property
    def origins(self) -> list[Origin]:
        return list(dict.fromkeys(read.origin for read in self.reads))

    @cached_property
    def reduces(self) -> bool:
        return any(term.op in REDUCTIONS for term in self.terms)

    def rewritten(self, change: Callable[[Term], Term]) -> "Formula[Any]":
        return Formula(tuple(map(change, self.terms)))

    def needed_by(self, roots: Iterable[int], known: Collection[int] = ()) -> list[int]:
        """The positions that `roots` depend on, ascending, without those `known` or inside reductions."""
        needed = set(roots)
        for position in range(max(needed, default=-1), -1, -1):
            if position in needed and position not in known and self.terms[position].op not in REDUCTIONS:
                needed.update(self.terms[position].args)
        return sorted(needed.difference(known))


class Terms:
    """A formula in the making. Equal terms are kept once."""

    def __init__(self) -> None:
        self._positions: dict[Term, int] = {}
        self.terms: list[Term] = []

    def add(self, term: Term) -> int:
        position = self._positions.setdefault(term, len(self.terms))
        if position == len(self.terms):
            self.terms.append(term)
        return position

    def formula(self, result: int) -> Formula[Any]:
        """The terms that `result` needs."""
        live = {result}
        for position in range(result, -1, -1):
            if position in live:
                live.update(self.terms[position].args)
        moved = {old: new for new, old in enumerate(sorted(live))}
        return Formula(tuple(with_args(self.terms[old], moved) for old in moved))


def with_args(term: Term, moved: Sequence[int] | dict[int, int]) -> Term:
    args = tuple([moved[arg] for arg in term.args])
    return term if args == term.args else Term(term.op, term.dtype, args, term.attr)


def is_arithmetic(dtype: DType) -> bool:
    return dtype.kind in "biu" or dtype in (np.float16, np.float32, np.float64)


def result_dtype(ufunc: str, operands: Sequence[DType]) -> DType | None:
    """What a ufunc gives on operands of one arithmetic dtype; None if it has no loop for exactly that."""
    function, first = getattr(np, ufunc), operands[0]
    if len(operands) != function.nin or not is_arithmetic(first) or any(dtype != first for dtype in operands):
        return None
    try:
        *inputs, output = function.resolve_dtypes((*operands, None))
    except TypeError:
        return None
    if (ufunc in TRANSCENDENTALS or ufunc in ("floor", "ceil", "trunc")) and first.kind != "f":
        return None
    return np.dtype(output) if inputs == list(operands) else None


def identity_of(reduction: str, dtype: DType) -> Array:
    """The value that a reduction starts from."""
    if reduction in ("sum", "prod"):
        return np.array(reduction == "prod", dtype)
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).max if reduction == "min" else np.iinfo(dtype).min, dtype)
    return np.array(reduction == "min" if dtype == BOOL else np.inf if reduction == "min" else -np.inf, dtype)
