"""A stored tensor has only the elements that are read."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import regionc as rc
from regionc.ir.types import TensorType
from regionc.ir.value import Value
from regionc.passes.bounds import needed_ranges
from tests.chains import Mixture
from tests.passes.test_compute import softmax, within_rounding
from tests.seeds import seeds
from tests.support import check, graph_of, iota, noise, phantom


def two_pools(x):
    return rc.ops.average_pool(rc.ops.max_pool(x[None, None], 3, strides=1, padding=1), 5, strides=1)[0, 0]


PROGRAMS = {
    "a resize by tables": lambda x: rc.ops.resize(x, (len(x) * 2 - 3, len(x) * 2 + 7), mode="linear"),
    "a doubling resize": lambda x: rc.ops.resize(x, (len(x) * 2, len(x) * 2), mode="cubic"),
    "a softmax": lambda x: softmax(x[:, :300]),
    "centred columns": lambda x: (x - x.mean(0))[:, ::-1].T[:, :1],
    "two pools": two_pools,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_crop_has_the_values_of_the_whole_and_verifies(name):
    def cropped(x):
        return PROGRAMS[name](x)[20:52, :40]

    x = noise(301, 301)
    (whole,) = rc.compile(graph_of(PROGRAMS[name], x), fuse=False).run({"x0": x}, backend="numpy").values()
    plan = check(cropped, x, expected=whole[20:52, :40], same=within_rounding)
    assert rc.verify(graph_of(cropped, x), plan, backend="numpy")


@pytest.mark.parametrize("name", ["a resize by tables", "a doubling resize", "a softmax", "two pools"])
def test_a_crop_costs_the_same_whatever_it_is_cut_from(name):
    def stats(side):
        graph = graph_of(lambda x: PROGRAMS[name](x)[100:164, 200:264], phantom(side, side, dtype="f4"))
        return rc.compile(graph).stats

    crop_bytes = 64 * 64 * 4
    for found in stats(1001), stats(8001):
        assert found.arena_bytes + found.scratch_bytes <= 2 * crop_bytes
        assert found.bytes_moved <= 16 * crop_bytes


def test_every_tenth_row_is_reduced():
    plan = check(lambda x: (x - x.max(1, keepdims=True))[5::10], noise(1000, 300))
    (step,) = plan._program.steps
    assert [nest.box.volume for nest in step.nests] == [100 * 300] * 2


def test_a_tensor_that_is_an_output_is_kept_whole():
    check(lambda x: ((top := x.max(1, keepdims=True)), (x - top)[3:5]), noise(40, 30))


@given(st.data())
def test_the_ranges_of_a_slice_are_the_slice(data):
    shape = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=3))
    slices = [data.draw(st.slices(n).filter(lambda s, n=n: range(n)[s])) for n in shape]
    value = Value(TensorType.of(iota(*shape)))
    ranges = [range(n)[each] for n, each in zip(shape, slices, strict=True)]
    assert list(map(list, needed_ranges(value.select(ranges).nests, value))) == list(map(sorted, ranges))


@pytest.mark.parametrize("seed", seeds(30, of=1500))
def test_random_crops_of_random_graphs_agree_with_numpy(seed):
    rng = random.Random(seed)
    graph = Mixture(rng, side=12, limit=20_000)
    crop = tuple(slice(rng.randrange(n), None, rng.choice([1, 2, -1, -3])) for n in graph(graph.input)[0].shape)
    check(lambda x: graph(x)[0][crop], graph.input, same=within_rounding)
