"""The named extents of results that only NumPy can give the shapes of, found by trying a few sizes.

A run compares what NumPy returns with the plan's types, so a formula that fails at another size is an error there.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from math import prod
from typing import TypeAlias

from regionc.errors import NeedsNumbersError, ShapeError
from regionc.ir.types import Shape, TensorType
from regionc.regions.conditions import assume_equal
from regionc.regions.extent import TYPICAL_SIZE, axes_in, evaluated, is_named, maximum, minimum, named

TypesFor: TypeAlias = Callable[[Sequence[Shape]], Sequence[TensorType]]
"""The results' types for operands of these shapes. Raises ShapeError if NumPy refuses them."""

_MAX_SIDE = 1024
"""Of a matrix that is tried."""


def probed(types_for: TypesFor, shapes: Sequence[Shape], *, has_matrices: bool) -> Sequence[TensorType]:
    """The results' types for named shapes. With matrices, named sides are also tried as the longer ones."""
    try:
        return _probed(types_for, shapes, has_matrices=has_matrices)
    except NeedsNumbersError:
        if (tied := _tied(shapes)) == list(shapes):
            raise
    return _probed(types_for, tied, has_matrices=has_matrices)


def _tied(shapes: Sequence[Shape]) -> list[Shape]:
    """On the condition that extents which are equal for long axes are equal, as both of `x[:3, :3]` are to 3."""
    extents = [n for shape in shapes for n in shape]
    long = {axis: TYPICAL_SIZE * (k + 1) + 1 for k, axis in enumerate(sorted(axes_in(extents)))}
    first = {evaluated(n, long): n for n in sorted(extents, key=is_named, reverse=True)}
    twins = {n: first[evaluated(n, long)] for n in extents}
    return [tuple(twins[n] if assume_equal(n, twins[n]) else n for n in shape) for shape in shapes]


def _probed(types_for: TypesFor, shapes: Sequence[Shape], *, has_matrices: bool) -> Sequence[TensorType]:
    """Each extent varies as if it were an axis. At a few sizes of its own axes, `min(n, 2)` would pass for 2."""
    extents = list(dict.fromkeys(n for shape in shapes for n in shape if is_named(n)))
    axes = list(map(str, extents))
    stand_ins = [tuple(named(str(n)) if is_named(n) else n for n in shape) for shape in shapes]
    unknown = f"the shapes of its results need the size of {' and '.join(map(repr, sorted(axes_in(extents))))}"
    sides = [n for shape in shapes for n in shape[-2:]] if has_matrices else []
    longest = max((n for n in sides if type(n) is int), default=0) if axes_in(sides) else 0
    if longest > _MAX_SIDE:
        raise NeedsNumbersError(unknown)
    least = 3
    if len(extents) == 1 and not has_matrices:  # a flattened tensor is never short, and arguments may count on that
        least = max(least, evaluated(extents[0], dict.fromkeys(axes_in(extents), least)))
    trials = [
        {axis: least + 2 * k for k, axis in enumerate(axes)},
        {axis: least + 1 + 2 * k for k, axis in enumerate(reversed(axes))},
        dict.fromkeys(axes, max(longest + 1, least + 10)),
    ]
    answers = []
    for sizes in trials:
        tried = [tuple(evaluated(n, sizes) for n in shape) for shape in stand_ins]
        try:
            answers.append(types_for(tried))
        except ShapeError as error:
            raise NeedsNumbersError(f"{unknown}, as NumPy refuses {' and '.join(map(str, tried))}: {error}") from None

    def extent_for(numbers: Sequence[int]) -> int:
        if len(set(numbers)) == 1:
            return numbers[0]
        for stand_in, formula in zip(_formulas(stand_ins), _formulas(shapes), strict=True):
            if all(evaluated(stand_in, sizes) == n for sizes, n in zip(trials, numbers, strict=True)):
                return formula
        raise NeedsNumbersError(unknown)

    results = zip(*answers, strict=True)
    return [each[0].with_shape(map(extent_for, zip(*(t.shape for t in each), strict=False))) for each in results]


def _formulas(shapes: Sequence[Shape]) -> Iterator[int]:
    """What NumPy's functions make of their operands' extents."""
    extents = list(dict.fromkeys(n for shape in shapes for n in shape))
    yield from extents
    yield from (prod(shape) for shape in shapes)
    for n in extents:
        yield from (n // 2 + 1, 2 * maximum(n - 1, 0), maximum(n - 1, 0), n + 1)
    for first, second in combinations(extents, 2):
        yield from (minimum(first, second), maximum(first, second))
