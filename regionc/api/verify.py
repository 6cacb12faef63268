"""Checking a plan against what its graph means."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import attrs
import numpy as np

from regionc.api.compare import compare
from regionc.api.plan import BACKENDS, Plan, checked_inputs, compile
from regionc.api.samples import address_rounds, nudged, random_bits, random_values
from regionc.errors import OutOfMemoryError, RangeError, RegioncError
from regionc.graph.evaluate import evaluate
from regionc.graph.graph import Graph, Oracle, input_ops, live_nodes
from regionc.graph.types import Array
from regionc.plan.dtypes import dtype_name
from regionc.plan.program import Buffer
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

    if not isinstance(inputs, Mapping | None):
        raise RegioncError(f"inputs must be a dict from names to arrays, got {type(inputs).__name__}")

    nodes = live_nodes(graph, (tensor._result for tensor in graph.outputs.values()))
    if random := [node.name for node in nodes if node.op.is_random]:
        raise RegioncError(f"{random[0]} draws random numbers, so no two runs can be compared")
    exact = all(node.op.moves_only for node in nodes)
    buffers = {op.name: Buffer(op.type, op.layout) for op in input_ops(graph)}
    rng = np.random.default_rng(seed)
    try:
        sampled, meaning = _sample(graph, buffers, inputs or {}, exact, rng)
        checks = list(_compare(graph, plan, sampled, meaning, None if exact else rng))
        provable = exact and all(isinstance(step, RasterStep) for step in plan._program.steps)
        if provable and all(check.ok is not False for check in checks):
            checks.append(_prove(graph, plan, address_rounds(buffers)))
    except MemoryError as error:
        raise OutOfMemoryError(f"not enough memory to verify the plan: {error}") from None
    ok = all(check.ok is not False for check in checks)
    return Report(ok, ok and provable, tuple(checks))


def _sample(
    graph: Graph, buffers: dict[str, Buffer], given: Mapping[str, Any], exact: bool, rng: np.random.Generator
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Inputs that the graph accepts, and its outputs on them.

    Integers may be indices, so their range narrows until none is refused. A model's start at 0 and 1, which it
    takes as ids and as masks alike.
    """
    missing = {name: buffer for name, buffer in buffers.items() if name not in given}
    ranges = [2, 1] if graph._oracles else [256, 16, 4, 2, 1]
    while True:
        top = ranges.pop(0)
        any_bits = exact and not graph._oracles
        drawn = {name: random_bits(b, rng) if any_bits else random_values(b, rng, top) for name, b in missing.items()}
        inputs = checked_inputs(buffers, {**given, **drawn})
        try:
            return inputs, evaluate(graph, inputs)
        except RangeError:
            if not (ranges and missing):
                raise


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


def _compare(
    graph: Graph, plan: Plan, inputs: dict[str, Array], meaning: dict[str, Array], rng: np.random.Generator | None
) -> Iterator[Check]:
    """Bit for bit if there is no `rng` to vary the last places with."""

    @cache
    def variants() -> list[dict[str, Array]]:
        assert rng is not None
        evenly = [evaluate(graph, inputs, partial(nudged, direction=direction)) for direction in (1, -1)]
        return evenly + [evaluate(graph, inputs, lambda a: nudged(a, rng.choice([-1, 1], a.shape))) for _ in range(4)]

    runs: dict[str, Oracle] = {f"{backend} executor": partial(plan.run, backend=backend) for backend in BACKENDS}
    results = {_MEANING: meaning}
    for name, run in track([*graph._oracles.items(), *runs.items()], "verifying"):
        try:
            results[name] = run(inputs)
        except OutOfMemoryError:
            raise
        except RegioncError as error:
            yield Check(False if name in runs else None, name, str(error))
    for executor in filter(results.__contains__, runs):
        as_meant = False
        for oracle in filter(results.__contains__, (_MEANING, *graph._oracles)):
            ok, detail = compare(results[oracle], results[executor], None if rng is None else variants)
            hint = "; the plan does what its graph means, so regionc and it read the model differently"
            yield Check(ok, f"{executor} against {oracle}", detail + hint * (as_meant and not ok))
            as_meant |= ok


def _prove(graph: Graph, plan: Plan, rounds: Iterator[dict[str, Array]]) -> Check:
    for inputs in rounds:
        expected = evaluate(graph, inputs)
        for backend in track(BACKENDS, "proving"):
            ok, detail = compare(expected, plan.run(inputs, backend=backend))
            if not ok:
                return Check(False, f"{backend} executor on element addresses", detail)
    return Check(True, "each executor on element addresses", "every element comes from the right place")
