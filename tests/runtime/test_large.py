"""Sizes and counts that take too long for every run. `pytest -m large -n0 -s` runs them and prints the figures."""

import gc

import numpy as np
import psutil
import pytest

import regionc as rc
from regionc.codegen.llvm import machine
from tests.onnx.models import model
from tests.support import graph_of, iota, noise

pytestmark = pytest.mark.large
MB = 10**6


@pytest.mark.parametrize("threads", [1, 2])
def test_a_transpose_of_more_than_2_to_the_31_elements(threads):
    rows, columns = 47_017, 47_041
    assert rows * columns > 2**31
    if psutil.virtual_memory().available < 3 * rows * columns:
        pytest.skip("needs 7 GB of free memory")
    x, rng = np.empty((rows, columns), np.uint8), np.random.default_rng(0)
    for row in x:
        row[:] = np.frombuffer(rng.bytes(columns), np.uint8)
    y = rc.jit(np.transpose, threads=threads)(x)
    assert y.shape == (columns, rows)
    for start in range(0, rows, 256):
        assert np.array_equal(y[:, start : start + 256], x[start : start + 256].T)


def growth(step, warm_up, count):
    """How many bytes the resident memory grows by in `count` steps, once the bounded caches are full."""
    sizes = []
    for steps in range(warm_up), range(warm_up, warm_up + count):
        for k in steps:
            step(k)
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss)
    print(f"{sizes[0] / MB:.1f} MB, and {sizes[1] / MB:.1f} MB after {count:,} more")
    return sizes[1] - sizes[0]


def mixed(x):
    return rc.ops.resize(np.pad(x.T, 1), (9, 70), mode="linear").sum(0), np.roll(x, 1, 0)


@pytest.mark.parametrize("function", [np.transpose, mixed])
def test_100_000_calls_leave_memory_flat(function):
    x, jitted = noise(300, 400), rc.jit(function, threads=2)
    assert growth(lambda _: jitted(x), 1000, 100_000) < MB


def test_100_000_runs_of_a_call_step_leave_memory_flat():
    plan = rc.compile(rc.from_onnx(model("g (float[4, 5] x) => (y) { t = Transpose(x)  y = NonZero(t) }")))
    x = noise(4, 5)
    assert growth(lambda _: plan.run({"x": x}, threads=1), 1000, 100_000) < MB


@pytest.mark.parametrize("through_jit", [False, True])
def test_2_000_compilations_leave_memory_flat(through_jit, monkeypatch):
    modules, parse = [0], machine._parse

    def counting(*args):
        modules[0] += 1
        return parse(*args)

    def function(x):
        return x.T, np.pad(x, 1)[::-1] * 3

    def step(k):
        x = iota(40 + k % 59, 40 + k // 59)
        results = jitted(x) if through_jit else rc.compile(graph_of(function, x)).run({"x0": x}).values()
        assert all(map(np.array_equal, results, function(x)))

    monkeypatch.setattr(machine, "_parse", counting)
    jitted = rc.jit(function)
    assert growth(step, 1000, 2000) < 4 * MB
    assert modules[0] >= 3000
