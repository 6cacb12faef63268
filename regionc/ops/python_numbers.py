"""What `float(x)` and `int(x)` give for a Tensor. As Python's numbers do, it takes the dtype of the array it meets."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from regionc.errors import TraceError
from regionc.graph.arguments import mapped
from regionc.graph.calls import StandIn
from regionc.graph.methods import ArrayMethods
from regionc.graph.tensor import Tensor
from regionc.ops.reshape import is_weak

_PROMOTING = np.where, np.clip
_MATHS = {
    **{name: getattr(np, name) for name in ("sqrt", "exp", "log2", "log10", "sin", "cos", "tan", "tanh", "hypot")},
    **{name: getattr(np, name) for name in ("log", "log1p", "expm1", "fabs", "radians", "degrees")},
    **{"atan2": np.arctan2, "atan": np.arctan, "asin": np.arcsin, "acos": np.arccos},
}


class PythonNumber(ArrayMethods, StandIn):
    """A float64 or an int64."""

    __slots__ = ("tensor",)
    _precedence = 2
    shape, ndim, size = (), 0, 1

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    @property
    def dtype(self) -> Any:
        return self.tensor.dtype

    def __repr__(self) -> str:
        return repr(self.tensor)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def _takes_call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        operands = args[1:] if function is np.where else args
        is_promoting = isinstance(function, np.ufunc) or function in _PROMOTING
        arrays = [x for x in operands if not (x is None or is_weak(x) or isinstance(x, PythonNumber))]
        met = [x.dtype if hasattr(x, "dtype") else np.asarray(x).dtype for x in arrays] if is_promoting else []

        def plain(leaf: Any) -> Any:
            if not isinstance(leaf, PythonNumber):
                return leaf
            is_cast = met and leaf.dtype.kind == "f"
            return leaf.tensor.astype(np.result_type(*met, 0.0)) if is_cast else _integer_among(leaf.tensor, met)

        return function(*mapped(plain, args), **{name: mapped(plain, value) for name, value in kwargs.items()})


def _integer_among(tensor: Any, dtypes: Sequence[Any]) -> Any:
    if not dtypes:
        return tensor
    dtype = np.result_type(*dtypes, 0)
    if dtype.kind in "iu" and dtype != np.int64:
        raise TraceError(f"whether this int() fits {dtype} depends on data; convert it with astype instead")
    return tensor.astype(dtype)


def _operator(name: str) -> Callable[..., Any]:
    """Among Python's numbers the result is one too, where NumPy's functions would give a scalar of their own."""

    def operate(number: PythonNumber, *others: Any) -> Any:
        result = getattr(ArrayMethods, name)(number, *others)
        are_numbers = all(other.__class__ in (int, float, complex, PythonNumber) for other in others)
        return PythonNumber(result) if are_numbers and result.dtype.kind in "if" else result

    return operate


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor":
    for _method, _meaning in (_name, _name), (f"r{_name}", f"r{_name}"), (f"i{_name}", _name):
        setattr(PythonNumber, f"__{_method}__", _operator(f"__{_meaning}__"))
for _name in "neg", "pos", "abs", "invert":
    setattr(PythonNumber, f"__{_name}__", _operator(f"__{_name}__"))


def tensor_of(value: Any) -> Any:
    return value.tensor if isinstance(value, PythonNumber) else value


def python_number(value: Any, kind: type) -> PythonNumber:
    tensor = tensor_of(value)
    if not isinstance(tensor, Tensor) or tensor.ndim or tensor.dtype.kind not in "biuf":
        raise TraceError(f"{kind.__name__}() takes one real number, got {tensor!r}")
    return PythonNumber(tensor.astype(np.float64 if kind is float else np.int64))


def _maths(real: Callable[..., Any], ufunc: np.ufunc, *args: Any) -> Any:
    if len(args) != ufunc.nin or not any(isinstance(arg, Tensor | PythonNumber) for arg in args):
        return real(*args)
    floats = [python_number(arg, float).tensor if isinstance(arg, Tensor | PythonNumber) else arg for arg in args]
    return PythonNumber(ufunc(*floats))


MATHS = {id(real := getattr(math, name)): partial(_maths, real, ufunc) for name, ufunc in _MATHS.items()}
"""What stands for the functions of `math`, by their addresses."""
