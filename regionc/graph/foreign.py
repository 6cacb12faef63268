"""Arrays on which the same code means something else than on NumPy's own: subclasses, torch's, and lazy ones."""

import sys
import warnings
from contextvars import ContextVar
from typing import Any

import numpy as np

from regionc.errors import ShapeError, TraceError
from regionc.graph.arguments import are_numbers
from regionc.graph.dag import Dag
from regionc.graph.node import Node
from regionc.ir.types import TensorType, movable_dtype

_MEANING = frozenset(
    {
        *("__array_ufunc__", "__array_function__", "__getitem__", "T", "mT"),
        *(name for name, member in vars(np.lib.mixins.NDArrayOperatorsMixin).items() if callable(member)),
        *(name for name, member in vars(np.ndarray).items() if callable(member) and not name.startswith("_")),
    }
) - {"dump", "dumps", "tobytes", "tofile", "tolist", "view"}
"""What a subclass overrides to compute differently."""


_IN_TORCH = {
    "transpose": "it swaps two axes; write swapaxes for that",
    "repeat": "it tiles; write np.tile for that, or np.repeat for NumPy's",
    "std": "it divides by n - 1; give ddof=1 for that, or ddof=0 for NumPy's",
    "var": "it divides by n - 1; give ddof=1 for that, or ddof=0 for NumPy's",
    "max": "along an axis it gives values and indices; write np.max for the values",
    "min": "along an axis it gives values and indices; write np.min for the values",
}

from_torch: ContextVar[frozenset[Node]] = ContextVar("from_torch", default=frozenset())
"""The inputs of the present trace that stand for torch's tensors."""


def require_plain(value: Any, what: str) -> None:
    """Refuse an array whose subclass has a meaning of its own, also inside lists and tuples."""
    kind = type(value)
    if kind is list or kind is tuple:
        if are_numbers(value):
            return
        for item in value:
            require_plain(item, what)
    elif kind is not np.ndarray and isinstance(value, np.ndarray) and _has_own_meaning(kind):
        raise TraceError(
            f"{what} is a {kind.__name__}, whose own rules a trace would drop; "
            "pass np.asarray of it, and any mask or unit separately"
        )


def _has_own_meaning(kind: type) -> bool:
    neutral = np.ndarray, np.memmap, np.recarray, object
    return any(not _MEANING.isdisjoint(vars(base)) for base in kind.__mro__ if base not in neutral)


def is_torch_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_dask_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


lazy_limit: ContextVar[int | None] = ContextVar("lazy_limit", default=None)
"""Set while lazy arrays are traced: the bytes of the largest operand that an op may need whole."""


def is_lazy(value: Any) -> bool:
    """Whether it is an array of Dask or of Zarr, whose elements are not in memory."""
    return is_dask_array(value) or isinstance(value, getattr(sys.modules.get("zarr"), "Array", ()))


def type_of_lazy(array: Any) -> TensorType:
    if any(n != n for n in array.shape):
        raise ShapeError(f"a Dask array has the unknown shape {array.shape}; call its compute_chunk_sizes() first")
    return TensorType(tuple(map(int, array.shape)), movable_dtype(array.dtype))


def warn_if_from_torch(graph: Dag, node: Node, method: str) -> None:
    inputs, caller = from_torch.get(), sys._getframe(3).f_globals.get("__name__", "")
    if inputs and caller.partition(".")[0] not in ("regionc", "numpy", "einops") and graph._descends(node, inputs):
        message = f"under jit, {method} has NumPy's meaning, and torch's differs: {_IN_TORCH[method]}"
        warnings.warn(message, stacklevel=4)
