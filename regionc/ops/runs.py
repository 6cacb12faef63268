"""Finding the strided runs in a list of constant indices, so that a gather can become plain Regions."""

from collections.abc import Sequence

import numpy as np

from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.rejoin import rejoin
from regionc.ir.types import INT64, Array, TensorType
from regionc.ir.value import Value, virtual
from regionc.regions.box import Affine, Axis, Box
from regionc.regions.extent import is_named

MAX_BOXES = 16
_MAX_RUNS = 2048
_MAX_PERIOD = 64


def boxes_of(indices: Array, period: int = 0) -> list[Box] | None:
    """At most 16 boxes that map a position in the flat `indices` to the index there, or None.

    `period` is a guess at the length after which the pattern repeats, shifted. Short ones are found unaided.
    """
    indices = indices.astype(np.int64).ravel()
    best = _runs(indices)
    if best is None or len(best) != 1:
        lengths = (n for n in (period, *range(2, _MAX_PERIOD + 1)) if 0 < 2 * n <= len(indices))
        periodic = next(filter(None, (_periodic(indices, length) for length in lengths)), None)
        best = min(filter(None, (best, periodic)), key=len, default=None)
    return best if best and len(best) <= MAX_BOXES else None


def as_slices(indices: Array, extent: int, most: int) -> list[tuple[slice, slice]] | None:
    """Slices of a list of distinct indices, each with the slice of the axis that it names. None if there are more."""
    if is_named(extent) or indices.dtype.kind not in "iu" or not indices.size:
        return None
    if not -extent <= indices.min() <= indices.max() < extent:
        return None
    indices = indices.astype(np.int64) % extent
    boxes = _runs(indices) if len(np.unique(indices)) == len(indices) else None
    if boxes is None or len(boxes) > most or any(len(box.counts) > 1 for box in boxes):
        return None
    return [(_slice_of(box.dst, box.volume), _slice_of(box.src, box.volume)) for box in boxes]


def _slice_of(side: Affine, count: int) -> slice:
    step = side.strides[0] if count > 1 else 1
    stop = side.offset + count * step
    return slice(side.offset, stop if stop >= 0 else None, step)


def _runs(indices: Array) -> list[Box] | None:
    """Cut greedily into arithmetic progressions, and rejoin those."""
    steps = np.diff(indices)
    bends = np.flatnonzero(steps[1:] != steps[:-1]) + 1
    if len(bends) > 2 * _MAX_RUNS:
        return None
    boxes, start = [], 0
    while start < len(indices):
        after = np.searchsorted(bends, start, side="right")
        count = (int(bends[after]) + 1 if after < len(bends) else len(indices)) - start
        step = int(steps[start]) if count > 1 else 0
        boxes.append(Box((count,), (Affine(start, (1,)), Affine(int(indices[start]), (step,)))))
        start += count
    return _rejoined(boxes)


def _periodic(indices: Array, period: int) -> list[Box] | None:
    shift = int(indices[period] - indices[0])
    for stop in (2 * period + 8, len(indices)):  # a short look first, as most periods fail at once
        if (indices[period:stop] - indices[:stop][:-period] != shift).any():
            return None
    rows, tail = divmod(len(indices), period)
    first, last = _runs(indices[:period]), _runs(indices[:tail])
    if first is None or last is None:
        return None
    boxes = [Box.from_axes(box.offsets, [Axis(rows, (period, shift)), *box.axes]) for box in first]
    boxes += [Box.from_axes((box.offsets[0] + rows * period, box.offsets[1] + rows * shift), box.axes) for box in last]
    return _rejoined(boxes)


def _rejoined(boxes: list[Box]) -> list[Box]:
    formula = Formula.copying("indices", INT64)
    return [nest.box for nest in rejoin(Nest(box, formula) for box in boxes)]


def take_runs(x: Value, boxes: Sequence[Box], others: Sequence[Axis], unit: tuple[int, int], type: TensorType) -> Value:
    """A tensor of `type` that copies along `boxes`, whose two addresses are scaled by `unit`, and along `others`."""
    copies = []
    for box in boxes:
        axes = [Axis(length, (dst * unit[0], src * unit[1])) for length, (dst, src) in box.axes]
        offsets = box.offsets[0] * unit[0], box.offsets[1] * unit[1]
        copies.append((Box.from_axes(offsets, [*axes, *others]), x))
    return virtual(type, copies)
