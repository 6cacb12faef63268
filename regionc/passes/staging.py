"""Rewriting a step so that it no longer stands in the way of one that works in place."""

from math import prod
from typing import NamedTuple

import attrs

from regionc.ir.nest import Nest
from regionc.ir.steps import ExternStep, LoopStep, Step, Tensors
from regionc.ir.terms import Read
from regionc.regions.box import Affine, Box, dense_strides


class Split(NamedTuple):
    """Two steps that do the work of one, and meet in a new tensor of `size` elements."""

    first: Step
    second: Step
    size: int


def _packed(counts: tuple[int, ...], address: Affine, start: int) -> tuple[Affine, int]:
    """An address from `start` on, with no gap, that moves along the same axes and in their order; and its reach."""
    axes = sorted((k for k, stride in enumerate(address.strides) if stride), key=lambda k: -abs(address.strides[k]))
    extents = [counts[axis] for axis in axes]
    strides = dict(zip(axes, dense_strides(extents), strict=True))
    return Affine(start, tuple([strides.get(axis, 0) for axis in range(len(counts))])), prod(extents)


def staged(step: LoopStep, old: str, temporary: str) -> Split:
    """The first step computes all that is not kept of `old`, and the second puts it in its place."""
    copies: list[Nest[str]] = []
    size = 0

    def packed(nest: Nest[str]) -> Nest[str]:
        nonlocal size
        dst, reach = _packed(nest.counts, nest.dst, size)
        size += reach
        back = nest.box.with_affines((nest.dst, dst)).written().canonical()
        copies.append(Nest.copying(back, temporary, nest.formula.dtype, nest.ops))
        return nest.over(nest.box.with_affines((dst, *nest.box.affines[1:])))

    fill, stages = tuple(map(packed, step.without_kept(old).fill)), step.tiled
    if stages:
        stages = (*stages[:-1], stages[-1]._replace(output=temporary, nests=tuple(map(packed, stages[-1].nests))))
    first = LoopStep(temporary, fill, stages, declined=f"it is computed first, as it then overwrites {old}")
    return Split(first, attrs.evolve(step, fill=(*step.kept(old), *copies), tiled=()), size)


def staged_extern(step: ExternStep, tensors: Tensors, temporary: str) -> Split:
    """The extern puts its one result aside, and the second step copies it."""
    (result,) = step.outputs
    type = tensors[result.tensor].type
    copy = Nest.copying(Box((type.size,), (Affine(0, (1,)),) * 2).canonical(), temporary, type.dtype)
    first = attrs.evolve(step, outputs=(result._replace(tensor=temporary),))
    return Split(first, LoopStep(result.tensor, (copy,)), type.size)


def snapshot(reader: Step, old: str, temporary: str) -> Split | None:
    """The first step saves just what `reader` reads of `old`, if its addresses say what that is."""
    reads = (read for nest in reader.nests for read in nest.formula.reads if read.buffer == old)
    if not isinstance(reader, LoopStep) or reader.updates or any(read.indices for read in reads):
        return None
    copies: list[Nest[str]] = []
    size = 0

    def redirected(nest: Nest[str]) -> Nest[str]:
        nonlocal size
        affines = list(nest.box.affines)
        saved = {}
        for read in nest.formula.reads:
            if read.buffer == old:
                address, reach = _packed(nest.counts, nest.address(read), size)
                size += reach
                box = Box(nest.counts, (address, nest.address(read))).written().canonical()
                copies.append(Nest.copying(box, old, read.dtype))
                # Another buffer may be read at the same slot.
                slot = read.slot if sum(each.slot == read.slot for each in nest.formula.reads) == 1 else len(affines)
                affines[slot : slot + 1] = [address]
                saved[read] = Read(read.dtype, temporary, slot)
        formula = nest.formula.with_reads(lambda read: saved.get(read, read))
        return nest._replace(box=nest.box.with_affines(affines), formula=formula)

    second = reader.with_nests(redirected)
    return Split(LoopStep(temporary, tuple(copies), declined=saved_reason(old)), second, size)


def saved_reason(old: str) -> str:
    return f"it is read after {old} is overwritten"
