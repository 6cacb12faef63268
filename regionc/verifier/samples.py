"""The inputs that follow the first trial: random ones of other scales, and special values."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, cycle, islice
from typing import NamedTuple

import numpy as np

from regionc.ir.buffer import Buffer
from regionc.ir.types import Array, DType, TensorType
from regionc.ops.elementwise import Cast, Ufunc, Where
from regionc.ops.gather import Gather
from regionc.ops.morphology import Morphology
from regionc.ops.pool import AveragePool, MaxPool
from regionc.ops.reduce import Reduce
from regionc.ops.special import Erf
from regionc.runtime.frame import laid_out
from regionc.runtime.samples import random_bits, random_values
from regionc.verifier.excerpts import needed_nodes
from regionc.verifier.trials import Trial, accepted, buffers_of


class Draw(NamedTuple):
    """How one sample is drawn: the scale of its floats, and whether its numbers may be negative."""

    scale: float
    is_signed: bool = True


class _Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int


_TOP = 255
"""The greatest integer that is usually drawn. An input that accepts it is taken to be no index."""
_LARGE = 256
"""Beside floats of this scale or more, integers that are no indices have any number of bits."""
_HALF_LIMIT = 2**15
"""Floats of two bytes are clipped to this, so that they stay finite."""
_MODERATE_DRAWS = [Draw(8), Draw(1, is_signed=False), Draw(1), Draw(8, is_signed=False), Draw(1)]
"""Some are not signed, so that roots and logarithms give more than NaN."""
_DRAWS = [*_MODERATE_DRAWS, *_MODERATE_DRAWS, Draw(_LARGE), Draw(1 / 64)]
EXTREME_DRAWS = [Draw(2.0**16), Draw(2.0**-12)]
"""For edits that show only on very large or very small numbers."""

_TIES = [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, -1.5, 2, 2.5, -2.5, 3]
_NOT_FINITE = [np.nan, np.inf, -np.inf]
_ON_EVERY_VALUE = (Ufunc, Cast, Where, Erf, Reduce, Gather, MaxPool, AveragePool, Morphology)
"""The ops that compute, and whose meanings cover NaN, the infinities and every integer."""


def further_inputs(
    first: Trial, kept: Collection[str], rng: np.random.Generator, lead: Iterable[Draw] = ()
) -> Iterator[dict[str, Array]]:
    """Endless inputs whose floats have other scales, and whose integers span all that the graph accepts.

    The draws in `lead` come first. The inputs named in `kept` stay as they are in `first`.
    """
    buffers = {name: buffer for name, buffer in buffers_of(first.graph).items() if name not in kept}
    if not buffers:
        return
    ranges = {name: _range_of(first, name, b) for name, b in buffers.items() if b.type.dtype.kind in "iu"}
    for draw in chain(lead, cycle(_DRAWS)):
        inputs = dict(first.inputs)
        for name, buffer in buffers.items():
            if name in ranges:
                inputs[name] = _integers(buffer, ranges[name], draw, rng)
            elif buffer.type.dtype.kind == "f":
                inputs[name] = _floats(buffer, draw, rng)
            else:
                inputs[name] = random_values(buffer, rng, integers_below=2)
        yield inputs


def _integers(buffer: Buffer, allowed: _Range, draw: Draw, rng: np.random.Generator) -> Array:
    dtype = buffer.type.dtype
    flat: Array = rng.integers(allowed.low if draw.is_signed else 0, allowed.high, buffer.extent, endpoint=True)
    if draw.scale >= _LARGE and allowed.high == _TOP:
        flat = random_bits(Buffer(TensorType((buffer.extent,), dtype)), rng)
        flat >>= rng.integers(0, 8 * flat.itemsize, flat.shape, flat.dtype)
    return laid_out(flat.astype(dtype), buffer)


def _floats(buffer: Buffer, draw: Draw, rng: np.random.Generator) -> Array:
    dtype = buffer.type.dtype
    flat = draw.scale * (rng.standard_normal(buffer.extent) if draw.is_signed else rng.random(buffer.extent))
    if dtype.itemsize <= 2:
        flat = flat.clip(-_HALF_LIMIT, _HALF_LIMIT)
    return laid_out(flat.astype(dtype), buffer)


def _range_of(first: Trial, name: str, buffer: Buffer) -> _Range:
    """What to draw for an integer input. For an index, it is the whole of its axis."""
    if first.graph._oracles:
        return _Range(0, min(1, int(first.inputs[name].max(initial=0))))
    info = np.iinfo(buffer.type.dtype)

    def accepts(value: int) -> bool:
        filled = laid_out(np.full(buffer.extent, value, buffer.type.dtype), buffer)
        return any(accepted(first.graph, [{**first.inputs, name: filled}]))

    high = min(_TOP, info.max)
    if not accepts(high):
        least_refused = bisect_left(range(high), True, key=lambda value: not accepts(value))
        high = max(0, least_refused - 1)
    low = -high - 1
    return _Range(low if info.min < 0 and accepts(low) else 0, high)


def special_trials(first: Trial, kept: Collection[str], rng: np.random.Generator) -> Iterator[Trial]:
    """What no normal sample has: ties, zeros and extreme integers. The second also has floats that are not finite."""
    graph = first.graph
    if not all(node.op.moves_only or isinstance(node.op, _ON_EVERY_VALUE) for node in needed_nodes(graph)):
        return
    buffers = {name: buffer for name, buffer in buffers_of(graph).items() if name not in kept}

    def drawn(kinds: str, floats: list[float]) -> dict[str, Array]:
        return {
            name: laid_out(rng.choice(_special(buffer.type.dtype, floats), buffer.extent), buffer)
            for name, buffer in buffers.items()
            if buffer.type.dtype.kind in kinds
        }

    for floats in (_TIES, _TIES + _NOT_FINITE):
        # The integers may be indices. If the graph refuses them, only the floats are special.
        specials = (drawn(kinds, floats) for kinds in ("fiu", "f"))
        candidates = ({**first.inputs, **special} for special in specials if special)
        yield from islice(accepted(graph, candidates), 1)


def _special(dtype: DType, floats: list[float]) -> Array:
    if dtype.kind == "f":
        return np.array(floats, dtype)
    info = np.iinfo(dtype)
    # Both ends, and small numbers of both signs, which divide and shift with and without a remainder.
    values = [info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 7, info.max // 3, info.max - 1, info.max]
    return np.array([value for value in values if value >= info.min], dtype)
