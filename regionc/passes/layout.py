"""Choose which axis of each intermediate lies innermost. All that read it use strides, so that is free.

A contraction writes vectors of columns, which for a convolution are channels. What is computed from its result keeps
the order in which that lies. Tensors that no contraction leads to stay in C order.
"""

from collections.abc import Sequence

import attrs

from regionc.ir.nest import Nest, buffers_read
from regionc.ir.value import Value
from regionc.passes.contractions import column_axes, contracting
from regionc.passes.definition import Definition
from regionc.passes.lowered import Lowered
from regionc.passes.options import Options
from regionc.passes.substitute import CutAxisError, stored_instead
from regionc.regions.cut import OverBudgetError

_SHORTEST = 8
"""A shorter axis fills too little of a vector to be worth having innermost."""


def layout(lowered: Lowered, options: Options) -> Lowered:
    definitions, maker = dict(lowered.definitions), dict(lowered.maker)
    if not (options.across_ops and any(contracting(each.nests) for each in definitions.values())):
        return lowered
    pinned, readers = lowered.pinned, lowered.readers()
    downstream: set[Value] = set()
    values = []
    for value in lowered.values:
        values.append(value)
        if value not in readers or value not in definitions:
            continue
        nests = definitions[value].nests
        if not contracting(nests) and downstream.isdisjoint(buffers_read(nests)):
            continue
        if value not in pinned and readers[value] <= definitions.keys():
            replaced = _rearranged(definitions[value], [definitions[reader] for reader in readers[value]])
            definitions.update((definition.value, definition) for definition in replaced)
            if replaced:
                maker[replaced[0].value] = maker[value]
                values.append(replaced[0].value)
        downstream.add(values[-1])
    return attrs.evolve(lowered, definitions=definitions, maker=maker, values=values)


def _rearranged(producer: Definition, readers: Sequence[Definition]) -> list[Definition]:
    """The definition of the permuted tensor, and then of its readers. There are none if it stays as it is."""
    value = producer.value
    if not contracting(producer.nests) and any(_suits(value, nest) for each in readers for nest in each.nests):
        return []
    stride = _best_stride(producer.nests)
    inner = next(axis for axis, step in enumerate(value.strides) if step <= stride) if stride > 1 else None
    if inner is None or value.strides[inner] == 1 or value.shape[inner] < _SHORTEST:
        return []
    order = [*(axis for axis in range(value.type.rank) if axis != inner), inner]
    try:
        replaced = stored_instead(value.permute(order), producer, readers)
    except (OverBudgetError, CutAxisError):
        return []
    has_split = any(len(new.nests) > len(old.nests) for new, old in zip(replaced, [producer, *readers], strict=True))
    return [] if has_split else replaced


def _best_stride(nests: Sequence[Nest[Value]]) -> int:
    """The destination stride of the loop that the largest nest would best have innermost."""
    nest = max(contracting(nests) or nests, key=lambda nest: nest.box.volume)
    if nest.formula.contraction:
        axes = column_axes(nest)
    else:
        largest = max(nest.reads, key=lambda read: read.buffer.type.size, default=None)
        axes = [axis for axis in nest.parallel_axes if largest and abs(largest.address.strides[axis]) == 1]
    return min((nest.dst.strides[axis] for axis in axes), default=1)


def _suits(value: Value, reader: Nest[Value]) -> bool:
    """Whether a contraction reads it as it likes: its left operand along the depth, or its right along columns."""
    if not reader.formula.contraction:
        return False
    _, left, right = reader.formula.contraction
    if left.buffer is value:
        return any(reader.address(left).strides[axis] == 1 for axis in reader.reduced_axes)
    return right.buffer is value and any(reader.address(right).strides[axis] == 1 for axis in column_axes(reader))
