"""The named extents of results that only NumPy can give the shapes of, found by trying a few sizes.

A run compares what NumPy returns with the plan's types, so a formula that fails at another size is an error there.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from math import prod

from regionc.errors import NeedsNumbersError, ShapeError
from regionc.ir.types import Shape, TensorType
from regionc.regions.extent import Sizes, axes_in, evaluated, maximum, minimum

_MAX_SIDE = 1024
"""Of a matrix that is tried."""


def probed(
    types_at: Callable[[Sizes], Sequence[TensorType]], shapes: Sequence[Shape], *, has_matrices: bool
) -> list[TensorType]:
    """The results' types for operands of these shapes. With matrices, named sides are also tried as the longer ones."""
    axes = sorted(axes_in(n for shape in shapes for n in shape))
    unknown = f"the shapes of its results need the size of {' and '.join(map(repr, axes))}"
    sides = [n for shape in shapes for n in shape[-2:]] if has_matrices else []
    longest = max((n for n in sides if type(n) is int), default=0) if axes_in(sides) else 0
    if longest > _MAX_SIDE:
        raise NeedsNumbersError(unknown)
    trials = [
        {axis: 3 + 2 * k for k, axis in enumerate(axes)},
        {axis: 4 + 2 * k for k, axis in enumerate(reversed(axes))},
        dict.fromkeys(axes, max(longest + 1, 13)),
    ]
    answers = []
    for sizes in trials:
        try:
            answers.append(types_at(sizes))
        except ShapeError as error:
            raise NeedsNumbersError(f"{unknown}, as NumPy refuses {sizes}: {error}") from None

    def extent_for(numbers: Sequence[int]) -> int:
        for formula in (numbers[0], *_formulas(shapes)):
            if all(evaluated(formula, sizes) == n for sizes, n in zip(trials, numbers, strict=True)):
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
