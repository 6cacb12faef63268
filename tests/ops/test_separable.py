"""Large pools and flat morphology, which are taken in levels, against torch and SciPy."""

import random

import numpy as np
import pytest
from scipy import ndimage

import regionc as rc
from regionc.ops import average_pool, dilation2d, erosion2d, max_pool, morphology, pool
from tests.support import assert_close, check, graph_of, noise, phantom


def nests(function, x):
    return [nest for step in rc.compile(graph_of(function, x))._program.steps for nest in step.nests]


def work(function, x):
    return sum(nest.box.volume for nest in nests(function, x))


@pytest.fixture
def in_levels(monkeypatch):
    """Tensors that are small enough for a quick test would be taken directly."""
    for module in pool, morphology:
        monkeypatch.setattr(module, "pays_to_separate", lambda x, window: True)


def same_values(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.usefixtures("in_levels")
@pytest.mark.parametrize("seed", range(18))
def test_pools_against_torch(seed):
    torch = pytest.importorskip("torch")
    rng, rank, is_max = random.Random(seed), seed % 3 + 1, seed % 2
    kernel = [rng.randint(*[(30, 400), (2, 45), (1, 7)][rank - 1]) for _ in range(rank)]
    strides, padding = [rng.choice([1, 1, 2, 3]) for _ in kernel], [rng.randint(0, k // 2) for k in kernel]
    dilations = [rng.randint(1, 2) if is_max else 1 for _ in kernel]
    x = noise(1, 2, *(k * d + rng.randint(1, 3 * k) for k, d in zip(kernel, dilations, strict=True)), seed=seed)
    x[0, 0].flat[rng.randrange(x.size // 2)] = np.nan
    options = {"ceil_mode": rng.random() < 0.5} | ({} if is_max else {"count_include_pad": rng.random() < 0.5})
    theirs = getattr(torch.nn.functional, f"{'max' if is_max else 'avg'}_pool{rank}d")
    expected = theirs(torch.from_numpy(x).double(), kernel, strides, padding, *[dilations][:is_max], **options)

    def function(x):
        op = max_pool if is_max else average_pool
        return op(x, kernel, strides=strides, dilations=dilations, padding=padding, **options)

    check(function, x, expected=expected.numpy().astype("f4"), same=same_values if is_max else assert_close)
    assert rc.verify(graph_of(function, x))


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2"])
def test_large_pools_with_channels_last_against_scipy(dtype):
    x, size = noise(1, 70, 90, 2, dtype=dtype), (1, 37, 41, 1)
    options = {"strides": 1, "padding": "same", "layout": "NHWC"}
    greatest = ndimage.maximum_filter(x.astype("f8"), size, mode="nearest").astype(dtype)
    check(lambda x: max_pool(x, (37, 41), **options), x, expected=greatest)
    mean = ndimage.uniform_filter(x.astype("f8"), size, mode="constant")
    expected = (mean if dtype == "f2" else np.rint(mean)).astype(dtype)
    check(
        lambda x: average_pool(x, (37, 41), count_include_pad=True, **options), x, expected=expected, same=assert_close
    )


def test_a_huge_term_leaves_no_trace_in_other_windows():
    x = np.ones((1, 1, 5_000), "f4")
    x[..., 0] = 1e30
    check(lambda x: average_pool(x, 999, strides=1)[..., 1:], x, expected=np.ones((1, 1, 4_001), "f4"))


@pytest.mark.parametrize(("dtype", "height"), [("f4", 0.3), ("u1", 9), ("i8", 0)])
def test_flat_morphology_against_scipy(dtype, height):
    x, weight = noise(1, 1, 70, 90, dtype=dtype), np.full((1, 31, 43), height, dtype)
    for ours, theirs, sign in (dilation2d, ndimage.maximum_filter, 1), (erosion2d, ndimage.minimum_filter, -1):
        expected = theirs(x.astype("f8"), (1, 1, 31, 43), mode="nearest") + sign * float(weight.flat[0])
        expected = (expected.clip(0, 255) if dtype == "u1" else expected).astype(dtype)
        check(lambda x, op=ours: op(x, weight, padding="same"), x, expected=expected)
        assert work(lambda x, op=ours: op(x, weight, padding="same"), x) < x.size * weight.size / 10


@pytest.mark.usefixtures("in_levels")
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_windows_that_lie_wholly_in_the_padding(dtype):
    options = {"strides": (1, 2), "dilations": (2, 3), "padding": (70, 3, 0, 80)}

    def function(x):
        flat = np.ones((1, 29, 23), dtype)
        return [op(x, (29, 23), **options) for op in (max_pool, average_pool)] + [erosion2d(x, flat, **options)]

    assert rc.verify(graph_of(function, noise(1, 1, 30, 40, dtype=dtype)))


@pytest.mark.parametrize("op", [max_pool, average_pool])
def test_work_grows_with_the_logarithm_of_the_kernel(op):
    x = phantom(1, 1, 4_000, 4_000, dtype="f4")
    for kernel, most in (11, 30), (101, 50), (1_001, 80):
        assert work(lambda x, k=kernel: op(x, k, strides=1, padding="same"), x) < most * x.size


def test_small_windows_and_those_that_share_no_taps_stay_one_nest():
    x = phantom(1, 32, 256, 256, dtype="f4")
    assert len(nests(lambda x: max_pool(x, 5, strides=1), x)) == 1
    assert len(nests(lambda x: average_pool(x, 64), x)) == 1
    assert len(nests(lambda x: dilation2d(x, noise(32, 21, 21)), x)) == 1
