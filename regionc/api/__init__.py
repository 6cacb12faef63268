"""The two ways to get a plan."""

import os
from typing import TextIO

from regionc.api.named import NamedPlan, PlanForEachShape, is_named_graph
from regionc.api.plan import Plan
from regionc.errors import NeedsNumbersError, RegioncError, within
from regionc.graph.graph import Graph
from regionc.host.collector import collector_paused
from regionc.ir.program import Program
from regionc.passes.options import Options
from regionc.passes.pipeline import build
from regionc.plan import files
from regionc.plan.writing import checked_path
from regionc.regions.limits import Limits
from regionc.report.outline import Outline, outline_of

__all__ = ["Plan", "compile", "load_plan", "plan_of"]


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


def plan_of(graph: Graph, options: Options, *, varies: bool = False) -> Plan:
    with collector_paused():
        try:
            built = build(graph, options)
            return _plan_for(built.program, outline_of(graph, built.holds), varies=varies)
        except NeedsNumbersError as error:
            if not is_named_graph(graph):
                raise
            return PlanForEachShape(graph, options, str(error))


def _plan_for(program: Program, outline: Outline | None, *, varies: bool = False) -> Plan:
    return NamedPlan(program, outline) if program.is_named else Plan(program, outline, varies=varies)


def load_plan(path: str | os.PathLike[str]) -> Plan:
    """Read and validate a plan that `Plan.save` wrote, or a file that holds the text of `Plan.to_json`."""
    with within(str(path)[:200]):
        return _plan_for(files.load(checked_path(path)), None)
