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
