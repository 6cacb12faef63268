"""Sharing a call of NumPy among threads, where it does the same to each of many rows or matrices."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from regionc.externs.numpy_batches import batching_of
from regionc.host.processors import processors
from regionc.ir.types import Array

LEAST_ELEMENTS = 1 << 16
"""Of a part. They take several times as long as starting a thread."""
_OF_ROWS = {"sort", "argsort", "partition", "argpartition", "median", "percentile", "quantile"}
_OF_ROWS |= {f"fft.{name}" for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")}
_OF_MATRICES = {f"linalg.{name}" for name in ("inv", "det", "slogdet", "cholesky", "eigh", "eigvalsh", "svd")}
_SMALL_MATRIX = 32
"""Rows and columns. The BLAS may use threads of its own for a larger one."""
_MANY_ROWS = 32
"""So many can be shared out evenly."""


class Part(NamedTuple):
    operands: Sequence[Array]
    targets: Sequence[Array]


def parts_of(
    function: str, arguments: Mapping[str, Any], operands: Sequence[Array], targets: Sequence[Array], threads: int
) -> list[Part]:
    """Calls that together fill the targets with the same bits, or none if it is better left whole."""
    if threads < 2 or len(operands) != 1 or operands[0].size < 2 * LEAST_ELEMENTS:
        return []
    (x,) = operands
    if function not in _OF_ROWS and not (function in _OF_MATRICES and max(x.shape[-2:]) <= _SMALL_MATRIX):
        return []
    batching = batching_of(function, arguments, [x.shape], [y.ndim for y in targets])
    axes = [axis for axis in batching.operands[0] if axis is not None] if batching else []
    if not (batching and axes):
        return []
    axis = max(axes, key=lambda k: min(x.shape[k], _MANY_ROWS))
    length = x.shape[axis]
    count = min(threads, processors(), length, x.size // LEAST_ELEMENTS)
    spans = [slice(*ends) for ends in pairwise(length * k // count for k in range(count + 1))] if count > 1 else []
    results = [(y, labels.index(axis)) for y, labels in zip(targets, batching.results, strict=True)]
    return [Part([_along(x, axis, span)], [_along(y, own, span) for y, own in results]) for span in spans]


def _along(x: Array, axis: int, span: slice) -> Array:
    return x[(*[slice(None)] * axis, span)]


def on_threads(work: Callable[[Sequence[Array], Sequence[Array]], None], parts: Sequence[Part]) -> bool:
    """Whether every part was done. No thread outlives the call, so there is none for a fork to lose."""
    done = []

    def attempt(part: Part) -> None:
        with suppress(Exception):
            work(*part)
            done.append(part)

    helpers = []
    try:
        for part in parts[1:]:
            (helper := threading.Thread(target=attempt, args=(part,))).start()
            helpers.append(helper)
        attempt(parts[0])
    finally:
        for helper in helpers:
            helper.join()
    return len(done) == len(parts)
