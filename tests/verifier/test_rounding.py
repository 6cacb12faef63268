"""What `verify` allows for rounding comes from the ops, never from the disagreement."""

import re

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.form import maths
from regionc.graph.evaluate import evaluate_each
from regionc.graph.op import each
from regionc.ops import elementwise
from regionc.runtime.native.store import forget_kernels
from regionc.verifier.blame import wrong_zero
from regionc.verifier.compare import Allowance, compare
from tests.op_samples import SAMPLES, sample
from tests.support import graph_of, noise
from tests.verifier.test_faults import blamed


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "u8"])
@pytest.mark.parametrize("is_foreign", [False, True])
def test_the_allowance_does_not_grow_with_the_error_that_it_judges(dtype, is_foreign):
    expected = abs(noise(64) * 9).astype(dtype)
    allowance = Allowance(lambda: [{"y": np.full(64, 0.5)}], is_foreign)
    comparison = compare({"y": expected}, {"y": expected + 1000}, allowance)
    assert (comparison.ok, round(comparison.errors.largest, -1)) == (False, 1000)


def test_integers_that_a_float64_cannot_tell_apart_still_differ():
    expected = np.array([2**62], np.int64)
    assert not compare({"y": expected}, {"y": expected + 1}, Allowance(lambda: [{"y": np.zeros(1)}], True)).ok


def test_the_largest_error_counts_the_elements_that_are_excused():
    expected, actual = np.array([100, 10, 1, 1], "f4"), np.array([100, 14, 1, 1], "f4")
    comparison = compare({"y": expected}, {"y": actual}, Allowance(lambda: [{"y": np.full(4, 5.0)}]))
    assert comparison.detail == "largest error 4 (4.0% of the largest value), 1 of 4 elements excused (25.00%)"


@pytest.mark.parametrize("name", SAMPLES)
def test_an_op_s_bounds_hold_its_meaning_and_are_narrow(name):
    for node, operands, results in evaluate_each(*sample(name)):
        for result, bounds in (
            zip(results, each(node.op.bounds(*operands)), strict=True) if node.op.is_approximate else ()
        ):
            assert ((bounds.low <= result) & (result <= bounds.high)).all()
            width = bounds.high.astype(float) - bounds.low
            assert np.median(width) <= 2e-4 * abs(result).max() * (result.dtype.kind == "f")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.floor(np.log(np.exp(np.rint(3 * x)))),
        lambda x: np.exp(x) - np.exp(x.T).T[::-1][::-1] * 0.999,
        lambda x: (x - x.mean(0)).sum(0),
        lambda x: np.sin(1000 * np.exp(x)),
        lambda x: (np.tanh(x) > np.tanh(x.T)).sum(1),
        lambda x: np.exp(x - x.max(1, keepdims=True)) / np.exp(x - x.max(1, keepdims=True)).sum(1, keepdims=True),
        lambda x: x.std(0) / x.var(),
    ],
)
def test_rounding_that_is_amplified_or_flips_a_threshold_verifies(function, dtype):
    report = rc.verify(graph_of(function, noise(40, 40, dtype=dtype)))
    assert report.ok, report


def test_a_small_bug_in_a_step_that_amplifies_rounding_is_found_op_by_op(monkeypatch):
    graph = graph_of(lambda x: np.sin(1e7 * np.exp(x)), noise(999))
    assert "step by step, largest error" in str(rc.verify(graph, backend="native"))
    monkeypatch.setitem(maths.FUNCTIONS, "exp", lambda x: maths.exponential.exp(x) * 1.00001)
    forget_kernels()
    assert blamed(graph, backend="native")[:2] == ("exp_0", "the native executor")


def test_an_edited_plan_fails_if_a_step_is_too_sensitive_to_judge():
    right, wrong = (graph_of(lambda x, f=f: f(1e9 * np.exp(x / 99)), noise(999)) for f in (np.sin, np.cos))
    assert not rc.verify(right, rc.compile(wrong))
    assert rc.verify(right, rc.compile(right, limits=rc.Limits(size=7)))


def deep(x, error=1, at=0):
    """Each layer multiplies a difference, so that the outputs of two right executors have nothing in common."""
    for layer in range(8):
        x = np.sin(30 * (x - x.mean())) * (error if layer == at else 1.0)
    return x


def test_a_chaotic_chain_is_judged_step_by_step_and_its_true_error_is_printed():
    graph = graph_of(deep, noise(300))
    report = rc.verify(graph, backend="native")
    assert report.ok, report
    overall, stepwise = map(float, re.findall(r"largest error ([\d.e-]+)", str(report).splitlines()[1]))
    assert overall > 0.1
    assert stepwise < 1e-5
    wrong = rc.compile(graph_of(lambda x: deep(x, 1.01, 2), noise(300)))
    assert not rc.verify(graph, wrong, backend="native")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_an_error_of_one_percent_is_found_in_every_float(dtype):
    right, wrong = (graph_of(lambda x, k=k: np.exp(x) * k, noise(50, dtype=dtype)) for k in (1, 1.01))
    assert not rc.verify(right, rc.compile(wrong))


