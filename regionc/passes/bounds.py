"""Store only the part of each tensor that is read.

Fusion already skips what no reader wants of a virtual tensor. This pass goes backwards over those that are stored,
and replaces each by the least crop that holds all that its readers need.
"""

from collections.abc import Iterator, Sequence
from math import gcd, prod

import attrs

from regionc.ir.nest import Nest, are_named, buffers_read
from regionc.ir.types import Shape
from regionc.ir.value import Value
from regionc.passes.definition import Definition
from regionc.passes.lowered import Lowered
from regionc.passes.narrow import NarrowTables
from regionc.passes.options import Options
from regionc.passes.substitute import CutAxisError, stored_instead
from regionc.regions.box import Affine, Box
from regionc.regions.cut import Budget, OverBudgetError, divide

_WORTH_CROPPING = 0.8
"""A crop is stored if it has at most this share of the tensor's elements."""
_BOXES_AN_ACCESS = 64


def bounds(lowered: Lowered, options: Options) -> Lowered:
    if not options.across_ops:
        return lowered
    definitions, maker = dict(lowered.definitions), dict(lowered.maker)
    bounded = attrs.evolve(lowered, definitions=definitions, maker=maker)
    outputs, pinned = set(map(lowered.root, lowered.outputs.values())), lowered.pinned
    readers: dict[Value, list[Value]] = {value: [] for value in outputs}
    values: list[Value] = []
    for value in reversed(lowered.values):
        values.append(value)
        if value not in readers:
            continue
        stored = value
        if value not in pinned and all(each in definitions for each in (value, *readers[value])):
            replaced = _cropped(definitions[value], [definitions[reader] for reader in readers[value]])
            definitions.update((definition.value, definition) for definition in replaced)
            if replaced:
                stored = replaced[0].value
                read = buffers_read(nest for definition in replaced for nest in definition.nests)
                made = [new for new in dict.fromkeys([stored, *read]) if new not in maker]
                maker.update(dict.fromkeys(made, maker[value]))
                values += made
        for operand in bounded.operands(stored):
            readers.setdefault(operand, []).append(stored)
    return attrs.evolve(bounded, values=values[::-1])


def _cropped(producer: Definition, readers: Sequence[Definition]) -> list[Definition]:
    """The definition of the crop, and then of its readers. There are none if cropping does not pay."""
    value, tables = producer.value, NarrowTables()
    if value.type.is_named or any(are_named(each.nests) for each in (producer, *readers)):
        return []
    narrowed = [[tables.narrowed(nest, value) for nest in reader.nests] for reader in readers]
    if value not in buffers_read(nest for nests in narrowed for nest in nests):
        return []
    try:
        ranges = needed_ranges([nest for nests in narrowed for nest in nests], value)
        if prod(map(len, ranges)) > _WORTH_CROPPING * value.type.size:
            return []
        pairs = zip(readers, narrowed, strict=True)
        consumers = [Definition(reader.value, nests, reader.reason) for reader, nests in pairs]
        replaced = stored_instead(value.select(ranges), producer, consumers)
    except (OverBudgetError, CutAxisError):
        return []
    changes = zip(replaced, [producer, *readers], strict=True)
    return [] if any(len(new.nests) > 2 * len(old.nests) for new, old in changes) else replaced


def needed_ranges(nests: Sequence[Nest[Value]], value: Value) -> list[range]:
    """For each axis of `value`, a range that holds every index at which the nests may read it."""
    footprints = {read.footprint(nest.counts) for nest in nests for read in nest.reads if read.buffer is value}
    boxes = [box for footprint in footprints for box in _by_axis(footprint, value)]
    return [_hull([(box.counts, box.affines[axis]) for box in boxes]) for axis in range(value.type.rank)]


def _by_axis(footprint: Box, value: Value) -> Iterator[Box]:
    """Boxes that cover the footprint, whose affines are the indices along each axis of `value`."""
    budget, boxes = Budget(_BOXES_AN_ACCESS), [footprint]
    for extent in reversed(value.shape):
        boxes = [part for box in boxes for part in divide(box, extent, budget)]
    for box in boxes:
        *innermost_first, _ = box.affines
        yield box.with_affines(reversed(innermost_first))


def _hull(indices: Sequence[tuple[Shape, Affine]]) -> range:
    lows, highs = zip(*(index.bounds(counts) for counts, index in indices), strict=True)
    first = min(lows)
    steps = [stride for counts, index in indices for n, stride in zip(counts, index.strides, strict=True) if n > 1]
    return range(first, max(highs) + 1, gcd(*steps, *(low - first for low in lows)) or 1)
