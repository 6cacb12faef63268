"""What one element is made from: according to a step, and according to the graph."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from regionc.graph.graph import Result
from regionc.graph.op import Constant, Input
from regionc.ir.program import Buffer, Program
from regionc.ir.steps import CallStep, ComputeStep, KernelStep, Nest, ScatterStep, Step
from regionc.ir.types import Array
from regionc.ops.elementwise import Cast, Ufunc, Where
from regionc.ops.special import Erf
from regionc.regions.box import Affine, Box, dense_strides
from regionc.regions.region import box_of
from regionc.verifier.addresses import FIRST, element
from regionc.verifier.movement import carry, moved_operands
from regionc.verifier.reading import Reading

_MAX_VISITS = 20_000


def writer_of(program: Program, step: Step, address: int) -> tuple[str, tuple[str, ...], list[str]]:
    """The Region or nest that writes an address of a step's output, its `ops`, and what it reads there."""
    if isinstance(step, KernelStep | CallStep):
        return "", step.ops, []
    for number, region in enumerate(step.regions):
        if point := _point(box_of(region), address):
            source = element(region.origin, program.tensors[region.origin], point[1])
            updates = [f"{step.updates}[…]"] if isinstance(step, ScatterStep) else []
            return f"Region {number}", region.ops, [source, *updates]
    assert isinstance(step, ComputeStep)
    nests = [(f"nest {k}", nest) for k, nest in enumerate(step.nests)]
    for stage in step.stages[-1:]:
        nests += [(f"stage {len(step.stages) - 1}, nest {k}", nest) for k, nest in enumerate(stage.nests)]
    title, nest = next((title, nest) for title, nest in nests if _point(nest.written, address))
    return title, nest.ops, list(dict.fromkeys(_reads(program, step, nest, step.output, address)))


def _point(box: Box, address: int) -> tuple[int, ...]:
    """The value of each form where a nested box writes `address`; empty if it does not."""
    box = box.canonical()
    point = box.offsets
    for length, strides in box.axes:
        index = min(max((address - point[0]) // strides[0], 0), length - 1)
        point = tuple(value + index * stride for value, stride in zip(point, strides, strict=True))
    return point if point[0] == address else ()


def _reads(program: Program, step: ComputeStep, nest: Nest, output: str, address: int) -> Iterator[str]:
    """What a nest reads for an address, if it writes that. Scratch is followed back, as if it held every tile."""
    box, tiles = nest.written, dense_strides(nest.box.counts[: nest.tiled])
    forms = list(box.affines)
    for name, form in {(output, 0), *((read.origin, read.form) for read in nest.formula.reads)}:
        if (buffer := program.tensors[name]).scratch:
            offset, strides = box.affines[form]
            forms[form] = Affine(offset, (*(tile * buffer.extent for tile in tiles), *strides[nest.tiled :]))
    point = _point(box.with_affines(forms), address)
    for name, form, digits in nest.formula.reads if point else ():
        buffer = program.tensors[name]
        if buffer.data is not None:
            continue
        if digits or any(nest.box.affines[form].strides[len(box.counts) :]):
            yield f"{name}[…]"
        elif buffer.scratch:
            for writer in next(stage.nests for stage in step.stages if stage.output == name):
                yield from _reads(program, step, writer, name, point[form])
        else:
            yield element(name, buffer, point[form])


def meant_sources(reading: Reading, step: Step, name: str, address: int) -> list[str]:
    """The stored elements that one of tensor `name` depends on through movement and elementwise ops alone."""
    tensors, target = reading.program.tensors, reading.holds[name]
    stored = {result: other for other, result in reading.holds.items() if result != target}
    read = {reading.holds[other] for other in step.reads if other in reading.holds}
    seen: set[tuple[Result, int]] = set()
    found, pending = [], [(target, address)]
    while pending and len(seen) < _MAX_VISITS:
        result, address = visit = pending.pop()
        if visit in seen or isinstance(result.node.op, Constant):
            continue
        seen.add(visit)
        if isinstance(result.node.op, Input):
            found.append(element(result.node.op.name, Buffer(result.type), address))
        elif result not in read and (before := _before(result, address)):
            pending += reversed(before)
        elif result in stored:
            found.append(element(stored[result], tensors[stored[result]], address))
    return [] if pending else found


def _before(result: Result, address: int) -> list[tuple[Result, int]]:
    node = result.node
    if operands := moved_operands(node):
        starts = list(accumulate((operand.type.size for operand in operands), initial=FIRST))
        numbered = [start + _numbered(operand) for operand, start in zip(operands, starts, strict=False)]
        source = int(carry(node, numbered)[result.position].flat[address])
        position = int(np.searchsorted(starts, source, "right")) - 1
        return [(operands[position], source - starts[position])] if 0 <= position < len(operands) else []
    if not isinstance(node.op, Ufunc | Cast | Where | Erf):
        return []
    return [(r, int(np.broadcast_to(_numbered(r), result.type.shape).flat[address])) for r in node.operands]


def _numbered(result: Result) -> Array:
    return np.arange(result.type.size).reshape(result.type.shape)
