"""What a model's nodes assume of named axes, and what follows from that for the nodes before them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

from regionc.errors import ShapeError
from regionc.ir.axes import Requirement
from regionc.ir.types import TensorType
from regionc.regions.conditions import Condition, assume_at_most, assume_equal
from regionc.regions.extent import always, extent_of, is_named, knowing, polynomial_of
from regionc.regions.polynomial import Atom, Polynomial

_MAX_WALKS = 4


class Walk(Protocol):
    requirements: list[Requirement]
    why_numbers: str


W = TypeVar("W", bound=Walk)


def assume_all(conditions: Iterable[Condition]) -> None:
    for condition in conditions:
        assume = assume_equal if condition.relation == "==" else assume_at_most
        if not assume(condition.left, condition.right):
            raise ShapeError(f"{condition} holds at no size")


def granted(requirements: Iterable[Requirement]) -> AbstractContextManager[None]:
    return knowing(fact for each in requirements for fact in each.condition.facts)


def plainest(extent: int) -> int:
    """The same extent, without each minimum and maximum that is decided by what is granted."""

    def decided(atom: Atom) -> Polynomial | None:
        if atom.kind != "positive":
            return None
        argument = plainest(extent_of(atom.argument))
        return polynomial_of(argument) if always(argument) else Polynomial() if always(-argument) else None

    return extent_of(extent.polynomial.substituted(decided)) if is_named(extent) else extent


def settled(
    walk: Callable[[dict[str, TensorType]], W], inputs: Mapping[str, TensorType]
) -> tuple[W, list[Requirement]]:
    """The last of a few walks, and what it took for granted: all that the earlier ones assumed.

    A mask's `total` then is `past + new` from the start, and `min(n, 512)` is n. Only extents that are written alike
    can fuse.
    """
    known: list[Requirement] = []
    for remaining in reversed(range(_MAX_WALKS)):
        with granted(known):
            last = walk(_unified(inputs, [each.condition for each in known]))
        news = [each for each in last.requirements if last.why_numbers or each.condition.relation == "=="]
        if not (news and remaining):
            break
        known += last.requirements
    return last, known


def _unified(inputs: Mapping[str, TensorType], conditions: Sequence[Condition]) -> dict[str, TensorType]:
    """Without each axis that an equation gives as a sum of others."""
    solutions: list[dict[Atom, Polynomial]] = []

    def solved(extent: int) -> Polynomial:
        polynomial = polynomial_of(extent)
        for solution in solutions:
            polynomial = polynomial.substituted(solution.get)
        return polynomial

    for condition in conditions:
        if condition.relation == "==":
            solutions.append(_solution(solved(condition.left - condition.right)))
    return {name: type.with_shape(extent_of(solved(n)) for n in type.shape) for name, type in inputs.items()}


def _solution(zero: Polynomial) -> dict[Atom, Polynomial]:
    for monomial, coefficient in reversed(zero.terms):
        if len(monomial) == abs(coefficient) == 1 and (axis := monomial[0]).kind == "axis":
            value = Polynomial.product(axis) - zero.scaled(coefficient)
            if value.has_no_negative_term and axis not in value.atoms:
                return {axis: value}
    return {}
