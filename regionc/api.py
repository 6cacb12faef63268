"""The runnable plan, and the two ways to get one."""

import os
from collections.abc import Mapping
from typing import Any, TextIO

from regionc.errors import RegioncError, within
from regionc.graph.graph import Graph
from regionc.host.collector import collector_paused
from regionc.ir.program import Program
from regionc.passes.fit import fit
from regionc.passes.options import Options
from regionc.passes.pipeline import build
from regionc.plan import files
from regionc.plan.encode import encode
from regionc.plan.writing import PLAN, checked_path, warn_of_suffix
from regionc.regions.limits import Limits
from regionc.report.explanation import Explanation, explain
from regionc.report.outline import Outline, outline_of
from regionc.runtime.executable import Executable


class Plan(Executable):
    """Scheduled steps that have passed the validator. Get one from `compile` or `load_plan`."""

    def __init__(self, program: Program, outline: Outline | None = None, *, varies: bool = False) -> None:
        super().__init__(program, varies=varies)
        self._outline = outline

    def explain(
        self,
        *,
        measure: bool = False,
        inputs: Mapping[str, Any] | None = None,
        backend: str = "native",
        threads: int | None = None,
    ) -> Explanation:
        """What each step costs, and which ops it came from. `measure` also times each, on `inputs` or made-up ones."""
        return explain(self._program, self._outline, measure, inputs, backend, threads)

    def to_json(self) -> str:
        """The plan as self-contained JSON."""
        return encode(self._program)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan as JSON, with any large constants and models in `<stem>.data.npz` beside it."""
        warn_of_suffix(checked_path(path), PLAN)
        files.save(self._program, checked_path(path))

    def __repr__(self) -> str:
        return f"<Plan {list(self._program.inputs)} -> {list(self._program.outputs)}: {self.stats}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self._program, self._outline)

    def _within(self, limits: Limits) -> "Plan":
        """The same plan, with its Regions split to fit."""
        return self if limits == Limits() else Plan(fit(self._program, Options(limits=limits)), self._outline)


def compile(graph: Graph, *, fuse: bool = True, limits: Limits | None = None, dump: TextIO | None = None) -> Plan:
    """Plan a graph. Without `fuse`, every op that moves data is a step of its own.

    `dump` is a text file, such as `sys.stdout`, to which the program is printed after each pass.
    """
    if not isinstance(graph, Graph):
        raise RegioncError(f"expected a Graph, got {type(graph).__name__}; build one, or use from_onnx or jit")
    if not graph.outputs:
        raise RegioncError("the graph has no output; name one with graph.output(name, tensor)")
    if not isinstance(limits, Limits | None):
        raise RegioncError(f"limits must be a regionc.Limits or None, got {limits!r}")
    if dump is not None and not hasattr(dump, "write"):
        raise RegioncError(f"dump must be an open text file, such as sys.stdout, or None, got {dump!r}")
    return plan_of(graph, Options(across_ops=fuse, limits=limits or Limits(), dump=dump))


def plan_of(graph: Graph, options: Options) -> Plan:
    with collector_paused():
        return Plan(build(graph, options).program, outline_of(graph))


def load_plan(path: str | os.PathLike[str]) -> Plan:
    """Read and validate a plan that `Plan.save` wrote, or a file that holds the text of `Plan.to_json`."""
    with within(str(path)[:200]):
        return Plan(files.load(checked_path(path)))
