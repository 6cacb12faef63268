"""Functions that have no lowering run in NumPy, each as one step. `in_numpy` is also a lowering's way out."""

import cmath
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import isfinite, prod
from typing import Any

import attrs
import numpy as np

from regionc.errors import NeedsNumbersError, OutOfMemoryError, PlanError, ShapeError, TraceError
from regionc.externs.numpy_call import REFUSALS, NumpyCall, arrays_of
from regionc.externs.numpy_functions import FUNCTIONS
from regionc.externs.numpy_parts import LEAST_ELEMENTS
from regionc.graph.arguments import are_numbers, as_array, axis_of, integers
from regionc.graph.calls import positional_names
from regionc.graph.dispatch import implements, is_traced, name_of
from regionc.graph.foreign import lazy_limit
from regionc.graph.graph import graph_of, known_value
from regionc.graph.op import Op
from regionc.graph.rewrites import shape_depends_on_data
from regionc.graph.tensor import Tensor
from regionc.ir.batching import Batching, with_extents
from regionc.ir.types import Array, Shape, TensorType, movable_dtype
from regionc.ir.value import Invocation, Value
from regionc.ops.probes import TypesFor, probed
from regionc.regions.extent import any_named, is_named, typical

_NAMES = {operator.attrgetter(name)(np): name for name in FUNCTIONS}
_LONG_LIST = 16
"""A longer list of numbers is stored as a constant."""
_MANY_ELEMENTS = 1 << 20
"""To learn its results' types, NumPy is tried on only a few rows of a larger operand."""


