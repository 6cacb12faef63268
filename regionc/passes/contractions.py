"""What a contraction can be fused with and still run in register tiles."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from regionc.ir.nest import Nest, computes
from regionc.ir.value import Value

_ENOUGH = 64
"""So many rows or columns fill the registers, and repay reading the other operand."""


class _Reuse(NamedTuple):
    """How often an element of each operand is used, as far as that matters."""

    rows: int
    columns: int


def contracting(nests: Iterable[Nest[Value]]) -> list[Nest[Value]]:
    return [nest for nest in nests if nest.formula.contraction]


def is_operand(value: Value, nest: Nest[Value]) -> bool:
    contraction = nest.formula.contraction
    return contraction is not None and value in (contraction.left.buffer, contraction.right.buffer)


def computed_operand(consumers: Sequence[Nest[Value]], value: Value, producers: Sequence[Nest[Value]]) -> str:
    """Why a value must be stored for the contractions that read it, or ""."""
    if computes(producers) and any(is_operand(value, nest) for nest in consumers):
        return "a contraction reads each of its elements many times"
    return ""


def broken_tiles(apart: Sequence[Nest[Value]], fused: Sequence[Nest[Value]]) -> str:
    """Why the contractions among the nests that were `apart` are worse off in `fused`, or ""."""
    before, after = contracting(apart), contracting(fused)
    if not before:
        return ""
    if len(after) < sum(nest.formula.reduces for nest in fused):
        return "a contraction cannot read at indices that are data"
    if len(after) > len(before):
        return f"fusing would cut a contraction into {len(after)} parts"
    least = min(map(_reuse, before))
    for rows, columns in map(_reuse, after):
        if rows < least.rows or columns < least.columns:
            return f"fusing would leave a contraction blocks of only {rows} × {columns}"
    return ""


def column_axes(nest: Nest[Value]) -> list[int]:
    """The axes of a contraction that vectors of its right operand can run along."""
    assert nest.formula.contraction
    _, left, right = nest.formula.contraction
    lefts, rights = nest.address(left).strides, nest.address(right).strides
    return [axis for axis in nest.parallel_axes if rights[axis] and lefts[axis] in (0, 1)]


def _reuse(nest: Nest[Value]) -> _Reuse:
    assert nest.formula.contraction
    rights = nest.address(nest.formula.contraction.right).strides
    rows = prod(nest.counts[axis] for axis in nest.parallel_axes if not rights[axis])
    columns = max((nest.counts[axis] for axis in column_axes(nest)), default=1)
    return _Reuse(min(rows, _ENOUGH), min(columns, _ENOUGH))
