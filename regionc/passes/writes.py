"""Which writes are stored as they happen. A few fuse into one pass, but a loop's would each carry all the others."""

from collections import Counter
from collections.abc import Sequence

from regionc.ir.value import Assigned, Updated, Value

MAX_FUSED_WRITES = 16
"""On one path through the graph."""


def stored_writes(values: Sequence[Value]) -> frozenset[Value]:
    """The assignments that lie on a path with many writes. `values` are in topological order."""
    if sum(isinstance(value, Assigned | Updated) for value in values) <= MAX_FUSED_WRITES:
        return frozenset()
    sources = {value: value.sources for value in values}
    until: Counter[Value] = Counter()
    after: Counter[Value] = Counter()
    for value in values:
        until[value] = max((until[source] for source in sources[value]), default=0) + _is_write(value)
    for value in reversed(values):
        for source in sources[value]:
            after[source] = max(after[source], after[value] + _is_write(value))
    return frozenset(v for v in values if isinstance(v, Assigned) and until[v] + after[v] > MAX_FUSED_WRITES)


def _is_write(value: Value) -> bool:
    return isinstance(value, Assigned | Updated)
