"""Each function of the algebra against enumerated addresses."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regionc.regions.box import Affine, Box
from regionc.regions.compose import WriterIndex, read_through
from regionc.regions.cover import are_disjoint, complement, covers_once, split_nested
from regionc.regions.cut import Budget, OverBudgetError, clip, divide
from regionc.regions.limits import Limits, boxes_within
from regionc.regions.region import padded
from tests.support import points


def plenty():
    return Budget(10**6)


@st.composite
def forms(draw, rank):
    return Affine(draw(st.integers(-10, 60)), tuple(draw(st.integers(-13, 13)) for _ in range(rank)))


@st.composite
def boxes(draw):
    counts = tuple(draw(st.lists(st.integers(1, 7), max_size=4)))
    return Box(counts, (draw(forms(len(counts))), draw(forms(len(counts)))))


@st.composite
def nested_boxes(draw):
    counts = draw(st.lists(st.integers(1, 5), max_size=4))
    strides, reach = [], 0
    for count in reversed(counts):
        strides.insert(0, reach + draw(st.sampled_from([1, 1, 2, 4])))
        reach += (count - 1) * strides[0]
    return Box(tuple(counts), (Affine(draw(st.integers(0, 20)), tuple(strides)), draw(forms(len(counts))))).canonical()


def all_points(parts):
    return Counter(point for part in parts for point in points(part))


@given(boxes())
def test_canonical_form_keeps_the_copies_and_is_a_fixed_point(box):
    canonical = box.canonical()
    assert all_points([canonical]) == all_points([box])
    assert canonical.canonical() == canonical
    assert 1 not in canonical.counts


@given(boxes())
def test_a_box_can_be_padded_to_a_regions_axes(box):
    assert len(padded(box).counts) >= 3
    assert points(padded(box)) == points(box)


@given(boxes(), st.integers(-20, 60), st.integers(0, 40))
def test_clip_keeps_exactly_the_points_in_range(box, lo, width):
    expected = Counter(point for point in points(box) if lo <= point[-1] <= lo + width)
    assert all_points(clip(box, lo, lo + width, plenty())) == expected


@given(boxes(), st.integers(1, 15))
def test_divide_gives_floor_division(box, divisor):
    expected = Counter((dst, f % divisor, f // divisor) for dst, f in points(box))
    assert all_points(divide(box, divisor, plenty())) == expected


@given(boxes(), nested_boxes())
def test_reading_through_a_producer_follows_both_maps(consumer, producer):
    source_of = dict(points(producer))
    expected = Counter((dst, src, source_of[src]) for dst, src in points(consumer) if src in source_of)
    assert all_points(read_through(consumer, 1, producer, plenty())) == expected


def test_the_budget_is_charged_before_a_long_loop():
    triangle = Box((2**40, 2**40), (Affine(0, (1, 1)),))
    with pytest.raises(OverBudgetError):
        clip(triangle, 0, 2**40, Budget(1000))


@given(st.lists(nested_boxes(), min_size=1, max_size=12), boxes())
def test_the_index_misses_no_writer(producers, consumer):
    reads = {src for _, src in points(consumer)}
    needed = {k for k, box in enumerate(producers) if reads & {dst for dst, _ in points(box)}}
    assert needed <= set(WriterIndex(producers).candidates(consumer, 1))


def test_the_index_tells_columns_apart():
    columns = [Box((50, 2), (Affine(2 * k, (200, 1)), Affine(0, (2, 1)))) for k in range(100)]
    assert WriterIndex(columns).candidates(Box((50, 3), (Affine(0, (3, 1)), Affine(41, (200, 1)))), 1) == [20, 21]


@given(nested_boxes(), st.integers(0, 5))
def test_a_box_and_its_complement_cover_once(box, spare):
    size = box.bounds(0)[1] + 1 + spare
    parts = [box, *complement([box], size)]
    assert sorted(dst for part in parts for dst, _ in points(part)) == list(range(size))
    assert covers_once(parts, size)
    assert not covers_once([*parts[1:], box.with_affines(form.shifted(1) for form in box.affines)], size)


def test_equal_volume_is_not_taken_for_cover():
    evens = Box((2**50,), (Affine(0, (2,)),))
    assert covers_once([evens, Box((2**50,), (Affine(1, (2,)),))], 2**51)
    assert not covers_once([evens, evens], 2**51)


@given(boxes())
def test_splitting_into_nested_boxes_keeps_the_last_write(box):
    parts = split_nested(box, plenty())
    assert all(part.is_nested() for part in parts)
    assert {dst: src for part in parts for dst, src in points(part)} == dict(points(box))


limits = st.builds(
    Limits,
    st.none() | st.integers(0, 1),
    st.none() | st.integers(1, 4),
    st.none() | st.integers(1, 12),
    st.booleans(),
    st.booleans(),
)


@given(nested_boxes(), limits)
def test_fitted_boxes_obey_the_limits_and_make_the_same_copies(box, limits):
    parts = boxes_within(box, limits, plenty())
    assert all_points(parts) == all_points([box])
    for part in parts:
        strides = [stride for form in part.affines for stride in form.strides]
        assert limits.repeats is None or len(part.counts) <= 3 + limits.repeats
        assert all(count <= (limits.size or count) for count in part.counts)
        assert limits.stride is None or all(abs(stride) <= limits.stride for stride in strides)
        assert limits.negative_strides or all(stride >= 0 for stride in strides)
        assert limits.zero_strides or 0 not in strides


def test_boxes_that_are_called_disjoint_share_no_address():
    rng, proved = random.Random(0), 0

    def box():
        counts = [rng.randint(1, 4) for _ in range(rng.randint(0, 3))]
        strides = [rng.choice([0, 1, -1, 2, 3, 8, -8, 16, 40]) for _ in counts]
        return Box(tuple(counts), (Affine(rng.randint(0, 40), tuple(strides)),))

    for first, second in ((box(), box()) for _ in range(5000)):
        if are_disjoint(first, second):
            assert set(points(first)).isdisjoint(points(second))
            proved += 1
    assert proved > 2500
