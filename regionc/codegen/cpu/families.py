"""Kernels that many nests share: a formula and an inner tile, with the counts, offsets and outer strides as settings.

A unit is a block of rows. Like a tile, a block that would stick out is moved back to end with its axis, so all the
blocks of a nest have one size. The settings are

    head:              the number of outer loops, a block's rows, a row's vectors, where its last vector starts
    each address:      its offset, its stride from row to row, its stride along a row
    each coefficient:  its bits
    if it is open:     the length of the reduced axis
    each outer loop:   the units in one turn, its turns, its step, its last index, and each address's stride
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.evaluate import Evaluator, given_scalars
from regionc.codegen.form.folds import Runs, needed_runs, runs_across
from regionc.codegen.form.kernel import Address, Kernel, Var
from regionc.codegen.form.points import Points, stored_as
from regionc.codegen.form.settings import is_open, open_number
from regionc.codegen.patterns import Pattern
from regionc.codegen.routines import Operand
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.target import Target
from regionc.regions.box import Axis, Box

_HEAD, _EACH_ADDRESS, _EACH_LOOP = 4, 3, 4
_LONG_ENOUGH = 16
"""A loop of so many turns repays starting it."""


class Family(NamedTuple):
    """What the nests that share a kernel have in common.

    Pointer 0 is the output. The formula's buffers follow in order, and then the flag for bad indices.
    """

    formula: Formula[Operand]
    coefficients: tuple[int, ...] = ()
    """The positions of the scalars whose values are settings."""
    reduced: tuple[Axis, ...] = ()
    lanes: int = 1
    steps: tuple[int, ...] | None = None
    """If the lanes run along a row, each address's stride along it. Otherwise those are settings too."""
    across: int | None = None
    """If the lanes run along one of the `reduced` axes, its position among them."""
    is_in_place: bool = False
    """Whether it reads what it overwrites. Blocks then never overlap, and a row's last vector is computed first."""
    runs: Runs | None = None
    """How a sum is cut, if the length of its one reduced axis is an open number."""

    @property
    def is_open(self) -> bool:
        return any(is_open(axis.length) for axis in self.reduced)

    @property
    def addresses(self) -> int:
        return 1 + len(self.formula.reads)

    @property
    def first_coefficient(self) -> int:
        """Its place among the settings."""
        return _HEAD + _EACH_ADDRESS * self.addresses

    @property
    def length_setting(self) -> int:
        return self.first_coefficient + len(self.coefficients)

    @property
    def row_lanes(self) -> int:
        return self.lanes if self.steps else 1


class Member(NamedTuple):
    """One nest, as its family's kernel runs it."""

    family: Family
    pointers: tuple[int, ...]
    """Those of its recipe that the formula reads."""
    coefficients: tuple[int, ...]
    """Their bits, as signed integers."""
    box: Box
    """The parallel axes."""
    axis: int
    """The one that rows run along."""
    length: int | None = None
    """Of the reduced axis, if the family is open."""

    def opened(self, target: Target) -> "Member":
        """The same work and the same bits, in a family that takes other lengths of its reduced axis too."""
        family, ((length, strides),) = self.family, self.family.reduced
        accumulators = target.vectors.accumulators
        runs = needed_runs([length]) if family.across is None else runs_across([length], 0, family.lanes, accumulators)
        reduced = Axis(open_number(family.length_setting), strides)
        return self._replace(family=family._replace(reduced=(reduced,), runs=runs), length=length)


def _copying(word: int) -> Family:
    return Family(Formula.copying(Operand(1, 0), np.dtype(f"u{word}")))


GENERAL_COPIES = tuple(map(_copying, (1, 2, 4, 8)))
"""They can do any Region, so a process compiles them once."""


def general_members(pattern: Pattern) -> Iterator[Member]:
    (family,) = (each for each in GENERAL_COPIES if each.formula.dtype.itemsize == pattern.word)
    for region in pattern.nests:
        box = region.box if region.counts else Box.from_axes(region.box.offsets, [Axis(1, (0, 0))])
        yield Member(family, (region.source.buffer,), (), box, inner_axis(box.axes))


def shared(family: Family, target: Target) -> Kernel:
    flag = 1 + len(family.formula.buffers)
    b = Builder(flag + 1)
    rows, vectors, last = (b.setting(k) for k in range(1, _HEAD))
    places = [_HEAD + _EACH_ADDRESS * slot for slot in range(family.addresses)]
    holds_last = family.is_in_place and family.row_lanes > 1
    # A loop has at least one turn. If the last vector is the only one, it is stored twice, with the same values.
    turns = b.arithmetic("maximum", b.arithmetic("subtract", vectors, 1), 1) if holds_last else vectors
    with b.units() as unit:
        block = _block_starts(b, family, unit, [b.setting(place) for place in places])
        with b.loop(0, rows) as row:
            starts = [b.linear([(row, b.setting(place + 1))], at) for place, at in zip(places, block, strict=True)]
            steps: Sequence[Var | int] = family.steps or [b.setting(place + 2) for place in places]
            if holds_last:
                end = _along(b, starts, steps, last)
                held = _evaluate(b, family, end, target, flag)
            with b.loop(0, turns) as turn:
                along = b.arithmetic("minimum", b.linear([(turn, family.lanes)]), last) if family.steps else turn
                at = _along(b, starts, steps, along)
                _store(b, family, at[0], _evaluate(b, family, at, target, flag))
            if holds_last:
                _store(b, family, end[0], held)
    return b.finish()


