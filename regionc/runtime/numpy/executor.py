"""The reference executor: each Region is one assignment between two `as_strided` views."""

from typing import NoReturn

import numpy as np

from regionc.errors import RangeError
from regionc.externs.algorithm import ALGORITHMS
from regionc.externs.session import Delegate
from regionc.ir.program import Program
from regionc.ir.steps import CallStep, ComputeStep, KernelStep, ScatterStep
from regionc.ir.types import Array
from regionc.regions.region import box_of
from regionc.runtime.frame import Frame, slots_of
from regionc.runtime.numpy.nests import compute, scatter, view


class NumpyExecutor:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._delegates = {id(step): Delegate(step) for step in program.steps if isinstance(step, CallStep)}

    def __call__(self, arrays: list[Array], threads: int) -> None:
        program = self._program
        frame = Frame(program, slots_of(program), arrays, np.empty(program.arena_bytes, np.uint8))
        for step in program.steps:
            if isinstance(step, CallStep):
                self._delegates[id(step)](frame, threads)
                continue
            if isinstance(step, KernelStep):
                _kernel(step, frame)
                continue
            for region in step.regions:
                box = box_of(region)
                view(frame.flat(step.output), box, 0)[...] = view(frame.flat(region.origin), box, 1)
            if isinstance(step, ComputeStep):
                compute(program, step, frame)
            elif isinstance(step, ScatterStep):
                scatter(step, frame)


def raise_bad_index(program: Program, arrays: list[Array], threads: int) -> NoReturn:
    """Generated kernels only say that an index was bad. This executor says which, and of what op."""
    NumpyExecutor(program)(arrays, threads)
    raise RangeError("an index that is computed from floats is out of range")


def _kernel(step: KernelStep, frame: Frame) -> None:
    operands = [frame.flat(tensor).reshape(shape) for _, tensor, shape in step.inputs]
    with np.errstate(all="ignore"):
        results = ALGORITHMS[step.algorithm].run(*operands, *step.parameters)
    for name, result in zip(step.writes, results, strict=True):
        frame.flat(name)[...] = result.ravel()
