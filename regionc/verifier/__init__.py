"""Checking a plan against what its graph means."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from regionc.api import Plan
from regionc.api.named import AnySize, is_named_graph
from regionc.errors import OutOfMemoryError, RegioncError
from regionc.graph.graph import Graph
from regionc.runtime.executable import check_backend
from regionc.verifier.fixed import Settings, verify_fixed
from regionc.verifier.named import verify_named
from regionc.verifier.report import Report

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
    Named axes are tried at the sizes of `inputs`, at 0 and 1, and at several others.
    """
    if not isinstance(graph, Graph) or not isinstance(plan, Plan | None):
        raise RegioncError(f"expected a Graph and a Plan, got {type(graph).__name__} and {type(plan).__name__}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise RegioncError(f"seed must be an integer that is not negative, got {seed!r}")
    if not isinstance(inputs, Mapping | None):
        raise RegioncError(f"inputs must be a dict from names to arrays, got {type(inputs).__name__}")
    backends = _CPU_BACKENDS if backend is None else (check_backend(backend),)
    settings = Settings(inputs or {}, np.random.default_rng(seed), backends)
    try:
        if is_named_graph(graph) or isinstance(plan, AnySize):
            return verify_named(graph, plan, settings)
        return verify_fixed(graph, plan, settings)
    except MemoryError as error:
        raise OutOfMemoryError(f"not enough memory to verify the plan: {error}") from None
