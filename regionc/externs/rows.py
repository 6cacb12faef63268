"""What the kernels that walk along an axis share: their operand's form, and vectors that cover a length."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Address, Var
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import stored_as
from regionc.errors import ShapeError
from regionc.ir.operators import is_arithmetic
from regionc.ir.target import Target
from regionc.ir.types import DType, TensorType

_UNROLLED = 4


def one_operand_of_rank_3(operands: Sequence[TensorType]) -> TensorType:
    """It is [outer, length, inner], and is walked along its middle axis."""
    if len(operands) != 1 or operands[0].rank != 3 or not operands[0].is_static or not is_arithmetic(operands[0].dtype):
        raise ShapeError("expected one operand of real numbers, which has rank 3")
    return operands[0]


class Cover(NamedTuple):
    """`groups` groups of `size` vectors over `length` elements. At the end they overlap, so no lane is ever idle."""

    length: int
    lanes: int
    groups: int
    size: int

    @staticmethod
    def of(length: int, itemsize: int, target: Target, *, most: int) -> "Cover":
        """With at most `most` vectors in a group."""
        lanes = min(target.vectors.move_lanes(itemsize), 1 << (length.bit_length() - 1))
        vectors = -(-length // lanes)
        groups = -(-vectors // most)
        return Cover(length, lanes, groups, -(-vectors // groups))

    def start(self, b: Builder, group: Var, vector: Var | int) -> Var:
        """The first element of a vector of a group."""
        start = b.linear([(group, self.size * self.lanes), (b.index(vector), self.lanes)])
        return b.arithmetic("minimum", start, self.length - self.lanes)


def unrolled(b: Builder, start: int, stop: int, turn: Callable[[Var], None]) -> None:
    """A loop whose turns are so short that counting them would show."""
    rounds = (stop - start) // _UNROLLED
    if rounds:
        with b.loop(0, rounds) as i:
            for k in range(_UNROLLED):
                turn(b.linear([(i, _UNROLLED)], start + k))
    for rest in range(start + rounds * _UNROLLED, stop):
        turn(b.index(rest))


def pairwise(combine: Callable[[Number, Number], Number], values: list[Number]) -> Number:
    half = len(values) // 2
    return combine(pairwise(combine, values[:half]), pairwise(combine, values[half:])) if half else values[0]


def load(b: Builder, address: Address, dtype: DType, lanes: int = 1) -> Number:
    return arithmetic.cast(Number(b, b.load(address, stored_as(dtype), lanes)), dtype)


def store(address: Address, value: Number) -> None:
    value.b.store(address, value.to(stored_as(value.dtype)).var)


class Carried:
    """A value that passes from one turn of a loop to the next."""

    def __init__(self, initial: Number) -> None:
        self._b = initial.b
        self._variable = initial.b.variable(initial.var)

    def get(self) -> Number:
        return Number(self._b, self._b.current(self._variable))

    def set(self, value: Number) -> Number:
        self._b.assign(self._variable, value.var)
        return value
