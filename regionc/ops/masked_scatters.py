"""Writes and counts at those indices for which a flat mask is true. The other indices may be anything."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from regionc.regions.extent import maximum


def scatter_where(write: Callable[..., Any], a: Any, indices: Sequence[Any], value: Any, mask: Any) -> None:
    """`write` is an assignment or a `ufunc.at`. What the mask leaves out goes to a spare row."""
    rows, (first, *others) = a.shape[0], indices
    extended = np.concatenate([a, np.zeros_like(a, shape=(1, *a.shape[1:]))])
    first = first.astype(np.int64)
    is_inside = (first >= -rows) & (first < rows)
    row = np.where(is_inside, first % maximum(rows, 1), abs(first) + 1)  # one that was out of range stays so
    write(extended, (np.where(mask, row, rows), *(np.where(mask, index, 0) for index in others)), value)
    a[...] = extended[:-1]


def bincount_where(x: Any, weights: Any, minlength: int, mask: Any) -> Any:
    counted = mask if weights is None else np.where(mask, weights, 0)
    totals = np.bincount(np.where(mask, x, 0), counted, minlength=minlength)
    return totals.astype(np.int64) if weights is None else totals
