"""Sharing a call of NumPy among threads, where it does the same to each of many rows or matrices."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from regionc.externs.numpy_functions import FUNCTIONS
from regionc.host.processors import processors
from regionc.ir.types import Array

LEAST_ELEMENTS = 1 << 16
"""Of a part. They take several times as long as starting a thread."""
_KEEP_THEIR_AXIS = {"sort", "argsort", "partition", "argpartition"}
_KEEP_THEIR_AXIS |= {f"fft.{name}" for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")}
_REDUCE_THEIR_AXIS = {"median", "percentile", "quantile"}
_OF_MATRICES = {f"linalg.{name}" for name in ("inv", "det", "slogdet", "cholesky", "eigh", "eigvalsh", "svd")}
_SMALL_MATRIX = 32
"""Rows and columns. The BLAS may use threads of its own for a larger one."""
_MANY_ROWS = 32
"""So many can be shared out evenly."""


class Part(NamedTuple):
    operands: Sequence[Array]
    targets: Sequence[Array]


class _Cut(NamedTuple):
    """An axis of the first operand, and the axis of each result that runs with it."""

    operand: int
    result: int


def parts_of(
    function: str, arguments: Mapping[str, Any], operands: Sequence[Array], targets: Sequence[Array], threads: int
) -> list[Part]:
    """Calls that together fill the targets with the same bits, or none if it is better left whole."""
    if threads < 2 or len(operands) != 1 or operands[0].size < 2 * LEAST_ELEMENTS:
        return []
    (x,) = operands
    is_first = arguments[FUNCTIONS[function].positional[0]] == {"input": 0}
    if not is_first or (cut := _cut(function, arguments, x)) is None:
        return []
    length = x.shape[cut.operand]
    count = min(threads, processors(), length, x.size // LEAST_ELEMENTS)
    spans = [slice(*ends) for ends in pairwise(length * k // count for k in range(count + 1))] if count > 1 else []
    return [Part([_along(x, cut.operand, span)], [_along(y, cut.result, span) for y in targets]) for span in spans]


def _cut(function: str, arguments: Mapping[str, Any], x: Array) -> _Cut | None:
    if function in _OF_MATRICES:
        return _Cut(0, 0) if x.ndim > 2 and max(x.shape[-2:]) <= _SMALL_MATRIX else None
    reduces = function in _REDUCE_THEIR_AXIS
    axis = arguments.get("axis", None if reduces else -1)
    if not (reduces or function in _KEEP_THEIR_AXIS) or not isinstance(axis, int) or x.ndim < 2:
        return None
    axis %= x.ndim
    other = max((k for k in range(x.ndim) if k != axis), key=lambda k: min(x.shape[k], _MANY_ROWS))
    # Several quantiles add axes in front, so a result's axes count from its last.
    return _Cut(other, other - x.ndim + (reduces and axis > other and not arguments.get("keepdims")))


def _along(x: Array, axis: int, span: slice) -> Array:
    return x[(*[slice(None)] * (axis % x.ndim), span)]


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
