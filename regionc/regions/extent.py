"""Extents that are not yet numbers: polynomials in the sizes of named axes, which stand wherever an int does.

Arithmetic is exact, and gives an int where no name is left. `==` holds if two are the same polynomial, so `n == 1` and
`not n` are false although n may be 1 or 0: code that tests them must do in general what is right for those too. An
ordering is answered only if it is proved for every size. That, and any other use that needs the number, raises
NeedsNumbersError.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from math import gcd
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeGuard

from regionc.errors import NeedsNumbersError
from regionc.regions.notation import text_of
from regionc.regions.polynomial import MAX_WEIGHT, Polynomial
from regionc.regions.proof import Facts, never_negative

Sizes: TypeAlias = Mapping[str, int]
"""The size of each named axis."""

TYPICAL_SIZE = 256
"""Estimates of cost take every named axis to be this long."""

_facts: ContextVar[Facts] = ContextVar("facts", default=frozenset())
_is_estimating: ContextVar[bool] = ContextVar("is_estimating", default=False)

if TYPE_CHECKING:
    _Number = int
else:
    _Number = object  # C code would read a subclass of int as its value, unseen


def _arithmetic(exact: Callable[[Polynomial, Polynomial], Polynomial], plain: Callable[[Any, Any], Any]) -> Any:
    """An operator and its reflection."""

    def apply(left: Any, right: Any) -> Any:
        if isinstance(left, Extent | Integral) and isinstance(right, Extent | Integral):
            return extent_of(exact(polynomial_of(left), polynomial_of(right)))
        return _inexact(plain, left, right)

    return apply, lambda right, left: apply(left, right)


def _inexact(plain: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if not (isinstance(left, Extent | Real) and isinstance(right, Extent | Real)):
        return NotImplemented
    return plain(float(left), float(right))


def _quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial:
    if not divisor.terms:
        raise ZeroDivisionError("integer division by zero")
    if divisor.is_number:
        sign = 1 if divisor.constant > 0 else -1
        return dividend.scaled(sign).floor(sign * divisor.constant)
    common = gcd(*(coefficient for _, coefficient in divisor.terms))  # `n*m // (2*n)` is `m // 2`
    quotient, remainder = dividend.divided_by(divisor.floor(common))
    if not remainder.terms:
        return quotient.floor(common)
    if not _is_estimating.get():
        raise NeedsNumbersError(f"{text_of(dividend)} is no multiple of {text_of(divisor)} at every size")
    return Polynomial.number(int(typical(extent_of(dividend)) // typical(extent_of(divisor))))


def _ordering(compare: Callable[[Any, Any], bool], sign: int, margin: int) -> Any:
    """The comparison that holds if `sign * (self - other) >= margin`."""

    def method(self: "Extent", other: Any) -> Any:
        if _is_estimating.get() or not isinstance(other, Extent | Integral):
            return _inexact(compare, self, other)
        excess = sign * (self - other) - margin
        if always(excess) or always(-1 - excess):
            return always(excess)
        raise NeedsNumbersError(f"comparing {self} with {other} needs the size of {self.names}")

    return method


class Extent(_Number):
    def __init__(self, polynomial: Polynomial) -> None:
        self.polynomial = polynomial

    @cached_property
    def typical(self) -> int:
        return self.polynomial.at(dict.fromkeys(self.polynomial.axes, TYPICAL_SIZE))

    @property
    def names(self) -> str:
        return " and ".join(map(repr, sorted(self.polynomial.axes)))

    __add__, __radd__ = _arithmetic(operator.add, operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub, operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul, operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(_quotient, operator.floordiv)
    __mod__, __rmod__ = _arithmetic(lambda a, b: a - b * _quotient(a, b), operator.mod)
    __lt__, __le__ = _ordering(operator.lt, -1, 1), _ordering(operator.le, -1, 0)
    __gt__, __ge__ = _ordering(operator.gt, 1, 1), _ordering(operator.ge, 1, 0)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __truediv__(self, other: Any) -> Any:
        return _inexact(operator.truediv, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _inexact(operator.truediv, other, self)

    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        if isinstance(exponent, Integral) and int(exponent) >= 0:
            return self * self ** (int(exponent) - 1) if exponent else 1
        return _inexact(operator.pow, self, exponent)

    def __neg__(self) -> int:
        return Extent(self.polynomial.scaled(-1))

    def __pos__(self) -> int:
        return self

    def __abs__(self) -> int:
        return self if self >= 0 else -self

    def __eq__(self, other: object) -> bool:
        return self.polynomial == other.polynomial if isinstance(other, Extent) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.polynomial)

    def __float__(self) -> float:
        return float(typical(self)) if _is_estimating.get() else self.__index__()

    def __index__(self) -> NoReturn:
        raise NeedsNumbersError(f"a fixed number is needed here, but {self} depends on the named axis {self.names}")

    # NumPy's ufuncs call these on an object that they do not know.
    sqrt = exp = log = log2 = log10 = __index__

    def __round__(self, digits: Any = None) -> int:
        return self

    def __format__(self, specification: str) -> str:
        return format(str(self), specification.replace(",", ""))

    def __repr__(self) -> str:
        return text_of(self.polynomial)


def named(name: str) -> int:
    return Extent(Polynomial.axis(name))


def is_named(value: object) -> TypeGuard[Extent]:
    return type(value) is Extent


def any_named(values: Iterable[object]) -> bool:
    return Extent in map(type, values)


def extent_of(polynomial: Polynomial) -> int:
    return polynomial.constant if polynomial.is_number else Extent(polynomial)


def polynomial_of(value: Any) -> Polynomial:
    return value.polynomial if is_named(value) else Polynomial.number(int(value))


def axes_in(values: Iterable[int]) -> frozenset[str]:
    return frozenset[str]().union(*(value.polynomial.axes for value in values if is_named(value)))


def evaluated(value: int, sizes: Sizes) -> int:
    return value.polynomial.at(sizes) if is_named(value) else value


def with_extents(value: int, extents: Mapping[str, int]) -> int:
    """As `evaluated`, but what stands for an axis may itself be named."""
    if not is_named(value):
        return value
    polynomials = {name: polynomial_of(extents[name]) for name in value.polynomial.axes}
    return extent_of(value.polynomial.substituted(lambda atom: polynomials.get(atom.name)))


def typical(value: int) -> float:
    """For choices that are right either way. That of a named extent is never 0."""
    return value.typical or 0.5 if is_named(value) else value


def always(value: int) -> bool:
    """Whether it is proved to be at least 0, at all sizes that satisfy what is known."""
    return never_negative(value.polynomial, _facts.get()) if is_named(value) else value >= 0


def long_division(dividend: int, divisor: int) -> tuple[int, int]:
    """A quotient q and `dividend - q * divisor`, which need not lie between 0 and the divisor."""
    quotient, remainder = polynomial_of(dividend).divided_by(polynomial_of(divisor))
    return extent_of(quotient), extent_of(remainder)


def maximum(first: int, second: int) -> int:
    """It uses nothing that is known meanwhile, so that a shape and a geometry computer get one polynomial."""
    excess = first - second
    if not is_named(excess):
        return second if excess < 0 else first
    if excess.polynomial.weight > MAX_WEIGHT:
        raise NeedsNumbersError(f"an extent's formula has over {MAX_WEIGHT:,} parts; give {excess.names} a size")
    if never_negative(excess.polynomial, frozenset()):
        return first
    if never_negative(excess.polynomial.scaled(-1), frozenset()):
        return second
    return second + extent_of(excess.polynomial.positive())


def minimum(first: int, second: int) -> int:
    return first + second - maximum(first, second)


@contextmanager
def knowing(values: Iterable[int]) -> Iterator[None]:
    """Proofs may meanwhile take it that none of the values is negative."""
    token = _facts.set(_facts.get().union(value.polynomial for value in values if is_named(value)))
    try:
        yield
    finally:
        _facts.reset(token)


@contextmanager
def estimating() -> Iterator[None]:
    """Orderings and inexact arithmetic meanwhile take typical sizes. What has to be true asks `always`."""
    token = _is_estimating.set(True)
    try:
        yield
    finally:
        _is_estimating.reset(token)
