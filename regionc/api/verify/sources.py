"""What one element is made from: according to a step, and according to the graph."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from regionc.api.verify.addresses import FIRST, carry, element, moved_operands
from regionc.api.verify.reading import Reading
from regionc.graph.graph import Result
from regionc.graph.op import Constant, Input
from regionc.graph.types import Array
from regionc.ops.elementwise import Cast, Ufunc, Where
from regionc.ops.special import Erf
from regionc.plan.program import Buffer, Program
from regionc.plan.steps import CallStep, ComputeStep, KernelStep, Nest, Step
from regionc.regions.box import Box
from regionc.regions.region import box_of

_MAX_VISITS = 20_000


def writer_of(program: Program, step: Step, address: int) -> tuple[str, tuple[str, ...], list[str]]:
    """The Region or nest that writes an address of a step's output, its `ops`, and what it reads there."""
    if isinstance(step, KernelStep | CallStep):
        return "", step.ops, []
    for number, region in enumerate(step.regions):
        if point := _point(box_of(region), address):
            return f"Region {number}", region.ops, [element(region.origin, program.tensors[region.origin], point[1])]
    assert isinstance(step, ComputeStep)
    nests = [(f"nest {k}", nest) for k, nest in enumerate(step.nests)]
    for stage in step.stages[-1:]:
        nests += [(f"stage {len(step.stages) - 1}, nest {k}", nest) for k, nest in enumerate(stage.nests)]
    return next(
        (title, nest.ops, list(dict.fromkeys(_reads(program, nest, point))))
        for title, nest in nests
        if (point := _point(nest.written, address))
    )


def _point(box: Box, address: int) -> tuple[int, ...] | None:
    """The value of each form where a nested box writes `address`."""
    box = box.canonical()
    point = box.offsets
    for length, strides in box.axes:
        index = min(max((address - point[0]) // strides[0], 0), length - 1)
        point = tuple(value + index * stride for value, stride in zip(point, strides, strict=True))
    return point if point[0] == address else None


def _reads(program: Program, nest: Nest, point: tuple[int, ...]) -> Iterator[str]:
    for name, form, digits in nest.formula.reads:
        buffer = program.tensors[name]
        if digits or buffer.scratch:
            yield f"{name}[…]"
        elif buffer.data is None:
            is_reduced = any(nest.box.forms[form].strides[len(nest.box.counts) - nest.reduced :])
            yield element(name, buffer, point[form]) + " onwards" * is_reduced


def meant_sources(reading: Reading, step: Step, name: str, address: int) -> list[str]:
    """The stored elements that one of tensor `name` depends on, if only movement and elementwise ops lie between."""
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
        else:
            return []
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
