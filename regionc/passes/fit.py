"""Split every Region to fit a target's limits. It runs last, so nothing joins the parts again."""

import attrs
import numpy as np

from regionc.errors import NeedsNumbersError, RegioncError
from regionc.ir.arena import placed
from regionc.ir.buffer import Buffer
from regionc.ir.ceilings import MAX_REGIONS
from regionc.ir.formula import Formula
from regionc.ir.names import Names
from regionc.ir.nest import Nest
from regionc.ir.program import ALIGNMENT, Program
from regionc.ir.steps import Step, describe_nodes
from regionc.ir.types import TensorType
from regionc.passes.options import Options
from regionc.regions.box import Affine, Box
from regionc.regions.cut import Budget, OverBudgetError
from regionc.regions.limits import Limits
from regionc.regions.runs import Runs, UnfitError

_FILL_SIZE = 1 << 16
"""The longest loop of a fill that has no zero stride, which bounds the constant that it reads."""
_FILL_RUN = 1 << 12
"""The same for a contiguous run, in elements."""


def fit(program: Program, options: Options) -> Program:
    """The same steps and results. A Region that is within the limits keeps its loops."""
    limits = options.limits
    if limits == Limits():
        return program
    if program.is_named:
        raise NeedsNumbersError(f"splitting Regions to obey {limits} needs their sizes as numbers")
    if limits.align and ALIGNMENT % limits.align:
        in_arena = [name for name, buffer in program.tensors.items() if buffer.arena is not None]
        program = placed(program, in_arena, limits.align)
    fitter = _Fitter(program, limits)
    steps = tuple(map(fitter.fitted, program.steps))
    read = {name for step in steps for name in step.reads}
    tensors = {name: buffer for name, buffer in program.tensors.items() if buffer.data is None or name in read}
    return attrs.evolve(program, tensors={**tensors, **fitter.fills()}, steps=steps)


class _Fitter:
    def __init__(self, program: Program, limits: Limits) -> None:
        self._tensors = program.tensors
        self._limits = limits
        self._budget = Budget(MAX_REGIONS)
        self._names = Names(program.tensors)
        self._fills: dict[tuple[str, int], str] = {}  # a constant and one of its addresses, to the run of that element
        self._lengths: dict[str, int] = {}

    def fills(self) -> dict[str, Buffer]:
        buffers = {}
        for (origin, address), name in self._fills.items():
            data = self._tensors[origin].data
            assert data is not None
            element = data.reshape(-1)[address : address + 1].tobytes()
            run = np.frombuffer(element * self._lengths[name], data.dtype)
            buffers[name] = Buffer(TensorType(run.shape, self._tensors[origin].type.dtype), data=run)
        return buffers

    def fitted(self, step: Step) -> Step:
        def parts(region: Nest[str]) -> list[Nest[str]]:
            try:
                return self._parts(region)
            except OverBudgetError:
                reason = f"{self._limits} needs more than {MAX_REGIONS} Regions; loosen them"
            except UnfitError as error:
                reason = str(error)
            copy = f"the copy from {region.source.buffer!r} to {step.writes[0]!r}"
            place = f"{describe_nodes(region.ops.names)}, in {copy}," if region.ops.names else copy
            raise RegioncError(f"{place} cannot obey the limits: {reason}")

        return step.with_regions(parts)

    def _parts(self, region: Nest[str]) -> list[Nest[str]]:
        box, origin = region.box, region.source.buffer
        runs = Runs.of(self._limits, region.formula.dtype.itemsize)
        low, high = box.src.bounds(box.counts)
        if runs.admits(box):
            parts = [box]
        elif low == high and self._tensors[origin].data is not None and _needs_a_run(box, runs):
            origin, parts = self._fill(box, origin, runs)
        else:
            parts = runs.split(box, self._budget)
        formula = Formula.copying(origin, region.formula.dtype)
        return [Nest(runs.padded(part), formula, region.ops) for part in parts]

    def _fill(self, box: Box, origin: str, runs: Runs) -> tuple[str, list[Box]]:
        """A fill would take a Region or a run for each element. It reads a run of its value instead.

        Every loop steps as little as it may in that, which is as long as the sum of the counts, not their product.
        """
        key = origin, box.src.offset
        if key not in self._fills:
            self._fills[key] = self._names.fresh(f"{origin}_run")
        name = self._fills[key]
        parts = []
        for part in runs.shorter(_FILL_SIZE, _FILL_RUN).split(box.with_affines([box.dst]), self._budget):
            strides = (*(runs.least_stride for _ in part.counts[1:]), 1)[: len(part.counts)]
            parts.append(part.with_affines([part.dst, Affine(0, strides)]))
        self._lengths[name] = max(self._lengths.get(name, 0), *(part.bounds(1)[1] + 1 for part in parts))
        return name, parts


def _needs_a_run(fill: Box, runs: Runs) -> bool:
    if fill.src.offset % runs.align:
        return True
    return fill.volume > 1 and (runs.is_contiguous or not runs.loops.zero_strides)
