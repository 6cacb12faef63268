"""ONNX's running sums and products. A nest carries nothing from one point to the next, so they take several passes."""

from itertools import accumulate
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axis_of
from regionc.onnx.lowering import NotLoweredError, Placement, Site, lowers

_MAX_UNROLLED = 32


@lowers("CumSum", "CumProd", placement=Placement.FALLBACK)
def cumulative(site: Site) -> Any:
    x: Any = site.widened(0)
    axes = site.numbers(1)
    if len(axes) != 1:
        raise ShapeError(f"expected one axis, got {axes}")
    axis = axis_of(axes[0], x.ndim)
    if not x.size:
        return site.tensor()
    combine = np.add if site.op_type == "CumSum" else np.multiply
    direction = -1 if site.attribute("reverse", 0) else 1
    rows = np.moveaxis(x, axis, 0)[::direction]
    if site.attribute("exclusive", 0):
        rows = _delayed(rows, 1, combine)
    # Out of order, a partial product could leave the range that every whole one stays in.
    scan = _in_order if combine is np.multiply and x.dtype.kind == "f" else _by_doubling
    return site.narrowed(np.moveaxis(scan(rows, combine)[::direction], 0, axis))


def _delayed(rows: Any, distance: int, combine: np.ufunc) -> Any:
    widths = [(distance, 0), *[(0, 0)] * (rows.ndim - 1)]
    return np.pad(rows[:-distance], widths, constant_values=combine.identity)


def _by_doubling(rows: Any, combine: np.ufunc) -> Any:
    for power in range((len(rows) - 1).bit_length()):
        rows = combine(_delayed(rows, 1 << power, combine), rows)
    return rows


def _in_order(rows: Any, combine: np.ufunc) -> Any:
    if len(rows) > _MAX_UNROLLED:
        raise NotLoweredError(f"it multiplies more than {_MAX_UNROLLED} floats in order")
    return np.stack(list(accumulate(rows, combine)))
