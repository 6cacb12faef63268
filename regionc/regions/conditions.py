"""What an op requires of the sizes of named axes. A run checks it before anything else."""

from contextvars import ContextVar
from typing import Literal, NamedTuple

from regionc.errors import NeedsNumbersError
from regionc.regions.extent import Sizes, always, evaluated, is_named, polynomial_of
from regionc.regions.notation import bracketed
from regionc.regions.polynomial import Polynomial


class Condition(NamedTuple):
    left: int
    relation: Literal["==", "<="]
    right: int

    @property
    def facts(self) -> list[int]:
        """It holds just if none of these is negative."""
        slack = self.right - self.left
        return [slack, -slack] if self.relation == "==" else [slack]

    def holds(self, sizes: Sizes) -> bool:
        left, right = evaluated(self.left, sizes), evaluated(self.right, sizes)
        return left == right if self.relation == "==" else left <= right

    def __str__(self) -> str:
        as_remainder = self.relation == "==" and _remainder_text(polynomial_of(self.right - self.left))
        return as_remainder or f"{self.left} {self.relation} {self.right}"


def _remainder_text(zero: Polynomial) -> str | None:
    """`n % 3 == 0` for `4*n - 12*(n // 3)`: that the polynomial is 0, if it is such a multiple of a remainder."""
    for (part, *others), coefficient in (term for term in zero.terms if term[0]):
        if part.kind == "floor" and not others:
            remainder = part.argument - Polynomial.product(part).scaled(part.divisor)
            if remainder.scaled(-coefficient) == zero.scaled(part.divisor):
                return f"{bracketed(part.argument)} % {part.divisor} == 0"
    return None


_assumed: ContextVar[list[Condition] | None] = ContextVar("assumed", default=None)


class Assumptions:
    """A context that gives the list of what a shape computer assumes within it. Every node enters one."""

    def __enter__(self) -> list[Condition]:
        assumed: list[Condition] = []
        self._token = _assumed.set(assumed)
        return assumed

    def __exit__(self, *error: object) -> None:
        _assumed.reset(self._token)


def assume_equal(left: int, right: int) -> bool:
    """`left == right` for numbers. For named extents, true unless it never holds, and then a condition of the node."""
    return left == right or (is_named(left - right) and _assume(Condition(left, "==", right)))


def assume_at_most(left: int, right: int) -> bool:
    """The same for `left <= right`."""
    return _assume(Condition(left, "<=", right)) if is_named(left - right) else left - right <= 0


def _assume(condition: Condition) -> bool:
    if any(always(-1 - fact) for fact in condition.facts):
        return False
    if not all(map(always, condition.facts)):
        if (assumed := _assumed.get()) is None:
            raise NeedsNumbersError(f"whether {condition} depends on the sizes")
        if condition not in assumed:
            assumed.append(condition)
    return True
