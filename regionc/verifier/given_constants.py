"""Comparing a given plan's constants with those that regionc's own has in the same places.

A weight may barely reach its step's result, or only on inputs that no sample has, as a row of an embedding does.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regionc.ir.program import Program
from regionc.ir.steps import Step, nest_titles
from regionc.ir.terms import Scalar
from regionc.ir.types import Array
from regionc.verifier.compare import NEAR_MISS, Allowance, Comparison, compare
from regionc.verifier.reading import Reading, contents
from regionc.verifier.report import Check

_MAJORITY = 0.5
"""A constant in which more than this share of the elements is unchanged has not been rearranged or rescaled."""


class _Change(NamedTuple):
    step: int
    own: Array
    given: Array
    comparison: Comparison

    @property
    def is_slight(self) -> bool:
        """Whether every element is nearly right, or most are right. Zeros may be padding, so they do not count."""
        if self.own.size == 1:  # factors may have changed places, which only the formulas tell
            return False
        if np.array_equal(np.sort(self.own), np.sort(self.given)):  # rearranged, as the readers may expect
            return False
        is_kept = (self.own == self.given)[self.own != 0]
        return self.comparison.errors.share < NEAR_MISS or is_kept.sum() > _MAJORITY * is_kept.size


def check_given_constants(given: Reading, own: Reading) -> Iterator[Check]:
    """The plans' steps line up. A large change may be undone by another, so it only fails if there is no other."""
    title = "the plan's constants against regionc's own"
    outlines = zip(contents(given.program, with_numbers=False), contents(own.program, with_numbers=False), strict=True)
    alike = [number for number, (outline, own_outline) in enumerate(outlines) if outline == own_outline]
    changes = [change for number in alike for change in _changes(number, given.program, own.program)]
    distinct = {(change.own.tobytes(), change.given.tobytes()) for change in changes}
    is_only_edit = len(distinct) == 1 and len(alike) == len(given.program.steps)
    for change in changes:
        if _is_weight(change.own) and (is_only_edit or change.is_slight):
            blame = f"at fault: the given plan, whose step {change.step} is regionc's own with other constants"
            yield Check(False, title, change.comparison.detail, [blame])
            return


def _changes(number: int, given: Program, own: Program) -> Iterator[_Change]:
    pairs = zip(_constants(given.steps[number], given), _constants(own.steps[number], own), strict=True)
    for (name, actual), (_, expected) in pairs:
        comparison = compare({name: expected}, {name: actual}, Allowance(is_foreign=True))
        if not comparison.ok:
            yield _Change(number, expected, actual, comparison)


def _constants(step: Step, program: Program) -> Iterator[tuple[str, Array]]:
    """Each with its name or place, flat, in the order of use."""
    for name in step.reads:
        if (data := program.tensors[name].data) is not None:
            yield name, data.ravel()
    for stage, titles in zip(step.stages, nest_titles(step), strict=True):
        for nest, title in zip(stage.nests, titles, strict=True):
            for position, term in enumerate(nest.formula.terms):
                if isinstance(term, Scalar):
                    yield f"{title}, term {position}", np.frombuffer(term.bits, term.dtype)


def _is_weight(array: Array) -> bool:
    """Wider integers may be indices, of which two can mean one element."""
    return array.dtype.kind == "f" or (array.dtype.kind in "iu" and array.itemsize == 1)
