"""A program with every Region split to fit a target's limits. It runs last, so nothing joins the parts again."""

from collections.abc import Iterator

import attrs
import numpy as np

from regionc.errors import RegioncError
from regionc.ir.ceilings import MAX_REGIONS
from regionc.ir.names import Names
from regionc.ir.program import Buffer, Program
from regionc.ir.steps import CallStep, KernelStep, Step
from regionc.ir.types import TensorType
from regionc.regions.box import Affine, Box
from regionc.regions.cut import Budget, OverBudgetError
from regionc.regions.limits import Limits, fit
from regionc.regions.region import Region, box_of, region_of

_FILL_SIZE = 1 << 16
"""The longest loop of a fill that has no zero stride, which bounds the constant that it reads."""


def fitted(program: Program, limits: Limits) -> Program:
    """The same steps and results. A Region that is within the limits keeps its loops."""
    fitter = _Fitter(program, limits)
    try:
        steps = tuple(map(fitter.step, program.steps))
    except OverBudgetError:
        raise RegioncError(f"{limits} needs more than {MAX_REGIONS} Regions; loosen them") from None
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

    def step(self, step: Step) -> Step:
        if isinstance(step, KernelStep | CallStep):
            return step
        return attrs.evolve(step, regions=tuple(part for region in step.regions for part in self._parts(region)))

    def fills(self) -> dict[str, Buffer]:
        buffers = {}
        for (origin, address), name in self._fills.items():
            data = self._tensors[origin].data
            assert data is not None
            element = data.reshape(-1)[address : address + 1].tobytes()
            run = np.frombuffer(element * self._lengths[name], data.dtype)
            buffers[name] = Buffer(TensorType(run.shape, self._tensors[origin].type.dtype), data=run)
        return buffers

    def _parts(self, region: Region[str]) -> Iterator[Region[str]]:
        box, origin, limits = box_of(region), region.origin, self._limits
        low, high = box.bounds(1)
        if not limits.zero_strides and low == high and box.volume > 1 and self._tensors[origin].data is not None:
            origin, parts = self._fill(box, origin)
        else:
            parts = fit(box, limits, self._budget)
        return (region_of(part, origin, region.ops, 0 if limits.zero_strides else 1) for part in parts)

    def _fill(self, box: Box, origin: str) -> tuple[str, list[Box]]:
        """Without zero strides, a fill would take a Region an element. It reads a run of its value instead.

        Every loop steps by 1 in the run, which therefore is as long as the sum of the counts, not their product.
        """
        key = origin, box.affines[1].offset
        if key not in self._fills:
            self._fills[key] = self._names.fresh(f"{origin}_run")
        name = self._fills[key]
        limits = attrs.evolve(self._limits, size=min(self._limits.size or _FILL_SIZE, _FILL_SIZE))
        written = fit(box.with_affines(box.affines[:1]), limits, self._budget)
        parts = [part.with_affines([*part.affines, Affine(0, (1,) * len(part.counts))]) for part in written]
        self._lengths[name] = max(self._lengths.get(name, 0), *(part.bounds(1)[1] + 1 for part in parts))
        return name, parts
