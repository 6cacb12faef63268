"""Timing a plan's steps one by one, each as a plan of its own, so that every back end can be measured."""

from collections.abc import Mapping
from statistics import median
from time import perf_counter
from typing import Any

import attrs
import numpy as np

from regionc.errors import OutOfMemoryError, RegioncError
from regionc.host.processors import processors
from regionc.ir.program import Program, isolated, last_uses
from regionc.ir.reuse import can_fail
from regionc.ir.steps import Step
from regionc.ir.types import Array
from regionc.progress import track
from regionc.report.account import Timing
from regionc.report.words import counted
from regionc.runtime.executable import Executable, checked_inputs
from regionc.runtime.frame import copy_of
from regionc.runtime.samples import random_values

MIN_RUNS, MAX_RUNS = 3, 25
ENOUGH_SECONDS = 0.01
"""A step is run until its runs have taken this long, within those counts."""


def measure_steps(program: Program, inputs: Mapping[str, Any], backend: str, threads: int) -> Timing:
    """Each step runs on what the steps before it really wrote, so indices and shapes are those of a whole run."""
    values = _completed(program, inputs)
    is_made_up = len(inputs) < len(values)
    last = last_uses(program.steps)
    seconds = []
    for number, step in enumerate(track(program.steps, "measuring")):
        alone = isolated(step, program)
        plan, operands = Executable(alone), {name: values[name] for name in alone.inputs}
        try:
            values |= plan.run(operands, backend=backend, threads=threads)
        except RegioncError as error:
            raise type(error)(f"timing step {number}{' on made-up inputs' * is_made_up}: {error}") from None
        out = {name: values[name] for name in step.writes if program.tensors[name].type.is_static}
        if old := _overwritten(step, program):
            plan, operands[old], out = Executable(_in_place(alone, old)), copy_of(values[old], alone.tensors[old]), {}
        seconds.append(_seconds(plan, list(operands.values()), backend, threads, out))
        values = {name: array for name, array in values.items() if last.get(name, 0) > number}

    threads = min(threads, processors())
    method = f"Each step was timed alone on the {backend} back end with {counted(threads, 'thread')}: "
    method += f"the median of {MIN_RUNS} to {MAX_RUNS} warm runs."
    if backend == "cuda":
        method += " Times include the transfers to and from the GPU."
    if is_made_up:
        method += " Inputs that were not given are random, or zero if they are integers."
    return Timing(seconds, method)


def _overwritten(step: Step, program: Program) -> str | None:
    """The operand that the step works in, if it can do so again and again. An index might leave its range."""
    if len(step.writes) != 1 or can_fail(nest for nest in step.nests if not nest.update):
        return None
    old = program.tensors[step.writes[0]].reuses
    return old if old in step.reads else None


def _in_place(alone: Program, old: str) -> Program:
    (name,) = alone.outputs
    return attrs.evolve(alone, tensors={**alone.tensors, name: attrs.evolve(alone.tensors[old], reuses=old)})


def _completed(program: Program, inputs: Mapping[str, Any]) -> dict[str, Array]:
    buffers = {name: program.tensors[name] for name in program.inputs}
    if isinstance(inputs, Mapping):
        rng = np.random.default_rng(0)
        try:
            # Zero is the one index that is valid for every axis.
            inputs = {**{name: random_values(b, rng, 1) for name, b in buffers.items() if name not in inputs}, **inputs}
        except (MemoryError, ValueError) as error:
            raise OutOfMemoryError(f"not enough memory to make inputs for measuring: {error}") from None
    return checked_inputs(buffers, inputs)


def _seconds(plan: Executable, operands: list[Array], backend: str, threads: int, out: Mapping[str, Array]) -> float:
    """The arrays have been checked by a first run, and checking them again would outweigh a small step."""
    times: list[float] = []
    while len(times) < MIN_RUNS or (len(times) < MAX_RUNS and sum(times) < ENOUGH_SECONDS):
        start = perf_counter()
        plan._execute(operands, backend, threads, out)
        times.append(perf_counter() - start)
    return median(times)
