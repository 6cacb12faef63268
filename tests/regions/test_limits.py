"""How few boxes `fit` makes. That they obey the limits and make the same copies is among the laws."""

import random
from functools import cache
from math import prod

import pytest

from regionc.regions.box import Affine, Box, dense_strides
from regionc.regions.cut import Budget
from regionc.regions.limits import Limits, boxes_within
from tests.support import points


def fewest_regions(box, limits):
    """By exhaustive search among all nested Regions within the limits, those with diagonal loops included."""
    copies = sorted(points(box))
    everything = frozenset(copies)

    def is_allowed(stride):
        in_reach = limits.stride is None or abs(stride) <= limits.stride
        return in_reach and (limits.negative_strides or stride >= 0) and (limits.zero_strides or stride != 0)

    def regions(inner, loops):
        yield frozenset(inner)
        for dst, src in copies if loops else ():
            step = dst - inner[0][0], src - inner[0][1]
            if dst > inner[-1][0] and all(map(is_allowed, step)):
                grown = inner
                for k in range(1, limits.size or len(copies)):
                    grown = grown + [(d + k * step[0], s + k * step[1]) for d, s in inner]
                    if not everything.issuperset(grown):
                        break
                    yield from regions(grown, loops - 1)

    starting_at = {copy: set(regions([copy], 3 + limits.repeats)) for copy in copies}

    @cache
    def fewest(left):
        return 1 + min(fewest(left - region) for region in starting_at[min(left)] if region <= left) if left else 0

    return fewest(everything)


def small_case(rng, volume):
    while prod(counts := [rng.randint(2, rng.choice([3, 7, 20])) for _ in range(rng.randint(1, 4))]) > volume:
        pass
    order = rng.sample(range(len(counts)), len(counts))
    strides = dense_strides([counts[k] + rng.choice([0, 0, 1]) for k in order])
    src = tuple(strides[order.index(k)] * rng.choice([1, 1, 1, 1, -1, 0]) for k in range(len(counts)))
    size, stride = rng.choice([None, 2, 3, 4, 7]), rng.choice([None, None, 3, 6, 10])
    box = Box(tuple(counts), (Affine(0, dense_strides(counts)), Affine(0, src))).canonical()
    return box, Limits(0, size, stride, rng.random() < 0.5, rng.random() < 0.5)


@pytest.mark.parametrize(("cases", "volume"), [(150, 14), pytest.param(2000, 20, marks=pytest.mark.large)])
def test_small_boxes_take_nearly_the_fewest_regions_that_there_are(cases, volume):
    boxes = [small_case(random.Random(seed), volume) for seed in range(cases)]
    counts = [(len(boxes_within(box, limits, Budget(100))), fewest_regions(box, limits)) for box, limits in boxes]
    exact = sum(found == fewest for found, fewest in counts) / cases
    excess = sum(found for found, _ in counts) / sum(fewest for _, fewest in counts) - 1
    print(f"the minimum in {exact:.1%}, {excess:.1%} more in all, at worst {max(a / b for a, b in counts):.2f} times")
    assert all(found >= fewest for found, fewest in counts)
    assert exact >= 0.95
    assert excess <= 0.04


@pytest.mark.parametrize(
    ("shape", "limits", "boxes"),
    [
        ((2**24,), Limits(0, 65535), 1),  # 4096 × 4096
        ((10**7 + 19,), Limits(0, 65535), 2),  # a prime
        ((50,), Limits(0, 7), 1),  # 2 × 5 × 5
        ((8, 8), Limits(0, 7), 2),
        ((1000,), Limits(None, 7, 100), 2),  # no box counts more than 700
        ((2**60,), Limits(None, 2), 1),
        ((2, 3, 4, 5, 6), Limits(0), 6),
        ((2, 3, 4, 5, 6), Limits(1), 2),
    ],
    ids=str,
)
def test_the_number_of_boxes_of_a_transpose(shape, limits, boxes):
    box = Box(shape, (Affine(0, dense_strides(shape)), Affine(0, dense_strides(shape[::-1])[::-1])))
    parts = boxes_within(box, limits, Budget(boxes))
    assert (len(parts), sum(part.volume for part in parts)) == (boxes, box.volume)
