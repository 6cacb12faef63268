"""All that one function has traced and planned, and the cheapest way from there to what a call runs."""

from collections.abc import Hashable

from regionc.api import plan_of
from regionc.passes.options import Options
from regionc.runtime.cache import Cache
from regionc.trace.arguments import Arguments
from regionc.trace.plans import CACHE_SIZE, Found, Planned, Plans
from regionc.trace.prepared import Prepared
from regionc.trace.shortcuts import Site
from regionc.trace.tracing import Traced, Tracer
from regionc.trace.varying import present

_WORTH_COMPILING_BYTES = 4 << 30
"""Moving so much takes about ten times as long as compiling a small plan."""
_CALL_BYTES = 1 << 19
"""What the least call is worth."""
_LEAST_CALLS = 64


class Store:
    """A call has its *own* plan, which was made for just its shapes and numbers, or borrows a general one."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.own: Cache[Prepared] = Cache(CACHE_SIZE)
        self._borrowed: Cache[Prepared] = Cache(CACHE_SIZE)
        self._sites: Cache[Site] = Cache(CACHE_SIZE)
        self._plans = Plans(tracer)

    def borrowed(self, key: Hashable) -> Prepared | None:
        """What such a call has borrowed, unless it has come so often that its own plan would pay."""
        prepared = self._borrowed.peek(key)
        if prepared is None or prepared.calls_left <= 0:
            return None
        prepared.calls_left -= 1
        return prepared

    def with_own_plan(self, arguments: Arguments) -> Prepared:
        def make() -> Prepared:
            traced = self._tracer(arguments)
            return _prepared(traced, Found(Planned(lambda: plan_of(traced.graph, Options()))))

        return self.own.get(arguments.key, make)

    def prepare(self, arguments: Arguments) -> Prepared:
        key = arguments.key
        if self._borrowed.peek(key):
            return self.own.peek(key) or self.borrowed(key) or self.with_own_plan(arguments)
        if prepared := self.own.peek(key):
            return prepared
        if arguments.numbers and self._tracer.is_users:
            site = self._sites.get(arguments.site, lambda: Site(self._tracer, self._plans))
            is_repeated = site.is_repeated(arguments.numbers)
            if prepared := site.prepare(arguments):
                return self._lend(key, prepared, arguments) if is_repeated else prepared
        traced = self._tracer(arguments)
        found = self._plans.find(traced.graph, arguments)
        if found.is_general:
            return self._lend(key, _prepared(traced, found), arguments)
        return self.own.get(key, lambda: _prepared(traced, found))

    def _lend(self, key: Hashable, prepared: Prepared, arguments: Arguments) -> Prepared:
        nbytes = max([_CALL_BYTES, *(array.nbytes for array in arguments.arrays)])
        prepared.calls_left = max(_LEAST_CALLS, _WORTH_COMPILING_BYTES // nbytes)
        return self._borrowed.get(key, lambda: prepared)


def _prepared(traced: Traced, found: Found) -> Prepared:
    """The function may have kept a stand-in from an earlier trace, and return it."""
    return Prepared(traced.ends, found, list(map(present, traced.numbers)))
