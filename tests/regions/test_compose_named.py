"""Composition with named extents, against enumerated addresses at each of many sizes."""

import random
from itertools import product
from math import prod

import pytest

from regionc.regions.box import Affine, Box, dense_strides
from regionc.regions.compose_named import NamedComposer, UndecidedError
from regionc.regions.cut import Budget
from regionc.regions.extent import estimating, evaluated, maximum, minimum, named

n, m = named("n"), named("m")
EXTENTS = [n, m, n, 2, 3, n + 2, n + m, 2 * n, maximum(n - 1, 0), minimum(m, 2)]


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


@pytest.mark.parametrize("seed", range(3))
def test_a_composition_is_right_at_every_size(seed):
    rng, decided = random.Random(seed), 0
    for _ in range(40):
        shape = tuple(rng.choices(EXTENTS, k=rng.randint(1, 3)))
        producers, consumer = random_producers(rng, shape), random_consumer(rng, shape)
        composer = NamedComposer(consumer, shape, Budget(1000), fills=len(producers) == 1)
        try:
            with estimating():
                parts = [part for producer in producers for part in composer.read_through(consumer, 1, producer)]
        except UndecidedError:
            continue
        decided += 1
        for sizes in ({"n": a, "m": b} for a, b in [*product(range(3), repeat=2), (3, 4), (5, 3)]):
            source = dict(point for producer in producers for point in points(producer, sizes))
            expected = [(dst, read, source[read]) for dst, read in points(consumer, sizes)]
            assert sorted(point for part in parts for point in points(part, sizes)) == sorted(expected), (shape, sizes)
    assert decided >= 30


def test_rows_of_one_length_are_not_found_in_rows_of_another():
    transposed = Box((n, m), (Affine(0, (m, 1)), Affine(0, (1, n))))
    with pytest.raises(UndecidedError):
        NamedComposer(transposed, (n, m), Budget(100), fills=True).read_through(transposed, 1, transposed)
