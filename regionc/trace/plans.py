"""Finding a plan for a graph among those that its function's other graphs have had."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import attrs

from regionc.api import Plan, plan_of
from regionc.graph.graph import Graph
from regionc.ir.types import Array
from regionc.passes.options import Options
from regionc.runtime.cache import Cache
from regionc.trace.forms import MAX_LIFTED, Form, Parameter

CACHE_SIZE = 128
"""How many traces or plans of each kind one function keeps. The least recently used goes first."""
FEW = 3
"""So many shapes of one graph get kernels of their own, and so many values in one of regionc's own functions."""


@attrs.define(eq=False)
class Planned:
    """A graph that is planned when it is first run."""

    graph: Graph
    varies: bool = False

    @cached_property
    def plan(self) -> Plan:
        return plan_of(self.graph, Options(), varies=self.varies)


class Found(NamedTuple):
    planned: Planned
    lifted: list[Array]
    """What the plan takes after the graph's own inputs."""

    @property
    def is_general(self) -> bool:
        """Whether a plan made for the graph alone might be faster."""
        return self.planned.varies or bool(self.lifted)


class _History:
    """Of some graphs: how many there were, and the parameters in which any differed from the one before."""

    def __init__(self) -> None:
        self.count = 0
        self.moving: frozenset[Parameter] = frozenset()
        self._latest: Mapping[Parameter, Any] = {}

    def note(self, values: Mapping[Parameter, Any]) -> None:
        self.moving |= {at for at, value in values.items() if self._latest.get(at, value) != value}
        self.count, self._latest = self.count + 1, values


class Plans:
    """Only what has been seen to differ becomes an input, so that constants stay constants.

    The first `own` graphs of one form have none.
    """

    def __init__(self, own: int) -> None:
        self._own = own
        self._of_form: Cache[_History] = Cache(CACHE_SIZE)
        self._of_wiring: Cache[_History] = Cache(CACHE_SIZE)
        self._planned: Cache[Planned] = Cache(CACHE_SIZE)

    def find(self, graph: Graph) -> Found:
        form = Form(graph)
        alike, in_any_shape = self._of_form.get(form.key, _History), self._of_wiring.get(form.wiring, _History)
        if not alike.count:
            in_any_shape.note(form.scalars)
        alike.note(form.values)
        varies = in_any_shape.count > FEW
        moving = alike.moving if alike.count > self._own else frozenset()
        if varies:  # a kernel is shared between shapes only if it holds no number that changes with them
            moving |= in_any_shape.moving.intersection(form.scalars)
        lifted = sorted(moving) if len(moving) <= MAX_LIFTED else []
        fixed = {**form.values, **dict.fromkeys(lifted)}
        key = form.key, *fixed.values()
        planned = self._planned.get(key, lambda: Planned(form.with_inputs(lifted) if lifted else graph, varies))
        return Found(planned, form.arrays(lifted))