@attrs.frozen
class InNumpy(Op):
    call: NumpyCall
    types: tuple[TensorType, ...]

    @property
    def kind(self) -> str:
        return self.call.function.removeprefix("fft.").removeprefix("linalg.").replace(".", "_")

    def shape(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return self.types

    def geometry(self, *operands: Value) -> tuple[Value, ...]:
        named = {f"operand{k}": x for k, x in enumerate(operands)}
        return Invocation(self.call, named, {f"{self.kind}{k}": type for k, type in enumerate(self.types)}).returned()

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        return self.call.computed([np.asarray(x, order="C") for x in operands], self.types)

    def batching(self, operands: Sequence[TensorType]) -> Batching | None:
        return self.call.batching([x.shape for x in operands], [y.rank for y in self.types])

    def giving(self, results: tuple[TensorType, ...]) -> Op:
        return InNumpy(self.call, results)


@attrs.frozen
class Compressed:
    """An argument of `in_numpy`: the slices of `array` along `axis` at which the flat `mask` is true."""

    array: Tensor
    mask: Tensor
    axis: int


class NeedsLengthError(TraceError):
    """The shape of a result follows the length of a `Compressed` argument."""


def can_run_in_numpy(function: Callable[..., Any]) -> bool:
    return function in _NAMES


def in_numpy(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Trace a call of a function in `externs.numpy_functions` as a step that NumPy runs.

    The results' types are those that NumPy gives on stand-in data, so it must be that no data changes them.
    """
    if function not in _NAMES:
        raise TraceError(f"{name_of(function)} cannot be traced with these operands; call it outside the graph")
    name, operands = _NAMES[function], list[Any]()
    given = _by_name(function, args, kwargs)
    arguments = {key: _plain(value, operands, is_fixed=key in FUNCTIONS[name].fixed) for key, value in given.items()}
    try:
        call = NumpyCall.of(name, arguments)
    except PlanError as error:
        raise TraceError(str(error)) from None
    masks = [value.mask for value in given.values() if isinstance(value, Compressed)]
    returned: Any = None

    def types_for(shapes: Sequence[Shape]) -> list[TensorType]:
        nonlocal returned
        sized = [TensorType(shape, x.dtype) for shape, x in zip(shapes, operands, strict=True)]
        known = [_corner(known_value(x), shape) for x, shape in zip(operands, shapes, strict=True)]
        returned = _tried(call, sized, known)
        for k, x in enumerate(operands):
            if any(x is mask for mask in masks):
                known[k] = np.arange(sized[k].size) < sized[k].size - 1
        if masks and _types_of(_tried(call, sized, known)) != _types_of(returned):
            raise NeedsLengthError
        return _types_of(returned)

    shapes = [x.shape for x in operands]
    if any(map(any_named, shapes)):
        types = probed(types_for, shapes, has_matrices=name.startswith("linalg."))
    else:
        types = _from_few_rows(types_for, shapes, call)
    results: dict[int, Tensor] = {}
    # lstsq has no residuals if the rank falls short. That is an error only where they are used.
    for kept in [(0, 2, 3), (1,)] if name == "linalg.lstsq" else [tuple(range(len(types)))]:
        op = InNumpy(attrs.evolve(call, results=kept), tuple(types[k] for k in kept))
        results.update(zip(kept, graph_of(operands)._add(op, operands), strict=True))
    return _arranged(returned, (results[k] for k in range(len(types))))


def _corner(data: Array | None, shape: Shape) -> Array | None:
    corner: Any = (*map(slice, shape), ...)
    return None if data is None else data[corner]


def _from_few_rows(types_for: TypesFor, shapes: Sequence[Shape], call: NumpyCall) -> Sequence[TensorType]:
    batching = call.batching(shapes, []) if max(map(prod, shapes)) > _MANY_ELEMENTS else None
    if batching is None:
        return types_for(shapes)
    extents = batching.extents(shapes)
    few = {label: min(n, 2) for label, n in extents.items()}
    types = types_for([with_extents(*each, few) for each in zip(shapes, batching.operands, strict=True)])
    batching = call.batching(shapes, [y.rank for y in types])
    assert batching is not None
    results = zip(types, batching.results, strict=True)
    return [y.with_shape(with_extents(y.shape, labels, extents)) for y, labels in results]


def _types_of(returned: Any) -> list[TensorType]:
    return [TensorType(array.shape, movable_dtype(array.dtype)) for array in arrays_of(returned)]


def _by_name(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    parameters = FUNCTIONS[_NAMES[function]]
    names = [*parameters.positional, *(positional_names(function) or parameters.names)[len(parameters.positional) :]]
    given = dict(zip(names, args, strict=False))
    if len(args) > len(names) or given.keys() & kwargs.keys():
        raise TraceError(f"too many arguments; the traced parameters are {', '.join(parameters.names)}")
    given |= kwargs
    if isinstance(bins := given.get("bins"), str) or (isinstance(bins, Tensor) and not bins.ndim):
        raise TraceError(shape_depends_on_data("give a fixed number of bins, or their edges"))
    given.pop("overwrite_input", None)  # it allows, and does not ask
    if given.get("out") is None:
        given.pop("out", None)
    if given.get("dtype") is not None:
        given["dtype"] = movable_dtype(given["dtype"]).name
    return given


def _plain(value: Any, operands: list[Any], *, is_fixed: bool) -> Any:
    """An argument as a plan stores it. Its arrays are added to `operands`."""
    if isinstance(value, Compressed):
        operands += value.array, value.mask
        return {"select": [len(operands) - 2, len(operands) - 1, value.axis]}
    if is_named(value):
        raise NeedsNumbersError(
            f"a plan stores NumPy's arguments as numbers, but {value} depends on the named axis {value.names}"
        )
    if is_fixed and isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list | range) and (is_fixed or len(value) <= _LONG_LIST or not are_numbers(value)):
        return [_plain(item, operands, is_fixed=is_fixed) for item in value]
    if type(value) is float and not isfinite(value):
        return {"float": str(value)}
    if type(value) is complex and cmath.isfinite(value):
        return {"complex": [value.real, value.imag]}
    if value is None or type(value) in (bool, int, float, str):
        return value
    operands.append(value if isinstance(value, Tensor) else as_array(value))
    return {"input": len(operands) - 1}


def _tried(call: NumpyCall, operands: Sequence[TensorType], known: Sequence[Array | None]) -> Any:
    """What NumPy returns for the first kind of stand-in data that it takes, in the operands that are not known."""
    limit = lazy_limit.get()
    for x, data in zip(operands, known, strict=True):
        if data is None and limit is not None and x.nbytes > limit:
            raise OutOfMemoryError(
                f"it needs all of {x} at once, which is too much for one task; "
                "raise Dask's array.chunk-size, or do this step outside the function"
            )
    refusals = []
    for make in _identity, np.ones, _noise, np.zeros:
        samples = [make(x.shape, x.dtype) if data is None else data for x, data in zip(operands, known, strict=True)]
        try:
            with warnings.catch_warnings(action="ignore"):
                return call.returned(samples)
        except REFUSALS as error:
            refusals.append(error)
    raise ShapeError(str(refusals[0]))


def _identity(shape: Any, dtype: Any) -> Array:
    if len(shape) < 2 or dtype.kind not in "biufc":
        return np.ones(shape, dtype)
    return np.broadcast_to(np.eye(*shape[-2:], dtype=dtype), shape)


def _noise(shape: Any, dtype: Any) -> Array:
    return np.asarray(np.random.default_rng(0).integers(0, 100, shape)).astype(dtype)


def _arranged(like: Any, results: Iterator[Tensor]) -> Any:
    if not isinstance(like, tuple | list):
        return next(results)
    items = [_arranged(item, results) for item in like]
    return like._make(items) if hasattr(like, "_make") else type(like)(items)


def _on_a_copy(function: Callable[..., Any], a: Array, *args: Any, **kwargs: Any) -> Any:
    """Whatever `overwrite_input` says."""
    return function(np.copy(a), *args, **kwargs)


def _of_complex_matrices(function: Callable[..., Any], a: Tensor) -> Any:
    if a.dtype.kind != "c":
        raise TraceError(
            "whether a real matrix has real eigenvalues depends on data, and so does their dtype; "
            "use np.linalg.eigh or eigvalsh if it is symmetric, and otherwise pass a.astype(complex)"
        )
    return in_numpy(function, a)


for _function, _name in _NAMES.items():
    if _name in ("linalg.eig", "linalg.eigvals"):
        implements(_function)(partial(_of_complex_matrices, _function))
    elif not is_traced(_function):  # a lowering that comes later replaces it
        _may_overwrite = "overwrite_input" in positional_names(_function)
        _meaning = partial(_on_a_copy, _function) if _may_overwrite else None
        implements(_function, meaning=_meaning)(partial(in_numpy, _function))


def _in_two_passes(
    function: Callable[..., Any], passes: Mapping[int, Callable[..., Any]], a: Any, *args: Any, **kwargs: Any
) -> Any:
    """A large transform as the two that NumPy makes of it, by axis, so that threads can share the rows of each."""
    given = _by_name(function, (a, *args), kwargs)
    lengths = (None, None) if given.get("s") is None else given["s"]
    are_lengths = isinstance(lengths, tuple | list) and len(lengths) == 2 and -1 not in lengths
    is_plain = are_lengths and given.keys() <= {"a", "s", "norm"}
    if not (is_plain and isinstance(a, Tensor) and a.ndim >= 2 and typical(a.size) >= 2 * LEAST_ELEMENTS):
        return in_numpy(function, a, *args, **kwargs)
    for axis, transform in passes.items():
        a = in_numpy(transform, a, lengths[axis], axis, given.get("norm"))
    return a


implements(np.fft.fft2)(partial(_in_two_passes, np.fft.fft2, {-1: np.fft.fft, -2: np.fft.fft}))
implements(np.fft.ifft2)(partial(_in_two_passes, np.fft.ifft2, {-1: np.fft.ifft, -2: np.fft.ifft}))
implements(np.fft.rfft2)(partial(_in_two_passes, np.fft.rfft2, {-1: np.fft.rfft, -2: np.fft.fft}))
implements(np.fft.irfft2)(partial(_in_two_passes, np.fft.irfft2, {-2: np.fft.ifft, -1: np.fft.irfft}))


@implements(np.fft.fftshift)
def fftshift(x: Tensor, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Tensor, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)


def _shifted(x: Tensor, axes: Any, direction: int) -> Any:
    rolled = [axis_of(axis, x.ndim) for axis in integers(range(x.ndim) if axes is None else axes, "axes")]
    return np.roll(x, [direction * (x.shape[axis] // 2) for axis in rolled], rolled)
