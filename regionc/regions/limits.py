"""Splitting Regions to fit what a target can describe."""

from itertools import product
from math import prod

import attrs

from regionc.errors import RegioncError
from regionc.regions.box import Axis, Box
from regionc.regions.cut import Budget


@attrs.frozen
class Limits:
    """Bounds on every raster Region of a plan. `Limits(repeats=0)` gives plain 3D Regions.

    `repeats` bounds the number of outer loops. The others apply to every loop, repeats included: `size` to its
    count, and `stride` to the magnitude of its steps, in elements.
    """

    repeats: int | None = None
    size: int | None = None
    stride: int | None = None
    negative_strides: bool = True
    zero_strides: bool = True

    def __attrs_post_init__(self) -> None:
        for name, least in (("repeats", 0), ("size", 1), ("stride", 1)):
            value = getattr(self, name)
            if value is not None and (type(value) is not int or value < least):
                raise RegioncError(f"Limits: {name} is None or an integer of at least {least}, got {value!r}")


def fit(box: Box, limits: Limits, budget: Budget) -> list[Box]:
    """Boxes within `limits` that together make the copies of `box`."""
    usable = [k for k, axis in enumerate(box.axes) if axis.length > 1 and _allows(limits, axis)]
    # Loops that do not fit are unrolled, so the longest ones are kept.
    usable.sort(key=lambda k: (-min(box.counts[k], limits.size or box.counts[k]), -k))
    kept = sorted(usable if limits.repeats is None else usable[: 3 + limits.repeats])
    for k in kept:
        if limits.size is not None and box.counts[k] > limits.size:
            return [part for tile in box.tile(k, limits.size) for part in fit(tile, limits, budget)]
    axes = box.axes
    unrolled = [axis for k, axis in enumerate(axes) if k not in kept]
    budget.charge(prod(axis.length for axis in unrolled))
    inner = Box.from_axes(box.offsets, [axes[k] for k in kept])
    return [
        inner.with_forms(
            form.shifted(sum(i * axis.strides[side] for i, axis in zip(index, unrolled, strict=True)))
            for side, form in enumerate(inner.forms)
        )
        for index in product(*(range(axis.length) for axis in unrolled))
    ]


def _allows(limits: Limits, axis: Axis) -> bool:
    return limits.size != 1 and all(
        (limits.stride is None or abs(stride) <= limits.stride)
        and (limits.negative_strides or stride >= 0)
        and (limits.zero_strides or stride != 0)
        for stride in axis.strides
    )
