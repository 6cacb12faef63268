"""Complex functions as formulas of floats. Each part is a Tensor, or an array if it is constant."""

from collections.abc import Callable
from math import log
from typing import Any, NamedTuple

import numpy as np

_MAX_MULTIPLIED = 99
"""As in NumPy, whole powers up to this are products."""


class Parts(NamedTuple):
    real: Any
    imag: Any

    def each(self, function: Callable[[Any], Any]) -> "Parts":
        return Parts(function(self.real), function(self.imag))

    def where(self, condition: Any, otherwise: "Parts") -> "Parts":
        return Parts(np.where(condition, self.real, otherwise.real), np.where(condition, self.imag, otherwise.imag))

    def like(self, real: float, imag: float) -> "Parts":
        return Parts(np.asarray(real, self.real.dtype), np.asarray(imag, self.real.dtype))

    @property
    def is_zero(self) -> Any:
        return (self.real == 0) & (self.imag == 0)


def _multiply(z: Parts, w: Parts) -> Parts:
    return Parts(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def _divide(z: Parts, w: Parts) -> Parts:
    """Smith's method: the divisor's smaller part is taken as a share of its larger, so that no square overflows."""
    is_wide = abs(w.real) >= abs(w.imag)
    large, small = w.where(is_wide, Parts(w.imag, w.real))
    share = np.where(w.is_zero, 0, small / large)
    scale = 1 / np.where(w.is_zero, 0, large + small * share)
    wide, tall = (
        Parts(z.real + z.imag * share, z.imag - z.real * share),
        Parts(z.real * share + z.imag, z.imag * share - z.real),
    )
    return wide.where(is_wide, tall).each(lambda part: part * scale)


def _exp(z: Parts) -> Parts:
    size = np.exp(z.real)
    return Parts(size * np.cos(z.imag), np.where(z.imag == 0, z.imag, size * np.sin(z.imag)))


def _log(z: Parts) -> Parts:
    return Parts(np.log(np.hypot(*z)), np.arctan2(z.imag, z.real))


def _sqrt(z: Parts) -> Parts:
    """The larger part is found with no cancellation, and the smaller from it."""
    large = np.sqrt(abs(z.real) / 2 + np.hypot(*z) / 2)
    small = np.where(large == 0, 0, abs(z.imag) / (2 * large))
    root = Parts(large, small).where(z.real >= 0, Parts(small, large))
    root = z.like(np.inf, np.inf).where(np.isinf(z.imag), root)
    return Parts(root.real, np.copysign(root.imag, z.imag))


def _multiplied(z: Parts, times: int) -> Parts:
    if times == 1:
        return z
    even = _multiplied(_multiply(z, z), times // 2)
    return _multiply(even, z) if times % 2 else even


def _power(z: Parts, w: Parts) -> Parts:
    is_known = all(isinstance(part, np.ndarray) and part.ndim == 0 for part in w) and w.imag == 0
    known = float(w.real) if is_known else np.nan
    if known == 0.5:
        return _sqrt(z)
    if known in range(1, _MAX_MULTIPLIED + 1):
        return _multiplied(z, int(known))
    is_whole = -known in range(1, _MAX_MULTIPLIED + 1)
    power = _divide(z.like(1, 0), _multiplied(z, int(-known))) if is_whole else _exp(_multiply(w, _log(z)))
    of_zero = z.like(0, 0).where(w.real > 0, z.like(np.nan, np.nan))
    return z.like(1, 0).where(w.is_zero, of_zero.where(z.is_zero, power))


def _less(z: Parts, w: Parts, compare: np.ufunc) -> Any:
    """By the real parts, and if those are equal by the others."""
    are_numbers = ~(np.isnan(z.imag) | np.isnan(w.imag))
    return ((z.real < w.real) & are_numbers) | ((z.real == w.real) & compare(z.imag, w.imag))


FORMULAS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: lambda z, w: Parts(z.real + w.real, z.imag + w.imag),
    np.subtract: lambda z, w: Parts(z.real - w.real, z.imag - w.imag),
    np.multiply: _multiply,
    np.divide: _divide,
    np.power: _power,
    np.positive: lambda z: z,
    np.negative: lambda z: z.each(np.negative),
    np.conjugate: lambda z: Parts(z.real, -z.imag),
    np.square: lambda z: _multiply(z, z),
    np.reciprocal: lambda z: z.like(np.nan, np.nan).where(z.is_zero, _divide(z.like(1, 0), z)),
    np.rint: lambda z: z.each(np.rint),
    np.absolute: lambda z: np.hypot(*z),
    np.sqrt: _sqrt,
    np.exp: _exp,
    np.log: _log,
    np.log2: lambda z: _log(z).each(lambda part: part / log(2)),
    np.log10: lambda z: _log(z).each(lambda part: part / log(10)),
    np.sin: lambda z: Parts(np.sin(z.real) * np.cosh(z.imag), np.cos(z.real) * np.sinh(z.imag)),
    np.cos: lambda z: Parts(np.cos(z.real) * np.cosh(z.imag), -np.sin(z.real) * np.sinh(z.imag)),
    np.sinh: lambda z: Parts(np.sinh(z.real) * np.cos(z.imag), np.cosh(z.real) * np.sin(z.imag)),
    np.cosh: lambda z: Parts(np.cosh(z.real) * np.cos(z.imag), np.sinh(z.real) * np.sin(z.imag)),
    np.equal: lambda z, w: (z.real == w.real) & (z.imag == w.imag),
    np.not_equal: lambda z, w: (z.real != w.real) | (z.imag != w.imag),
    np.less: lambda z, w: _less(z, w, np.less),
    np.less_equal: lambda z, w: _less(z, w, np.less_equal),
    np.greater: lambda z, w: _less(w, z, np.less),
    np.greater_equal: lambda z, w: _less(w, z, np.less_equal),
    np.isnan: lambda z: np.isnan(z.real) | np.isnan(z.imag),
    np.isinf: lambda z: np.isinf(z.real) | np.isinf(z.imag),
    np.isfinite: lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
}
