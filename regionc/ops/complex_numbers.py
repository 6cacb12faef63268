"""NumPy's functions on complex numbers, each as work on the two parts."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from math import pi
from typing import Any

import numpy as np

from regionc.errors import ShapeError, TraceError
from regionc.graph.dispatch import implements, implements_complex
from regionc.graph.graph import graph_of
from regionc.graph.tensor import Tensor
from regionc.ir.operators import PARTS, part_dtype
from regionc.ir.types import BOOL, DType, movable_dtype
from regionc.ops.complex_formulas import FORMULAS, Parts
from regionc.ops.elementwise import loop_of
from regionc.ops.in_numpy import in_numpy
from regionc.ops.operands import array_of
from regionc.ops.products import common_dtype
from regionc.ops.recasts import complex_of, part_of
from regionc.ops.reductions import axes_reduced, mask_for
from regionc.ops.reshape import operand_of

_IN_NUMPY = "exp2 expm1 log1p tan tanh arcsin arccos arctan arcsinh arccosh arctanh sign float_power minimum maximum"
_MAX_FACTORS = 6
"""Each complex factor doubles the real products."""
_LARGE, _FEW_ROWS = 1 << 15, 32
"""In elements and in rows."""


@implements(np.real)
def real(val: Tensor) -> Tensor:
    return part_of(val, "real") if val.dtype.kind == "c" else val


@implements(np.imag)
def imag(val: Tensor) -> Any:
    return part_of(val, "imag") if val.dtype.kind == "c" else np.zeros_like(val)


@implements(np.angle)
def angle(z: Tensor, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / pi) if deg else radians


def _floats_of(dtype: DType) -> DType:
    if (floats := part_dtype(dtype)) is None:
        raise ShapeError(f"complex arithmetic takes complex64 and complex128; got {dtype}")
    return floats


def _parts(operand: Any, dtype: DType) -> Parts:
    """Of an operand that is converted to a complex dtype."""
    x, floats = array_of(operand), _floats_of(dtype)
    return Parts(x.real.astype(floats), x.imag.astype(floats) if x.dtype.kind == "c" else np.zeros((), floats))


@implements_complex(np.astype)
def _astype(x: Tensor, dtype: Any, *, copy: bool = True) -> Any:
    x._graph._byte_orders.note(dtype)
    if (dtype := movable_dtype(dtype)) == x.dtype:
        return x
    if dtype.kind == "c":
        return complex_of(*_parts(x, dtype))
    return x != 0 if dtype == BOOL else x.real.astype(dtype)


def _ufunc(ufunc: np.ufunc, *operands: Any, dtype: Any = None, casting: Any = "same_kind") -> Any:
    loop = loop_of(ufunc, list(map(operand_of, operands)), dtype, casting)
    if loop[0].kind != "c":
        return ufunc(*(array_of(x).real for x in operands), dtype=dtype, casting=casting)
    with np.errstate(all="ignore"):
        result = FORMULAS[ufunc](*map(_parts, operands, loop))
    return complex_of(*map(graph_of(operands)._own, result)) if isinstance(result, Parts) else result


def _on_truths(ufunc: np.ufunc, *operands: Any, **options: Any) -> Any:
    return ufunc(*(array_of(x).astype(BOOL) for x in operands), **options)


for _function in FORMULAS:
    implements_complex(_function)(partial(_ufunc, _function))
for _function in np.logical_and, np.logical_or, np.logical_xor, np.logical_not:
    implements_complex(_function)(partial(_on_truths, _function))
for _name in _IN_NUMPY.split():
    implements_complex(getattr(np, _name))(partial(in_numpy, getattr(np, _name)))


def _on_each_part(function: Callable[..., Any], z: Tensor, *args: Any, **options: Any) -> Tensor:
    return complex_of(function(z.real, *args, **options), function(z.imag, *args, **options))


implements_complex(np.round, np.around)(lambda a, decimals=0: _on_each_part(np.round, a, decimals))


@implements_complex(np.nan_to_num)
def _nan_to_num(x: Tensor, copy: bool = True, *args: Any, **options: Any) -> Any:
    if x.dtype.kind != "c":
        return NotImplemented
    result = _on_each_part(np.nan_to_num, x, True, *args, **options)
    if not copy:
        x._write(result._result)
    return result


def _linear(function: Callable[..., Any], default_axis: int | None) -> Callable[..., Any]:
    """The parts lie along one more axis, as they do in memory, and are reduced together."""

    def linear(a: Any, axis: Any = default_axis, dtype: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        z = graph_of([a, *options.values()])._own(a)
        z = z if dtype is None else z.astype(dtype)
        if z.dtype.kind != "c":
            return NotImplemented if z is a else function(z, axis, dtype, keepdims=keepdims, **options)
        if (where := options.get("where", True)) is not True:
            options["where"] = mask_for(z, where)[..., None]
        if (initial := options.pop("initial", ...)) is None or np.ndim(initial):
            raise ShapeError(f"initial must be one number, got {initial!r}")
        pairs = function(np.stack([z.real, z.imag], -1), axes_reduced(z, axis), keepdims=keepdims, **options)
        total = complex_of(pairs[..., 0], pairs[..., 1])
        return total if initial is ... else total + array_of(initial).astype(z.dtype)

    return linear


implements_complex(np.sum)(_linear(np.sum, None))
implements_complex(np.mean)(_linear(np.mean, None))
implements_complex(np.add.reduce)(_linear(np.sum, 0))
implements_complex(np.multiply.reduce)(partial(in_numpy, np.multiply.reduce))


@implements_complex(np.prod)
def _prod(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return in_numpy(np.multiply.reduce, a, axis, dtype, **options)


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any) -> Any:
    if not isinstance(a, Tensor) or a.dtype.kind != "c":
        return NotImplemented
    parts: list[Any] = [Tensor(a._graph, part_of(a, name)._result) for name in PARTS]
    for part, updates in zip(parts, _parts(b, a.dtype), strict=True):
        ufunc.at(part, indices, updates)
    a._write(complex_of(*parts)._result)
    return None


implements_complex(np.add.at)(partial(_at, np.add))
implements_complex(np.subtract.at)(partial(_at, np.subtract))


def _expanded(multiply: Callable[..., Any], operands: list[Any], dtype: Any, casting: Any = "same_kind") -> Tensor:
    """A product that is linear in each operand, as a sum of real ones: one for each choice of the operands' parts."""
    factors = list(map(array_of, operands))
    common = common_dtype(factors, dtype, casting)
    if sum(x.dtype.kind == "c" for x in factors) > _MAX_FACTORS:
        raise TraceError(f"expected at most {_MAX_FACTORS} complex operands; multiply them in several calls")
    choices = [list(enumerate(_parts(x, common)))[: 2 if x.dtype.kind == "c" else 1] for x in factors]
    totals: dict[int, Any] = {}
    for choice in product(*choices):
        turns, term = sum(turn for turn, _ in choice), multiply(*(part for _, part in choice))
        term = -term if turns % 4 >= 2 else term  # i² is −1
        totals[turns % 2] = totals[turns % 2] + term if turns % 2 in totals else term
    return complex_of(totals[0], totals.get(1, np.zeros((), totals[0].dtype)))


