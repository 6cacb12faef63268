"""The Tensor: a graph value that takes NumPy's functions, methods, operators and indexing."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from regionc.errors import NeedsNumbersError, NoDataError, TraceError
from regionc.graph.attributes import Flags, Flat, byte_strides
from regionc.graph.cell import Cell
from regionc.graph.foreign import warn_if_from_torch
from regionc.graph.methods import ArrayMethods
from regionc.graph.orders import is_contiguous
from regionc.ir.types import DType, Shape
from regionc.regions.extent import is_named


class Tensor(ArrayMethods, Cell):
    """An array in a graph. It has a shape and a dtype but no data. Its views see a write to it, as NumPy's do."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        return self._type.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        raise TraceError("a shape cannot be assigned; write a = a.reshape(shape)")

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return self._type.rank

    @property
    def size(self) -> int:
        return self._type.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._type.nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        return byte_strides(self)

    @property
    def flags(self) -> Flags:
        return Flags(self)

    @property
    def flat(self) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        self[...] = np.resize(values, self.shape)

    def _warn_if_from_torch(self, method: str) -> None:
        warn_if_from_torch(self._graph, self._result.node, method)

    def _lies_in(self, order: Any) -> bool:
        return is_contiguous(self, order)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if self._memory.is_scalar and inputs[0] is self and kwargs.get("out", [None])[0] is self:
            del kwargs["out"]  # a scalar never changes, so `x += 1` is `x = x + 1`
        return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)

    def __pow__(self, exponent: Any) -> Any:
        power = super().__pow__(exponent)
        is_array = self.ndim > 0 or self._result.node.op.kind == "input"  # and not the scalar of a reduction
        if not is_array or not isinstance(exponent, int | float | np.generic | np.ndarray) or np.ndim(exponent):
            return power
        # For some exponents an array takes a short cut with another dtype: `bools ** 2` squares, to int8.
        return power.astype((np.empty(0, self.dtype) ** exponent).dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TraceError(f"{self!r} has rank 0, so it has no length")
        if is_named(length := self.shape[0]):
            raise NeedsNumbersError(
                f"len() and iteration need a fixed number, but the length depends on the named axis {length.names}; "
                "use .shape[0]"
            )
        return length

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(len(self)))

    def copy(self, order: Any = "C", subok: bool = False) -> "Tensor":
        """As `ndarray.copy`. That of a scalar is a scalar."""
        copy = super().copy(order)
        return copy[()] if self._memory.is_scalar else copy

    def __copy__(self) -> "Tensor":
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> "Tensor":
        return self.copy("K")

    def _refusal(self, message: str) -> NoDataError:
        error = NoDataError(message)
        if self.size == 1:
            self._graph._refusals.append(error)
        return error

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise NoDataError(
            f"{self!r} has no data, so it cannot become an ndarray or be written into one. Use the Tensor as it is, "
            "np.stack for a list of Tensors, np.zeros_like for an array to fill, and np.take to index a table"
        )

    def __repr__(self) -> str:
        return f"<Tensor {self._value.node.name}: {self._type}>"
