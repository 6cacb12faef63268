"""The product of a matrix with its own transpose, of which little more than a triangle is computed."""

from itertools import pairwise
from typing import Any, cast

import numpy as np

from regionc.graph.foreign import lazy_limit
from regionc.graph.node import Result, are_alike
from regionc.graph.tensor import Tensor
from regionc.ops.contract import Labelled, Labels, contract
from regionc.ops.transpose import Transpose

_STRIPS = 8
_STRIP_COLUMNS = 32
"""A strip has a multiple of these, which fill a register tile."""
_LEAST_DEPTH, _LEAST_PRODUCTS = 128, 1 << 24
"""Below either, putting the strips together takes about as long as they save."""


def is_worth_halving(a: Labelled, b: Labelled, result: Labels) -> bool:
    """Whether it is a large product that is symmetric, whatever the data."""
    if lazy_limit.get() is not None:  # each strip would read the chunks again
        return False
    if (len(a.labels), len(b.labels), len(result)) != (2, 2, 2) or len({*a.labels, *b.labels}) != 3:
        return False
    if len(summed := set(a.labels) & set(b.labels) - set(result)) != 1:
        return False
    (label,) = summed
    (first, axis), (second, other_axis) = (_untransposed(x.tensor._result, x.labels.index(label)) for x in (a, b))
    if axis != other_axis or not all(isinstance(n, int) for n in first.type.shape) or not are_alike(first, second):
        return False
    depth, rows = first.type.shape[axis], first.type.shape[1 - axis]
    return rows >= 2 * _STRIP_COLUMNS and depth >= _LEAST_DEPTH and rows * rows * depth >= _LEAST_PRODUCTS


def _untransposed(result: Result, axis: int) -> tuple[Result, int]:
    while isinstance(op := result.node.op, Transpose):
        (result,), axis = result.node.operands, op.axes[axis]
    return result, axis


def halved(rows: Tensor) -> Tensor:
    """`rows @ rows.T` in strips of columns. Each starts at the diagonal, and mirrors what lies above that."""
    width = -(-len(rows) // (_STRIPS * _STRIP_COLUMNS)) * _STRIP_COLUMNS
    bounds = list(pairwise([*range(0, len(rows) - width // 2, width), len(rows)]))
    strips: dict[int, Any] = {
        start: contract(Labelled(rows[start:], (0, 2)), Labelled(rows[start:stop], (1, 2)), (0, 1))
        for start, stop in bounds
    }
    columns = []
    for start, stop in bounds:
        above = [strip[start - top : stop - top].T for top, strip in strips.items() if top < start]
        columns.append(np.concatenate([*above, strips[start]]))
    return cast(Tensor, np.concatenate(columns, 1))
