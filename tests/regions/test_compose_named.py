"""Composition with named extents, against enumerated addresses at each of many sizes."""

import random
from itertools import pairwise, product
from math import prod

import pytest

from regionc.regions.box import Affine, Box, dense_strides
from regionc.regions.compose_named import NamedComposer, UndecidedError
from regionc.regions.cut import Budget
from regionc.regions.extent import estimating, evaluated, maximum, minimum, named

n, m = named("n"), named("m")
EXTENTS = [n, m, n, 2, 3, n + 2, n + m, 2 * n, maximum(n - 1, 0), minimum(m, 2)]
SIZES = [{"n": a, "m": b} for a, b in [*product(range(3), repeat=2), (3, 4), (5, 3)]]


def points(box, sizes):
    counts = [evaluated(count, sizes) for count in box.counts]
    assert min(counts, default=0) >= 0
    maps = [(evaluated(offset, sizes), [evaluated(s, sizes) for s in strides]) for offset, strides in box.affines]
    return [
        tuple(offset + sum(map(prod, zip(index, strides, strict=True))) for offset, strides in maps)
        for index in product(*map(range, counts))
    ]


def random_producers(rng, shape):
    """Boxes that write a tensor once: a permutation, or two parts that meet on one axis."""
    order = rng.sample(range(len(shape)), len(shape))
    steps = dict(zip(order, dense_strides([shape[axis] for axis in order]), strict=True))
    whole = Box(shape, (Affine(0, dense_strides(shape)), Affine(0, tuple(steps[k] for k in range(len(shape))))))
    if rng.random() < 0.5:
        return [whole.canonical()]
    axis = rng.randrange(len(shape))
    cut = minimum(rng.choice([1, 2, n]), shape[axis])
    parts = whole.narrow(axis, 0, cut), whole.narrow(axis, cut, shape[axis] - cut)
    return [part.canonical() for part in parts if part.volume]


def random_consumer(rng, shape):
    """A slice of each axis, perhaps backwards or by twos, in any order."""
    offset, axes = 0, []
    for extent, stride in zip(shape, dense_strides(shape), strict=True):
        start, count, step = rng.choice(
            [
                *[(0, extent, 1)] * 3,
                (1, maximum(extent - 1, 0), 1),
                (0, minimum(extent, 2), 1),
                (extent - 1, extent, -1),
                (0, (extent + 1) // 2, 2),
            ]
        )
        offset += start * stride
        axes.append((count, step * stride))
    if rng.random() < 0.6:
        rng.shuffle(axes)
    counts, strides = zip(*axes, strict=True)
    return Box(counts, (Affine(0, dense_strides(counts)), Affine(offset, strides))).canonical()


def composed(consumer, shape, producer, fills=False):
    """None if it is declined."""
    try:
        with estimating():
            return NamedComposer(consumer, shape, Budget(1000), fills=fills).read_through(consumer, 1, producer)
    except UndecidedError:
        return None


def check_composition(consumer, shape, producers):
    """Each producer gives just the points that read it. Gives whether none was declined."""
    found = {producer: composed(consumer, shape, producer, fills=len(producers) == 1) for producer in producers}
    for (producer, parts), sizes in product(found.items(), SIZES):
        if parts is not None:
            source = dict(points(producer, sizes))
            expected = [(dst, read, source[read]) for dst, read in points(consumer, sizes) if read in source]
            assert sorted(point for part in parts for point in points(part, sizes)) == sorted(expected), (shape, sizes)
    return None not in found.values()


@pytest.mark.parametrize("seed", range(3))
def test_a_composition_is_right_at_every_size(seed):
    rng = random.Random(seed)
    shapes = (tuple(rng.choices(EXTENTS, k=rng.randint(1, 3))) for _ in range(40))
    assert sum(check_composition(random_consumer(rng, s), s, random_producers(rng, s)) for s in shapes) >= 30


@pytest.mark.parametrize("seed", range(3))
def test_so_is_one_through_a_reshape(seed):
    rng, decided = random.Random(seed), 0
    for _ in range(40):
        shape = tuple(rng.choices([n, m, 2, 3, n + 1], k=rng.randint(2, 3)))
        written, read = rng.sample([shape, shape[::-1], (prod(shape),), (shape[0], prod(shape[1:]))], 2)
        decided += check_composition(random_consumer(rng, read), written, random_producers(rng, written))
    assert decided >= 12


def test_a_remainder_lies_below_its_divisor():
    decided = 0
    for count, offset, divisor in product([n, n + 1, 2 * n + 2, 3, 4], [0, 1, n], [n + 1, 3]):
        box = Box((m, count), (Affine(0, (count, 1)), Affine(offset, (divisor, 1))))
        try:
            parts = NamedComposer(box, (), Budget(100), fills=False).divide(box, divisor)
        except UndecidedError:
            continue
        decided += 1
        for sizes in SIZES:
            expected = [(dst, *divmod(read, evaluated(divisor, sizes))[::-1]) for dst, read in points(box, sizes)]
            assert sorted(point for part in parts for point in points(part, sizes)) == expected
    assert decided >= 8


def test_columns_that_start_within_a_row_are_found():
    whole = Box((n, m + 2), (Affine(0, (m + 2, 1)), Affine(0, (1, n))))
    transposed = whole.with_affines(whole.affines[::-1]).canonical()
    assert check_composition(transposed, whole.counts, [whole.narrow(1, 0, 2), whole.narrow(1, 2, m)])


def test_a_producer_whose_axes_are_in_order_only_at_typical_sizes_is_declined():
    producer = Box((2, 3), (Affine(0, (n + 1, 2)), Affine(0, (3, 1))))
    assert composed(Box((), (Affine(0, ()), Affine(0, ()))), (2 * n + 6,), producer) is None


def test_a_producer_that_runs_over_the_end_of_a_row_is_found_or_declined():
    producer = Box((n, 2), (Affine(2, (3, 1)), Affine(0, (2, 1))))
    transposed = Box((3, n + 1), (Affine(0, (n + 1, 1)), Affine(0, (1, 3))))
    check_composition(transposed, (n + 1, 3), [producer, producer.narrow(1, 0, 1)])


def test_a_sum_over_an_empty_axis_still_writes_each_result_once():
    """The first producer has a column only if there is no row."""
    whole = Box((n, 3), (Affine(0, (3, 1)), Affine(0, (1, n))))
    producers = [whole.narrow(1, start, end - start) for start, end in pairwise([0, 1 - minimum(n, 1), 2, 3])]
    sums = Box((3, n), (Affine(0, (1, 0)), Affine(0, (1, 3))))
    parts = [part for producer in producers for part in composed(sums, (n, 3), producer)]
    for sizes in SIZES:
        assert sorted(dst for part in parts for dst, *_ in points(part.written(), sizes)) == [0, 1, 2]
