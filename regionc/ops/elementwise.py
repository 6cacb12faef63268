"""Elementwise ops, with NumPy's broadcasting, promotion and NaN rules."""

from collections.abc import Callable
from math import pi
from typing import Any

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import as_array, extent_or_integer, integer
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply, arange, graph_of, known_value
from regionc.graph.op import Op
from regionc.graph.shapes import broadcast_shape
from regionc.graph.tensor import Tensor
from regionc.ir.loops import Expr, Loops
from regionc.ir.operators import COMPARISONS, TRANSCENDENTALS, UFUNCS, is_arithmetic
from regionc.ir.rounding import Bounds, around, last_place
from regionc.ir.types import BOOL, INT32, INT64, MAX_BYTES, Array, DType, TensorType, movable_dtype
from regionc.ir.value import Literal, Value
from regionc.ops.repeat import broadcast_to, filling
from regionc.ops.reshape import is_weak, operand_of, result_type
from regionc.regions.extent import any_named, is_named

_LAST_PLACES = 8
"""Of a maths function: 4 for the executor, and in float64 as many for the NumPy that it is judged by."""
_MAX_MULTIPLIED = 16
"""Whole powers up to this are products, where a wider float can absorb their rounding."""


def _is_nan(x: Expr) -> Expr:
    return x.apply("not_equal", x)


def _size(x: Expr) -> Expr:
    return (x if x.dtype.kind == "f" else x.astype(np.float32)).apply("absolute")


def _whole(ufunc: str) -> Callable[[Expr], Expr]:
    return lambda x: x.apply(ufunc) if x.dtype.kind == "f" else x


def _reciprocal(x: Expr) -> Expr:
    return 1 / x if x.dtype.kind == "f" else (1 / x.astype(np.float64)).astype(x.dtype)


def _times(numerator: float, denominator: float) -> Callable[[Expr], Expr]:
    """As in NumPy, the factor is itself computed in the float that it multiplies."""

    def times(x: Expr) -> Expr:
        working = np.promote_types(x.dtype, np.float32).type
        factor = float(working(numerator) / working(denominator))
        return (x.astype(working) * factor).astype(x.dtype)

    return times


_COMPOSED: dict[str, Callable[..., Expr]] = {
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": _reciprocal,
    "fabs": lambda x: x.apply("absolute"),
    "isnan": _is_nan,
    "isinf": lambda x: _size(x).apply("equal", np.inf),
    "isfinite": lambda x: _size(x) < np.inf,
    "fmin": lambda x, y: x.where(_is_nan(y) | (x < y), y),
    "fmax": lambda x, y: x.where(_is_nan(y) | (x > y), y),
    "logical_and": lambda x, y: x.astype(BOOL) & y.astype(BOOL),
    "logical_or": lambda x, y: x.astype(BOOL) | y.astype(BOOL),
    "logical_xor": lambda x, y: x.astype(BOOL) ^ y.astype(BOOL),
    "logical_not": lambda x: ~x.astype(BOOL),
    "float_power": lambda x, y: x.apply("power", y),
    **{name: _times(pi, 180) for name in ("deg2rad", "radians")},
    **{name: _times(180, pi) for name in ("rad2deg", "degrees")},
    **{name: _whole(name) for name in ("floor", "ceil", "trunc")},
}


def require_arithmetic(*dtypes: DType) -> None:
    for dtype in dtypes:
        if not is_arithmetic(dtype):
            raise ShapeError(f"arithmetic takes bool, integers, float16, float32 and float64; got {dtype}")


@attrs.frozen
class Ufunc(Op):
    """A NumPy ufunc. `loop` holds the dtype that each operand is converted to, and then the result's."""

    name: str
    loop: tuple[DType, ...]

    @property
    def kind(self) -> str:
        return self.name

    @property
    def is_approximate(self) -> bool:
        return self.name in (*TRANSCENDENTALS, "float_power") and self.loop[-1].kind == "f"

    def shape(self, *operands: TensorType) -> TensorType:
        require_arithmetic(*(x.dtype for x in operands), *self.loop)
        return TensorType(broadcast_shape(*(x.shape for x in operands)), self.loop[-1])

    def geometry(self, *operands: Value) -> Value:
        loops = Loops(self.shape(*(x.type for x in operands)).shape)
        x, *rest = (loops.operand(value).astype(dtype) for value, dtype in zip(operands, self.loop, strict=False))
        if self.name == "power":
            exponent = operands[1]
            known = exponent.data.item() if isinstance(exponent, Literal) and exponent.type.size == 1 else None
            return loops.result(_power(x, rest[0], known))
        if self.name in COMPARISONS and x.dtype != rest[0].dtype:
            return loops.result(_compare_across_signs(self.name, x, rest[0]))
        return loops.result(_COMPOSED[self.name](x, *rest) if self.name in _COMPOSED else x.apply(self.name, *rest))

    def reference(self, *operands: Array) -> Array:
        result: Array = getattr(np, self.name)(*(x.astype(d) for x, d in zip(operands, self.loop, strict=False)))
        return result

    def bounds(self, *operands: Array) -> Bounds:
        wide = (x.astype(dtype).astype(np.float64) for x, dtype in zip(operands, self.loop, strict=False))
        exact = getattr(np, self.name)(*wide)
        return around(exact, _LAST_PLACES * last_place(self.loop[-1]) * np.abs(exact), self.loop[-1])