def _along(b: Builder, starts: list[Var], steps: Sequence[Var | int], index: Var) -> list[Var]:
    return [b.linear([(index, step)], start) for step, start in zip(steps, starts, strict=True)]


def _block_starts(b: Builder, family: Family, unit: Var, offsets: list[Var]) -> list[Var]:
    """Each address at a unit's first point."""
    addresses = list(map(b.variable, offsets))
    with b.loop(0, b.setting(0)) as loop:
        first = b.linear([(loop, _EACH_LOOP + len(offsets))], family.length_setting + family.is_open)
        settings = (b.setting(b.arithmetic("add", first, k)) for k in range(_EACH_LOOP + len(offsets)))
        inner, turns, step, last, *strides = settings
        turn = b.arithmetic("modulo", b.arithmetic("quotient", unit, inner), turns)
        index = b.arithmetic("minimum", b.linear([(turn, step)]), last)
        for address, stride in zip(addresses, strides, strict=True):
            b.assign(address, b.linear([(index, stride)], b.current(address)))
    return list(map(b.current, addresses))


def _evaluate(b: Builder, family: Family, at: list[Var], target: Target, flag: int) -> Var:
    """One vector of a row, as a point of a nest in which each address has an axis that only it moves along."""
    slots = range(family.addresses)
    axes = [Axis(1, tuple(int(slot == own) for slot in slots)) for own in slots]
    axes += [Axis(family.row_lanes, family.steps or (0,) * len(slots)), *family.reduced]
    nest = Nest(Box.from_axes([0] * len(slots), axes), family.formula, reduced=len(family.reduced))
    axis = len(slots) if family.across is None else nest.reduced_axes[family.across]
    points = Points([*at, *[b.index(0)] * (1 + nest.reduced)], [[0] * len(axes)], axis, family.row_lanes)
    coefficients = given_scalars(b, family.formula, family.coefficients, family.first_coefficient)
    evaluator = Evaluator(b, nest, target, flag, coefficients, family.runs)
    (value,) = evaluator.evaluate(family.formula.result, points, axis, family.lanes)
    return value.to(stored_as(family.formula.dtype)).widened(family.row_lanes)


def _store(b: Builder, family: Family, at: Var, vector: Var) -> None:
    if family.steps is None or family.steps[0] == 1:
        b.store(Address(0, at), vector)
        return
    for lane in range(family.lanes):
        b.store(Address(0, at, lane * family.steps[0]), b.shuffle([(vector, lane)]))


class _OuterLoop(NamedTuple):
    axis: Axis
    turns: int

    @property
    def step(self) -> int:
        return -(-self.axis.length // self.turns)

    def exact_parts(self) -> list[tuple[int, "_OuterLoop"]]:
        """Loops whose steps divide their lengths, each with its first index: the longer turns, and the shorter."""
        (length, strides), turns = self
        step, longer = divmod(length, turns)
        cut = longer * (step + 1)
        rest = cut, _OuterLoop(Axis(length - cut, strides), turns - longer)
        return [(0, _OuterLoop(Axis(cut, strides), longer)), rest] if longer else [rest]


def inner_axis(axes: list[Axis]) -> int:
    """The position of the one that is written most densely, unless that is short and another is longer."""
    return max(range(len(axes)), key=lambda k: (min(axes[k].length, _LONG_ENOUGH), -abs(axes[k].strides[0])))


def shared_settings(member: Member, target: Target) -> list[tuple[list[int], int]]:
    """The settings and the number of units of each call that a nest takes."""
    family, box = member.family, member.box
    others = [Axis(1, (0,) * family.addresses), *box.axes]
    along = others.pop(1 + member.axis)
    down = others.pop(inner_axis(others))
    reduced = member.length or prod(each.length for each in family.reduced)
    points = max(family.row_lanes, target.block_bytes // reduced)
    row = _OuterLoop(along, max(1, along.length // points))
    rows = _OuterLoop(down, max(1, down.length // max(1, points // row.step)))
    if not family.is_in_place:
        return [_settings(member, box.offsets, others, rows, row)]
    calls = []
    for (top, rows_part), (left, row_part) in product(rows.exact_parts(), row.exact_parts()):
        moves = zip(box.offsets, down.strides, along.strides, strict=True)
        offsets = [offset + top * downwards + left * sideways for offset, downwards, sideways in moves]
        calls.append(_settings(member, offsets, others, rows_part, row_part))
    return calls


def _settings(
    member: Member, offsets: Sequence[int], others: list[Axis], rows: _OuterLoop, row: _OuterLoop
) -> tuple[list[int], int]:
    family = member.family
    loops = [loop for loop in (*(_OuterLoop(each, each.length) for each in others), rows, row) if loop.turns > 1]
    loops = loops or [row]

    settings = [len(loops), rows.step, -(-row.step // family.row_lanes), row.step - family.row_lanes]
    for address in zip(offsets, rows.axis.strides, row.axis.strides, strict=True):
        settings += address
    settings += member.coefficients
    if member.length:
        settings.append(member.length)
    units = inner = prod(loop.turns for loop in loops)
    for loop in loops:
        inner //= loop.turns
        settings += [inner, loop.turns, loop.step, loop.axis.length - loop.step, *loop.axis.strides]
    return settings, units
