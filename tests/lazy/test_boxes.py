import random
from itertools import product

import numpy as np
import pytest

from regionc.lazy.boxes import Boxes, Demand, clipped
from regionc.regions.box import Affine


def points_of(boxes, window):
    rows = np.flatnonzero(boxes.windows == window)
    return [point for k in rows for point in product(*map(range, boxes.first[k], boxes.last[k] + 1))]


def nested_affine(rng, counts):
    strides, reach = [0] * len(counts), 0
    for axis in rng.sample(range(len(counts)), rng.randint(0, len(counts))):
        strides[axis] = (reach + rng.randint(1, 3)) * rng.choice([1, -1])
        reach += abs(strides[axis]) * (counts[axis] - 1)
    return Affine(rng.randint(-5, 5), tuple(strides))


@pytest.mark.parametrize("seed", range(4))
def test_clipping_keeps_exactly_the_points_in_range(seed):
    rng = random.Random(seed)
    for _ in range(40):
        counts = [rng.randint(1, 4) for _ in range(rng.randint(1, 4))]
        affine, whole = nested_affine(rng, counts), Boxes.whole(np.arange(8), counts)
        least, most = affine.bounds(counts)
        lows, highs = np.sort([[rng.randint(least - 2, most + 2) for _ in range(8)] for _ in range(2)], 0)
        parts = list(clipped(whole, affine, lows, highs))
        for window in range(8):
            values = {point: affine.offset + np.dot(point, affine.strides) for point in points_of(whole, window)}
            expected = [point for point, value in values.items() if lows[window] <= value <= highs[window]]
            assert sorted(point for part in parts for point in points_of(part, window)) == expected


def held(demand, window):
    used = (slot for slot in demand.slots if slot.is_used[window])
    return [tuple(map(range, slot.first[window], slot.last[window] + 1, slot.step[window])) for slot in used]


def test_a_windows_boxes_hold_all_that_it_asked_and_depend_on_no_other_window():
    rng = np.random.default_rng(0)
    together, alone = Demand(6, (1, 1)), [Demand(1, (1, 1)) for _ in range(6)]
    asked = []
    for _ in range(30):
        windows = np.flatnonzero(rng.random(6) < 0.6)
        first, steps, counts = (rng.integers(1, high, (len(windows), 2)) for high in (40, 4, 8))
        last, steps = first + steps * (counts - 1), steps * (counts > 1)
        slots = together.add(Boxes(windows, first, last), steps)
        for k, window in enumerate(windows):
            assert alone[window].add(Boxes(np.zeros(1, int), first[[k]], last[[k]]), steps[[k]]) == slots[k]
            asked.append((window, slots[k], tuple(map(range, first[k], last[k] + 1, np.maximum(steps[k], 1)))))
    assert [held(together, window) for window in range(6)] == [held(each, 0) for each in alone]
    for window, slot, ranges in asked:
        assert all(set(wanted) <= set(box) for wanted, box in zip(ranges, held(together, window)[slot], strict=True))


def test_thin_boxes_that_lie_near_each_other_share_a_slot():
    demand = Demand(1, (1, 1))

    def slot_of(first, last):
        return demand.add(Boxes(np.array([0]), np.array([first]), np.array([last])), np.ones((1, 2), int))[0]

    assert slot_of((0, 0), (99, 99)) == 0
    assert [slot_of((row, 0), (row, 99)) for row in (999, 997, 995, 500)] == [1, 1, 1, 2]
