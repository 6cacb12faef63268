"""Moving arrays between the layout of a result and that of a tensor that holds it.

A layout is the compiler's claim, and a false one can only fail a right plan: every element of the tensor is compared
with what the layout puts there, and an element is taken back only to the place that it was compared with.
"""

import numpy as np

from regionc.ir.types import Array
from regionc.passes.lowered import Held
from regionc.runtime.numpy.evaluate import view

BORDER = -1
"""The place in a result of an element that lies around it."""


def arranged(held: Held, result: Array, border: Array | int | None = None) -> Array:
    """The flat elements of the tensor, given an array in the shape of its result. The border is zero unless given."""
    flat = result.ravel()
    for size, box in held.moves:
        moved = np.zeros(size, flat.dtype) if border is None else np.full(size, border, flat.dtype)
        view(moved, box.counts, box.dst)[...] = view(flat, box.counts, box.src)
        flat = moved
    return flat


def places(held: Held) -> Array:
    """For each element of the tensor, its flat address in the result, or `BORDER`."""
    return arranged(held, np.arange(held.result.type.size), BORDER)


def restored(held: Held, tensor: Array, meant: Array) -> Array:
    """The result as it was `meant`, with the tensor's elements in their places."""
    if not held.moves:
        return tensor
    addresses, result = places(held), meant.copy()
    is_inside = addresses != BORDER
    result.reshape(-1)[addresses[is_inside]] = tensor.ravel()[is_inside]
    return result
