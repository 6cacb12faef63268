"""A nest in NumPy. Each term is one NumPy call on strided views."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from regionc.errors import RangeError
from regionc.ir.nest import Nest
from regionc.ir.operators import REDUCTIONS
from regionc.ir.scatter import RowUpdate
from regionc.ir.terms import Apply, CheckedIndex, Read, Reduction, Scalar, Term
from regionc.ir.types import Array, Shape
from regionc.regions.box import Affine, Box
from regionc.runtime.frame import bits_dtype
from regionc.runtime.numpy.contraction import contract
from regionc.runtime.numpy.folds import State, fold_for

Memory: TypeAlias = Callable[[str], Array]
"""Gives a tensor as a flat array."""

_SLAB_POINTS = 1 << 18
"""A reduction takes this many points at a time, or one for each result, so its windows are never all in memory."""


def view(flat: Array, counts: Shape, address: Affine) -> Array:
    """`as_strided` checks nothing; the validator has shown that the view stays inside `flat`."""
    offset, strides = address
    steps = [stride * flat.itemsize if count > 1 else 0 for count, stride in zip(counts, strides, strict=True)]
    return as_strided(flat.view(bits_dtype(flat.itemsize))[offset:], counts, steps)


def run_nest(nest: Nest[str], output: Array, memory: Memory) -> None:
    if nest.update:
        _update(nest, output, memory)
        return
    results = nest.box._replace(counts=nest.written.counts + (1,) * nest.reduced)
    with np.errstate(all="ignore"):
        result = _evaluate(nest, nest.formula.result, results, memory)
    view(output, results.counts, nest.dst)[...] = result.view(bits_dtype(result.itemsize))


def _evaluate(nest: Nest[str], root: int, box: Box, memory: Memory) -> Array:
    """A term over `box`, which is the nest's with a part of the reduced axes. The result broadcasts to it."""
    terms = nest.formula.terms
    order = nest.formula.needed_by([root])
    last_use = {arg: position for position in order for arg in terms[position].args}
    values: dict[int, Array] = {}
    for position in order:
        term = terms[position]
        if isinstance(term, Reduction):
            values[position] = _reduce(nest, term, memory)
            continue
        values[position] = np.asarray(_apply(term, [values[arg] for arg in term.args], box, memory))
        for arg in set(term.args):
            if last_use[arg] == position:
                del values[arg]
    return values[root]


def _reduce(nest: Nest[str], term: Reduction, memory: Memory) -> Array:
    if found := nest.formula.contraction:
        left, right = (_read(read, [], nest.box, memory(read.buffer)) for read in (found.left, found.right))
        return contract(left, right, nest.reduced_counts)
    fold, axes = fold_for(term), tuple(nest.reduced_axes)

    def over(box: Box) -> State:
        axis = next((axis for axis in axes if box.counts[axis] > 1), None)
        if axis is None or box.volume <= _SLAB_POINTS:
            return fold.reduce(np.broadcast_to(_evaluate(nest, term.arg, box, memory), box.counts), axes)
        half = box.counts[axis] // 2
        return fold.merge(over(box.narrow(axis, 0, half)), over(box.narrow(axis, half, box.counts[axis] - half)))

    return np.asarray(fold.result(over(nest.box)))


def _apply(term: Term[str], args: list[Array], box: Box, memory: Memory) -> Array:
    match term:
        case Read():
            return _read(term, args, box, memory(term.buffer))
        case Scalar():
            return np.frombuffer(term.bits, term.dtype).reshape(())
        case CheckedIndex():
            return _checked(args[0], term)
        case Apply(op="cast"):
            return args[0].astype(term.dtype)
        case Apply(op="bitcast"):
            return args[0].view(term.dtype)
        case Apply(op="complex"):
            return np.stack(np.broadcast_arrays(*args), -1).view(term.dtype)[..., 0]
    result: Array = getattr(np, term.op)(*args)  # a ufunc, `where`, `real` or `imag`
    return result


def _read(read: Read[str], values: list[Array], box: Box, source: Array) -> Array:
    """`values` has one for each index term."""
    offset, strides = affine = box.affines[read.slot]
    counts = tuple(count if stride else 1 for count, stride in zip(box.counts, strides, strict=True))
    if not read.indices:
        return view(source, counts, affine).view(read.dtype)
    address = offset + sum(i * stride for i, stride in zip(np.indices(counts, sparse=True), strides, strict=True))
    for value, index in zip(values, read.indices, strict=True):
        address = address + value // index.divisor % index.extent * index.stride
    return np.asarray(source.view(bits_dtype(source.itemsize))[address]).view(read.dtype)


def _checked(index: Array, term: CheckedIndex) -> Array:
    lowest = -term.extent if term.wraps else 0
    outside = (index < lowest) | (index >= term.extent)
    if outside.any():
        value = index[outside].flat[0]
        raise RangeError(f"{term.node}: index {value} is out of range; expected {lowest} to {term.extent - 1}")
    return np.asarray(index.astype(np.int64) % term.extent)


def _update(nest: Nest[str], output: Array, memory: Memory) -> None:
    update = RowUpdate.of(nest)
    output, updates = output.reshape(-1, update.width), memory(update.updates).reshape(-1, update.width)
    (row,) = nest.write("").indices
    rows = _checked(memory(update.rows), nest.formula.checked_index(row))
    if update.combine == "set":
        # NumPy does not promise an order for repeated indices, so only the last of each is kept.
        rows, last = np.unique(rows[::-1], return_index=True)
        bits = bits_dtype(output.itemsize)
        output.view(bits)[rows] = updates.view(bits)[::-1][last]
    else:
        with np.errstate(all="ignore"):
            getattr(np, REDUCTIONS[update.combine]).at(output, rows, updates)
