import json
import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import regionc as rc
from tests.chains import Chain
from tests.support import check, graph_of, iota, phantom


def regions_of(plan):
    return [region for step in json.loads(plan.to_json())["steps"] for region in step["regions"]]


def test_random_chains_equal_numpy_and_nearly_all_become_one_step():
    chains = [Chain(random.Random(seed)) for seed in range(400)]
    single = sum(check(chain, chain.input).stats.steps == 1 for chain in chains)
    assert single >= 0.95 * len(chains)


@pytest.mark.parametrize(
    "options",
    [
        {"fuse": False},
        {"limits": rc.Limits(repeats=0)},
        {"limits": rc.Limits(repeats=0, size=7, stride=100, negative_strides=False, zero_strides=False)},
    ],
    ids=str,
)
def test_random_chains_equal_numpy_under_other_options(options):
    for seed in range(40):
        chain = Chain(random.Random(seed), limit=1000)
        regions = regions_of(check(chain, chain.input, **options))
        assert "limits" not in options or not any("repeat" in region for region in regions)


# The chain, the most Regions that read the input, and the most that fill.
COUNTS = {
    "a transpose undone": (lambda x: x.T.T, 1, 0),
    "a broadcast of a transpose": (lambda x: np.broadcast_to(x.T, (16, *x.shape)), 1, 0),
    "a crop of a pad": (lambda x: np.pad(x, 3)[4:-5, 3:-3], 1, 0),
    "a transpose of a concat": (lambda x: np.concatenate([x, x[:, :5]], 1).T, 2, 0),
    "a transpose of a pad": (lambda x: np.pad(x, [(1, 2), (3, 4)]).T, 1, 4),
    "a misaligned flat slice of a transpose": (lambda x: x.T.ravel()[5:-3], 3, 0),
    "windows over a pad": (lambda x: sliding_window_view(np.pad(x, 1), (3, 3)), 9, 8),
    "four strided slices and a concat": (lambda x: np.stack([x[i:16:2, j:16:2] for j in (0, 1) for i in (0, 1)]), 1, 0),
    "a split undone": (lambda x: np.concatenate(np.split(x, [1, 2, 7], 1), 1), 1, 0),
}


@pytest.mark.parametrize("side", [16, 17, 100, 1021, 2**20])
@pytest.mark.parametrize("name", COUNTS)
def test_region_counts_do_not_follow_the_size(name, side):
    function, reads, fills = COUNTS[name]
    plan = check(function, iota(side, side)) if side <= 100 else rc.compile(graph_of(function, phantom(side, side)))
    origins = [region["origin"] for region in regions_of(plan)]
    assert plan.stats.steps == 1
    assert origins.count("x0") <= reads
    assert len(origins) - origins.count("x0") <= fills


@pytest.mark.parametrize("n", [16, 100])
def test_a_short_staircase_is_rejoined(n):
    assert check(lambda x: x.T.reshape(n, n + 1).T, iota(n, n + 1)).stats.regions == 2


@pytest.mark.parametrize("n", [2**12, 2**20])
def test_a_long_staircase_is_declined_with_a_reason(n):
    plan = rc.compile(graph_of(lambda x: x.T.reshape(n, n + 1).T, phantom(n, n + 1)))
    assert (plan.stats.steps, plan.stats.regions) == (2, 2)
    assert "not fused into transpose_1" in json.loads(plan.to_json())["steps"][0]["reason"]


@pytest.mark.parametrize(("side", "width", "steps"), [(64, 25, 1), (2048, 3, 1), (2048, 25, 2)])
def test_wide_windows_over_a_large_transpose_are_not_fused(side, width, steps):
    graph = graph_of(lambda x: sliding_window_view(x.T, width, 1), phantom(side, side))
    assert rc.compile(graph).stats.steps == steps


def test_a_rank_8_tile_is_one_region():
    assert check(lambda x: np.tile(x, (2,) * 8), iota(2, 3, 2, 1, 2, 3, 2, 2)).stats.regions == 1


def test_offsets_are_64_bit():
    (region,) = regions_of(rc.compile(graph_of(lambda x: x[69999], phantom(70000, 40000))))
    assert region["src"]["offset"] == 2_799_960_000


@pytest.mark.parametrize("axis", [0, 1])
def test_a_many_way_concat_into_a_many_way_split_fuses(axis):
    def function(*parts):
        return np.concatenate(np.split(np.concatenate(parts, axis), 200, axis)[::-1], axis)

    plan = check(function, *(iota(2, 2) + 4 * k for k in range(400)))
    assert (plan.stats.steps, plan.stats.regions) == (1, 400)


def test_a_long_chain_needs_no_recursion():
    def function(x):
        for _ in range(1000):
            x = x.T[::-1]
        return x

    assert check(function, iota(3, 5)).stats.regions == 1


def test_a_region_names_only_the_ops_that_it_came_from():
    plan = rc.compile(graph_of(lambda a, b: np.concatenate([a.T, b[::-1]]), iota(3, 3), iota(3, 3)))
    assert [r["ops"] for r in regions_of(plan)] == [["transpose_0", "concatenate_0"], ["slice_0", "concatenate_0"]]
