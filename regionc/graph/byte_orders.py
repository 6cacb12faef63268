"""A Tensor is always in the machine's byte order. That shows only if its bytes are viewed as another dtype."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from regionc.errors import TraceError
from regionc.ir.types import DType, movable_dtype


class ByteOrders:
    """Refuses to view a dtype's bytes in a graph where NumPy would have some array of it in the other order."""

    def __init__(self) -> None:
        self._swapped: set[DType] = set()
        self._viewed: set[DType] = set()

    def note(self, dtype: DTypeLike) -> None:
        """Of an array that is made."""
        native = movable_dtype(dtype)
        if not np.dtype(dtype).isnative:
            self._swapped.add(native)

    def note_view(self, dtype: DType) -> None:
        if dtype in self._swapped:
            raise _refusal(dtype)
        self._viewed.add(dtype)

    def check_arguments(self, arguments: Iterable[Any]) -> None:
        for argument in arguments:
            is_swapped = isinstance(getattr(argument, "dtype", None), np.dtype) and not argument.dtype.isnative
            if is_swapped and (native := movable_dtype(argument.dtype)) in self._viewed:
                raise _refusal(native)


def _refusal(dtype: DType) -> TraceError:
    return TraceError(
        f"{dtype} elements are viewed as another dtype, and some here have the other byte order, which a Tensor does "
        "not keep; convert them to the native order, and use .byteswap() for the other"
    )
