"""The reference executor: each Region is one assignment between two `as_strided` views."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from regionc.backends.delegate import Delegate
from regionc.backends.frame import Frame, bits_dtype, slots_of
from regionc.graph.types import Array
from regionc.plan.program import Program
from regionc.plan.steps import CallStep, RasterStep
from regionc.regions.box import Box
from regionc.regions.region import box_of


class NumpyExecutor:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._delegates = {id(step): Delegate(step) for step in program.steps if isinstance(step, CallStep)}

    def __call__(self, arrays: list[Array], threads: int) -> None:
        program = self._program
        frame = Frame(program, slots_of(program), arrays, np.empty(program.arena_bytes, np.uint8))
        for step in program.steps:
            if isinstance(step, RasterStep):
                _raster(step, frame)
            else:
                self._delegates[id(step)](frame, threads)


def _raster(step: RasterStep, frame: Frame) -> None:
    output = frame.flat(step.output)
    for region in step.regions:
        box = box_of(region)
        _view(output, box, 0)[...] = _view(frame.flat(region.origin), box, 1)


def _view(flat: Array, box: Box, form: int) -> Array:
    """`as_strided` checks nothing; the validator has shown that the view stays inside `flat`."""
    offset, strides = box.forms[form]
    steps = [stride * flat.itemsize if count > 1 else 0 for count, stride in zip(box.counts, strides, strict=True)]
    return as_strided(flat.view(bits_dtype(flat.itemsize))[offset:], box.counts, steps)
