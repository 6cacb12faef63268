"""How much work fusion may take. Past any of these budgets it stores a tensor, and goes on."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from regionc.ir.nest import Nest
from regionc.ir.target import Target
from regionc.ir.value import Value
from regionc.regions.cut import Budget

MAX_REGIONS = 512
_SHORT, _LONG, _DEEP = 4, 48, 256
_CHAIN_WORK = 256
_NESTS_FOR_EACH_OWN = 4
_TERMS_A_NEST = 32
_LEAST_PATIENCE = 1 / 16


def budget_for(consumers: int, producers: int) -> Budget:
    """For one composition. Work is bounded by the number of Regions, and never by the size of a tensor."""
    return Budget(4 * MAX_REGIONS + 64 * (consumers + producers))


class Chain(NamedTuple):
    """The work of carrying many nests through op after op. Storing one tensor starts it afresh.

    That keeps the time to plan a long chain close to that of one whose every tensor is a single Region.
    """

    length: int = 0
    nests: int = 0
    """How many it has carried in all, beyond two an op."""
    terms: int = 0
    """The same for the terms of its formulas, in the nests that take as long to carry."""
    own: int = 0
    """The nests that its ops' geometry computers gave."""
    fragments: int = 0
    """The nests that it has carried beyond those that its ops explain."""

    @property
    def weight(self) -> tuple[int, int]:
        return self.nests + self.terms, self.length

    def then(self, nests: Sequence[Nest[Value]], own: int) -> "Chain":
        terms = sum(len(nest.formula.terms) for nest in nests if not nest.formula.is_copy)
        return Chain(
            self.length + 1,
            self.nests + max(0, len(nests) - 2),
            self.terms + terms // _TERMS_A_NEST,
            self.own + own,
            self.fragments + max(0, len(nests) - _NESTS_FOR_EACH_OWN * own - self.own),
        )

    def exceeds(self, work: int, share: float) -> bool:
        return self.length > max(_SHORT, _LONG * share) and work > _CHAIN_WORK * share**2


class Patience:
    """What a chain may spend for free. It halves whenever one runs out, as a graph that does so once will again."""

    def __init__(self, target: Target) -> None:
        self._whole = target
        self._share = 1.0
        self.target = target

    def objection(self, chain: Chain, depth: int) -> str:
        """Why a chain must end here, or "" if it may go on.

        `depth` counts the tensors since an input or a call, stored or not. Far down, chains are cut sooner.
        """
        if chain.fragments > _CHAIN_WORK * self._share:
            return "the chain before it has broken into too many Regions"
        share = min(1, _DEEP / depth)
        if chain.exceeds(chain.nests + chain.terms, share) or chain.exceeds(chain.nests, min(share, self._share)):
            return "the chain before it has used up its work budget"
        return ""

    def halve(self) -> None:
        self._share = max(self._share / 2, _LEAST_PATIENCE)
        costs = self._whole.costs
        free = int(costs.free_compilation * self._share**0.5)
        self.target = attrs.evolve(self._whole, costs=attrs.evolve(costs, free_compilation=free))
