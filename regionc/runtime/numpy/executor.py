"""The reference executor: each Region is one assignment between two `as_strided` views."""

from collections.abc import Callable
from functools import partial
from typing import NoReturn

import numpy as np

from regionc.errors import RangeError
from regionc.ir.program import Program
from regionc.ir.steps import ExternStep, Step
from regionc.ir.types import Array
from regionc.runtime.externs import ExternRunner
from regionc.runtime.frame import Frame, copy_of
from regionc.runtime.numpy.evaluate import run_nest


class NumpyExecutor:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._runners = [_runner(step, program) for step in program.steps]

    def __call__(self, arrays: list[Array], threads: int) -> None:
        program = self._program
        frame = Frame(program, program.slots, arrays, np.empty(program.arena_bytes, np.uint8))
        for run in self._runners:
            run(frame, threads)


def _runner(step: Step, program: Program) -> Callable[[Frame, int], None]:
    return ExternRunner(step) if isinstance(step, ExternStep) else partial(_run_stages, step, program)


def _run_stages(step: Step, program: Program, frame: Frame, threads: int) -> None:
    """All tiles are done at once, so here scratch has room for each of them."""
    tile_sizes = {name: program.tensors[name].extent for name in step.scratch}
    scratch: dict[str, Array] = {}

    def flat(name: str) -> Array:
        return scratch[name] if name in scratch else frame.flat(name)

    for output, nests, tiles in step.stages:
        if tiles and output in tile_sizes:
            scratch[output] = np.empty(tiles * tile_sizes[output], program.tensors[output].type.dtype)
        for nest in nests:
            run_nest(nest.across_tiles(output, tile_sizes) if nest.tiled else nest, flat(output), flat)


def raise_bad_index(program: Program, arrays: list[Array], threads: int) -> NoReturn:
    """Generated kernels only say that an index was bad. This executor says which, and of what op."""
    changed = {name for step in program.steps for name in step.writes}.intersection(program.inputs)
    slots = zip(program.slots, arrays, strict=True)
    NumpyExecutor(program)([copy_of(a, program.tensors[name]) if name in changed else a for name, a in slots], threads)
    raise RangeError("an index that is computed from floats is out of range")
