"""NumPy's functions whose results have a shape that depends on data, each with what to write instead."""

from collections.abc import Callable
from typing import Any

import numpy as np

_POSITIONS = "index with the mask itself, as in a[mask] = 0 or a[mask].sum(), or find the first with np.argmax(mask)"
_DISTINCT = (
    "count with np.bincount(x, minlength=n), or take s = np.sort(x) and mark the new values with s[1:] != s[:-1]"
)
_SETS = "mark the elements with np.isin(a, b)"

REWRITES: dict[Callable[..., Any], str] = {
    np.argwhere: _POSITIONS,
    **dict.fromkeys([np.unique, np.unique_all, np.unique_counts, np.unique_inverse, np.unique_values], _DISTINCT),
    **dict.fromkeys([np.intersect1d, np.setdiff1d, np.setxor1d, np.union1d], _SETS),
    np.trim_zeros: "find the first element that is not zero with np.argmax(a != 0)",
    np.roots: "take np.linalg.eigvals of the companion matrix, as complex numbers",
    np.polymul: "np.convolve gives the same product, with any leading zeros",
    np.polydiv: "divide by a loop over the coefficients",
}


def shape_depends_on_data(rewrite: str) -> str:
    return f"the shape of its result depends on data; {rewrite}, or call it outside the jitted function"
