import json
import random

import numpy as np
import pytest

import regionc as rc
from tests.chains import Chain, Mixture
from tests.support import BACKENDS, assert_same_bits, check, graph_of, iota, noise, poisoned

TIGHT = rc.Limits(repeats=0, size=7, stride=100, negative_strides=False, zero_strides=False)
SEEDS = [range(40), pytest.param(range(40, 3000), marks=pytest.mark.large)]


def regions_of(plan):
    return [region for step in json.loads(plan.to_json())["steps"] for region in step.get("regions", ())]


def assert_tight(plan):
    for region in regions_of(plan):
        assert "repeat" not in region
        assert max(region["size"]) <= 7
        assert all(1 <= stride <= 100 for side in ("src", "dst") for stride in region[side]["stride"])


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_random_chains_obey_tight_limits_and_equal_numpy(seeds):
    for seed in seeds:
        chain = Chain(random.Random(seed), limit=1000)
        assert_tight(check(chain, chain.input, limits=TIGHT, fuse=seed % 4 > 0))
        plan, expected = rc.compile(graph_of(chain, chain.input))._within(TIGHT), chain(chain.input)
        assert_tight(plan)
        for backend in BACKENDS:
            results = plan.run({"x0": chain.input}, backend=backend, out={"y0": poisoned(expected)})
            assert_same_bits(results["y0"], expected)
        assert regions_of(plan._within(TIGHT)) == regions_of(plan)


def test_the_regions_of_compute_and_scatter_steps_obey_them_too():
    def function(x, indices):
        return np.concatenate([x.T * 2, x.T[::-1]]), rc.ops.scatter(x[::-1], indices, x[:1, :2])

    arrays = noise(9, 11), np.array([[3, 1]])
    plan = rc.compile(graph_of(function, *arrays), limits=TIGHT)
    assert {step["kind"] for step in json.loads(plan.to_json())["steps"] if step["regions"]} >= {"compute", "scatter"}
    assert_tight(plan)
    assert rc.verify(graph_of(function, *arrays), plan, {"x1": arrays[1]}).ok
    for seed in range(10):
        mixture = Mixture(random.Random(seed), limit=500)
        assert_tight(rc.compile(graph_of(mixture, mixture.input), limits=TIGHT))


@pytest.mark.parametrize("dtype", ["float32", "S3"])
def test_padding_without_zero_strides_takes_no_more_regions(dtype, tmp_path):
    x = iota(3, 224, 224, dtype=dtype)
    graph = graph_of(lambda x: np.pad(x, [(0, 0), (2, 2), (3, 3)], constant_values=7), x)
    free = rc.compile(graph, limits=rc.Limits(repeats=0))
    free._within(rc.Limits(repeats=0, zero_strides=False)).save(tmp_path / "p.json")
    plan = rc.load_plan(tmp_path / "p.json")
    assert plan.stats.regions == free.stats.regions
    assert not any(0 in region["src"]["stride"] for region in regions_of(plan))
    assert rc.verify(graph, plan).proved


def test_a_saved_plan_keeps_its_split_regions_through_loading_and_running(tmp_path):
    plan = rc.compile(graph_of(np.copy, iota(1000)), limits=TIGHT)
    plan.save(tmp_path / "p.json")
    loaded = rc.load_plan(tmp_path / "p.json")
    loaded.run({"x0": iota(1000)})
    assert loaded.stats.regions >= 3
    assert loaded.to_json() == loaded._within(rc.Limits(size=1000, zero_strides=False)).to_json() == plan.to_json()


def test_a_fitted_plan_still_knows_its_ops():
    plan = rc.compile(graph_of(np.transpose, iota(20, 30)))
    assert plan._within(TIGHT)._outline is plan._outline is not None


