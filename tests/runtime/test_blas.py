"""The numpy executor's contractions, which go through BLAS a block at a time."""

import random
import tracemalloc

import numpy as np
import pytest

import regionc as rc
from regionc.runtime.numpy import contraction
from tests.support import graph_of, noise, whole_numbers


@pytest.mark.parametrize("dtype", ["f4", "i1", "i8", "bool"])
def test_any_strides_in_any_blocks_give_the_sum_of_products(dtype, monkeypatch):
    monkeypatch.setattr(contraction, "_BLOCK", 24)
    monkeypatch.setattr(contraction, "_RUN", 6)
    rng = random.Random(dtype)

    def operand(counts):
        order = rng.sample(range(len(counts)), len(counts))
        x = whole_numbers(*(rng.choice([1, n, n]) for n in np.take(counts, order)), dtype=dtype, seed=rng.randrange(99))
        x = x * 2**30 + 1 if dtype == "i8" else x
        return x.transpose(np.argsort(order))[(*(slice(None, None, rng.choice([1, -1])) for _ in counts), ...)]

    for _ in range(60):
        kept, summed = (tuple(rng.randint(1, 5) for _ in range(rng.randint(0, 3))) for _ in range(2))
        left, right = operand(kept + summed), operand(kept + summed)
        products = np.broadcast_to(left * right, np.broadcast_shapes(left.shape, right.shape, summed))
        expected = products.sum(tuple(range(len(kept), left.ndim)), dtype, keepdims=True)
        np.testing.assert_array_equal(contraction.contract(left, right, summed), expected, strict=True)


def test_the_windows_of_a_convolution_are_never_all_in_memory():
    x, weight = noise(1, 128, 128, 8), noise(4, 8, 11, 11)
    plan = rc.compile(graph_of(lambda x: rc.ops.conv(x, weight, layout="NHWC"), x))
    tracemalloc.start()
    try:
        plan.run({"x0": x}, backend="numpy")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes * 11 * 11 / 8
