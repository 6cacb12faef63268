"""Comparing results, bit for bit or within rounding."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from regionc.backends.frame import bits_dtype
from regionc.graph.types import Array, DType, TensorType

TOLERANCE = {1: 1e-1, 2: 1e-2, 4: 1e-4, 8: 1e-9}
"""By the bytes of a float: the error allowed, as a share of the largest finite magnitude that is expected."""


class Comparison(NamedTuple):
    ok: bool
    detail: str


def compare(expected: Mapping[str, Array], actual: Mapping[str, Array], *, exact: bool) -> Comparison:
    worst = 0.0
    for name, wanted in expected.items():
        got = actual[name]
        if (got.shape, got.itemsize) != (wanted.shape, wanted.itemsize):
            return Comparison(False, f"{name!r} is {TensorType.of(got)}; expected {TensorType.of(wanted)}")
        got = got.view(wanted.dtype)
        if exact or not _is_inexact(wanted.dtype):
            wrong = ~_same_bits(wanted, got)
        else:
            error = _relative_error(wanted, got)
            wrong = error > TOLERANCE.get(wanted.real.itemsize, TOLERANCE[8])
            worst = max(worst, float(error.max(initial=0)))
        if wrong.any():
            index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            return Comparison(
                False,
                f"{np.count_nonzero(wrong)} of {wrong.size} elements of {name!r} differ; "
                f"the first is at {list(index)}: expected {_show(wanted, index)}, got {_show(got, index)}",
            )
    return Comparison(True, f"largest error {worst:.1e} of the output's range" if worst else "equal")


def _show(array: Array, index: tuple[int, ...]) -> str:
    element = np.asarray(array[index], array.dtype)
    return str(element) if array.dtype.kind in "biufc" else f"0x{element.tobytes().hex()}"


def _is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fc" or "float" in dtype.name


def _same_bits(first: Array, second: Array) -> Array:
    if first.dtype.names:  # NumPy does not keep the padding between fields
        fields = (_same_bits(first[name], second[name]) for name in first.dtype.names)
        return np.asarray(np.all([same.all(tuple(range(first.ndim, same.ndim))) for same in fields], axis=0))
    bits = bits_dtype(first.itemsize)
    return np.asarray(first.view(bits) == second.view(bits))


def _relative_error(wanted: Array, got: Array) -> Array:
    """Infinite where one side is not finite and the other is not the same."""
    wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
    wanted, got = wanted.astype(wide), got.astype(wide)
    scale = max(float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0)), np.finfo(np.float64).tiny)
    with np.errstate(all="ignore"):
        error = np.nan_to_num(np.abs(wanted - got) / scale, nan=np.inf, posinf=np.inf)
    return np.where((wanted == got) | (np.isnan(wanted) & np.isnan(got)), 0.0, error)