def test_only_integers_near_a_tie_may_round_either_way():
    right = graph_of(lambda x: rc.ops.resize(x, (37, 41), mode="linear"), noise(20, 20, dtype="u1"))
    truncating = graph_of(
        lambda x: rc.ops.resize(x.astype("f4"), (37, 41), mode="linear").astype("u1"), noise(20, 20, dtype="u1")
    )
    assert rc.verify(right)
    assert not rc.verify(right, rc.compile(truncating))


UNDEFINED = {
    "NaN to uint32": lambda x: np.log(x).astype("u4"),
    "infinity to uint64": lambda x: (1 / np.rint(x)).astype("u8") % 7,
    "the sign of NaN": lambda x: np.copysign(2, np.log(x)),
    "the greater zero": lambda x: 1 / np.clip(np.rint(x), 0, 1),
    "the lesser zero": lambda x: np.signbit(np.fmin(np.rint(x), np.rint(x[::-1]))),
}


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("name", UNDEFINED)
def test_a_result_that_numpy_leaves_undefined_may_differ(name, dtype):
    graph = graph_of(UNDEFINED[name], noise(99, dtype=dtype))
    report = rc.verify(graph)
    assert report.ok, report
    assert "inf of" not in str(report)


def test_an_edited_plan_fails_even_where_the_result_is_undefined():
    right = graph_of(lambda x: np.log(x).astype("i4"), noise(99))
    edited = graph_of(lambda x: np.where(x > 0, np.log(x).astype("i4"), 5), noise(99))
    assert not rc.verify(right, rc.compile(edited))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "function", [lambda x: x.sum(-1), lambda x: x.mean(-1), lambda x: rc.ops.average_pool(x, 5)], ids=range(3)
)
def test_a_sum_may_overflow_or_cancel_on_the_way(function, dtype):
    signs = np.random.default_rng(0).permuted(np.tile([1, 1, -1, -1, 0], (1, 30, 1)), axis=-1)
    x = (signs * np.finfo(dtype).max + 1).astype(dtype)
    report = rc.verify(graph_of(function, x), inputs={"x0": x})
    assert report.ok, report


@pytest.mark.parametrize(
    ("name", "bug", "function", "dtype"),
    [
        ("greater_equal", lambda x, y: x > y, lambda x: x >= 0, "f4"),
        ("rint", lambda x: (x + 0.5).apply("floor"), np.rint, "f8"),
        ("isinf", lambda x: x.apply("not_equal", x), np.isinf, "f2"),
        ("maximum", lambda x, y: x.where(x > y, y), lambda x: np.maximum(x, 0), "f4"),
        ("square", lambda x: (x * x).astype(np.dtype("i4")).astype(x.dtype), np.square, "i8"),
    ],
)
def test_a_bug_that_shows_only_on_special_values_is_found(name, bug, function, dtype, monkeypatch):
    graph = graph_of(function, noise(99, dtype=dtype))
    monkeypatch.setitem(elementwise._COMPOSED, name, bug)
    assert blamed(graph)[:2] == (f"{name}_0", "its own geometry")
    edited = rc.compile(graph)
    monkeypatch.undo()
    assert blamed(graph, edited)[1] == "the given plan"


@pytest.mark.parametrize(
    "function",
    [lambda x: 1 / -x, lambda x: np.copysign(2, (-x * 3)[::-1]), lambda x: np.signbit(-np.maximum(x, -9))],
    ids=["divide", "copysign", "signbit"],
)
def test_a_zero_of_the_wrong_sign_is_blamed_on_the_op_that_makes_it(function, monkeypatch):
    monkeypatch.setitem(elementwise._COMPOSED, "negative", lambda x: x.like(0) - x)
    op, cause, text = blamed(graph_of(function, noise(99)))
    assert (op, cause) == ("negative_0", "its own geometry")
    assert "should be -0.0, but is 0.0" in text


def test_a_zero_whose_sign_changes_nothing_is_not_blamed(monkeypatch):
    monkeypatch.setitem(elementwise._COMPOSED, "negative", lambda x: x.like(0) - x)
    assert wrong_zero(graph_of(lambda x: -x + 1, noise(9)), {"x0": np.zeros(9, "f4")}) is None


def test_a_graph_that_refuses_random_inputs_asks_for_real_ones():
    graph = graph_of(lambda x: x[(99 * x).astype("i4")], noise(9))
    with pytest.raises(rc.RegioncError, match=r"refuses random inputs .* give real values for 'x0'"):
        rc.verify(graph)
