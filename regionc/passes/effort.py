"""How much work fusion may take. Past any of these budgets it stores a tensor, and goes on."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from regionc.ir.nest import Nest
from regionc.ir.target import Target
from regionc.ir.value import Value
from regionc.regions.cut import Budget

MAX_REGIONS = 512
_LONG, _DEEP = 48, 256
_CHAIN_WORK = 256
_NESTS_FOR_EACH_OWN = 4
_LEAST_PATIENCE = 1 / 16


def budget_for(consumers: int, producers: int) -> Budget:
    """For one composition. Work is bounded by the number of Regions, and never by the size of a tensor."""
    return Budget(4 * MAX_REGIONS + 64 * (consumers + producers))


class Chain(NamedTuple):
    """The work of carrying many nests through op after op. Storing one tensor starts it afresh.

    That keeps the time to plan a long chain close to that of one whose every tensor is a single Region.
    """

    work: int = 0
    length: int = 0
    own: int = 0
    """The nests that its ops' geometry computers gave."""
    fragments: int = 0
    """The part of `work` that is for more nests than those explain."""

    def then(self, nests: Sequence[Nest[Value]], own: int) -> "Chain":
        terms = sum(len(nest.formula.terms) for nest in nests if not nest.formula.is_copy)
        work = max(0, len(nests) - 2) + terms // 32
        fragments = max(0, len(nests) - _NESTS_FOR_EACH_OWN * own - self.own)
        return Chain(self.work + work, self.length + 1, self.own + own, self.fragments + fragments)

    def is_too_long(self, depth: int) -> bool:
        """`depth` counts the tensors since an input or a call, stored or not. Far down, chains are cut sooner."""
        share = min(1, _DEEP / depth)
        return self.length > max(4, _LONG * share) and self.work > _CHAIN_WORK * share**2


class Patience:
    """What a chain may spend for free. It halves whenever one runs out, as a graph that does so once will again."""

    def __init__(self, target: Target) -> None:
        self._whole = target
        self._share = 1.0
        self.target = target

    def allows(self, chain: Chain) -> bool:
        return chain.fragments <= _CHAIN_WORK * self._share

    def halve(self) -> None:
        self._share = max(self._share / 2, _LEAST_PATIENCE)
        costs = self._whole.costs
        free = int(costs.free_compilation * self._share**0.5)
        self.target = attrs.evolve(self._whole, costs=attrs.evolve(costs, free_compilation=free))
