"""Polynomials with integer coefficients, over atoms that are never negative."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from math import gcd, prod
from typing import Literal, NamedTuple, TypeAlias

import attrs

MAX_WEIGHT = 1 << 14
"""Each level of nesting can double a weight, and with it the work of evaluating or printing."""


class Atom(NamedTuple):
    """The size of a named `axis`; the `floor` of its argument over a divisor; or its argument's `positive` part."""

    kind: Literal["axis", "floor", "positive"]
    name: str
    argument: "Polynomial"
    divisor: int = 1

    def at(self, sizes: Mapping[str, int]) -> int:
        return sizes[self.name] if self.kind == "axis" else max(self.argument.at(sizes), 0) // self.divisor


Monomial: TypeAlias = tuple[Atom, ...]
"""Its factors, sorted."""


@attrs.frozen(order=True, cache_hash=True)
class Polynomial:
    """In normal form: no coefficient is 0, and the terms of highest degree come first."""

    terms: tuple[tuple[Monomial, int], ...] = ()

    @staticmethod
    def summing(terms: Iterable[tuple[Monomial, int]]) -> "Polynomial":
        sums: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            sums[monomial] = sums.get(monomial, 0) + coefficient
        kept = [term for term in sums.items() if term[1]]
        return Polynomial(tuple(sorted(kept, key=lambda term: (-len(term[0]), term[0]))))

    @staticmethod
    def number(value: int) -> "Polynomial":
        return Polynomial((((), value),) if value else ())

    @staticmethod
    def product(*atoms: Atom) -> "Polynomial":
        return Polynomial(((tuple(sorted(atoms)), 1),))

    @staticmethod
    def axis(name: str) -> "Polynomial":
        return Polynomial.product(Atom("axis", name, Polynomial()))

    @property
    def is_number(self) -> bool:
        return not (self.terms and self.terms[0][0])

    @property
    def constant(self) -> int:
        """The term that has no atom."""
        return self.terms[-1][1] if self.terms and not self.terms[-1][0] else 0

    @property
    def has_no_negative_term(self) -> bool:
        return all(coefficient > 0 for _, coefficient in self.terms)

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        """Those inside other atoms too."""
        own = {atom for monomial, _ in self.terms for atom in monomial}
        return frozenset(own).union(*(atom.argument.atoms for atom in own))

    @cached_property
    def axes(self) -> frozenset[str]:
        return frozenset(atom.name for atom in self.atoms if atom.kind == "axis")

    @cached_property
    def weight(self) -> int:
        """Terms and factors once multiplied out. Those in a positive part count twice, as it prints in two ways."""
        atoms = (atom for monomial, _ in self.terms for atom in monomial)
        return len(self.terms) + sum(1 + atom.argument.weight * (2 if atom.kind == "positive" else 1) for atom in atoms)

    def at(self, sizes: Mapping[str, int]) -> int:
        return sum([coefficient * prod([atom.at(sizes) for atom in monomial]) for monomial, coefficient in self.terms])

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial.summing(self.terms + other.terms)

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self + other.scaled(-1)

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial.summing((tuple(sorted(a + b)), x * y) for a, x in self.terms for b, y in other.terms)

    def scaled(self, factor: int) -> "Polynomial":
        return Polynomial(tuple([(monomial, factor * each) for monomial, each in self.terms if factor]))

    def plus(self, number: int) -> "Polynomial":
        return self + Polynomial.number(number)

    def floor(self, divisor: int) -> "Polynomial":
        """`self // divisor`, for a divisor above 0. What the divisor divides stays outside the atom.

        Both ways to round up, `-(-n // 3)` and `(n + 2) // 3`, give the second, which holds n only once.
        """
        if not self.is_number and self.terms[0][1] < 0:
            return self.scaled(-1).plus(divisor - 1).floor(divisor).scaled(-1)
        whole = Polynomial.summing((monomial, each // divisor) for monomial, each in self.terms)
        rest = self - whole.scaled(divisor)
        if rest.is_number:
            return whole
        common = gcd(divisor, *(each for monomial, each in rest.terms if monomial))
        reduced = Polynomial.summing((monomial, each // common) for monomial, each in rest.terms)
        return whole + Polynomial.product(Atom("floor", "", reduced, divisor // common))

    def positive(self) -> "Polynomial":
        """`max(self, 0)`. Its atom's first term is positive, so `min(n, 1)` and `max(n - 1, 0)` share it."""
        if self.has_no_negative_term:
            return self
        if self.terms[0][1] < 0:
            return self + self.scaled(-1).positive()
        (leading, coefficient), *others = self.terms
        if (len(leading), coefficient) == (1, 1) and leading[0].kind == "positive" and all(c < 0 for _, c in others):
            return (leading[0].argument + Polynomial(tuple(others))).positive()
        if (common := gcd(*(each for _, each in self.terms))) > 1:
            return self.floor(common).positive().scaled(common)
        return Polynomial.product(Atom("positive", "", self))

    def divided_by(self, divisor: "Polynomial") -> tuple["Polynomial", "Polynomial"]:
        """A quotient and a remainder by long division, with coefficients rounded towards 0."""
        (lead, scale), quotient, rest = divisor.terms[0], Polynomial(), self
        while step := next(_multiples(rest, lead, scale), None):
            quotient, rest = quotient + step, rest - step * divisor
        return quotient, rest

    def substituted(self, value_of: Callable[[Atom], "Polynomial | None"]) -> "Polynomial":
        """With each atom that has a value replaced by it, inside other atoms too."""

        def replaced(atom: Atom) -> Polynomial:
            if (value := value_of(atom)) is not None:
                return value
            if atom.kind == "axis":
                return Polynomial.product(atom)
            argument = atom.argument.substituted(value_of)
            return argument.floor(atom.divisor) if atom.kind == "floor" else argument.positive()

        products = (prod(map(replaced, monomial), start=Polynomial.number(each)) for monomial, each in self.terms)
        return sum(products, Polynomial())


def _multiples(polynomial: Polynomial, monomial: Monomial, coefficient: int) -> Iterator[Polynomial]:
    """For each term that holds a multiple of the given one, the factor."""
    wanted = Counter(monomial)
    for factors, each in polynomial.terms:
        if abs(each) >= abs(coefficient) and wanted <= (present := Counter(factors)):
            times = abs(each) // abs(coefficient) * (1 if each * coefficient > 0 else -1)
            yield Polynomial.product(*(present - wanted).elements()).scaled(times)