def _float_power(x: Expr, y: Expr, known: float | None) -> Expr:
    as_numpy = {0: x.like(1), 1: x, 2: x * x, -1: 1 / x, 0.5: x.apply("sqrt")}
    if known is None:
        return x.apply("power", y)
    if known in as_numpy:
        return as_numpy[known]
    if known in (3, 4, -2):  # these round at most three times over
        working = np.promote_types(x.dtype, np.float32)
    elif known in range(-_MAX_MULTIPLIED, _MAX_MULTIPLIED + 1) and x.dtype != np.float64:
        working = np.dtype(np.float64)
    else:
        return x.apply("power", y)
    # The inverse comes first, as the inverse of a power that has overflowed may be a subnormal.
    base = x.astype(working) if known > 0 else 1 / x.astype(working)
    return _multiplied(base, abs(int(known))).astype(x.dtype)


def _multiplied(x: Expr, times: int) -> Expr:
    """A positive power, by squaring."""
    if times == 1:
        return x
    even = _multiplied(x * x, times // 2)
    return even * x if times % 2 else even


def _power(x: Expr, y: Expr, known: float | None) -> Expr:
    if x.dtype.kind == "f":
        return _float_power(x, y, known)
    if known is not None:
        return _multiplied(x, int(known)) if known else x.like(1)
    # Square and multiply, over the bits that the exponent can have.
    result = x.like(1)
    for bit in range(8 * x.dtype.itemsize):
        result = (result * x).where(((y >> bit) & 1).astype(BOOL), result)
        x = x * x
    return result


def _compare_across_signs(name: str, x: Expr, y: Expr) -> Expr:
    """int64 against uint64, which no dtype holds both of."""
    signed = x if x.dtype.kind == "i" else y
    if_negative = getattr(np, name)(*((-1, 0) if signed is x else (0, -1)))
    return x.astype(np.uint64).apply(name, y.astype(np.uint64)).where(signed >= 0, if_negative)


def loop_of(ufunc: np.ufunc, operands: list[Any], dtype: Any, casting: Any) -> tuple[DType, ...]:
    """The dtype that NumPy converts each operand to, and then that of each result."""
    kinds: Any = (*(int if is_named(x) else type(x) if is_weak(x) else x.dtype for x in operands), *[None] * ufunc.nout)
    signature: Any = (*[None] * len(operands), *[None if dtype is None else movable_dtype(dtype)] * ufunc.nout)
    try:
        return ufunc.resolve_dtypes(kinds, signature=signature, casting=casting)
    except TypeError as error:
        raise ShapeError(str(error)) from None


def _traced(ufunc: np.ufunc) -> Callable[..., Tensor]:
    def trace(*operands: Any, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
        given = list(map(operand_of, operands))
        if any_named(given) and ufunc.__name__ in COMPARISONS and result_type(*given).kind in "iu":
            given = list(map(graph_of(given)._own, given))  # a Python int need not fit, to be compared
        loop = loop_of(ufunc, given, dtype, casting)
        if ufunc.__name__ in COMPARISONS and (settled := _settled_comparison(ufunc, given)) is not None:
            return settled
        given = [_weak_as(x, dtype, given) if is_weak(x) else x for x, dtype in zip(given, loop, strict=False)]
        if ufunc is np.power and loop[1].kind == "i":
            _check_exponent(given[1])
        return apply(Ufunc(ufunc.__name__, loop), *given)

    return trace


def _weak_as(number: Any, dtype: DType, operands: list[Any]) -> Array | Tensor:
    if is_named(number):
        return filling(graph_of(operands), number, dtype)
    try:
        return np.asarray(number, dtype)
    except OverflowError:
        raise ShapeError(f"{number} does not fit {dtype}; convert the tensor with astype first") from None


def _settled_comparison(ufunc: np.ufunc, operands: list[Any]) -> Tensor | None:
    """A Python integer beyond an integer tensor's range compares the same with every element."""
    for number, x in (operands, operands[::-1]):
        if (
            type(number) is int
            and x.dtype.kind in "iu"
            and not np.iinfo(x.dtype).min <= number <= np.iinfo(x.dtype).max
        ):
            answer = ufunc(*(np.zeros((), x.dtype) if operand is x else operand for operand in operands))
            return broadcast_to(graph_of(operands).constant(answer), x.shape)
    return None


def _check_exponent(exponent: Any) -> None:
    values = known_value(exponent)
    if exponent.dtype.kind == "i" and (values is None or (values < 0).any()):
        raise ShapeError("an integer's exponent must be unsigned, or a constant that is not negative; use floats")


for _name in sorted(UFUNCS | _COMPOSED.keys()):
    implements(getattr(np, _name))(_traced(getattr(np, _name)))

implements(np.divmod)(lambda x1, x2: (x1 // x2, x1 % x2))


@attrs.frozen
class Cast(Op):
    """Convert to another dtype, as `astype` does."""

    dtype: DType

    def shape(self, x: TensorType) -> TensorType:
        require_arithmetic(x.dtype, self.dtype)
        return TensorType(x.shape, self.dtype)

    def geometry(self, x: Value) -> Value:
        loops = Loops(x.shape)
        return loops.result(loops.operand(x).astype(self.dtype))

    def reference(self, x: Array) -> Array:
        return x.astype(self.dtype)


@implements(np.astype)
def astype(x: Tensor, dtype: Any, *, copy: bool = True) -> Tensor:
    x._graph._byte_orders.note(dtype)
    return x if movable_dtype(dtype) == x.dtype else apply(Cast(movable_dtype(dtype)), x)


@attrs.frozen
class Where(Op):
    """Choose between two tensors of any one dtype."""

    def shape(self, condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
        return x.with_shape(broadcast_shape(condition.shape, x.shape, y.shape))

    def geometry(self, condition: Value, x: Value, y: Value) -> Value:
        loops = Loops(broadcast_shape(condition.shape, x.shape, y.shape))
        return loops.result(loops.operand(x).where(loops.operand(condition), loops.operand(y)))

    def reference(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)


@implements(np.where)
def where(condition: Any, x: Any = ..., y: Any = ...) -> Any:
    if x is ... and y is ...:
        return np.nonzero(condition)
    if x is ... or y is ...:
        raise ShapeError("expected both x and y, or neither")
    dtype = result_type(operand_of(x), operand_of(y))

    def converted(operand: Any, dtype: DType) -> Any:
        if is_named(operand):
            operand = graph_of([condition, x, y]).constant(operand)
        return (operand if isinstance(operand, Tensor) else as_array(operand)).astype(dtype)

    return apply(Where(), converted(condition, BOOL), converted(x, dtype), converted(y, dtype))


@implements(np.clip)
def clip(a: Any, a_min: Any = ..., a_max: Any = ..., *, min: Any = ..., max: Any = ...) -> Any:
    if a_min is ... and a_max is ...:
        low, high = None if min is ... else min, None if max is ... else max
    elif a_min is ... or a_max is ... or min is not ... or max is not ...:
        raise ShapeError("expected both a_min and a_max, which may be None, or else only min= and max=")
    else:
        low, high = a_min, a_max
    a = a if isinstance(a, Tensor) else np.asarray(a)
    if a.dtype.kind in "iu":  # a Python bound beyond the dtype's range bounds nothing
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    if low is None and high is None and a.dtype == BOOL:
        raise ShapeError("bools cannot be clipped without a bound")
    a = a.astype(result_type(*(operand_of(x) for x in (a, low, high) if x is not None)))
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@implements(np.round, np.around)
def round_(a: Tensor, decimals: int = 0) -> Any:
    decimals = integer(decimals, "decimals")
    if a.dtype.kind in "iu" and decimals >= 0:
        return a
    if decimals == 0:
        return np.rint(a)
    if a.dtype == BOOL:
        raise ShapeError(f"bools cannot be rounded to {decimals} decimals; convert them with astype first")
    factor = 10.0 ** abs(decimals)
    return (np.rint(a * factor) / factor if decimals > 0 else np.rint(a / factor) * factor).astype(a.dtype)


@implements(np.nan_to_num)
def nan_to_num(x: Tensor, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    if not np.issubdtype(x.dtype, np.inexact):
        return x
    require_arithmetic(x.dtype)
    info = np.finfo(x.dtype)
    fills = nan, info.max if posinf is None else posinf, info.min if neginf is None else neginf
    result = x
    for found, fill in zip((np.isnan(x), x == np.inf, x == -np.inf), fills, strict=True):
        value = np.empty(np.shape(fill), x.dtype)
        np.copyto(value, fill)
        result = where(found, value, result)
    if result.shape != x.shape:
        raise ShapeError(f"the replacements do not broadcast to shape {x.shape}")
    if not copy:
        x._write(result._result)
    return result


def _triangle(upper: bool) -> Callable[..., Tensor]:
    def triangle(m: Tensor, k: int = 0) -> Any:
        if m.ndim == 0:
            raise ShapeError("expected rank 1 or more")
        rows, columns = (m.shape[-1], *m.shape)[-2:]
        shift, dtype = extent_or_integer(k, "k"), INT64
        if not any_named((shift, rows, columns)):
            shift, dtype = max(-rows - 1, min(shift, columns + 1)), INT32
        elif not is_named(shift):
            shift = max(-MAX_BYTES, min(shift, MAX_BYTES))
        # A row and a column of positions: the mask itself never exists.
        row, column = (arange(graph_of([m]), n, dtype=dtype) for n in (rows, columns))
        edge = (row + shift)[:, None]
        return where(column >= edge if upper else column <= edge, m, np.zeros((), m.dtype))

    return triangle


implements(np.triu)(_triangle(upper=True))
implements(np.tril)(_triangle(upper=False))
