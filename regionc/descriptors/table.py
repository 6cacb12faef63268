"""The table: a row for each Region, in bytes."""

from collections.abc import Mapping
from typing import NamedTuple

import attrs

from regionc.errors import RegioncError
from regionc.ir.arena import placed
from regionc.ir.buffer import Buffer
from regionc.ir.nest import Nest
from regionc.ir.program import Program
from regionc.ir.steps import Step, describe_nodes
from regionc.ir.types import Array
from regionc.passes.fit import fit
from regionc.passes.options import Options
from regionc.regions.limits import Limits
from regionc.regions.region import padded


class Descriptor(NamedTuple):
    """Two loops around a copy of `bytes`. Loop 0 is the outer one. Offsets and strides are in bytes of a tensor."""

    src: str
    dst: str
    src_offset: int
    dst_offset: int
    bytes: int
    count_0: int
    src_stride_0: int
    dst_stride_0: int
    count_1: int
    src_stride_1: int
    dst_stride_1: int
    ops: tuple[str, ...]

    @property
    def numbers(self) -> tuple[int, ...]:
        return self[2:-1]


NUMBERS = Descriptor._fields[2:-1]


class Table(NamedTuple):
    """Each row may read what earlier rows wrote. No tensor shares memory with another while it is live."""

    program: Program
    rows: list[Descriptor]
    align: int
    """Runs are aligned to so many bytes, if their tensors are."""

    @property
    def tensors(self) -> Mapping[str, Buffer]:
        """Inputs, outputs, and then the rest."""
        program = self.program
        return {name: program.tensors[name] for name in (*program.slots, *program.tensors)}

    @property
    def constants(self) -> dict[str, Array]:
        return {name: buffer.data for name, buffer in self.tensors.items() if buffer.data is not None}


def table_of(program: Program, limits: Limits) -> Table:
    """Within `limits`, and flat and contiguous whatever those say. Regions that already are stay as they are."""
    for step in program.steps:
        if not step.only_copies:
            raise RegioncError(f"descriptors only copy, and {_work_of(step)}; give the copies a graph of their own")
    program = fit(_without_reuse(program), Options(limits=attrs.evolve(limits, repeats=0, contiguous=True)))
    rows = [_descriptor(nest, step.writes[0]) for step in program.steps for nest in step.nests]
    return Table(program, rows, limits.align or 1)


def _work_of(step: Step) -> str:
    computing = [name for nest in step.nests if not nest.is_region for name in nest.ops.names]
    nodes = list(dict.fromkeys(computing or step.ops))
    origin = f", which comes from {describe_nodes(nodes)}" if nodes else ""
    return f"{step.writes[0]!r} takes a {step.kind} step{origin}"


def _without_reuse(program: Program) -> Program:
    """A run may not overlap its source, so each tensor gets memory of its own."""
    if not program.homes:
        return program
    tensors = {name: attrs.evolve(buffer, reuses=None) for name, buffer in program.tensors.items()}
    slots = program.slots
    intermediates = [name for name, buffer in tensors.items() if name not in slots and not buffer.is_constant]
    return placed(attrs.evolve(program, tensors=tensors), intermediates, 1)


def _descriptor(region: Nest[str], output: str) -> Descriptor:
    box, itemsize = padded(region.box), region.formula.dtype.itemsize
    count_0, count_1, length = box.counts
    src_offset, src_0, src_1, _ = (n * itemsize for n in (box.src.offset, *box.src.strides))
    dst_offset, dst_0, dst_1, _ = (n * itemsize for n in (box.dst.offset, *box.dst.strides))
    loops = count_0, src_0, dst_0, count_1, src_1, dst_1
    return Descriptor(region.source.buffer, output, src_offset, dst_offset, length * itemsize, *loops, region.ops.names)
