"""Running a step's formulas on a few numbers, without their loops, which shows the values that no tensor stores.

Every read of a tensor gives the same numbers, so neither a layout nor a tiling changes them. Floats are float64, so
another order of operations changes next to nothing.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from regionc.ir.formula import Formula
from regionc.ir.program import Program
from regionc.ir.steps import Step, nest_titles
from regionc.ir.terms import Apply, CheckedIndex, Read, Reduction, Scalar, Term
from regionc.ir.types import Array, DType

_POINTS = 64


class Probe(NamedTuple):
    """The values of one term. `place` is where a plan file has it."""

    term: Term[str]
    values: Array
    place: str
    is_result: bool


def probe(step: Step, program: Program, seeds: Mapping[str, int]) -> list[Probe]:
    """Each term of each distinct formula. `seeds` has one for each tensor that is read and is no constant."""
    tensors = {
        name: _drawn(seeds[name]) if (data := program.tensors[name].data) is None else _quantiles(data)
        for name in step.reads
    }
    probes: list[Probe] = []
    for stage, titles in zip(step.stages, nest_titles(step), strict=True):
        values: dict[Formula[str], list[Array]] = {}
        for nest, title in zip(stage.nests, titles, strict=True):
            formula = nest.formula
            if formula in values:
                continue
            values[formula] = _evaluated(formula, tensors)
            for position, term in enumerate(formula.terms):
                is_result = position == formula.result and stage.output in step.writes
                probes.append(Probe(term, values[formula][position], f"{title}, term {position}", is_result))
        if stage.output in step.scratch:
            largest = max(stage.nests, key=lambda nest: nest.box.volume)
            tensors[stage.output] = values[largest.formula][-1]
    return probes


def _drawn(seed: int) -> Array:
    """The first half is positive, so that roots and logarithms give more than NaN."""
    values = np.random.default_rng(seed).normal(0, 2, _POINTS)
    values[: _POINTS // 2] = abs(values[: _POINTS // 2])
    return values


def _quantiles(data: Array) -> Array:
    """Of the distinct elements other than zero, which are the same however the constant is packed."""
    distinct = np.unique(data[data != 0]) if data.dtype.kind in "biuf" else np.empty(0)
    if not distinct.size:
        return np.zeros(_POINTS)
    places = np.linspace(0, distinct.size - 1, _POINTS).astype(int)
    return np.random.default_rng(0).permutation(distinct[places])


def _evaluated(formula: Formula[str], tensors: Mapping[str, Array]) -> list[Array]:
    values: list[Array] = []
    with np.errstate(all="ignore"):
        for term in formula.terms:
            values.append(_applied(term, [values[arg] for arg in term.args], tensors))
    return values


def _applied(term: Term[str], args: list[Array], tensors: Mapping[str, Array]) -> Array:
    match term:
        case Read():
            return _widened(tensors[term.buffer], term.dtype)
        case Scalar():
            number = np.frombuffer(term.bits, term.dtype) if term.dtype.kind in "biuf" else np.zeros(1)
            return _widened(number.repeat(_POINTS), term.dtype)
        case Reduction():  # other numbers than its operand's, or x − mean(x) would be 0
            return _widened(np.roll(args[0], 1), term.dtype)
        case CheckedIndex() | Apply(op="cast" | "bitcast" | "real"):
            return _widened(args[0], term.dtype)
        case Apply(op="imag"):  # a complex number is probed as one float
            return np.roll(args[0], 2)
        case Apply(op="complex"):
            return np.asarray(args[0] + np.pi * args[1])
    return np.asarray(getattr(np, term.op)(*args))


def _widened(values: Array, dtype: DType) -> Array:
    return values.astype(dtype if dtype.kind in "biu" else np.float64)
