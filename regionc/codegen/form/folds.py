"""The running totals of a reduction.

A float sum's error does not grow with its length, and a float product that is taken out of order overflows only if
its result does.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from math import prod
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Var
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.settings import is_open
from regionc.ir.operators import REDUCTIONS, SUM_RUN, identity_of
from regionc.ir.terms import Reduction
from regionc.ir.types import INT64, Array, DType

State: TypeAlias = tuple[Number, ...]
"""What a fold keeps of the values that it has seen."""


@attrs.frozen
class Fold:
    """Keeps one number, to which it applies the reduction's ufunc."""

    reduction: str
    dtype: DType

    @property
    def identity(self) -> tuple[Array, ...]:
        return (identity_of(self.reduction, self.dtype),)

    def step(self, state: State, values: Sequence[Number]) -> State:
        return reduce(self.merge, [(value,) for value in values], state)

    def merge(self, left: State, right: State) -> State:
        return (arithmetic.ufunc(REDUCTIONS[self.reduction], left[0], right[0]),)

    def result(self, state: State) -> Number:
        return state[0]


class CompensatedSum(Fold):
    """Keeps a sum, and what rounding has taken from it. That costs several additions, so it is given whole runs."""

    @property
    def identity(self) -> tuple[Array, ...]:
        return 2 * super().identity

    def step(self, state: State, values: Sequence[Number]) -> State:
        total, lost = state
        for value in values:
            rounded = total + value
            taken = rounded - total
            total, lost = rounded, lost + ((total - (rounded - taken)) + (value - taken))
        return total, lost

    def merge(self, left: State, right: State) -> State:
        return left[0] + right[0], left[1] + right[1]

    def result(self, state: State) -> Number:
        total, lost = state
        return (total + lost).where(lost.eq(lost), total)  # beside an infinity, what was lost is NaN


class WatchedProduct(Fold):
    """Keeps a plain product, and the least magnitude that it has had. An overflow shows in the product itself."""

    @property
    def identity(self) -> tuple[Array, ...]:
        return 2 * super().identity

    def step(self, state: State, values: Sequence[Number]) -> State:
        product, least = state
        for value in values:
            product *= value
            least = _lesser(product.op("absolute"), least)
        return product, least

    def merge(self, left: State, right: State) -> State:
        return self.step((left[0], _lesser(left[1], right[1])), [right[0]])

    def has_stayed_in_range(self, state: State) -> Number:
        product, least = state
        return least.op("greater_equal", np.finfo(self.dtype).tiny) & product.op("absolute").op("less", np.inf)


def _lesser(x: Number, y: Number) -> Number:
    return x.where(x < y, y)


class ScaledProduct(Fold):
    """Keeps a mantissa, and an exponent that cannot overflow."""

    @property
    def identity(self) -> tuple[Array, ...]:
        return *super().identity, np.zeros((), INT64)

    def step(self, state: State, values: Sequence[Number]) -> State:
        """Up to four values, as the mantissas of more subnormals could underflow together."""
        mantissas, exponents = zip(*map(self._split, values), strict=True)
        return self.merge(state, (reduce(Number.__mul__, mantissas), reduce(Number.__add__, exponents).to(INT64)))

    def merge(self, left: State, right: State) -> State:
        mantissa, exponent = self._split(left[0] * right[0])
        return mantissa, left[1] + right[1] + exponent.to(INT64)

    def result(self, state: State) -> Number:
        mantissa, exponent = state
        limit = 2 * (self._bias - 1)
        exponent = exponent.op("minimum", limit).op("maximum", -limit).to(f"i{self.dtype.itemsize}")
        half = exponent >> 1
        return mantissa * self._power_of_two(half) * self._power_of_two(exponent - half)

    @property
    def _bias(self) -> int:
        return int(np.finfo(self.dtype).maxexp) - 1

    def _split(self, x: Number) -> tuple[Number, Number]:
        """x = mantissa · 2**exponent. A normal number's mantissa is from 1 to 4; 0, inf and NaN are their own."""
        field = (x.bits(f"u{self.dtype.itemsize}") >> np.finfo(self.dtype).nmant) & (2 * self._bias + 1)
        exponent = field.bits(f"i{self.dtype.itemsize}").op("minimum", 2 * self._bias - 1) - self._bias
        return x * self._power_of_two(exponent.like(0) - exponent), exponent

    def _power_of_two(self, exponent: Number) -> Number:
        return ((exponent + self._bias) << np.finfo(self.dtype).nmant).bits(self.dtype)


