"""Comparing results, bit for bit or within what rounding allows. No allowance depends on the results compared."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from regionc.ir.types import Array, DType, Shape, TensorType
from regionc.plan.dtypes import dtype_name
from regionc.runtime.frame import bits_dtype

Results = Mapping[str, Array]

_TOLERANCE = {"float16": 4e-3, "float32": 1e-4, "complex64": 1e-4, "float64": 1e-9, "complex128": 1e-9}
"""What another order of operations may change, as a share of an element's magnitude plus a typical one."""
_OTHER_FLOATS = {1: 1e-1, 2: 1e-2}
"""The same for floats that NumPy lacks, such as bfloat16, by their bytes."""
NEAR_MISS = 0.1
"""A tensor whose largest error is below this share of its largest value is wrong, and not merely arranged otherwise."""
_LEAST_PERCENTAGE, _GREATEST_PERCENTAGE = 1e-3, 10
"""The shares that read well as a percentage with one decimal."""


class Allowance(NamedTuple):
    """How far an element may lie from the expected one."""

    radii: Callable[[], Iterable[Results]] = tuple
    """Gives distances, of which each element may take the greatest. They are drawn only while they are needed."""
    is_foreign: bool = False
    """Another implementation rounds in ways that are not known, so its floats also have their dtype's tolerance."""
    tolerance: float = 0
    """That of a narrower float which the results were computed in."""
    absolute: float = 0
    """An error that the other implementation is known to make, whatever the magnitude."""


class Errors(NamedTuple):
    """`excused` counts the elements that differ by more than their dtype's tolerance, but no more than is allowed."""

    largest: float = 0
    share: float = 0
    """The largest error over the largest expected magnitude of its tensor."""
    excused: int = 0
    elements: int = 0

    def join(self, other: "Errors") -> "Errors":
        worst = max(self, other, key=lambda errors: (errors.share, errors.largest))
        return Errors(worst.largest, worst.share, self.excused + other.excused, self.elements + other.elements)

    @property
    def excused_share(self) -> float:
        return self.excused / max(1, self.elements)

    @property
    def size(self) -> str:
        if not self.largest:
            return "equal"
        if self.largest == np.inf:
            return "largest error inf"
        share = f"{self.share:.1%}" if _LEAST_PERCENTAGE <= self.share < _GREATEST_PERCENTAGE else f"{self.share:.1e}"
        return f"largest error {self.largest:.3g} ({share} of the largest value)"

    def __str__(self) -> str:
        if self.excused:
            return f"{self.size}, {self.excused:,} of {self.elements:,} elements excused ({self.excused_share:.2%})"
        return f"{self.size}, none excused" if self.largest else self.size


class Comparison(NamedTuple):
    fault: str = ""
    errors: Errors = Errors()
    name: str = ""
    address: int | None = None
    """The result that differs, and its first element that does."""

    @property
    def ok(self) -> bool:
        return not self.fault

    @property
    def detail(self) -> str:
        if self.ok:
            return str(self.errors)
        return f"{self.fault}; {self.errors.size}" if self.errors.largest else self.fault


def compare(expected: Results, actual: Results, allowance: Allowance | None = None) -> Comparison:
    """Without an allowance, bit for bit. Elements that are masked in `expected` are not judged."""
    errors = Errors()
    for name, wanted in expected.items():
        got = actual[name]
        if (got.shape, dtype_name(got.dtype)) != (wanted.shape, dtype_name(wanted.dtype)):
            return Comparison(f"{name!r} is {TensorType.of(got)}; expected {TensorType.of(wanted)}", errors, name)
        got = got.view(wanted.dtype)
        if isinstance(wanted, np.ma.MaskedArray):
            wanted = np.where(wanted.mask, got, wanted.data)
        wrong, own = _judged(name, wanted, got, allowance)
        errors = errors.join(own)
        if wrong.any():
            first = int(wrong.argmax())
            fault = (
                f"{np.count_nonzero(wrong)} of {wrong.size} elements of {name!r} differ; the first is at "
                f"{index_of(first, wrong.shape)}: expected {show(wanted, first)}, got {show(got, first)}"
            )
            return Comparison(fault, errors, name, first)
    return Comparison("", errors)


