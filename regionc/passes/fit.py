"""Split every Region to fit a target's limits. It runs last, so nothing joins the parts again."""

from collections.abc import Iterator

import attrs
import numpy as np

from regionc.errors import NeedsNumbersError, RegioncError
from regionc.ir.buffer import Buffer
from regionc.ir.ceilings import MAX_REGIONS
from regionc.ir.formula import Formula
from regionc.ir.names import Names
from regionc.ir.nest import Nest
from regionc.ir.program import Program
from regionc.ir.types import TensorType
from regionc.passes.options import Options
from regionc.regions.box import Affine, Box
from regionc.regions.cut import Budget, OverBudgetError
from regionc.regions.limits import Limits, boxes_within
from regionc.regions.region import padded

_FILL_SIZE = 1 << 16
"""The longest loop of a fill that has no zero stride, which bounds the constant that it reads."""


def fit(program: Program, options: Options) -> Program:
    """The same steps and results. A Region that is within the limits keeps its loops."""
    limits = options.limits
    if limits == Limits():
        return program
    if program.is_named:
        raise NeedsNumbersError(f"splitting Regions to obey {limits} needs their sizes as numbers")
    fitter = _Fitter(program, limits)
    try:
        steps = tuple(step.with_regions(fitter.parts) for step in program.steps)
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

    def fills(self) -> dict[str, Buffer]:
        buffers = {}
        for (origin, address), name in self._fills.items():
            data = self._tensors[origin].data
            assert data is not None
            element = data.reshape(-1)[address : address + 1].tobytes()
            run = np.frombuffer(element * self._lengths[name], data.dtype)
            buffers[name] = Buffer(TensorType(run.shape, self._tensors[origin].type.dtype), data=run)
        return buffers

    def parts(self, region: Nest[str]) -> Iterator[Nest[str]]:
        box, origin, limits = region.box, region.source.buffer, self._limits
        low, high = box.src.bounds(box.counts)
        if not limits.zero_strides and low == high and box.volume > 1 and self._tensors[origin].data is not None:
            origin, parts = self._fill(box, origin)
        else:
            parts = boxes_within(box, limits, self._budget)
        formula = Formula.copying(origin, region.formula.dtype)
        # The axes that a plan file adds, to make three, must obey the limits too.
        return (Nest(part if limits.zero_strides else padded(part, 1), formula, region.ops) for part in parts)

    def _fill(self, box: Box, origin: str) -> tuple[str, list[Box]]:
        """Without zero strides, a fill would take a Region an element. It reads a run of its value instead.

        Every loop steps by 1 in the run, which therefore is as long as the sum of the counts, not their product.
        """
        key = origin, box.src.offset
        if key not in self._fills:
            self._fills[key] = self._names.fresh(f"{origin}_run")
        name = self._fills[key]
        limits = attrs.evolve(self._limits, size=min(self._limits.size or _FILL_SIZE, _FILL_SIZE))
        written = boxes_within(box.with_affines([box.dst]), limits, self._budget)
        parts = [part.with_affines([*part.affines, Affine(0, (1,) * len(part.counts))]) for part in written]
        self._lengths[name] = max(self._lengths.get(name, 0), *(part.bounds(1)[1] + 1 for part in parts))
        return name, parts
