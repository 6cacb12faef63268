"""Checking a plan against what its graph means."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from regionc.api import Plan, compile
from regionc.errors import OutOfMemoryError, RegioncError
from regionc.graph.graph import Graph, live_nodes
from regionc.passes.options import Options
from regionc.passes.partition import partition
from regionc.plan.dtypes import dtype_name
from regionc.runtime.executable import check_backend
from regionc.verifier.checks import Checker
from regionc.verifier.diagnose import diagnose_refusal
from regionc.verifier.excerpts import simplified
from regionc.verifier.reading import MISCOMPILED
from regionc.verifier.report import Check, Report
from regionc.verifier.trials import first_trial

__all__ = ["Report", "verify"]

_CPU_BACKENDS = ("native", "numpy")


def verify(
    graph: Graph,
    plan: Plan | None = None,
    inputs: Mapping[str, Any] | None = None,
    seed: int = 0,
    *,
    backend: str | None = None,
) -> Report:
    """Compare a plan with the ops' plain NumPy meanings, and for a model with onnxruntime.

    Without `plan`, the graph is compiled. Inputs that are not given are random, from `seed`. Without `backend`, both
    CPU executors are checked. Raster steps are also run on element addresses, which proves them for every input.
    """
    if not isinstance(graph, Graph) or not isinstance(plan, Plan | None):
        raise RegioncError(f"expected a Graph and a Plan, got {type(graph).__name__} and {type(plan).__name__}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise RegioncError(f"seed must be an integer that is not negative, got {seed!r}")
    if not isinstance(inputs, Mapping | None):
        raise RegioncError(f"inputs must be a dict from names to arrays, got {type(inputs).__name__}")
    backends = _CPU_BACKENDS if backend is None else (check_backend(backend),)
    graph = partition(graph, Options())
    nodes = live_nodes(graph, (tensor._result for tensor in graph.outputs.values()))
    if random := [node.name for node in nodes if node.op.is_random]:
        raise RegioncError(f"{random[0]} draws random numbers, so no two runs can be compared")
    try:
        return _verify(graph, plan, inputs or {}, np.random.default_rng(seed), backends)
    except MemoryError as error:
        raise OutOfMemoryError(f"not enough memory to verify the plan: {error}") from None


def _verify(
    graph: Graph, plan: Plan | None, given: Mapping[str, Any], rng: np.random.Generator, backends: tuple[str, ...]
) -> Report:
    try:
        plan = compile(graph) if plan is None else plan
    except MISCOMPILED as error:
        if not (diagnosis := tuple(diagnose_refusal(simplified(graph), first_trial(graph, given, rng).inputs))):
            raise
        return Report(False, False, (Check(False, "compiling", str(error)),), diagnosis)
    if mismatch := _interface_mismatch(graph, plan):
        return Report(False, False, (Check(False, "inputs and outputs", mismatch),))
    return Checker(plan, first_trial(graph, given, rng), backends).report(given, rng)


def _interface_mismatch(graph: Graph, plan: Plan) -> str:
    program = plan._program
    for role, tensors, names in (
        ("input", graph.inputs, program.inputs),
        ("output", graph.outputs, program.outputs),
    ):
        if set(tensors) != set(names):
            return f"the plan has the {role}s {list(names)}, and the graph {list(tensors)}"
        for name, tensor in tensors.items():
            type = program.tensors[name].type
            if (type.shape, dtype_name(type.dtype)) != (tensor.shape, dtype_name(tensor.dtype)):
                return f"{role} {name!r} is {type} in the plan, and {tensor._type} in the graph"
    if program.changes != graph._changes:
        return f"the plan changes the inputs {program.changes}, and the graph {graph._changes}"
    return ""
