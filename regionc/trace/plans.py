"""Finding a plan for a graph among those that its function's other graphs have had."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from regionc.api import Plan, plan_of
from regionc.graph.graph import Graph
from regionc.ir.types import Array
from regionc.passes.options import Options
from regionc.runtime.cache import Cache
from regionc.trace.arguments import Arguments
from regionc.trace.forms import MAX_LIFTED, Form, Parameter
from regionc.trace.sizes import Call, Guesses, Sized
from regionc.trace.tracing import Tracer

CACHE_SIZE = 128
"""How many traces or plans of each kind one function keeps. The least recently used goes first."""
FEW = 3
"""So many shapes of one graph get kernels of their own, and so many values in one of regionc's own functions."""


class Planned:
    """A plan that is made when it is first run. It keeps no graph after that."""

    def __init__(self, make: Callable[[], Plan], sized: Sized | None = None) -> None:
        self._make = make
        self.extra = sized.extra if sized else ()
        """The inputs that it takes right after those of the graph that it serves."""
        self.copied = sized.copied if sized else ()
        """The positions of the arguments that it takes as contiguous copies."""
        self.is_final = bool(sized and sized.is_final)
        """Whether it serves other sizes too, and is yet as fast as a plan for these alone."""

    @cached_property
    def plan(self) -> Plan:
        plan = self._make()
        self._make = lambda: plan
        return plan


class Found(NamedTuple):
    planned: Planned
    extra: Sequence[Array] = ()
    """All the inputs that the plan takes after the graph's own."""
    is_general: bool = False
    """Whether a plan made for the graph alone might be faster."""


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
    """Only what has been seen to differ becomes an input, so that constants stay constants."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._has_varied = False
        self._of_form: Cache[_History] = Cache(CACHE_SIZE)
        self._of_wiring: Cache[_History] = Cache(CACHE_SIZE)
        self._guesses: Cache[Guesses] = Cache(CACHE_SIZE)
        self._planned: Cache[Planned] = Cache(CACHE_SIZE)

    def find(self, graph: Graph, arguments: Arguments | None = None) -> Found:
        """`arguments` are given if the graph is their ordinary trace."""
        form = Form(graph)
        lifted, varies = self._noted(form)
        # A plan with named axes changes no input, and its offsets are sizes already.
        can_be_named = not graph._changes and form.scalars.keys() >= set(lifted)
        call = Call(arguments, form, lifted) if arguments and can_be_named else None
        if call:
            self._guesses_for(call).note(call)

        def make() -> Planned:
            planned = Planned(lambda: plan_of(form.with_inputs(lifted), Options(), varies=varies))
            return self._guessed(call, planned) if call and (varies or form.stacks) else planned

        planned = self._planned.get((form.key, *(form.values | dict.fromkeys(lifted)).values()), make)
        return Found(planned, [*planned.extra, *form.arrays(lifted)], (varies and not planned.is_final) or bool(lifted))

    def _guesses_for(self, call: Call) -> Guesses:
        key = call.form.wiring, call.form.stacks, call.arguments.tree, *map(len, call.arguments.shapes)
        return self._guesses.get(key, lambda: Guesses(self._tracer))

    def _guessed(self, call: Call, otherwise: Planned) -> Planned:
        guesses = self._guesses_for(call)
        sized = guesses.sized_for(call) or guesses.guess(call, lambda: otherwise.plan)
        return Planned(lambda: sized.plan, sized) if sized else otherwise

    def _noted(self, form: Form) -> tuple[list[Parameter], bool]:
        """The parameters to lift, and whether graphs like it come in many shapes."""
        alike, in_any_shape = self._of_form.get(form.key, _History), self._of_wiring.get(form.wiring, _History)
        if not alike.count:
            in_any_shape.note(form.scalars)
        alike.note(form.values)
        # One of regionc's own functions serves unrelated callers, so a change says less about the next call.
        varies = self._has_varied or in_any_shape.count > FEW
        self._has_varied = varies and self._tracer.is_users
        moving = alike.moving if self._tracer.is_users or alike.count > FEW else frozenset()
        if varies:  # shapes share a kernel only if it holds no number that changes with them
            moving |= in_any_shape.moving.intersection(form.scalars)
        return sorted(moving) if len(moving) <= MAX_LIFTED else [], varies
