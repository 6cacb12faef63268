"""What one element is made from: according to a step, and according to the graph."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from regionc.graph.node import Result
from regionc.graph.op import Constant, Input
from regionc.ir.buffer import Buffer
from regionc.ir.nest import Nest
from regionc.ir.program import Program
from regionc.ir.scatter import RowUpdate
from regionc.ir.steps import Step, nest_titles
from regionc.ir.types import Array
from regionc.ops.elementwise import Cast, Ufunc, Where
from regionc.ops.special import Erf
from regionc.regions.box import Box
from regionc.verifier.addresses import FIRST, element
from regionc.verifier.layouts import BORDER, places
from regionc.verifier.movement import carry, moved_operands
from regionc.verifier.reading import Reading

_MAX_VISITS = 20_000
"""How many elements are followed back before the sources are left unnamed. Each may cost a run of an op."""


class _Element(NamedTuple):
    result: Result
    address: int


class Writer(NamedTuple):
    """The Region or nest that writes an element, the ops that it came from, and what it reads there."""

    title: str
    ops: tuple[str, ...]
    sources: list[str]


def writer_of(program: Program, step: Step, address: int) -> Writer:
    """`address` is in the step's output."""
    updates = [f"{RowUpdate.of(nest).updates}[…]" for nest in step.nests if nest.update]
    for stage, titles in zip(step.stages, nest_titles(step), strict=True):
        for nest, title in zip(stage.nests, titles, strict=True):
            if stage.output in step.writes and not nest.update and _addresses_at(nest.written, address):
                sources = dict.fromkeys(_reads(program, step, nest, stage.output, address))
                return Writer(title, nest.ops.names, [*sources, *updates])
    return Writer("", step.ops, [])


def _addresses_at(box: Box, address: int) -> tuple[int, ...]:
    """The value of each affine map, by slot, where a nested box writes `address`; empty if it does not."""
    box = box.canonical()
    addresses = box.offsets
    for length, strides in box.axes:
        written, dst_stride = addresses[0], strides[0]
        index = min(max((address - written) // dst_stride, 0), length - 1)
        addresses = tuple(value + index * stride for value, stride in zip(addresses, strides, strict=True))
    return addresses if addresses[0] == address else ()


def _reads(program: Program, step: Step, nest: Nest[str], output: str, address: int) -> Iterator[str]:
    """What a nest reads for an address, if it writes that. Scratch is followed back, as if it held every tile."""
    tile_sizes = {name: program.tensors[name].extent for name in step.scratch}
    addresses = _addresses_at(nest.across_tiles(output, tile_sizes).written, address)
    if not addresses:
        return
    for read in nest.formula.reads:
        name, buffer = read.buffer, program.tensors[read.buffer]
        if buffer.data is not None and not nest.is_region:
            continue
        if read.indices or any(nest.address(read).strides[nest.reduced_axes.start :]):
            yield f"{name}[…]"
        elif buffer.scratch:
            for writer in next(stage.nests for stage in step.stages if stage.output == name):
                yield from _reads(program, step, writer, name, addresses[read.slot])
        else:
            yield element(name, buffer, addresses[read.slot])


def meant_sources(reading: Reading, step: Step, name: str, address: int) -> list[str]:
    """The stored elements that one of tensor `name` depends on through movement and elementwise ops alone."""
    holds, target = reading.holds, reading.holds[name].result
    operands = [other for other in step.reads if other in holds]
    # Of two tensors that hold one result, the one that the step reads is named.
    stored = {holds[other].result: other for other in (*holds, *operands) if holds[other].result != target}
    read = {holds[other].result for other in operands}
    if holds[name].moves:
        address = int(places(holds[name])[address])
    if address == BORDER:
        return []
    seen: set[_Element] = set()
    found: list[str] = []
    pending = [_Element(target, address)]
    while pending and len(seen) < _MAX_VISITS:
        current = pending.pop()
        result, op = current.result, current.result.node.op
        if current in seen or isinstance(op, Constant):
            continue
        seen.add(current)
        is_read_rearranged = result in read and result in stored and holds[stored[result]].moves
        if isinstance(op, Input) and not is_read_rearranged:
            found.append(element(op.name, Buffer(result.type), current.address))
        elif result not in read and (before := _made_from(current)):
            pending += reversed(before)
        elif result in stored:
            found += _holding(reading, stored[result], current.address)
    return [] if pending else found


def _holding(reading: Reading, name: str, address: int) -> list[str]:
    """The element of a tensor that holds this one of its result, unless that is cropped away."""
    held = reading.holds[name]
    addresses = np.flatnonzero(places(held) == address).tolist() if held.moves else [address]
    return [element(name, reading.program.tensors[name], each) for each in addresses]


def _made_from(target: _Element) -> list[_Element]:
    """The elements of its node's operands, if that node moves data or is elementwise."""
    node, shape = target.result.node, target.result.type.shape
    if operands := moved_operands(node):
        starts = list(accumulate((operand.type.size for operand in operands), initial=FIRST))
        numbered = [start + _numbered(operand) for operand, start in zip(operands, starts, strict=False)]
        source = int(carry(node, numbered)[target.result.position].flat[target.address])
        position = int(np.searchsorted(starts, source, "right")) - 1
        return [_Element(operands[position], source - starts[position])] if 0 <= position < len(operands) else []
    if not isinstance(node.op, Ufunc | Cast | Where | Erf):
        return []
    return [_Element(r, int(np.broadcast_to(_numbered(r), shape).flat[target.address])) for r in node.operands]


def _numbered(result: Result) -> Array:
    return np.arange(result.type.size).reshape(result.type.shape)
