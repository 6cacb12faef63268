"""Choosing the sizes at which a plan with named axes is verified."""

from collections.abc import Collection, Iterable, Iterator
from itertools import cycle

from regionc.ir.axes import Axes
from regionc.regions.conditions import Condition
from regionc.regions.extent import Sizes, extent_of, is_named, named

_UNRELATED = (5, 3, 7, 2), (6, 11, 4, 9), (37, 2, 19, 3)
"""For the axes in turn. The first axes get odd and even sizes, and one that is longer than any vector."""
_LONG_AXES = 2


def unrelated_sizes(axes: Axes) -> Iterator[Sizes]:
    """Each is above 1 on every axis and differs from those before it, as far as the conditions allow."""
    seen: list[Sizes] = []
    first, second, long = _UNRELATED
    for numbers in first, second, *(long[k:] + long[:k] for k in range(min(len(axes.names), _LONG_AXES))):
        wanted = dict(zip(axes, cycle(numbers)))
        sizes = axes.near(wanted, [Condition(2, "<=", named(name)) for name in axes]) or axes.near(wanted)
        if sizes in seen:
            sizes = axes.near(wanted, [Condition(max(sum(old.values()) for old in seen) + 1, "<=", _total(axes))])
        if sizes:
            seen.append(sizes)
            yield sizes


def _total(axes: Axes) -> int:
    return sum(map(named, axes))


def least_sizes(axes: Axes, usual: Sizes, names: Collection[str]) -> Iterator[Sizes]:
    """The nearest to 0 on these axes, and the nearest to 1."""
    return filter(None, (axes.near({**usual, **dict.fromkeys(names, size)}) for size in (0, 1)))


def turning_sizes(axes: Axes, usual: Sizes, turns: Iterable[int]) -> Iterator[Sizes]:
    """For each turn, the nearest sizes on both sides of where it passes from 0 to 1."""
    for turn in turns:
        sides = Condition(turn, "<=", 0), Condition(1, "<=", turn)
        here, there = sides if sides[0].holds(usual) else reversed(sides)
        # A condition may forbid the other side, and the last size before it is then the telling one.
        if across := axes.near(usual, [there]) or axes.near(usual, [Condition(turn, "==", 0)]):
            yield across
            yield from filter(None, [axes.near(across, [here])])


def turns_in(extents: Iterable[int]) -> list[int]:
    """For each min, max and floor, a formula that is positive just where it has begun to change."""
    atoms = {atom for extent in set(filter(is_named, extents)) for atom in extent.polynomial.atoms}
    return [extent_of(atom.argument) - atom.divisor + 1 for atom in sorted(atoms) if atom.kind != "axis"]


def breaking(axes: Axes, usual: Sizes, condition: Condition) -> Sizes | None:
    """Sizes that `axes` takes, and that break the condition."""
    found = (axes.near(usual, [Condition(fact, "<=", -1)]) for fact in condition.facts)
    return next(filter(None, found), None)
