"""Kernels that update rows at indices."""

from contextlib import nullcontext
from typing import NamedTuple

from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Kernel, Var
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import stored_as
from regionc.codegen.form.settings import open_number
from regionc.ir.operators import REDUCTIONS
from regionc.ir.target import Target
from regionc.ir.types import DType


class Scatter(NamedTuple):
    """`updates` rows of `width` elements go into a tensor of `rows` such rows.

    The pointers are the output, the row numbers, the updates, and a flag for a row that is out of range.
    """

    dtype: DType
    rows: int
    updates: int
    width: int
    reduction: str
    checks_first: bool = False
    """Whether a row that is out of range leaves the output as it was."""


def checked_row(b: Builder, address: Address, rows: int, flag: int) -> Number:
    """A row's number, wrapped if negative. One that is out of range raises the flag and becomes 0."""
    row = Number(b, b.load(address, INDEX))
    row = (row + rows).where(row < 0, row)
    inside = (row >= 0) & (row < rows)
    inside.require(flag)
    return row.where(inside, 0)


def _are_all_inside(b: Builder, scatter: Scatter) -> Var:
    outside = b.variable(b.index(0))
    with b.loop(0, scatter.updates) as i:
        row = Number(b, b.load(Address(1, i), INDEX))
        inside = (row >= -scatter.rows) & (row < scatter.rows)
        inside.require(3)
        b.assign(outside, Number(b, b.current(outside)).where(inside, 1).var)
    return (Number(b, b.current(outside)) < 1).var


class OpenScatter(NamedTuple):
    """One whose rows, updates and vectors in a row are settings."""

    scatter: Scatter
    lanes: int


def scattering(scatter: Scatter, target: Target) -> tuple[Kernel, int]:
    """One unit: rows may repeat, so they are done in order."""
    return _kernel(scatter, _lanes(scatter, target)), 1


def open_scatter(scatter: Scatter, target: Target) -> tuple[OpenScatter, list[int]]:
    """With its settings."""
    lanes = _lanes(scatter, target)
    return OpenScatter(scatter._replace(rows=0, updates=0, width=0), lanes), [
        scatter.rows,
        scatter.updates,
        scatter.width // lanes,
    ]


def open_scattering(recipe: OpenScatter) -> Kernel:
    rows, updates, vectors = map(open_number, range(3))
    return _kernel(recipe.scatter._replace(rows=rows, updates=updates, width=vectors * recipe.lanes), recipe.lanes)


def _lanes(scatter: Scatter, target: Target) -> int:
    return min(target.vectors.move_lanes(scatter.dtype.itemsize), scatter.width & -scatter.width)


def _kernel(scatter: Scatter, lanes: int) -> Kernel:
    dtype, rows, updates, width, reduction, checks_first = scatter
    b = Builder(4)
    with b.when(_are_all_inside(b, scatter)) if checks_first else nullcontext(), b.loop(0, updates) as i:
        row = checked_row(b, Address(1, i), rows, 3)
        with b.loop(0, width // lanes) as j:
            place = Address(0, b.linear([(row.var, width), (j, lanes)]))
            value = Number(b, b.load(Address(2, b.linear([(i, width), (j, lanes)])), stored_as(dtype), lanes))
            if reduction != "set":
                b.fence(0)
                old = Number(b, b.load(place, stored_as(dtype), lanes))
                value = arithmetic.ufunc(REDUCTIONS[reduction], *(arithmetic.cast(x, dtype) for x in (old, value)))
            b.store(place, value.to(stored_as(dtype)).var)
    return b.finish()
