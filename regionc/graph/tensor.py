"""The Tensor: a graph value that takes NumPy's functions, methods, operators and indexing."""

import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from regionc.errors import TraceError
from regionc.graph.dag import Dag
from regionc.graph.dispatch import dispatch
from regionc.graph.foreign import require_plain, warn_if_from_torch
from regionc.graph.node import Result
from regionc.ir.types import DType, Shape, TensorType

_LEFT_OUT = inspect.signature(np.sum).parameters["keepdims"].default
"""NumPy's mark for a keyword that was not given, which wrappers of its functions pass on."""


def _traced(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    require_plain((*args, *kwargs.values()), "an operand")
    if kwargs.get("out") is not None:
        raise TraceError(f"numpy.{function.__name__} cannot be traced in place; drop out= and use its result")
    given = {name: value for name, value in kwargs.items() if name != "out" and value is not _LEFT_OUT}
    return dispatch(function, args, given)


def _method(function: Callable[..., Any], torch_differs: Callable[..., bool] | None = None) -> Callable[..., "Tensor"]:
    """The method that means what a NumPy function means. `torch_differs` takes the arguments of a call."""

    def method(self: "Tensor", *args: Any, **kwargs: Any) -> "Tensor":
        if torch_differs and torch_differs(*args, **kwargs):
            warn_if_from_torch(self._graph, self._result.node, function.__name__)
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


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. It has a shape and a dtype but no data, and it never changes."""

    __slots__ = ("_graph", "_result")

    def __init__(self, graph: Dag, result: Result) -> None:
        self._graph = graph
        self._result = result

    @property
    def _type(self) -> TensorType:
        return self._result.type

    @property
    def shape(self) -> Shape:
        return self._type.shape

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
    def T(self) -> "Tensor":
        return self._call(np.transpose)

    @property
    def mT(self) -> "Tensor":
        return self._call(np.matrix_transpose)

    def reshape(self, *shape: Any, **options: Any) -> "Tensor":
        """As `ndarray.reshape`."""
        return self._call(np.reshape, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> "Tensor":
        """As `ndarray.transpose`."""
        if len(axes) == 2 and axes[0] in (0, -2):
            warn_if_from_torch(self._graph, self._result.node, "transpose")
        return self._call(np.transpose, axes[0] if len(axes) == 1 else axes or None)

    def clip(self, min: Any = None, max: Any = None, *args: Any, **options: Any) -> "Tensor":
        """As `ndarray.clip`."""
        return self._call(np.clip, min, max, *args, **options)

    all = _method(np.all)
    any = _method(np.any)
    astype = _method(np.astype)
    copy = _method(np.copy)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    flatten = _method(np.ravel)
    max = _method(np.max, _has_axis)
    mean = _method(np.mean)
    min = _method(np.min, _has_axis)
    prod = _method(np.prod)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat, _lacks("axis"))
    round = _method(np.round)
    squeeze = _method(np.squeeze)
    std = _method(np.std, _lacks("ddof"))
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var, _lacks("ddof"))

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> "Tensor":
        result: Tensor = _traced(function, (self, *args), kwargs)
        return result

    def __getitem__(self, key: Any) -> "Tensor":
        return self._call(operator.getitem, key)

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
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(len(self)))

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return _traced(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            raise TraceError(f"numpy.{ufunc.__name__} cannot be traced in place; write x = x + y for x += y")
        return _traced(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TraceError(
            "assigning to a Tensor's items cannot be traced; "
            "build the result with np.concatenate, np.pad or regionc.ops.raster"
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TraceError(
            f"{self!r} has no data, so np.array, np.asarray, np.ascontiguousarray, as_strided and assignment "
            "into an array cannot be traced. Use the Tensor as it is (results are always contiguous), "
            "or np.stack for a list of Tensors"
        )

    def __bool__(self) -> NoReturn:
        raise TraceError(f"{self!r} has no data, so it cannot be used as a Python number, index or condition")

    __int__ = __index__ = __float__ = __complex__ = __bool__

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise _UntraceableAttributeError(f"ndarray.{name} cannot be traced; use it outside the graph")
        raise AttributeError(f"'Tensor' object has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<Tensor {self._result.node.name}: {self._type}>"