class Runs(NamedTuple):
    """A compensated sum is cut into plain ones, each of `turns` turns of one of its loops."""

    loop: int
    turns: int


def runs_of(counts: Sequence[int]) -> Runs:
    """The longest that have at most `SUM_RUN` values, under loops of these counts."""
    loop = next(loop for loop in range(len(counts)) if prod(counts[loop + 1 :]) <= SUM_RUN)
    return Runs(loop, SUM_RUN // prod(counts[loop + 1 :]))


def needed_runs(counts: Sequence[int]) -> Runs | None:
    return runs_of(counts) if prod(counts) > SUM_RUN else None


def runs_across(counts: Sequence[int], axis: int, lanes: int, accumulators: int) -> Runs | None:
    """With lanes along one of the reduced axes. That is the innermost loop, and takes a vector for each total."""
    width = lanes * min(accumulators, counts[axis] // lanes)
    return needed_runs([*counts[:axis], *counts[axis + 1 :], -(-counts[axis] // width)])


def order_shows(term: Reduction) -> bool:
    """Whether its result is rounded differently if it is taken in another order."""
    return term.op in ("sum", "prod") and term.dtype.kind == "f"


def fold_for(term: Reduction, runs: Runs | None, *, is_in_order: bool) -> Fold:
    """A product `is_in_order` if it is taken as NumPy takes it."""
    if term.dtype in (np.float32, np.float64):
        if term.op == "sum" and runs:
            return CompensatedSum(term.op, term.dtype)
        if term.op == "prod" and not is_in_order:
            return ScaledProduct(term.op, term.dtype)
    return Fold(term.op, term.dtype)


class Totals:
    """`count` independent states of a fold, each of `lanes` lanes."""

    def __init__(self, b: Builder, fold: Fold, lanes: int, count: int) -> None:
        self._b, self._fold, self._lanes = b, fold, lanes
        starts = [b.constant(np.full(lanes, part)) for part in fold.identity]
        self._variables = [[b.variable(start) for start in starts] for _ in range(count)]

    def states(self) -> list[State]:
        return [tuple(Number(self._b, self._b.current(part)) for part in parts) for parts in self._variables]

    def add(self, values: Sequence[Number], first: int = 0) -> None:
        """The values are dealt out to the totals in turn, from the one of that number."""
        for k, (parts, state) in enumerate(zip(self._variables, self.states(), strict=True)):
            if share := values[(k - first) % len(self._variables) :: len(self._variables)]:
                for part, number in zip(parts, self._fold.step(state, share), strict=True):
                    self._b.assign(part, number.var)

    @contextmanager
    def loops(self, counts: Sequence[int], runs: Runs | None) -> Iterator[tuple[list[Var], "Totals"]]:
        """Open a loop for each count. Gives the counters, and the totals that the body adds to."""
        with ExitStack() as stack:
            counters, totals = [], self
            for loop, count in enumerate(counts):
                counter, totals = stack.enter_context(totals.loop(count, runs if runs and runs.loop == loop else None))
                counters.append(counter)
            yield counters, totals

    @contextmanager
    def loop(self, count: Var | int, runs: Runs | None) -> Iterator[tuple[Var, "Totals"]]:
        """Only a compensated sum is cut into the runs."""
        b = self._b
        if not (runs and isinstance(self._fold, CompensatedSum)):
            with b.loop(0, count) as counter:
                yield counter, self
            return
        turns = runs.turns
        if isinstance(count, int) and not (is_open(count) or is_open(turns)):
            stop, is_whole = b.index(-(-count // turns)), count % turns == 0
        else:
            stop, is_whole = b.arithmetic("quotient", b.arithmetic("add", count, turns - 1), turns), False
        with b.loop(0, stop) as number:
            first = b.linear([(number, turns)])
            length = turns if is_whole else b.arithmetic("minimum", b.arithmetic("subtract", count, first), turns)
            run = Totals(b, Fold("sum", self._fold.dtype), self._lanes, len(self._variables))
            with b.loop(0, length) as turn:
                yield b.arithmetic("add", first, turn), run
            self.add([total for (total,) in run.states()])
