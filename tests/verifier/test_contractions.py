"""The bounds of a sum of products hold for any order of summation, and still show a small error."""

import numpy as np
import pytest

import regionc as rc
from regionc.ir.loops import Loops
from regionc.ops.contract import Contract
from regionc.verifier.excerpts import simplified
from regionc.verifier.reading import read_plan
from regionc.verifier.stepwise import StepChecker
from tests.support import graph_of, noise
from tests.verifier.test_faults import blamed, plant

ORDERS = {
    "as given": lambda terms: terms,
    "ascending": np.sort,
    "largest first": lambda terms: terms[np.argsort(-abs(terms))],
}
ROWS = {
    "noise": lambda n: noise(n),
    "equal": lambda n: np.full(n, 0.1, "f4"),
    "cancelling": lambda n: np.where(np.arange(n) < n // 2, 0.1, -0.1).astype("f4"),
    "absorbed": lambda n: np.where(np.arange(n) == 0, 1, 2.0**-24).astype("f4"),
    "subnormal": lambda n: noise(n) * np.float32(1e-43),
}


@pytest.mark.parametrize("count", [3, 1000, 5000])
@pytest.mark.parametrize("row", ROWS)
def test_the_bounds_hold_runs_of_1024_products_in_any_order(row, count):
    a, b = ROWS[row](count), np.full(count, 1 if row == "absorbed" else 0.7, "f4")
    bounds = Contract((0,), (0,), (), a.dtype).bounds(a, b)
    for order in ORDERS.values():
        runs = [np.cumsum(run)[-1] for run in np.split(order(a * b), range(1024, count, 1024))]
        assert bounds.low <= np.cumsum(runs)[-1] <= bounds.high


def test_an_error_of_a_thousandth_is_found_in_sums_of_4096_products(monkeypatch):
    weight = noise(4096, 24)
    graph = graph_of(lambda x: x @ weight, noise(24, 4096))
    assert rc.verify(graph)

    def scaled(op, right, *operands):
        value = right(op, *operands)
        loops = Loops(value.shape)
        return loops.result(loops.operand(value) * 1.001)

    plant(monkeypatch, Contract, scaled)
    monkeypatch.setattr("regionc.verifier.spread._MIXTURES", 2)
    assert blamed(graph, backend="numpy")[:2] == ("contract_0", "its own geometry")


def attention(x):
    heads = x.reshape(9, 2, 8).transpose(1, 0, 2)
    weights = np.exp(heads @ heads.mT / 8)
    return np.einsum("hqk,hkd->qhd", weights / weights.sum(-1, keepdims=True), heads).reshape(9, 16)


def layers(x):
    kernel = noise(16, 16, 3, dtype=x.dtype) / 7
    y = np.maximum(rc.ops.conv(x[None], kernel, kernel[0, :, 0], padding=1, layout="NHWC"), 0)
    return np.rint(4 * rc.ops.conv_transpose(y, kernel, strides=2, layout="NHWC"))


@pytest.mark.parametrize(("function", "dtype"), [(attention, "f4"), (attention, "f2"), (layers, "f4"), (layers, "f8")])
def test_fused_and_unfused_plans_verify_on_both_executors(function, dtype):
    graph = graph_of(function, noise(9, 16, dtype=dtype))
    for plan in None, rc.compile(graph, fuse=False):
        report = rc.verify(graph, plan)
        assert report.ok, report


def test_a_transposed_convolution_may_multiply_an_infinite_weight_by_its_border():
    x, weight = abs(noise(1, 2, 5)), abs(noise(2, 2, 3))
    weight[0, 1, 0] = np.inf
    report = rc.verify(graph_of(lambda x: rc.ops.conv_transpose(x, weight), x), inputs={"x0": x}, backend="numpy")
    assert report.ok, report


def test_a_step_that_computes_part_of_a_stored_product_anew_may_round_it_otherwise():
    weight = noise(24, 24)

    def shifted(x):
        y = (x @ weight).reshape(4, 4, 7, 7, 24).transpose(0, 2, 1, 3, 4).reshape(28, 28, 24)
        return np.concatenate([y[-3:], y[:-3]])

    graph = graph_of(shifted, noise(784, 24))
    checker = StepChecker(read_plan(simplified(graph), rc.compile(graph)._program, {}))
    stored, last = checker.reading.program.steps
    assert {stored.output, "x0"} <= set(last.reads)
    assert [result.label for result in checker.segments["y0"].operands] == ["x0"]
    assert rc.verify(graph)
