"""Proving that a polynomial is never negative, at any sizes that satisfy some facts.

Each positive part is its argument or 0, which gives two cases. In each, the monomials are taken as unrelated unknowns,
and eliminated one by one (Fourier and Motzkin). What is proved is true; what is true may find no proof.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from math import gcd
from typing import TypeAlias

from regionc.regions.polynomial import Atom, Monomial, Polynomial

Facts: TypeAlias = frozenset[Polynomial]
"""None of them is negative."""

_MAX_SPLITS = 8
_MAX_FACTS = 256


def never_negative(claim: Polynomial, facts: Facts) -> bool:
    if claim.has_no_negative_term or claim in facts:
        return True
    return not claim.is_number and _proves(claim, facts)


@lru_cache(maxsize=1 << 14)
def _proves(claim: Polynomial, facts: Facts) -> bool:
    denial = claim.scaled(-1).plus(-1)
    own = [fact for fact in facts if fact.axes <= claim.axes]
    related = _related(facts, claim.axes)
    return any(_contradict(frozenset([denial, *each]), _MAX_SPLITS) for each in ([], own, related))


def _related(facts: Facts, axes: frozenset[str]) -> list[Polynomial]:
    related = [fact for fact in facts if fact.axes & axes]
    reached = axes.union(*(fact.axes for fact in related))
    return related if reached == axes else _related(facts, reached)


@lru_cache(maxsize=1 << 14)
def _contradict(facts: Facts, splits: int) -> bool:
    """Whether no sizes satisfy them all."""
    if any(fact.is_number and fact.constant < 0 for fact in facts):
        return True
    parts = [atom for fact in facts for atom in fact.atoms if atom.kind == "positive"]
    if not (parts and splits):
        counted = _from_least_sizes(facts)
        return _are_infeasible([*counted, *_definitions(counted)])
    part = min(parts, key=lambda atom: (len(atom.argument.atoms), atom))
    cases = (part.argument, part.argument), (Polynomial(), part.argument.scaled(-1).plus(-1))
    return all(_contradict(_replacing(facts, part, value) | {premise}, splits - 1) for value, premise in cases)


def _replacing(facts: Facts, old: Atom, new: Polynomial) -> Facts:
    return frozenset(fact.substituted({old: new}.get) if old in fact.atoms else fact for fact in facts)


def _from_least_sizes(facts: Facts) -> Facts:
    """Count each axis from the least size that it can have, which carries that bound into its products."""
    least: dict[Atom, int] = {}
    for fact in facts:
        if len(fact.terms) == 2 and fact.constant < 0 < fact.terms[0][1]:
            (monomial, coefficient), _ = fact.terms
            bound = -(fact.constant // coefficient) if len(monomial) == 1 else 1
            least.update({atom: max(bound, least.get(atom, 0)) for atom in monomial if atom.kind == "axis"})
    for atom, bound in least.items():
        facts = _replacing(facts, atom, Polynomial.product(atom).plus(bound))
    return facts


def _definitions(facts: Facts) -> Iterator[Polynomial]:
    """That no monomial is negative, and what each floor in one lies between."""
    pending = {monomial for fact in facts for monomial, _ in fact.terms}
    seen: set[Monomial] = {()}
    while pending := pending - seen:
        seen.add(monomial := pending.pop())
        yield Polynomial.product(*monomial)
        for k, atom in enumerate(monomial):
            if atom.kind == "floor":
                others = Polynomial.product(*monomial[:k], *monomial[k + 1 :])
                remainder = (atom.argument - Polynomial.product(atom).scaled(atom.divisor)) * others
                yield from (remainder, others.scaled(atom.divisor - 1) - remainder)
                pending.update(each for each, _ in (remainder.terms + others.terms))


def _are_infeasible(given: Iterable[Polynomial]) -> bool:
    facts = set(map(_tightened, given))
    while not any(fact.is_number and fact.constant < 0 for fact in facts):
        coefficients: dict[Monomial, dict[Polynomial, int]] = {}
        for fact in facts:
            for monomial, coefficient in fact.terms:
                coefficients.setdefault(monomial, {})[fact] = coefficient
        coefficients.pop((), None)
        if not coefficients or len(facts) > _MAX_FACTS:
            return False
        bounds = coefficients[min(coefficients, key=lambda monomial: (len(coefficients[monomial]), monomial))]
        lower, upper = [fact for fact in bounds if bounds[fact] > 0], [fact for fact in bounds if bounds[fact] < 0]
        facts -= bounds.keys()
        facts.update(_tightened(a.scaled(-bounds[b]) + b.scaled(bounds[a])) for a, b in product(lower, upper))
    return True


def _tightened(fact: Polynomial) -> Polynomial:
    """Monomials are integers, so a common factor rounds the constant down."""
    common = gcd(*(coefficient for monomial, coefficient in fact.terms if monomial))
    return fact.floor(common) if common > 1 else fact
