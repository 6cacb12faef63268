"""Whether shapes fit each other. For named extents the answer is yes, on a condition that a run checks."""

from functools import reduce

from regionc.errors import NeedsNumbersError, ShapeError
from regionc.ir.types import Shape, stretches
from regionc.regions.conditions import assume_at_most, assume_equal
from regionc.regions.extent import is_named, minimum


def assume_same_shape(first: Shape, second: Shape) -> bool:
    return first == second or (len(first) == len(second) and all(map(assume_equal, first, second)))


def assume_multiple(extent: int, factor: int) -> bool:
    return assume_equal(extent % factor, 0)


def assume_broadcasts(shape: Shape, target: Shape) -> bool:
    """Whether `np.broadcast_to` takes the one to the other."""
    return len(shape) <= len(target) and all(map(_reaches, reversed(shape), reversed(target)))


def _reaches(extent: int, target: int) -> bool:
    if extent in (1, target):
        return True
    return assume_at_most(minimum(target, 1), extent) if stretches(extent) else assume_equal(extent, target)


def broadcast_extent(first: int, second: int) -> int | None:
    """None if they do not broadcast together. Of two that must be equal, it is the one that is simpler to write."""
    if first == second or second == 1:
        return first
    if first == 1:
        return second
    if stretches(first) and stretches(second):
        return minimum(first, second)
    kept, other = sorted((first, second), key=lambda n: (stretches(n), is_named(n), len(str(n))))
    return kept if _reaches(other, kept) else None


def broadcast_shape(*shapes: Shape) -> Shape:
    def joint(first: Shape, second: Shape) -> Shape:
        lacking = len(first) - len(second)
        extents = list(map(broadcast_extent, (1,) * -lacking + first, (1,) * lacking + second))
        if None in extents:
            raise ShapeError(f"shapes {' and '.join(map(str, shapes))} do not broadcast together")
        return tuple(extents)  # type: ignore[arg-type]

    return reduce(joint, shapes)


def require_numbers(shape: Shape, why: str) -> None:
    for extent in shape:
        if is_named(extent):
            raise NeedsNumbersError(f"{why}, so it needs the size of {extent.names}")
