"""Compute and scatter steps in NumPy. Each term is one NumPy call on strided views."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import as_strided

from regionc.errors import RangeError
from regionc.ir.formula import REDUCTIONS, Bound, Term
from regionc.ir.program import Program
from regionc.ir.steps import ComputeStep, Nest, ScatterStep
from regionc.ir.types import Array
from regionc.regions.box import Affine, Box, dense_strides
from regionc.runtime.frame import Frame, bits_dtype
from regionc.runtime.numpy.folds import State, fold_for

_SLAB_POINTS = 1 << 18
"""A reduction takes this many points at a time, or one for each result, so its windows are never all in memory."""


def view(flat: Array, box: Box, form: int) -> Array:
    """`as_strided` checks nothing; the validator has shown that the view stays inside `flat`."""
    offset, strides = box.affines[form]
    steps = [stride * flat.itemsize if count > 1 else 0 for count, stride in zip(box.counts, strides, strict=True)]
    return as_strided(flat.view(bits_dtype(flat.itemsize))[offset:], box.counts, steps)


def compute(program: Program, step: ComputeStep, frame: Frame) -> None:
    """All tiles are done at once, so here scratch has room for each of them."""
    types = {name: program.tensors[name].type for name in step.scratch}
    scratch = {name: np.empty(step.tiles * type.size, type.dtype) for name, type in types.items()}

    def flat(name: str) -> Array:
        return scratch[name] if name in scratch else frame.flat(name)

    def across_tiles(nest: Nest, form: int, name: str) -> Affine:
        offset, strides = nest.box.affines[form]
        if name not in scratch:
            return Affine(offset, strides)
        tiles = (stride * types[name].size for stride in dense_strides(nest.box.counts[: nest.tiled]))
        return Affine(offset, (*tiles, *strides[nest.tiled :]))

    work = [(step.output, nest) for nest in step.nests] + [(s.output, nest) for s in step.stages for nest in s.nests]
    for output, nest in work:
        names = {0: output, **{read.form: read.origin for read in nest.formula.reads}}
        box = nest.box.with_affines(across_tiles(nest, k, names.get(k, "")) for k in range(len(nest.box.affines)))
        with np.errstate(all="ignore"):
            result = _evaluate(nest, len(nest.formula.terms) - 1, box, _first_points(box, nest.reduced), flat)
        view(flat(output), _first_points(box, nest.reduced), 0)[...] = result.view(bits_dtype(result.itemsize))


def _first_points(box: Box, reduced: int) -> Box:
    return Box(box.counts[: len(box.counts) - reduced] + (1,) * reduced, box.affines)


def _evaluate(nest: Nest, root: int, whole: Box, box: Box, flat: Callable[[str], Array]) -> Array:
    """A term over `box`, which is `whole` with a part of the reduced axes. The result broadcasts to it."""
    terms = nest.formula.terms
    order = nest.formula.needed_by([root])
    last_use = {arg: position for position in order for arg in terms[position].args}
    values: dict[int, Array] = {}
    for position in order:
        term = terms[position]
        if term.op in REDUCTIONS:
            values[position] = _reduce(nest, term, whole, flat)
            continue
        values[position] = np.asarray(_apply(term, [values[arg] for arg in term.args], box, flat))
        for arg in set(term.args):
            if last_use[arg] == position:
                del values[arg]
    return values[root]


def _reduce(nest: Nest, term: Term, whole: Box, flat: Callable[[str], Array]) -> Array:
    fold, axes = fold_for(term), tuple(range(len(whole.counts) - nest.reduced, len(whole.counts)))

    def over(box: Box) -> State:
        axis = next((axis for axis in axes if box.counts[axis] > 1), None)
        if axis is None or box.volume <= _SLAB_POINTS:
            return fold.reduce(np.broadcast_to(_evaluate(nest, term.args[0], whole, box, flat), box.counts), axes)
        half = box.counts[axis] // 2
        return fold.merge(over(box.narrow(axis, 0, half)), over(box.narrow(axis, half, box.counts[axis] - half)))

    return np.asarray(fold.result(over(whole)))


def _apply(term: Term, args: list[Array], box: Box, flat: Callable[[str], Array]) -> Array:
    if term.op == "read":
        return _read(term, args, box, flat(term.attr.origin))
    if term.op == "constant":
        return np.frombuffer(term.attr, term.dtype).reshape(())
    if term.op == "index":
        return _checked(args[0], term.attr)
    if term.op == "cast":
        return args[0].astype(term.dtype)
    result: Array = getattr(np, term.op)(*args)  # a ufunc, or `where`
    return result


def _read(term: Term, indices: list[Array], box: Box, origin: Array) -> Array:
    offset, strides = box.affines[term.attr.form]
    counts = tuple(count if stride else 1 for count, stride in zip(box.counts, strides, strict=True))
    if not indices:
        return view(origin, Box(counts, box.affines), term.attr.form).view(term.dtype)
    address = offset + sum(i * stride for i, stride in zip(np.indices(counts, sparse=True), strides, strict=True))
    for index, (divisor, extent, stride) in zip(indices, term.attr.digits, strict=True):
        address = address + index // divisor % extent * stride
    return np.asarray(origin.view(bits_dtype(origin.itemsize))[address]).view(term.dtype)


def _checked(index: Array, bound: Bound) -> Array:
    lowest = -bound.extent if bound.wraps else 0
    outside = (index < lowest) | (index >= bound.extent)
    if outside.any():
        value = index[outside].flat[0]
        raise RangeError(f"{bound.op}: index {value} is out of range; expected {lowest} to {bound.extent - 1}")
    return np.asarray(index.astype(np.int64) % bound.extent)


def scatter(step: ScatterStep, frame: Frame) -> None:
    output, updates = (frame.flat(name).reshape(-1, step.width) for name in (step.output, step.updates))
    rows = _checked(frame.flat(step.rows), Bound(len(output), ", ".join(step.ops)))
    if step.reduction == "none":
        # NumPy does not promise an order for repeated indices, so only the last of each is kept.
        rows, last = np.unique(rows[::-1], return_index=True)
        bits = bits_dtype(output.itemsize)
        output.view(bits)[rows] = updates.view(bits)[::-1][last]
    else:
        with np.errstate(all="ignore"):
            getattr(np, REDUCTIONS[step.reduction]).at(output, rows, updates)
