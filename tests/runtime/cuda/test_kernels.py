"""The generated kernels' results, against NumPy. Many cases share a plan, as each plan costs a compilation."""

import random

import numpy as np
import pytest

import regionc as rc
from tests.chains import Chain, Mixture
from tests.support import assert_close, assert_same_bits, iota, noise

pytestmark = pytest.mark.usefixtures("cupy", "always_specialise")


def check_all(cases, same=assert_same_bits, oracle=lambda function: function):
    """Each case is a function and its arguments."""
    results = rc.jit(lambda given: [f(*a) for (f, *_), a in zip(cases, given, strict=True)], backend="cuda")(
        [arrays for _, *arrays in cases]
    )
    for (function, *arrays), result in zip(cases, results, strict=True):
        with np.errstate(all="ignore"):
            expected = oracle(function)(*arrays)
        for pair in zip(result, expected, strict=True) if isinstance(result, tuple) else [(result, expected)]:
            same(*pair)


def reference(function):
    return rc.jit(function, backend="numpy")


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c16", "S3"])
def test_random_chains(dtype):
    chains = [Chain(random.Random(f"{dtype}{seed}"), 2, side=40, limit=60_000, dtype=dtype) for seed in range(5)]
    check_all([(chain, chain.input) for chain in chains])


def test_small_copies_share_one_kernel(monkeypatch):
    monkeypatch.setattr("regionc.codegen.cuda.launches.SPECIALISE_BYTES", 2**40)
    chains = [Chain(random.Random(seed), dtype=["u1", "f4", "c16"][seed % 3]) for seed in range(40)]
    check_all([(chain, chain.input) for chain in chains])


@pytest.mark.parametrize(("dtype", "unroll_bytes"), [("u1", 0), ("u2", 2**40), ("u4", 0), ("u8", 2**40)])
def test_transposes(dtype, unroll_bytes, monkeypatch):
    monkeypatch.setattr("regionc.codegen.gpu.moves.UNROLL_BYTES", unroll_bytes)

    def distinct(*shape):
        return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)

    check_all(
        [
            (np.transpose, distinct(272, 400)),
            (np.transpose, distinct(131, 257)),
            (lambda x: x[1:, ::-1, 4:].transpose(2, 0, 1), distinct(4, 48, 100)),
            (lambda x: x.transpose(2, 0, 1), distinct(20, 48, 3)),
            (lambda x: x.transpose(1, 2, 0), distinct(3, 37, 160)),
            (lambda x: x.transpose(0, 2, 1, 3, 4)[..., :-1].swapaxes(1, 4), distinct(2, 49, 7, 2, 3)),
            (lambda x: np.stack([x[0], x[2], x[1, ::-1]], -1), distinct(3, 40, 208)),
            (lambda x: np.concatenate([x[3:], x, x[:5]]), distinct(3001)),
        ]
    )


def test_random_mixtures():
    mixtures = [Mixture(random.Random(seed), side=12) for seed in range(12)]
    check_all([(mixture, mixture.input) for mixture in mixtures], assert_close)


def test_complex_numbers_and_bits():
    z, x = noise(37, 66).view("c8"), noise(37, 33, seed=1)
    cases = [
        (lambda z, x: (z * np.exp(1j * x), z + z[::-1], abs(z.T), (z * x).sum(0), z.astype("c16").mean()), z, x),
        (lambda x: (x.view("i2"), x.astype("f2").view("u2"), x.view("u4").byteswap()), x),
    ]
    check_all(cases, assert_close)


def test_long_reductions():
    x = noise(5, 3, 777)
    x[2, 1, 500] = np.nan
    cases = [(lambda x: x.max(2) - x.sum(2), x), (np.sum, iota(33, 41)), (lambda x: (x > 3.2).any((0, 2)), x)]
    check_all(cases, assert_close)


def test_resizing_dilation_images_and_textures():
    def camera(frame):
        return rc.image.Preprocess("nv12", "rgb", (36, 64), rotate=90, mean=100, scale=0.5)(frame)

    cases = [
        (lambda x: rc.ops.resize(x, (9, 40, 33), mode="linear"), noise(1, 2, 5, 21, 19)),
        (lambda x: rc.ops.resize(x, (20, 130, 120), mode="linear"), noise(1, 3, 12, 80, 70)),
        (lambda x: rc.ops.dilation2d(x, noise(3, 3, 3)), noise(1, 3, 20, 34)),
        (camera, noise(2, 162, 192, dtype="uint8")),
        (rc.render.texture, noise(1, 8, 9, 3), noise(1, 17, 12, 2)),
        (lambda x: np.tanh(x * 3 + 1), noise(24, 8, dtype="float16")),
    ]
    check_all(cases, assert_close, reference)


def test_scatters_apply_repeated_rows_in_order():
    x, updates = noise(7, 5), noise(300, 5, seed=1)
    rows = np.random.default_rng(0).integers(-6, 6, updates.shape)

    def scattering(reduction):
        return lambda x, rows, updates: rc.ops.scatter(x, rows, updates, reduction=reduction)

    cases = [(scattering(reduction), x, rows, updates) for reduction in ("none", "sum", "max")]
    check_all([*cases, (scattering("prod"), x.astype("i1"), rows[:1], iota(1, 5, dtype="i1"))], oracle=reference)


def test_subnormal_floats_are_kept():
    check_all([(lambda x: x * 2 + x, np.float32([1e-40, -3e-45, 1e-38]))])


def test_steps_on_the_host_see_and_feed_those_on_the_device():
    corners = np.c_[noise(30, 3) * 0.7, np.ones(30, "f4")][None]
    check_all(
        [(lambda x: rc.render.rasterize(x, iota(10, 3), (17, 19))[0][:, ::-1] * 2, corners)], assert_close, reference
    )


def test_a_loop_of_writes_runs_without_working_in_place():
    def running_sums(x):
        x = x + 1
        for i in range(1, len(x)):
            x[i] += x[i - 1]
        return x

    check_all([(running_sums, iota(20, 37))])
