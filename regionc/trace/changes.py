"""Calling a function that changes some of its arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from regionc.api import Plan
from regionc.errors import RegioncError
from regionc.ir.types import Array
from regionc.runtime.arrays import may_overlap
from regionc.trace.tracing import Traced
from regionc.trace.trees import rebuild


def run_changing(
    traced: Traced, plan: Plan, leaves: Sequence[Any], arrays: list[Array], backend: str, threads: int
) -> Any:
    """`leaves` are the arguments as they were given, and `arrays` the same as the plan reads them."""
    given = dict(zip(plan._program.inputs, leaves, strict=True))
    memory = dict(zip(given, map(_memory_of, leaves, arrays), strict=True))
    for name in traced.graph._changes:
        _check_changeable(name, memory)
    results = dict(zip(plan._results, plan._execute(arrays, backend, threads, {}), strict=True))
    for name, output in traced.graph._changes.items():
        memory[name][...] = results[output]
        results[output] = given[name]
    return rebuild(traced.result, map(results.__getitem__, traced.outputs))


def _memory_of(leaf: Any, array: Array) -> Array:
    return leaf if isinstance(leaf, np.ndarray) else array


def _check_changeable(name: str, arrays: Mapping[str, Array]) -> None:
    if not arrays[name].flags.writeable:
        raise RegioncError(f"the function changes its argument {name!r}, which is read-only; pass a copy")
    for other, array in arrays.items():
        if other != name and may_overlap(arrays[name], array):
            raise RegioncError(f"the function changes its argument {name!r}, which overlaps {other!r}; pass a copy")