def measure(expected: Results, actual: Results, tolerance: float = 0) -> Errors:
    """The errors, with any of them allowed."""
    anything = dict.fromkeys(expected, np.array(np.inf))
    return compare(expected, actual, Allowance(lambda: [anything], tolerance=tolerance)).errors


def _judged(name: str, wanted: Array, got: Array, allowance: Allowance | None) -> tuple[Array, Errors]:
    """Which elements are wrong."""
    if got.tobytes() == wanted.tobytes():
        return np.zeros((), bool), Errors(elements=wanted.size)
    differs = ~_same_bits(wanted, got)
    if not _is_number(wanted.dtype):
        return differs, Errors(elements=wanted.size)
    error = distance(wanted, got)
    sizes = _sizes(wanted)
    largest = float(error.max())
    errors = Errors(largest, largest / (float(sizes.max()) or 1), elements=wanted.size)
    if allowance is None:
        return differs, errors

    is_large, slack = differs, np.zeros(())
    if _is_inexact(wanted.dtype):
        usual = max(tolerance(wanted.dtype), allowance.tolerance) * (sizes + _typical(sizes)) + allowance.absolute
        differs = error > 0
        is_large = error > usual
        if allowance.is_foreign:
            slack = usual
    wrong = is_large if allowance.is_foreign else differs
    if wrong.any():  # each radius costs a run of the graph
        for radii in allowance.radii():
            wrong = wrong & ((radii[name] == 0) | (error > radii[name] + slack))
            if not wrong.any():
                break
    return wrong, errors._replace(excused=int(np.count_nonzero(is_large & ~wrong)))


def agreement(candidates: Array, actual: Array, within: float = 0) -> Array:
    """For each row of `candidates`, the share of its elements that are close to those of `actual`.

    Close is by the dtype's tolerance, or `within` that share of an element's own magnitude.
    """
    actual = actual.view(candidates.dtype)
    if not _is_inexact(actual.dtype):
        return np.asarray(_same_bits(candidates, actual).mean(-1))
    sizes = _sizes(actual)
    is_close = distance(actual, candidates) <= within * sizes + tolerance(actual.dtype) * (sizes + _typical(sizes))
    return np.asarray(is_close.mean(-1))


def index_of(address: int, shape: Shape) -> list[int]:
    return list(map(int, np.unravel_index(address, shape)))


def show(array: Array, address: int) -> str:
    element = np.asarray(array.flat[address], array.dtype)
    return str(element) if array.dtype.kind in "biufc" else f"0x{element.tobytes().hex()}"


def tolerance(dtype: DType) -> float:
    """As a share of an element's magnitude plus a typical one. 0 for what is no float."""
    if not _is_inexact(dtype):
        return 0
    return _TOLERANCE.get(dtype.name) or _OTHER_FLOATS.get(dtype.itemsize, _TOLERANCE["float64"])


def distance(first: Array, second: Array) -> Array:
    """Infinite where one side is not finite and the other is not the same. 0 for what is no number."""
    if not _is_number(first.dtype):
        return np.zeros(first.shape)
    with np.errstate(all="ignore"):
        first, second = _wide(first), _wide(second)
        gap = np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf)
    return np.where((first == second) | (np.isnan(first) & np.isnan(second)), 0.0, gap)


def _is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fc" or "float" in dtype.name


def _is_number(dtype: DType) -> bool:
    return dtype.kind in "biu" or _is_inexact(dtype)


def _same_bits(first: Array, second: Array) -> Array:
    if first.dtype.names:  # NumPy does not keep the padding between fields
        fields = (_same_bits(first[name], second[name]) for name in first.dtype.names)
        return np.asarray(np.all([same.all(tuple(range(first.ndim, same.ndim))) for same in fields], axis=0))
    bits = bits_dtype(first.itemsize)
    return np.asarray(first.view(bits) == second.view(bits))


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _sizes(array: Array) -> Array:
    """The magnitudes, with 0 for those that are not finite."""
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.abs(_wide(array)), posinf=0))


def _typical(sizes: Array) -> float:
    """Allows for cancellation. It is the median of the distinct magnitudes, so a mask of −1e9 hides no error."""
    distinct = np.unique(sizes[sizes > 0])
    return float(distinct[(len(distinct) - 1) // 2]) if len(distinct) else 0.0