def assert_within(plan, limits, itemsize):
    """From the plan's JSON, and the words of the documentation."""
    unit = itemsize if limits.unit == "bytes" else 1
    for region in regions_of(plan):
        repeats = region.get("repeat", [])
        *counts, run = [loop["count"] for loop in repeats] + region["size"]
        assert len(repeats) <= limits.repeats
        assert max(*counts, run * unit) <= limits.size
        for side in "src", "dst":
            *outer, inner = strides = [loop[side] for loop in repeats] + region[side]["stride"]
            assert all(abs(stride) * unit <= limits.stride and (stride or limits.zero_strides) for stride in strides)
            assert inner == 1 or not limits.contiguous
            assert all(n * itemsize % (limits.align or 1) == 0 for n in (region[side]["offset"], *outer))


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 300), marks=pytest.mark.large)], ids=str)
def test_random_chains_obey_limits_in_bytes(seeds):
    for seed in seeds:
        rng = random.Random(seed)
        chain = Chain(rng, length=3, side=12, limit=1000)
        sizes = rng.randint(0, 1), rng.choice([4, 10, 30]), rng.choice([8, 100, 1000])
        limits = rc.Limits(*sizes, zero_strides=seed % 3 > 0, unit="bytes", contiguous=seed % 2 > 0, align=4)
        graph = graph_of(chain, chain.input)
        plan = rc.compile(graph, limits=limits)
        assert_within(plan, limits, 4)
        assert_same_bits(plan.run({"x0": chain.input}, backend="numpy")["y0"], chain(chain.input))
        assert plan._within(limits).to_json() == plan.to_json()


@pytest.mark.parametrize(
    ("length", "limits", "sizes"),
    [
        (1000, {"size": 1024}, [[1, 4, 250]]),
        (1009, {"size": 1024}, [[1, 3, 256], [1, 1, 241]]),  # a prime, and runs of one element would be slow
        (1000, {"size": 1000, "align": 64}, [[1, 4, 240], [1, 1, 40]]),
        (1000, {"size": 1024, "stride": 400}, [[1, 10, 100]]),
    ],
    ids=str,
)
def test_a_long_run_is_cut_into_long_pieces(length, limits, sizes):
    plan = check(np.copy, iota(length), limits=rc.Limits(0, unit="bytes", contiguous=True, **limits))
    assert [region["size"] for region in regions_of(plan)] == sizes


def test_an_alignment_holds_for_fills_and_in_the_arena():
    x, limits = iota(3, 96), rc.Limits(0, 512, 2000, zero_strides=False, unit="bytes", contiguous=True, align=96)
    graph = graph_of(lambda x: np.pad(x[::-1, :24], [(0, 0), (24, 0)])[::-1], x)
    plan = rc.compile(graph, fuse=False, limits=limits)
    assert_within(plan, limits, 4)
    offsets = [buffer.arena for buffer in plan._program.tensors.values() if buffer.arena is not None]
    assert sorted(offsets) == [0, 384]
    assert rc.verify(graph, plan).proved


@pytest.mark.parametrize(
    ("function", "limits", "message"),
    [
        (lambda x: x[:, 1:5], {"align": 16}, "node 'slice_0'.* a run of 16 bytes starts at byte 4 of its source"),
        (lambda x: x[:, :3], {"align": 16}, "starts at byte 12 of its destination"),
        (np.transpose, {"align": 8}, "node 'transpose_0'.* a run of 4 bytes"),
        (np.copy, {"align": 16, "size": 3}, "'x0' to 'y0'.* pieces of at most 12 bytes cannot all be aligned"),
        (np.flip, {"unit": "bytes", "stride": 2}, "one element has 4 bytes, and the largest stride is 2"),
        (np.copy, {"unit": "words"}, "unit is 'elements' or 'bytes'"),
        (np.copy, {"align": 0}, "align is None or an integer of at least 1"),
    ],
)
def test_a_region_that_cannot_obey_is_an_error_that_names_its_op(function, limits, message):
    with pytest.raises(rc.RegioncError, match=message):
        rc.compile(graph_of(function, iota(4, 8)), limits=rc.Limits(**limits))