def _is_thin(a: Any, b: Any) -> bool:
    """Whether a large complex operand meets so few rows or columns that taking it apart outweighs the products."""
    if not (0 < a.ndim <= 2 and 0 < b.ndim <= 2 and a.dtype == b.dtype and max(a.size, b.size) >= _LARGE):
        return False
    return bool(min(a.size, b.size) < _FEW_ROWS * len(b))


def _bilinear(function: Callable[..., Any], *, conjugates: bool) -> Callable[..., Any]:
    def bilinear(a: Any, b: Any, *args: Any, dtype: Any = None, **options: Any) -> Any:
        if function is np.vdot and np.size(a) >= _LARGE:
            return in_numpy(np.vdot, a, b)
        first = array_of(a).conj() if conjugates else array_of(a)
        if function in (np.matmul, np.dot) and not options and _is_thin(first, array_of(b)):
            return in_numpy(np.matmul, a, b, dtype=dtype)
        return _expanded(lambda x, y: function(x, y, *args, **options), [first, b], dtype)

    return bilinear


for _module in np, np.linalg:
    for _name in "matmul", "dot", "inner", "tensordot", "matvec", "vdot", "vecdot", "vecmat":
        if _function := getattr(_module, _name, None):  # type: ignore[assignment]
            implements_complex(_function)(_bilinear(_function, conjugates=_name.startswith("v")))

implements_complex(np.linalg.multi_dot)(lambda arrays: reduce(np.dot, arrays))


@implements_complex(np.einsum)
def _einsum(*operands: Any, dtype: Any = None, casting: Any = "safe", **options: Any) -> Any:
    places = slice(1, None) if isinstance(operands[0], str) else slice(0, len(operands) - 1, 2)
    if len(operands[places]) == 1:
        return NotImplemented

    def multiply(*factors: Any) -> Any:
        arguments = list(operands)
        arguments[places] = factors
        return np.einsum(*arguments, **options)

    return _expanded(multiply, list(operands[places]), dtype, casting)
