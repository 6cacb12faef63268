"""`np.nonzero`: the indices that a mask selects."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.dispatch import implements
from regionc.graph.graph import arange, graph_of
from regionc.graph.tensor import Tensor
from regionc.ir.types import BOOL
from regionc.ops.operands import lying_along
from regionc.ops.repeat import broadcast_to
from regionc.ops.selection import Selection


@implements(np.nonzero)
def nonzero(a: Tensor) -> tuple[Selection, ...]:
    if not a.ndim:
        raise ShapeError("expected rank 1 or more")
    mask = a.astype(BOOL)
    grid = (lying_along(arange(graph_of([a]), n), axis, a.ndim) for axis, n in enumerate(a.shape))
    return Selection.positions(mask, [broadcast_to(index, a.shape).ravel() for index in grid])


@implements(np.flatnonzero)
def flatnonzero(a: Tensor) -> Any:
    return nonzero(a.ravel())[0]
