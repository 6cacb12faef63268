import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import regionc as rc
from tests.chains import Mixture
from tests.seeds import seeds
from tests.support import assert_close, assert_same_bits, check, graph_of, noise


def within_rounding(actual, expected):
    if expected.dtype.kind != "f":
        return assert_same_bits(actual, expected)
    return np.testing.assert_allclose(actual, expected, 1e-4, 1e-4 * max(1, np.abs(expected).max()), strict=True)


@pytest.mark.parametrize("seed", seeds(40, of=500))
def test_random_graphs_agree_with_numpy_fused_and_unfused(seed, tmp_path):
    graph = Mixture(random.Random(seed), **({"side": 30, "limit": 300_000} if seed % 3 == 0 else {}))
    check(graph, graph.input, same=within_rounding, fuse=False)
    plan = check(graph, graph.input, same=within_rounding)
    plan.save(tmp_path / "plan.json")
    loaded = rc.load_plan(tmp_path / "plan.json")
    assert loaded.to_json() == plan.to_json()
    within_rounding(loaded.run({"x0": graph.input})["y0"], graph(graph.input)[0])


MEAN = np.array([1, 2, 3], "f4")[:, None, None]


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ((x.transpose(2, 0, 1) - MEAN) * 0.5)[:, ::-1],
        lambda x: np.pad(np.sqrt(abs(x)), 1).T + 1,
        lambda x: (x * x).sum(1).T[::2] / 3,
        lambda x: np.broadcast_to(x[:, :1], x.shape) * x[:1] + x[:, :, :1],
        lambda x: np.concatenate([x + 1, x, x * 2], -1),
        lambda x: (x + 1).T[:, np.random.default_rng(0).integers(0, 90, 200)].max(0),
        lambda x: x[1:] * x[1:] - (x * x)[:-1],
        softmax,
    ],
)
def test_movement_and_arithmetic_make_one_step(function):
    stats = check(function, noise(70, 90, 3), same=assert_close).stats
    assert (stats.steps, stats.arena_bytes) == (1, 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (sliding_window_view(np.pad(x, 4), (9, 9)) * noise(9, 9)).sum((2, 3)),
        lambda x: (np.concatenate([x, x[::-1]], 1)[:, None] * np.concatenate([x, x], 1)).max(2),
    ],
)
def test_windows_and_broadcasts_are_never_stored(function):
    x = noise(100, 100)
    stats = check(function, x, same=within_rounding).stats
    assert stats.arena_bytes + stats.scratch_bytes <= 4 * x.nbytes


def test_costly_arithmetic_is_not_repeated_for_each_element_of_a_broadcast():
    plan = check(lambda x: x * np.exp(np.sin(x[0])), noise(3000, 200), same=assert_close)
    assert "computed 3000 times" in plan.to_json()


def test_a_long_formula_is_cut():
    def function(x):
        for k in range(1000):
            x = x * 3 + k
        return x

    plan = check(function, noise(50, dtype="int32"))
    assert max(len(nest.formula.terms) for step in plan._program.steps for nest in step.nests) <= 512


def test_a_rounding_that_goes_the_other_way_does_not_fail_verification():
    def resizing(shape, size, mode):
        return graph_of(lambda x: rc.ops.resize(x, size, mode=mode) * 0.5, noise(*shape, dtype="u1"))

    report = rc.verify(resizing((1080, 1920), (641, 647), "linear"))
    assert (report.ok, report.proved) == (True, False)
    right, wrong = (resizing((108, 192), (65, 67), mode) for mode in ("linear", "cubic"))
    assert not rc.verify(right, rc.compile(wrong))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(
    "first", [lambda x: x.sum(0), lambda x: rc.ops.max_pool(x, 3), lambda x: rc.ops.average_pool(x, 2)]
)
def test_a_reduction_that_is_read_at_several_taps_keeps_its_own_axes(first, mode):
    x = noise(2, 1, 96, 96)
    expected = rc.ops.resize(first(x), (4, 4), mode=mode)
    check(lambda x: rc.ops.resize(first(x), (4, 4), mode=mode), x, expected=expected, same=assert_close)


@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("box", [np.s_[11:102, 33:184], np.s_[10:101, 32:183], np.s_[100:9:-1, 182:31:-1]])
def test_a_crop_of_odd_size_between_a_conversion_and_a_resize_is_not_stored(box, mode):
    def function(x):
        return rc.image.resize(rc.image.convert(x, "nv12", "rgb")[box], (23, 29), mode=mode)

    frame = noise(180, 200, dtype="u1")
    stats = check(function, frame).stats
    assert (stats.steps, stats.arena_bytes) == (1, 0)
