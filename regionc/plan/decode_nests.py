"""Nests and Regions from their JSON."""

from typing import Any

from regionc.errors import PlanError
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.operators import RECASTS, REDUCTIONS, UFUNCS
from regionc.ir.provenance import Provenance
from regionc.ir.terms import Apply, CheckedIndex, IndexTerm, Read, Reduction, Scalar, Term
from regionc.plan.dtypes import decode_dtype
from regionc.plan.fields import Fields, flag, hexadecimal, items, number, text, whole
from regionc.regions.box import Affine, Axis, Box

OPS = frozenset({"read", "constant", "index", "cast", "where", *UFUNCS, *RECASTS, *REDUCTIONS})


def decode_nest(value: Any) -> Nest[str]:
    entry = Fields(value)
    reduced, dst = entry.get("reduce", items(number), ()), entry.get("dst", _affine)
    addresses = [Affine(dst.offset, dst.strides + (0,) * len(reduced))]
    terms = entry.get("terms", items(lambda term: _term(Fields(term), addresses)))
    box = Box(entry.get("size", items(number)) + reduced, tuple(addresses))
    ops = Provenance.of(entry.get("ops", items(text), ()))
    return Nest(box, Formula(terms), ops, reduced=len(reduced), tiled=entry.get("tiled", whole, 0))


def _affine(value: Any) -> Affine:
    entry = Fields(value)
    return Affine(entry.get("offset", number), entry.get("stride", items(number)))


def _term(entry: Fields, addresses: list[Affine]) -> Term[str]:
    """A read appends its address to `addresses`."""
    if (op := entry.get("op", text)) not in OPS:
        raise PlanError(f"unknown op {op!r}; if a later regionc wrote the plan, upgrade")
    dtype = decode_dtype(entry)
    if op == "read":
        addresses.append(entry.get("src", _affine))
        return Read(dtype, entry.get("origin", text), len(addresses) - 1, entry.get("digits", items(_index_term), ()))
    if op == "constant":
        return Scalar(dtype, entry.get("hex", hexadecimal))
    args = entry.get("args", items(whole))
    if op != "index" and op not in REDUCTIONS:
        return Apply(dtype, op, args)
    if len(args) != 1:
        raise PlanError(f"{op} takes one argument, got {list(args)}")
    if op in REDUCTIONS:
        return Reduction(dtype, op, args[0], entry.get("contracts", flag, False))
    extent, wraps = entry.get("extent", number), entry.get("wraps", flag, True)
    return CheckedIndex(dtype, args[0], extent, wraps, entry.get("node", text, ""))


def _index_term(value: Any) -> IndexTerm:
    entry = Fields(value)
    return IndexTerm(entry.get("index", whole), *(entry.get(key, number) for key in ("divisor", "extent", "stride")))


def _triple(value: Any) -> tuple[int, ...]:
    numbers = items(number)(value)
    if len(numbers) != 3:
        raise PlanError(f"expected 3 integers, got {len(numbers)}")
    return numbers


def _view(value: Any) -> Affine:
    entry = Fields(value)
    return Affine(entry.get("offset", number), entry.get("stride", _triple))


def _repeat(value: Any) -> Axis:
    entry = Fields(value)
    return Axis(entry.get("count", number), (entry.get("dst", number), entry.get("src", number)))


def region_box(entry: Fields) -> Box:
    size, src, dst = entry.get("size", _triple), entry.get("src", _view), entry.get("dst", _view)
    inner = Box(size, (dst, src))
    return Box.from_axes(inner.offsets, [*entry.get("repeat", items(_repeat), ()), *inner.axes])
