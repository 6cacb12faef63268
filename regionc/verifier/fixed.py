"""Verifying a graph and a plan whose extents are numbers."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from regionc.api import Plan, compile
from regionc.errors import RegioncError
from regionc.graph.graph import Graph, live_nodes
from regionc.graph.tensor import Tensor
from regionc.ir.types import TensorType
from regionc.passes.options import Options
from regionc.passes.partition import partition
from regionc.plan.dtypes import dtype_name
from regionc.verifier.checks import Checker
from regionc.verifier.diagnose import diagnose_refusal
from regionc.verifier.excerpts import simplified
from regionc.verifier.reading import MISCOMPILED, Reading
from regionc.verifier.report import Check, Report
from regionc.verifier.trials import first_trial


class Settings(NamedTuple):
    given: Mapping[str, Any]
    rng: np.random.Generator
    backends: tuple[str, ...]


def verify_fixed(graph: Graph, plan: Plan | None, settings: Settings, originals: Iterable[Reading] = ()) -> Report:
    """`originals` are plans of the compiler's, besides those of this graph, that `plan` may line up with."""
    given, rng, backends = settings
    graph = partition(graph, Options())
    nodes = live_nodes(graph, (tensor._result for tensor in graph.outputs.values()))
    if random := [node.name for node in nodes if node.op.is_random]:
        raise RegioncError(f"{random[0]} draws random numbers, so no two runs can be compared")
    try:
        plan = compile(graph) if plan is None else plan
    except MISCOMPILED as error:
        if not (diagnosis := tuple(diagnose_refusal(simplified(graph), first_trial(graph, given, rng).inputs))):
            raise
        return Report(False, False, (Check(False, "compiling", str(error)),), diagnosis)
    if mismatch := _interface_mismatch(graph, plan):
        return failure("inputs and outputs", mismatch)
    return Checker(plan, first_trial(graph, given, rng), backends, originals).report(given, rng)


def failure(title: str, detail: str) -> Report:
    return Report(False, False, (Check(False, title, detail),))


def _interface_mismatch(graph: Graph, plan: Plan) -> str:
    program = plan._program
    for role, tensors, names in (
        ("input", graph.inputs, program.inputs),
        ("output", graph.outputs, program.outputs),
    ):
        if mismatch := type_mismatch(role, tensors, {name: program.tensors[name].type for name in names}):
            return mismatch
    if program.changes != graph._changes:
        return f"the plan changes the inputs {program.changes}, and the graph {graph._changes}"
    return ""


def type_mismatch(role: str, tensors: Mapping[str, Tensor], types: Mapping[str, TensorType]) -> str:
    """Between the graph's tensors and the plan's types."""
    if tensors.keys() != types.keys():
        return f"the plan has the {role}s {list(types)}, and the graph {list(tensors)}"
    for name, tensor in tensors.items():
        if (types[name].shape, dtype_name(types[name].dtype)) != (tensor.shape, dtype_name(tensor.dtype)):
            return f"{role} {name!r} is {types[name]} in the plan, and {tensor._type} in the graph"
    return ""
