"""Reducing arrays in parts, such that a float sum keeps its digits and a float product its range."""

from contextlib import suppress
from typing import TypeAlias

import attrs
import numpy as np

from regionc.ir.operators import REDUCTIONS, SUM_RUN
from regionc.ir.terms import Reduction
from regionc.ir.types import Array

State: TypeAlias = tuple[Array, ...]
"""What a fold keeps of a part. The reduced axes stay, with extent 1."""

_FAR_EXPONENT = 4096
"""Beyond that of any float."""


@attrs.frozen
class Fold:
    ufunc: np.ufunc

    def reduce(self, x: Array, axes: tuple[int, ...]) -> State:
        return (self.ufunc.reduce(x, axes, x.dtype.type, keepdims=True),)

    def merge(self, left: State, right: State) -> State:
        return (self.ufunc(left[0], right[0]),)

    def result(self, state: State) -> Array:
        return state[0]

    def _runs(self, x: Array, axis: int) -> Array:
        """Each `SUM_RUN` neighbours along an axis folded into one, and the rest into one more."""
        body, rest = np.split(x, [x.shape[axis] // SUM_RUN * SUM_RUN], axis)
        runs = body.reshape(*x.shape[:axis], x.shape[axis] // SUM_RUN, SUM_RUN, *x.shape[axis + 1 :])
        parts = [self.ufunc.reduce(runs, axis + 1)] if body.size else []
        parts += [self.ufunc.reduce(rest, axis, keepdims=True)] if rest.size else []
        return np.concatenate(parts, axis) if len(parts) > 1 else parts[0]


class _FloatSum(Fold):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> State:
        for axis in sorted(axes, key=lambda axis: -x.shape[axis]):
            while x.shape[axis] > SUM_RUN and not _is_innermost(x, axis):
                x = self._runs(x, axis)
            x = np.add.reduce(x, axis, keepdims=True)
        return (x,)


def _is_innermost(x: Array, axis: int) -> bool:
    """Along that axis NumPy adds in pairs by itself."""
    others = [abs(stride) for k, stride in enumerate(x.strides) if k != axis and x.shape[k] > 1]
    return all(abs(x.strides[axis]) < stride for stride in others)


class _FloatProduct(Fold):
    """Keeps a mantissa, and an exponent that cannot overflow. While products stay in range, the exponent is 0."""

    def reduce(self, x: Array, axes: tuple[int, ...]) -> State:
        with suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
            return np.multiply.reduce(x, axes, keepdims=True), np.zeros((), np.int64)
        x, total = _split(x, axes)
        for axis in axes:
            while x.shape[axis] > 1:
                x, exponent = _split(self._runs(x, axis), axes)
                total += exponent
        return x, total

    def merge(self, left: State, right: State) -> State:
        with suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
            return left[0] * right[0], left[1] + right[1]
        mantissas, exponent = _split(np.stack([left[0], right[0]]), (0,))
        return mantissas[0] * mantissas[1], left[1] + right[1] + exponent[0]

    def result(self, state: State) -> Array:
        mantissa, exponent = state
        if not exponent.any():
            return mantissa
        return np.asarray(np.ldexp(mantissa, exponent.clip(-_FAR_EXPONENT, _FAR_EXPONENT).astype(np.int32)))


def _split(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """The mantissas, and the sum of the exponents over some axes."""
    mantissas, exponents = np.frexp(x)
    return mantissas, exponents.sum(axes, np.int64, keepdims=True)


def fold_for(term: Reduction) -> Fold:
    ufunc = getattr(np, REDUCTIONS[term.op])
    if term.dtype in (np.float32, np.float64) and term.op in ("sum", "prod"):
        return _FloatSum(ufunc) if term.op == "sum" else _FloatProduct(ufunc)
    return Fold(ufunc)
