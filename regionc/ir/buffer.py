"""A stored tensor, and where it lies."""

from functools import cached_property

import attrs
import numpy as np

from regionc.ir.types import Array, TensorType
from regionc.regions.box import Affine


@attrs.frozen(eq=False)
class Buffer:
    """A stored tensor: an input or output, a constant with `data`, bytes of the arena from `arena` on, or one
    tile's `scratch` within a step.

    An input that is not C-contiguous has a `layout`, counted from its lowest element, and so has its changed value.
    A tensor that `reuses` another lies in its place.
    With named axes, a constant may have no data, and count upwards from `ramp`.
    """

    type: TensorType
    layout: Affine | None = None
    data: Array | None = None
    arena: int | None = None
    scratch: bool = False
    reuses: str | None = None
    ramp: int | None = None

    @property
    def is_constant(self) -> bool:
        return self.data is not None or self.ramp is not None

    @property
    def extent(self) -> int:
        """How many elements Regions may address."""
        if self.layout is None or self.type.size == 0:
            return self.type.size
        return self.layout.bounds(self.type.shape)[1] + 1

    @property
    def extent_bytes(self) -> int:
        return self.extent * self.type.dtype.itemsize

    @cached_property
    def address(self) -> int:
        """That of its data, which NumPy is slow to tell."""
        assert self.data is not None
        return self.data.ctypes.data

    @property
    def first_byte(self) -> int:
        """How far an array's data pointer, at its first element, lies above the lowest, from which Regions count."""
        return self.layout.offset * self.type.dtype.itemsize if self.layout else 0


def ramp_data(start: int, type: TensorType) -> Array:
    return np.arange(start, start + type.size, dtype=type.dtype).reshape(type.shape)
