"""An ndarray's methods and operators, each as a call of the NumPy function that means the same."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from regionc.errors import NoDataError, TraceError
from regionc.graph.arguments import integer
from regionc.graph.calls import call


def _method(function: Callable[..., Any], torch_differs: Callable[..., bool] | None = None) -> Callable[..., Any]:
    """`torch_differs` takes the arguments of a call."""

    def method(self: "ArrayMethods", /, *args: Any, **kwargs: Any) -> Any:
        if torch_differs and torch_differs(*args, **kwargs):
            self._warn_if_from_torch(function.__name__)
        return self._call(function, *args, **kwargs)

    method.__doc__ = f"As `numpy.{function.__name__}`."
    return method


def _has_axis(*args: Any, **kwargs: Any) -> bool:
    return (args[0] if args else kwargs.get("axis")) is not None


def _lacks(keyword: str) -> Callable[..., bool]:
    """A call with a keyword that only NumPy has is meant for NumPy."""
    return lambda *args, **kwargs: keyword not in kwargs


class _UntraceableAttributeError(TraceError, AttributeError):
    pass


class ArrayMethods(NDArrayOperatorsMixin):
    """For what has no data, but takes NumPy's functions."""

    __slots__ = ()

    @property
    def T(self) -> Self:
        return self._call(np.transpose)

    @property
    def mT(self) -> Self:
        return self._call(np.matrix_transpose)

    def reshape(self, *shape: Any, **options: Any) -> Self:
        """As `ndarray.reshape`."""
        return self._call(np.reshape, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Self:
        """As `ndarray.transpose`."""
        if len(axes) == 2 and axes[0] in (0, -2):
            self._warn_if_from_torch("transpose")
        return self._call(np.transpose, axes[0] if len(axes) == 1 else axes or None)

    def clip(self, min: Any = None, max: Any = None, *args: Any, **options: Any) -> Self:
        """As `ndarray.clip`."""
        return self._call(np.clip, min, max, *args, **options)

    def copy(self, order: Any = "C", subok: bool = False) -> Self:
        """As `ndarray.copy`."""
        return self._call(np.copy, order)

    def flatten(self, order: str = "C") -> Self:
        """As `ndarray.flatten`."""
        return self._call(np.ravel, order).copy()

    def astype(
        self, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Self:
        """As `ndarray.astype`."""
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TraceError(f"cannot cast {self.dtype} to {np.dtype(dtype)} by the rule {casting!r}")
        result = self._call(np.astype, dtype, copy=copy)
        return result if order == "K" or (not copy and result is self and self._lies_in(order)) else result.copy(order)

    def fill(self, value: Any) -> None:
        """As `ndarray.fill`."""
        if np.ndim(value):
            raise TraceError(f"fill takes one value, got shape {np.shape(value)}")
        self[...] = value

    def sort(self, axis: int = -1, *args: Any, **options: Any) -> None:
        """As `ndarray.sort`."""
        self[...] = self._call(np.sort, integer(axis, "axis"), *args, **options)

    def partition(self, kth: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        """As `ndarray.partition`."""
        self[...] = self._call(np.partition, kth, integer(axis, "axis"), *args, **options)

    def compress(self, condition: Any, *args: Any, **options: Any) -> Any:
        """As `ndarray.compress`."""
        return call(np.compress, (condition, self, *args), options)

    def conjugate(self) -> Self:
        """As `ndarray.conjugate`, which gives real numbers themselves."""
        return self._call(np.conjugate) if self.dtype.kind == "c" else self

    conj = conjugate

    @property
    def real(self) -> Self:
        return self._call(np.real)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Self:
        return self._call(np.imag)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TraceError(f"{self.dtype} has no imaginary part to set")
        self.imag[...] = value

    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argpartition = _method(np.argpartition)
    argsort = _method(np.argsort)
    byteswap = _method(np.ndarray.byteswap)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    max = _method(np.max, _has_axis)
    mean = _method(np.mean)
    min = _method(np.min, _has_axis)
    nonzero = _method(np.nonzero)
    prod = _method(np.prod)
    put = _method(np.put)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat, _lacks("axis"))
    round = _method(np.round)
    searchsorted = _method(np.searchsorted)
    squeeze = _method(np.squeeze)
    std = _method(np.std, _lacks("ddof"))
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var, _lacks("ddof"))
    view = _method(np.ndarray.view)

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Self:
        result: Self = call(function, (self, *args), kwargs)
        return result

    def _warn_if_from_torch(self, method: str) -> None:
        """For a method to call, when torch's method of that name would give another result."""

    def _refusal(self, message: str) -> NoDataError:
        """The error for code that wants it as a Python number or truth value."""
        return NoDataError(message)

    def _lies_in(self, order: Any) -> bool:
        """Whether NumPy would have it contiguous in that order."""
        return False

    def __getitem__(self, key: Any) -> Self:
        return self._call(operator.getitem, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._call(operator.setitem, key, value)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return call(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __bool__(self) -> NoReturn:
        raise self._refusal(
            f"{self!r} has no data, so it cannot be a condition; compute both branches and choose with np.where"
        )

    def __index__(self) -> NoReturn:
        raise self._refusal(
            f"{self!r} has no data, so it cannot be used as a Python number, a length or the bound of a slice; "
            "keep it an array, with .astype(int) for int() and np.sqrt for math.sqrt"
        )

    def __round__(self, digits: int | None = None) -> NoReturn:
        raise TraceError(f"{self!r} has no data, so Python cannot round it; use np.round")

    __int__ = __float__ = __complex__ = __index__

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise _UntraceableAttributeError(f"ndarray.{name} cannot be traced; use it outside the graph")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
