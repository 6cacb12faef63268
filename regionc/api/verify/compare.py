"""Comparing results, bit for bit or within rounding."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from regionc.backends.frame import bits_dtype
from regionc.graph.types import Array, DType, Shape, TensorType

TOLERANCE = {1: 1e-1, 2: 1e-2, 4: 1e-4, 8: 1e-9}
"""By the bytes of a float: the error allowed, as a share of the expected value plus a typical one."""

Results = Mapping[str, Array]


class Comparison(NamedTuple):
    ok: bool
    detail: str
    name: str = ""
    address: int | None = None
    """The output that differs, and its first element that does."""


def compare(
    expected: Results,
    actual: Results,
    variants: Callable[[], Sequence[Results]] | None = None,
    inherited: Mapping[str, float] | None = None,
) -> Comparison:
    """Without `variants`, bit for bit.

    `variants` gives the results with every approximate op off by its last place. An element that moves there,
    because it follows a rounding or a threshold, may differ by as much. `inherited` has the tolerances that results
    take from narrower floats which they were computed in.
    """
    worst, excused = 0.0, 0
    for name, wanted in expected.items():
        got = actual[name]
        if (got.shape, got.itemsize) != (wanted.shape, wanted.itemsize):
            return Comparison(False, f"{name!r} is {TensorType.of(got)}; expected {TensorType.of(wanted)}", name)
        got = got.view(wanted.dtype)
        if got.tobytes() == wanted.tobytes():
            continue
        if variants is None or not _is_inexact(wanted.dtype):
            wrong = ~_same_bits(wanted, got)
        else:
            error = _distance(wanted, got) / _scale(wanted)
            wrong = error > max(tolerance(wanted.dtype), (inherited or {}).get(name, 0))
            worst = max(worst, float(error.max(initial=0, where=~wrong)))
        if wrong.any() and variants is not None and wanted.dtype.kind in "biuf":
            slack = np.max([_distance(wanted, other[name]) for other in (expected, *variants())], axis=0)
            fragile = wrong & (slack > 0) & (_distance(wanted, got) <= 1.01 * slack)
            wrong, excused = wrong & ~fragile, excused + int(fragile.sum())
        if wrong.any():
            first = int(wrong.argmax())
            return Comparison(
                False,
                f"{np.count_nonzero(wrong)} of {wrong.size} elements of {name!r} differ; the first is at "
                f"{index_of(first, wrong.shape)}: expected {show(wanted, first)}, got {show(got, first)}",
                name,
                first,
            )
    detail = f"largest relative error {worst:.1e}" if worst else "equal"
    return Comparison(True, f"{detail}, apart from {excused} elements that round the other way" if excused else detail)


def agreement(candidates: Array, actual: Array) -> Array:
    """For each row of `candidates`, the share of its elements that are close to those of `actual`."""
    actual = actual.view(candidates.dtype)
    if not _is_inexact(actual.dtype):
        return np.asarray(_same_bits(candidates, actual).mean(-1))
    return np.asarray((_distance(actual, candidates) / _scale(actual) <= tolerance(actual.dtype)).mean(-1))


def index_of(address: int, shape: Shape) -> list[int]:
    return list(map(int, np.unravel_index(address, shape)))


def show(array: Array, address: int) -> str:
    element = np.asarray(array.flat[address], array.dtype)
    return str(element) if array.dtype.kind in "biufc" else f"0x{element.tobytes().hex()}"


def tolerance(dtype: DType) -> float:
    """0 for what is no float."""
    return TOLERANCE.get(dtype.itemsize // (1 + (dtype.kind == "c")), TOLERANCE[8]) * _is_inexact(dtype)


def _is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fc" or "float" in dtype.name


def _same_bits(first: Array, second: Array) -> Array:
    if first.dtype.names:  # NumPy does not keep the padding between fields
        fields = (_same_bits(first[name], second[name]) for name in first.dtype.names)
        return np.asarray(np.all([same.all(tuple(range(first.ndim, same.ndim))) for same in fields], axis=0))
    bits = bits_dtype(first.itemsize)
    return np.asarray(first.view(bits) == second.view(bits))


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _distance(first: Array, second: Array) -> Array:
    """Infinite where one side is not finite and the other is not the same."""
    with np.errstate(all="ignore"):
        first, second = _wide(first), _wide(second)
        gap = np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf)
    return np.where((first == second) | (np.isnan(first) & np.isnan(second)), 0.0, gap)


def _scale(wanted: Array) -> Array:
    """Each element's magnitude plus a typical one, which allows for cancellation.

    That is the median of the distinct magnitudes, so that a mask of −1e9 cannot hide errors beside it.
    """
    with np.errstate(all="ignore"):
        sizes = np.nan_to_num(np.abs(_wide(wanted)), posinf=0)
    distinct = np.unique(sizes[sizes > 0])
    return np.asarray(sizes + (distinct[(len(distinct) - 1) // 2] if len(distinct) else 1.0))
