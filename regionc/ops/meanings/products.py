"""Products of tensors, as stacks of matrix products that lose next to nothing."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from regionc.ir.types import Array

_WHOLE_FLOATS = 2**53
"""Every integer up to this is a float64."""


def widened(a: Array, b: Array, count: int) -> tuple[Array, Array]:
    """In a dtype for sums of `count` products: float64, which BLAS takes, unless integers would be rounded in it."""
    fits = a.dtype.kind == "f" or count * _greatest(a) * _greatest(b) <= _WHOLE_FLOATS
    return (a.astype(np.float64), b.astype(np.float64)) if fits else (a, b)


def _greatest(x: Array) -> int:
    return max(-int(x.min(initial=0)), int(x.max(initial=0)))


def settled(total: Array, like: Array) -> Array:
    """A sum of products of `widened` operands. Floats stay in float64, and integers wrap."""
    if like.dtype.kind == "f" or total.dtype == like.dtype:
        return np.asarray(total)
    return np.asarray(total).astype(np.int64).astype(like.dtype)


def contracted(a: Array, left: Sequence[int], b: Array, right: Sequence[int], result: Sequence[int]) -> Array:
    """The products of `a` and `b`, whose axes have the labels `left` and `right`, summed over those not in `result`."""
    pairs = [*zip(left, a.shape, strict=True), *zip(right, b.shape, strict=True)]
    extents = dict.fromkeys((*left, *right), 1) | {label: n for label, n in pairs if n != 1}
    summed = [label for label in extents if label not in result]
    in_a, in_b = ({label for label, n in side if n != 1} for side in (pairs[: a.ndim], pairs[a.ndim :]))
    stack = [label for label in result if label in in_a and label in in_b]
    rows = [label for label in result if label not in in_b]
    columns = [label for label in result if label in in_b and label not in in_a]
    x, y = widened(a, b, prod(extents[label] for label in summed))
    total = _matrices(x, left, [stack, rows, summed], extents) @ _matrices(y, right, [stack, summed, columns], extents)
    order = [*stack, *rows, *columns]
    total = total.reshape([extents[label] for label in order])
    return settled(total.transpose([order.index(label) for label in result]), a)


def _matrices(x: Array, labels: Sequence[int], groups: Sequence[Sequence[int]], extents: dict[int, int]) -> Array:
    """With one axis for each group of labels."""
    order = [label for group in groups for label in group]
    own = [label for label, n in zip(labels, x.shape, strict=True) if n != 1]
    present = [label for label in order if label in own]
    x = np.einsum(x.squeeze(), [present.index(label) for label in own], list(range(len(present))))
    x = np.reshape(x, [extents[label] if label in own else 1 for label in order])
    x = np.broadcast_to(x, [extents[label] for label in order])
    return x.reshape([prod(extents[label] for label in group) for group in groups])


def einsum(*operands: Any, optimize: Any = False, **options: Any) -> Any:
    """NumPy's, through BLAS where that cannot change the dtype that any sum is taken in."""
    arrays = operands[1:] if isinstance(operands[0], str | bytes) else operands[:-1:2]
    dtypes = {np.asarray(x).dtype for x in arrays}
    is_uniform = len(dtypes) == 1 and dtypes.pop() in (np.float32, np.float64) and options.get("dtype") is None
    return np.einsum(*operands, optimize=is_uniform and len(arrays) > 1, **options)
