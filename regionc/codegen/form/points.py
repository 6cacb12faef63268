"""The vectors of one tile, and a term's values for them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import Var
from regionc.codegen.form.lanes import Lane, route
from regionc.codegen.form.numbers import Number
from regionc.ir.operators import COMPARISONS
from regionc.ir.types import BOOL, DType

Values: TypeAlias = dict[int, list[Number]]
"""By the position of a term, its value for each vector of a tile."""


class Points(NamedTuple):
    """Vectors of `lanes` points along `axis`. Each starts at `corner` plus one of `starts`."""

    corner: Sequence[Var]
    starts: Sequence[Sequence[int]]
    axis: int
    lanes: int


class TileValue(NamedTuple):
    """A term's value for each vector of a tile."""

    numbers: list[Number]
    is_interleaved: bool = False
    """Whether they hold lane 0 of each vector first, then lane 1 of each, and so on.

    That is how texels lie in memory, and in the result. Arithmetic keeps the order, so they are never transposed.
    """

    def in_order(self, lanes: int) -> list[Number]:
        if not self.is_interleaved or self._is_uniform:
            return self.numbers
        b, count = self.numbers[0].b, len(self.numbers)
        vectors = [number.widened(lanes) for number in self.numbers]
        flat = [(vector, lane) for vector in vectors for lane in range(lanes)]
        return [Number(b, var) for var in route(b, [flat[k::count] for k in range(count)], lanes)]

    def interleaved(self, lanes: int) -> list[Number]:
        if self.is_interleaved or self._is_uniform:
            return self.numbers
        b, first = self.numbers[0].b, self.numbers[0].var
        if first.op in COMPARISONS and all(number.var is first for number in self.numbers):
            # Numbers are cheaper to shuffle than conditions, and have often been shuffled already.
            sides = [TileValue([Number(b, arg)] * len(self.numbers)).interleaved(lanes) for arg in first.args]
            return [left.op(first.op, right) for left, right in zip(*sides, strict=True)]
        vectors = [number.widened(lanes) for number in self.numbers]
        return packed(b, [(vector, lane) for lane in range(lanes) for vector in vectors], lanes)

    @property
    def _is_uniform(self) -> bool:
        first = self.numbers[0].var
        return first.lanes == 1 and all(number.var is first for number in self.numbers)


def packed(b: Builder, flat: Sequence[Lane], lanes: int) -> list[Number]:
    """Vectors that hold these lanes, one after another."""
    wanted = [flat[start : start + lanes] for start in range(0, len(flat), lanes)]
    return [Number(b, var) for var in route(b, wanted, lanes)]


def stored_as(dtype: DType) -> DType:
    return np.dtype(np.uint8) if dtype == BOOL else dtype


def dot(index: Sequence[int], strides: Sequence[int]) -> int:
    return sum(i * stride for i, stride in zip(index, strides, strict=True))
