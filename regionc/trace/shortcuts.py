"""Serving new numbers without tracing again, by replaying the tape of a trace that had stand-ins for them."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from regionc.graph.graph import Graph
from regionc.trace.arguments import Arguments
from regionc.trace.fixed import TRUTH_TYPES, fingerprint
from regionc.trace.lifting import Lifter
from regionc.trace.patience import Patience
from regionc.trace.plans import Found, Plans
from regionc.trace.prepared import Prepared
from regionc.trace.tape import Tape
from regionc.trace.tracing import Traced, Tracer
from regionc.trace.varying import Lift, Varying, call_with, present, slot_of

_MAX_SHORTCUTS = 16
"""For one site: one for each way through the function."""


def _with_stand_ins(
    tracer: Tracer, arguments: Arguments, varying: Collection[int], graph: Graph, tape: Tape, lift: Lift
) -> tuple[Traced, list[int]]:
    """The trace, and the slots of the numbers that it returns."""
    numbers = [Varying(tape, k, lift) if k in varying else tape.branch(k) for k in range(len(arguments.numbers))]
    try:
        traced = tracer.copied(arguments._replace(numbers=numbers), arguments.shapes, graph)
        return traced, [slot_of(number, tape) for number in traced.numbers]
    finally:
        tape.is_open = False


def _as_present(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return call_with(present, function, args, kwargs)


class _Shortcut:
    """One way through the function, in which the numbers at the positions `varying` are free within its guards."""

    def __init__(self, tracer: Tracer, arguments: Arguments, varying: Collection[int]) -> None:
        self._varying, self.tape = varying, Tape(arguments.numbers)
        lifter = Lifter(graph := Graph(), self.tape)
        self._traced, self._returned = _with_stand_ins(tracer, arguments, varying, graph, self.tape, lifter)
        self._inputs, self._ends = list(lifter.inputs), self._traced.ends
        self.found: Found | None = None

    def adopt(self, tracer: Tracer, plans: Plans, arguments: Arguments) -> bool:
        """Plan it, unless the function can tell stand-ins from numbers: their present values must give its trace."""
        probe, _ = _with_stand_ins(tracer, arguments, self._varying, Graph(), Tape(arguments.numbers), _as_present)
        if probe.is_like(tracer(arguments)):
            found = plans.find(self._traced.graph)
            _ = found.planned.plan  # an op that has kept a stand-in reads it now
            self.found = None if self.tape.is_spoilt else found
        return self.found is not None

    def prepared(self, found: Found, values: list[Any]) -> Prepared:
        extra, numbers = [values[slot] for slot in self._inputs], [values[slot] for slot in self._returned]
        return Prepared(self._ends, found, numbers, extra)


class Site:
    """Calls that differ only in their numbers, none of which has a trace of its own."""

    def __init__(self, tracer: Tracer, plans: Plans) -> None:
        self._tracer, self._plans = tracer, plans
        self._shortcuts: list[_Shortcut] = []
        self._varying: frozenset[int] = frozenset()
        self._latest: Sequence[Any] = ()
        self._patience = Patience()

    def is_repeated(self, numbers: Sequence[Any]) -> bool:
        return list(map(fingerprint, numbers)) == list(map(fingerprint, self._latest))

    def prepare(self, arguments: Arguments) -> Prepared | None:
        before, self._latest = self._latest, arguments.numbers
        for shortcut in self._shortcuts:
            if (values := shortcut.tape.replay(arguments.numbers)) is not None:
                return self._prepared(shortcut, arguments, values)
        self._varying |= _differing(before, arguments.numbers)
        if not (self._varying and self._patience.runs_out()):
            return None
        made = self._new_shortcut(arguments)
        is_promising = made is not None and made.tape.pins_allow(before)
        if not is_promising or len(self._shortcuts) == _MAX_SHORTCUTS:
            self._patience.multiply(2)
        return self._prepared(made, arguments, made.tape.values) if made and is_promising else None

    def _new_shortcut(self, arguments: Arguments) -> _Shortcut | None:
        if self._tracer.reach(arguments).loads_global("type"):  # only that sees through a stand-in
            return None
        try:
            made = _Shortcut(self._tracer, arguments, self._varying)
        except Exception:  # the ordinary trace will raise it again, unless a stand-in was the cause
            return None
        self._shortcuts = [made, *self._shortcuts[: _MAX_SHORTCUTS - 1]]
        return made

    def _prepared(self, shortcut: _Shortcut, arguments: Arguments, values: list[Any]) -> Prepared | None:
        if shortcut.found is None and not self._adopts(shortcut, arguments):
            self._shortcuts = [other for other in self._shortcuts if other is not shortcut]
            self._patience.multiply(2)
        return shortcut.found and shortcut.prepared(shortcut.found, values)

    def _adopts(self, shortcut: _Shortcut, arguments: Arguments) -> bool:
        try:
            return shortcut.adopt(self._tracer, self._plans, arguments)
        except Exception:  # as above
            return False


def _differing(before: Sequence[Any], now: Sequence[Any]) -> set[int]:
    """A truth value is never free, as `is True` would see through its stand-in."""
    pairs = enumerate(zip(before, now, strict=False))
    return {k for k, (old, new) in pairs if fingerprint(old) != fingerprint(new) and type(new) not in TRUTH_TYPES}
