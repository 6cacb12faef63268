"""The subscripts of `einsum`, as a string or as sublists, read into a label for each axis."""

from collections import Counter
from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import integer
from regionc.graph.shapes import broadcast_extent
from regionc.ir.types import Shape
from regionc.ops.contract import Labels
from regionc.regions.conditions import assume_equal

LETTERS = ascii_uppercase + ascii_lowercase
"""A letter's label is its place here, as in a sublist. The axes of an ellipsis count down from −1 at its end."""

Sublist: TypeAlias = list[int | EllipsisType]


class Subscripts(NamedTuple):
    operands: list[Sublist]
    result: Sublist | None
    """None if it is implicit."""

    def labels(self, shapes: Sequence[Shape]) -> tuple[list[Labels], Labels]:
        """Those of operands of these shapes, and those of the result."""
        if len(shapes) != len(self.operands):
            raise ShapeError(f"the subscripts are for {len(self.operands)} operands, got {len(shapes)}")
        operands = list(map(_operand_labels, self.operands, shapes))
        _check_extents(operands, shapes)
        return operands, _result_labels(self.result, Counter(label for labels in operands for label in labels))


def parse(arguments: Sequence[Any]) -> tuple[Subscripts, Sequence[Any]]:
    """The subscripts and the operands among the arguments of `einsum`."""
    if isinstance(arguments[0], str | bytes):
        text = arguments[0] if isinstance(arguments[0], str) else arguments[0].decode()
        operands, arrow, result = text.partition("->")
        return Subscripts(list(map(_from_text, operands.split(","))), _from_text(result) if arrow else None), arguments[
            1:
        ]
    if len(arguments) < 2:
        raise ShapeError("expected a string of subscripts and the operands, or each operand followed by its sublist")
    sublists = list(map(_from_list, arguments[1::2]))
    if len(arguments) % 2:
        return Subscripts(sublists, _from_list(arguments[-1])), arguments[:-1:2]
    return Subscripts(sublists, None), arguments[::2]


def _from_text(text: str) -> Sublist:
    sublist: Sublist = []
    for k, part in enumerate(text.split("...")):
        if k:
            sublist.append(...)
        for letter in part.replace(" ", ""):
            if letter not in LETTERS:
                raise ShapeError(f"subscripts are letters and '...', got {letter!r} in {text!r}")
            sublist.append(LETTERS.index(letter))
    return sublist


def _from_list(items: Any) -> Sublist:
    if not np.iterable(items):
        raise ShapeError(f"expected a sublist of integers, got {items!r}")
    sublist: Sublist = [item if item is ... else integer(item, "a subscript") for item in items]
    if any(item is not ... and not 0 <= item < len(LETTERS) for item in sublist):
        raise ShapeError(f"a sublist holds integers from 0 to {len(LETTERS) - 1}, got {items}")
    return sublist


def _text(sublist: Sublist) -> str:
    return repr("".join("..." if item is ... else LETTERS[item] for item in sublist))


def _name(label: int) -> str:
    return f"subscript {LETTERS[label]!r}" if label >= 0 else f"axis {label} of the ellipsis"


def _expanded(sublist: Sublist, hidden: int) -> Labels:
    """With `hidden` axes in place of the ellipsis."""
    if sublist.count(...) > 1:
        raise ShapeError(f"expected at most one ellipsis in {_text(sublist)}")
    return tuple(label for item in sublist for label in (range(-hidden, 0) if item is ... else [item]))


def _operand_labels(sublist: Sublist, shape: Shape) -> Labels:
    labels = _expanded(sublist, len(shape) - len(sublist) + 1)
    if len(labels) != len(shape):
        raise ShapeError(f"the subscripts {_text(sublist)} do not fit shape {shape}, which has {len(shape)} axes")
    return labels


def _result_labels(sublist: Sublist | None, uses: Counter[int]) -> Labels:
    hidden = sum(label < 0 for label in uses)
    if sublist is None:
        return tuple(sorted(label for label, count in uses.items() if label < 0 or count == 1))
    if hidden and ... not in sublist:
        raise ShapeError(f"the operands' ellipses stand for {hidden} axes, so the result {_text(sublist)} needs one")
    labels = _expanded(sublist, hidden)
    for label in labels:
        if label not in uses:
            raise ShapeError(f"the result has {_name(label)}, which no operand has")
        if labels.count(label) > 1:
            raise ShapeError(f"the result has {_name(label)} more than once")
    return labels


def _check_extents(operands: Sequence[Labels], shapes: Sequence[Shape]) -> None:
    """An extent of 1 is broadcast across operands, but not along a diagonal."""
    extents: dict[int, int] = {}
    for labels, shape in zip(operands, shapes, strict=True):
        own: dict[int, int] = {}
        for label, n in zip(labels, shape, strict=True):
            if not assume_equal(own.setdefault(label, n), n):
                raise ShapeError(
                    f"{_name(label)} takes a diagonal of shape {shape}, across extents {own[label]} and {n}"
                )
            if (joint := broadcast_extent(extents.get(label, 1), n)) is None:
                raise ShapeError(f"{_name(label)} has extent {extents[label]} in one operand and {n} in another")
            extents[label] = joint
