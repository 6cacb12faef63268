"""The two primitives of composition. Both cut a box by its last map."""

from math import gcd

from regionc.regions.box import Affine, Box


class OverBudgetError(Exception):
    """The work would exceed its budget. Callers turn this into a declined fusion or a refusal."""


class Budget:
    """A number of boxes that a computation may still create."""

    def __init__(self, boxes: int) -> None:
        self.left = boxes

    def charge(self, boxes: int) -> None:
        self.left -= boxes
        if self.left < 0:
            raise OverBudgetError


def clip(box: Box, lo: int, hi: int, budget: Budget) -> list[Box]:
    """Disjoint boxes that hold exactly the points of `box` where lo ≤ last map ≤ hi."""
    low, high = box.bounds(-1)
    if high < lo or low > hi:
        return []
    if lo <= low and high <= hi:
        return [box]
    choices = []
    for axis, (count, stride) in enumerate(zip(box.counts, box.affines[-1].strides, strict=True)):
        if count == 1 or stride == 0:
            continue
        # The slab at index i spans [first + i·stride, last + i·stride].
        first = low - min(0, (count - 1) * stride)
        last = high - max(0, (count - 1) * stride)
        touching = _indices_between(lo - last, hi - first, stride, count)
        inside = _indices_between(lo - first, hi - last, stride, count)
        choices.append((len(touching) - len(inside), -abs(stride), axis, touching, inside))
    straddlers, _, axis, touching, inside = min(choices)
    budget.charge(straddlers)
    if inside:
        boxes = [box.narrow(axis, inside.start, len(inside))]
        edges = [*range(touching.start, inside.start), *range(inside.stop, touching.stop)]
    else:
        boxes, edges = [], list(touching)
    for index in edges:
        boxes += clip(box.narrow(axis, index, 1), lo, hi, budget)
    return boxes


def _indices_between(lo: int, hi: int, stride: int, count: int) -> range:
    """The indices i below `count` with lo ≤ i·stride ≤ hi."""
    if stride < 0:
        lo, hi, stride = -hi, -lo, -stride
    return range(max(0, -(-lo // stride)), min(count, hi // stride + 1))


def divide(box: Box, divisor: int, budget: Budget) -> list[Box]:
    """Disjoint boxes that cover `box`, with its last map f replaced by `f % divisor` and `f // divisor`."""
    offset, strides = box.affines[-1]
    start = offset % divisor
    remainder = Affine(start, tuple([(start + stride) % divisor - start for stride in strides]))
    low, high = remainder.bounds(box.counts)
    if low >= 0 and high < divisor:
        return [_with_quotient(box, remainder, divisor)]

    # Whole periods leave the remainder unchanged, so tiling by one removes the dependence on size.
    periods = [(divisor // gcd(stride, divisor), axis) for axis, stride in enumerate(strides)]
    periodic = [(period, axis) for period, axis in periods if 1 < period <= box.counts[axis] // 2]
    if periodic:
        period, axis = min(periodic)
        budget.charge(2)
        return [part for tile in box.tile(axis, period) for part in divide(tile, divisor, budget)]

    remainder = Affine(start, least_residues(strides, divisor))
    low, high = remainder.bounds(box.counts)
    carries = range(low // divisor, high // divisor + 1)
    budget.charge(len(carries))
    boxes = []
    for carry in carries:
        carried = box.with_affines((*box.affines, remainder.shifted(-carry * divisor)))
        for part in clip(carried, 0, divisor - 1, budget):
            boxes.append(_with_quotient(part.with_affines(part.affines[:-1]), part.affines[-1], divisor))
    return boxes


def least_residues(strides: tuple[int, ...], divisor: int) -> tuple[int, ...]:
    """Each stride's residue of least magnitude; on a tie, the one with the stride's sign."""
    residues = []
    for stride in strides:
        residue = stride % divisor
        negative = 2 * residue > divisor or (2 * residue == divisor and stride < 0)
        residues.append(residue - divisor if negative else residue)
    return tuple(residues)


def _with_quotient(box: Box, remainder: Affine, divisor: int) -> Box:
    offset, strides = box.affines[-1].plus(remainder, -1)
    quotient = Affine(offset // divisor, tuple([stride // divisor for stride in strides]))
    return Box(box.counts, (*box.affines[:-1], remainder, quotient))
