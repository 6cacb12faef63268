"""What a call runs: a plan, the inputs that it takes beside the arguments, and how its results go back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regionc.api import Plan
from regionc.errors import RegioncError
from regionc.ir.types import Array
from regionc.runtime.changes import check_changeable, memory_of, write_back
from regionc.trace.plans import Found
from regionc.trace.signature import Signature
from regionc.trace.tracing import Ends
from regionc.trace.trees import LEAF, matching, rebuild


class Prepared:
    """`extra` has the inputs that follow the arrays among the arguments, and `numbers` those that are returned."""

    __slots__ = ("_extra", "_numbers", "_planned", "calls_left", "ends", "signature")

    def __init__(self, ends: Ends, found: Found, numbers: Sequence[Any], extra: Sequence[Array] = ()) -> None:
        self.ends, self._planned, self._numbers = ends, found.planned, numbers
        self._extra = [*extra, *found.extra]
        self.calls_left = 0
        """If its plan is borrowed: before it gets its own."""
        self.signature: Signature | None = None
        """It gets one when it is used again, if it has many inputs."""

    @property
    def plan(self) -> Plan:
        return self._planned.plan

    def run(self, leaves: Sequence[Any], arrays: Sequence[Array], backend: str, threads: int) -> Any:
        """`leaves` are the arguments as they were given, and `arrays` the same as the plan reads them."""
        if self.ends.changes:
            return self._run_changing(leaves, arrays, backend, threads)
        results = self._planned.plan._execute(self._inputs(arrays), backend, threads, {})
        return results[0] if self.ends.result is LEAF else self.returned(results)

    def run_into(self, out: Any, arrays: Sequence[Array], backend: str, threads: int) -> Any:
        if self.ends.changes:
            raise RegioncError("out= cannot be used with a function that changes an argument")
        plan = self.plan
        targets = dict(zip(plan._results, matching(self.ends.result, out), strict=True))
        plan._check_out(targets, list(zip(plan._inputs, arrays, strict=False)))
        return self.returned(plan._execute(self._inputs(arrays), backend, threads, targets))

    def returned(self, results: Any) -> Any:
        return rebuild(self.ends.result, iter(results), iter(self._numbers))

    def _inputs(self, arrays: Sequence[Array]) -> list[Array]:
        inputs = [*arrays, *self._extra]
        for position in self._planned.copied:
            inputs[position] = np.array(inputs[position], order="C")
        return inputs

    def _run_changing(self, leaves: Sequence[Any], arrays: Sequence[Array], backend: str, threads: int) -> Any:
        names, is_converted = self.ends.inputs, leaves is not arrays
        given = dict(zip(names, leaves, strict=True))
        memory = dict(zip(names, map(memory_of, leaves, arrays), strict=True)) if is_converted else given
        check_changeable(self.ends.changes, memory, "the function changes its argument")
        plan = self._planned.plan
        fresh = plan._execute([*arrays, *self._extra], backend, threads, {})
        for name, array in zip(names, arrays, strict=True) if is_converted else ():
            if name in self.ends.changes:
                write_back(memory[name], array)
        results = {output: given[name] for name, output in self.ends.changes.items()}
        results.update(zip(plan._results, fresh, strict=True))
        return self.returned(map(results.__getitem__, self.ends.outputs))
