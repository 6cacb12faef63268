"""Calling a function that changes some of its arguments."""

from collections.abc import Callable, Sequence
from typing import Any

from regionc.api import Plan
from regionc.ir.types import Array
from regionc.runtime.changes import check_changeable, memory_of, write_back
from regionc.trace.tracing import Traced
from regionc.trace.trees import rebuild


def run_changing(
    traced: Traced, planned: Callable[[], Plan], leaves: Sequence[Any], arrays: list[Array], backend: str, threads: int
) -> Any:
    """`leaves` are the arguments as they were given, and `arrays` the same as the plan reads them."""
    names, changes = traced.graph._inputs, traced.graph._changes
    memory = dict(zip(names, map(memory_of, leaves, arrays), strict=True))
    check_changeable(changes, memory, "the function changes its argument")
    plan = planned()
    results = dict(zip(plan._results, plan._execute(arrays, backend, threads, {}), strict=True))
    for name, leaf, array in zip(names, leaves, arrays, strict=True):
        if name in changes:
            write_back(memory[name], array)
            results[changes[name]] = leaf
    return rebuild(traced.result, map(results.__getitem__, traced.outputs))
