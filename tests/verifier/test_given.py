"""Errors within a given plan's steps are found, however little of them reaches a result. Right rewrites are not."""

import numpy as np
import pytest

import regionc as rc
from tests.support import graph_of, iota, noise

X, W, V = noise(6, 8), noise(8, 8, seed=1), noise(8, 8, seed=2)
ONE_ELEMENT = np.arange(64).reshape(8, 8) == 13


def verified(right, given, *arrays, **options):
    plan = rc.compile(graph_of(given, *arrays), **options)
    return rc.verify(graph_of(right, *arrays), plan, backend="numpy")


def faint(w=W, scale=0.75, last=np.tanh, size=1e-7):
    return lambda x: x + last(x @ w * scale) * size


FAINT_ERRORS = {
    "a weight": (faint(w=W * np.float32(1.01)), "constants"),
    "one element of a weight": (faint(w=np.where(ONE_ELEMENT, W * np.float32(1.01), W)), "constants"),
    "a transposed weight": (faint(w=W.T), "constants"),
    "a scalar": (faint(scale=0.7575), "constants"),
    "a doubled scalar": (faint(scale=1.5), "constants"),
    "two constants": (faint(w=W * np.float32(1.01), scale=0.7575), "constants"),
    "two scalars": (faint(scale=0.7575, size=1.01e-7), "formulas"),
    "one more factor": (faint(last=lambda y: np.tanh(y) * 1.01), "formulas"),
    "a weight in another formula": (faint(w=W * np.float32(1.01), last=lambda y: -np.tanh(-y)), "formulas"),
}


@pytest.mark.parametrize("name", FAINT_ERRORS)
def test_an_error_far_below_the_rounding_of_its_step_is_found(name):
    wrong, place = FAINT_ERRORS[name]
    assert f"FAILED  the plan's {place} against regionc's own" in str(verified(faint(), wrong, X))


def test_a_stored_tensor_that_is_slightly_off_fails_though_the_outputs_are_equal():
    def layers(factor):
        return lambda x: x + (np.tanh(x @ W) * factor) @ (V * np.float32(1e-20))

    assert not verified(layers(2), layers(2.02), X, fuse=False)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_an_error_in_a_row_that_no_sample_reads_is_found(dtype):
    table = (noise(100_000, 4) * 20).astype(dtype)
    wrong = table.copy()
    wrong[54_321] += 1

    def embedding(rows):
        return lambda ids: np.tanh(ids._graph.constant(rows)[ids].astype("f4") / 20)

    assert "FAILED  the plan's constants" in str(verified(embedding(table), embedding(wrong), iota(3)))


SWAP = [1, 0, 2, 3, 4, 5, 6, 7]
REWRITES = {
    "factors in another order": (lambda x: x * 1.01 * x * 1.02, lambda x: x * 1.02 * x * 1.01),
    "a factor that is undone": (np.tanh, lambda x: np.tanh(x * 1.01 / 1.01)),
    "a factor folded into a weight": (lambda x: x @ W * 1.01, lambda x: x @ (W * np.float32(1.01))),
    "a reciprocal": (lambda x: x / 1.01, lambda x: x * (1 / 1.01)),
    "a constant that is rounded otherwise": (faint(), faint(w=np.nextafter(W, np.float32(9)))),
    "a scale moved to the next layer": (lambda x: x @ W @ V, lambda x: x @ (W * 2) @ (V / 2)),
    "two channels swapped": (lambda x: np.tanh(x @ W) @ V, lambda x: np.tanh(x @ W[:, SWAP]) @ V[SWAP]),
}


@pytest.mark.parametrize("name", REWRITES)
def test_a_right_rewrite_verifies(name):
    report = verified(*REWRITES[name], X)
    assert report.ok, report
