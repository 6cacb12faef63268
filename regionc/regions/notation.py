"""Polynomials as Python's arithmetic: `384*n + max(m - 1, 0) // 2`. A name that is no plain word stands in quotes."""

import ast
import keyword
import reprlib

from regionc.regions.polynomial import Atom, Monomial, Polynomial

MAX_TEXT = 4096
"""In characters."""
_MAX_TERMS = 256


def text_of(polynomial: Polynomial) -> str:
    return min([_sum(polynomial), *_as_extremes(polynomial)], key=len)


def _as_extremes(polynomial: Polynomial) -> list[str]:
    """`a + max(b, 0)` is `max(a, a + b)`, and `a - max(b, 0)` is `min(a, a - b)`."""
    parts = [term for term in polynomial.terms if any(atom.kind == "positive" for atom in term[0])]
    if len(parts) != 1 or len(parts[0][0]) != 1:
        return []
    (((part,), coefficient),) = parts
    rest = polynomial - Polynomial(tuple(parts))
    sides = sorted([rest, rest + part.argument.scaled(coefficient)], key=lambda side: side.is_number)
    return [f"{'max' if coefficient > 0 else 'min'}({', '.join(map(text_of, sides))})"]


def _sum(polynomial: Polynomial) -> str:
    text = ""
    for monomial, coefficient in sorted(polynomial.terms, key=lambda term: term[1] < 0):
        sign = ("", " + ")[bool(text)] if coefficient > 0 else ("-", " - ")[bool(text)]
        text += sign + _product(monomial, abs(coefficient), is_alone=len(polynomial.terms) == coefficient == 1)
    return text or "0"


def _product(monomial: Monomial, coefficient: int, *, is_alone: bool) -> str:
    if is_alone and len(monomial) == 1:
        return _atom(monomial[0])
    factors = [f"({_atom(atom)})" if atom.kind == "floor" else _atom(atom) for atom in monomial]
    return "*".join(factors if coefficient == 1 and factors else [str(coefficient), *factors])


def _atom(atom: Atom) -> str:
    if atom.kind == "axis":
        is_word = atom.name.isascii() and atom.name.isidentifier() and not keyword.iskeyword(atom.name)
        return atom.name if is_word else repr(atom.name)
    if atom.kind == "positive":
        return f"max({text_of(atom.argument)}, 0)"
    return f"{bracketed(atom.argument)} // {atom.divisor}"


def bracketed(dividend: Polynomial) -> str:
    text = text_of(dividend)
    return f"({text})" if " " in text else text


def parsed(text: str) -> Polynomial:
    """The inverse of `text_of`. Raises ValueError for other text. Nothing in it is run."""
    try:
        if len(text) > MAX_TEXT:
            raise ValueError(f"it has more than {MAX_TEXT} characters")
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error) or "it is nested too deeply"
        raise ValueError(f"{reprlib.repr(text)} is no formula of named axes: {reason}") from None


def _value(node: ast.expr) -> Polynomial:
    match node:
        case ast.Name(name) | ast.Constant(str(name)) if name:
            return Polynomial.axis(name)
        case ast.Constant(int(number)) if not isinstance(number, bool):
            return Polynomial.number(number)
        case ast.UnaryOp(ast.USub(), operand):
            return _value(operand).scaled(-1)
        case ast.BinOp(left, ast.Add(), right):
            return _value(left) + _value(right)
        case ast.BinOp(left, ast.Sub(), right):
            return _value(left) - _value(right)
        case ast.BinOp(left, ast.Mult(), right):
            first, second = _value(left), _value(right)
            if len(first.terms) * len(second.terms) > _MAX_TERMS:
                raise ValueError(f"a product has more than {_MAX_TERMS} terms")
            return first * second
        case ast.BinOp(left, ast.FloorDiv(), ast.Constant(int(divisor))) if divisor > 0:
            return _value(left).floor(divisor)
        case ast.Call(ast.Name("min" | "max" as function), [left, right], []):
            first, second = _value(left), _value(right)
            excess = (first - second).positive()
            return second + excess if function == "max" else first - excess
    raise ValueError("expected only names, integers, +, -, *, // by a positive integer, min(a, b) and max(a, b)")
