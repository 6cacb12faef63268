"""Checking a plan against what its graph means."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np

from regionc.api.compare import compare
from regionc.api.plan import BACKENDS, Plan, checked_inputs, compile
from regionc.api.samples import address_rounds, random_bits, random_values
from regionc.errors import RegioncError
from regionc.graph.evaluate import evaluate
from regionc.graph.graph import Graph, Oracle, live_nodes
from regionc.graph.types import Array
from regionc.plan.dtypes import dtype_name
from regionc.plan.steps import RasterStep
from regionc.progress import track

_MEANING = "the ops' NumPy meanings"


class Check(NamedTuple):
    """One comparison. `ok` is None if it could not be made."""

    ok: bool | None
    title: str
    detail: str


@attrs.frozen
class Report:
    """What `verify` found. It is true when `ok`, and `str()` lists the comparisons."""

    ok: bool
    proved: bool
    """Whether the plan is right for every input, and not only for those that were tried."""
    _checks: tuple[Check, ...] = attrs.field(repr=False)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        marks = {True: "ok", False: "FAILED", None: "skipped"}
        verdict = "proved for every input" if self.proved else "verified" if self.ok else "verification FAILED"
        return "\n".join([verdict, *(f"  {marks[ok]:8}{title}: {detail}" for ok, title, detail in self._checks)])


def verify(graph: Graph, plan: Plan | None = None, inputs: Mapping[str, Any] | None = None, seed: int = 0) -> Report:
    """Compare a plan, on each executor, with the ops' plain NumPy meanings, and for a model with onnxruntime.

    Without `plan`, the graph is compiled. Inputs that are not given are random, from `seed`. A plan that only
    moves data is also run on element addresses, which proves it for every input.
    """
    plan = compile(graph) if plan is None else plan
    if not isinstance(graph, Graph) or not isinstance(plan, Plan):
        raise RegioncError(f"expected a Graph and a Plan, got {type(graph).__name__} and {type(plan).__name__}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise RegioncError(f"seed must be an integer that is not negative, got {seed!r}")
    if mismatch := _interface_mismatch(graph, plan):
        return Report(False, False, (Check(False, "inputs and outputs", mismatch),))

    program = plan._program
    nodes = live_nodes(graph, (tensor._result for tensor in graph.outputs.values()))
    exact = all(node.op.moves_only for node in nodes)
    buffers = {name: attrs.evolve(program.tensors[name], type=tensor._type) for name, tensor in graph.inputs.items()}
    rng = np.random.default_rng(seed)
    given = dict(inputs or {})
    sample = random_bits if exact and not graph._oracles else random_values
    try:
        given.update({name: sample(buffer, rng) for name, buffer in buffers.items() if name not in given})
        checks = list(_compare(graph, plan, checked_inputs(program, given), exact))
        provable = exact and all(isinstance(step, RasterStep) for step in program.steps)
        if provable and all(check.ok is not False for check in checks):
            checks.append(_prove(graph, plan, address_rounds(buffers)))
    except MemoryError as error:
        raise RegioncError(f"not enough memory to verify the plan: {error}") from None
    ok = all(check.ok is not False for check in checks)
    return Report(ok, ok and provable, tuple(checks))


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
    return ""


def _compare(graph: Graph, plan: Plan, inputs: dict[str, Array], exact: bool) -> Iterator[Check]:
    runs: dict[str, Oracle] = {f"{backend} executor": partial(plan.run, backend=backend) for backend in BACKENDS}
    oracles: dict[str, Oracle] = {_MEANING: partial(evaluate, graph), **graph._oracles}
    results = {}
    for name, run in track([*oracles.items(), *runs.items()], "verifying"):
        try:
            results[name] = run(inputs)
        except RegioncError as error:
            if name == _MEANING:  # the inputs are at fault, not the plan
                raise
            yield Check(False if name in runs else None, name, str(error))
    for executor in filter(results.__contains__, runs):
        for oracle in filter(results.__contains__, oracles):
            ok, detail = compare(results[oracle], results[executor], exact=exact)
            yield Check(ok, f"{executor} against {oracle}", detail)


def _prove(graph: Graph, plan: Plan, rounds: Iterator[dict[str, Array]]) -> Check:
    for inputs in rounds:
        expected = evaluate(graph, inputs)
        for backend in track(BACKENDS, "proving"):
            ok, detail = compare(expected, plan.run(inputs, backend=backend), exact=True)
            if not ok:
                return Check(False, f"{backend} executor on element addresses", detail)
    return Check(True, "each executor on element addresses", "every element comes from the right place")
