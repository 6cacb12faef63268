"""Turning an index into a part of an axis into an index into the whole axis.

A crop may start or end in the middle of the producer's pattern, which the whole axis does not.
"""

import numpy as np

from regionc.ir.formula import FormulaBuilder
from regionc.ir.nest import Access, Nest, canonical_nest
from regionc.ir.terms import Apply, CheckedIndex, IndexTerm, Read, Scalar
from regionc.ir.types import INT64
from regionc.ir.value import Value
from regionc.regions.extent import always, any_named, is_named


def widened(nest: Nest[Value], value: Value) -> Nest[Value]:
    """The same nest, with its indexed reads of `value` widened where they can be."""
    addresses = list(nest.box.affines)
    terms: FormulaBuilder[Value] = FormulaBuilder()
    positions: list[int] = []
    for term in nest.formula.terms:
        term = term.moved(positions)
        if isinstance(term, Read) and term.buffer is value and _has_numbers(nest.access(term)):
            wide = _widened_access(nest.access(term), terms)
            # It is composed over every value of its index terms, so all of those must give addresses.
            low, high = wide.footprint(nest.counts).bounds(0)
            if always(low) and always(value.type.size - 1 - high):
                term = Read(term.dtype, value, len(addresses), wide.indices)
                addresses.append(wide.address)
        positions.append(terms.add(term))
    return canonical_nest(nest.box.with_affines(addresses), terms.finish(positions[-1]), nest.ops)


def _has_numbers(access: Access[Value]) -> bool:
    """Whether nothing is named but the counts of the loops, and the extent of the tensor's first axis."""
    value, (offset, strides), indices = access
    return not (any_named((offset, *strides, *value.strides)) or any(map(any_named, indices)))


def _widened_access(access: Access[Value], terms: FormulaBuilder[Value]) -> Access[Value]:
    value, address = access.buffer, access.address
    axes = zip(value.strides, value.shape, strict=True)
    extents = {stride: extent for stride, extent in axes if not is_named(extent) and extent > 1}
    indices = []
    for index in access.indices:
        checked, step = terms.terms[index.source], abs(index.stride)
        assert isinstance(checked, CheckedIndex)
        if step in extents and index.divisor == 1 and index.extent == checked.extent:
            whole = extents[step]
            first = address.offset // step % whole
            last = first + (index.extent - 1) * (1 if index.stride > 0 else -1)
            if 0 <= last < whole:
                start = terms.add(Scalar(INT64, np.int64(first).tobytes()))
                place = terms.add(Apply(INT64, "add" if index.stride > 0 else "subtract", (start, index.source)))
                index = IndexTerm(terms.add(checked._replace(arg=place, extent=whole)), 1, whole, step)
                address = address.shifted(-first * step)
        indices.append(index)
    return Access(value, address, tuple(indices))
