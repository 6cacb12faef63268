"""What a contraction can be fused with and still run in register tiles."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from regionc.ir.nest import Nest, computes
from regionc.ir.target import Target
from regionc.ir.terms import B
from regionc.ir.value import Value

_ENOUGH = 64
"""So many rows or columns fill the registers, and repay reading the other operand."""
_ENOUGH_CACHED, _ENOUGH_UNCACHED = 48, 96
"""The rows of a tile that repay reading the right operands again: from the cache, and from memory."""


class _Reuse(NamedTuple):
    """How often an element of each operand is used, as far as that matters."""

    rows: int
    columns: int


def contracting(nests: Iterable[Nest[B]]) -> list[Nest[B]]:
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


def keeps_reuse(whole: Sequence[Nest[B]], tiled: Sequence[Nest[B]], target: Target) -> bool:
    """Whether contractions lose nothing by running a tile at a time, each tile reading its right operands anew."""
    is_cached = sum(map(_reread_bytes, tiled)) <= target.caches.l2 // 2
    enough = _ENOUGH_CACHED if is_cached else _ENOUGH_UNCACHED
    return all(
        rows_of(after) >= min(rows_of(before), enough) and _reuse(after).columns >= _reuse(before).columns
        for before, after in zip(whole, tiled, strict=True)
    )


def fewest_rows(whole: Nest[B]) -> int:
    """With fewer in a tile, `keeps_reuse` never holds."""
    return min(rows_of(whole), _ENOUGH_CACHED)


def _reread_bytes(nest: Nest[B]) -> int:
    """What a tile reads of the right operand, unless no other tile reads that."""
    rights = _right_strides(nest)
    if all(rights[: nest.tiled]):
        return 0
    moving = (count for count, stride in zip(nest.counts[nest.tiled :], rights[nest.tiled :], strict=True) if stride)
    return prod(moving) * nest.formula.dtype.itemsize


def column_axes(nest: Nest[B]) -> list[int]:
    """The axes of a contraction that vectors of its right operand can run along."""
    assert nest.formula.contraction
    _, left, right = nest.formula.contraction
    lefts, rights = nest.address(left).strides, nest.address(right).strides
    return [axis for axis in nest.parallel_axes if rights[axis] and lefts[axis] in (0, 1)]


def _reuse(nest: Nest[B]) -> _Reuse:
    columns = max((nest.counts[axis] for axis in column_axes(nest)), default=1)
    return _Reuse(min(rows_of(nest), _ENOUGH), min(columns, _ENOUGH))


def rows_of(nest: Nest[B]) -> int:
    rights = _right_strides(nest)
    return prod(nest.counts[axis] for axis in nest.parallel_axes if not rights[axis])


def _right_strides(nest: Nest[B]) -> tuple[int, ...]:
    assert nest.formula.contraction
    return nest.address(nest.formula.contraction.right).strides
