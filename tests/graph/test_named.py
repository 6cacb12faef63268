"""Graphs with named axes, as a user builds them."""

import random
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import regionc as rc
from regionc.errors import NeedsNumbersError
from tests import named_graphs, named_sweep
from tests.support import assert_close, graph_of, named_graph, noise

MANUAL = (Path(__file__).parents[2] / "docs" / "shapes.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("seed", range(12))
def test_a_random_graph_keeps_one_plan_and_equals_numpy(seed, tmp_path):
    assert named_graphs.check_graph(seed, tmp_path)["sizes equal"] == 5


def test_an_op_with_a_named_axis_is_right_or_refused():
    cases = named_sweep.cases()
    chosen = random.Random(0).sample(sorted(cases), 30)
    found = [
        (what, name, shapes, notes) for name in chosen for shapes, what, notes in named_sweep.outcomes(*cases[name])
    ]
    assert [each for each in found if each[0] == "FAILED"] == []
    assert sum(each[0] == "one plan" for each in found) > 0.8 * len(found)


def function_of(text):
    """Of x, from an expression or an assignment."""
    body = f"x = x.copy(); {text}; return x" if " = " in text else f"return {text}"
    exec(f"def function(x):\n    {body}", names := {"np": np, "rc": rc, "image": noise(20, 30, 3, dtype="u1")})
    return names["function"]


def listed_ops():
    rows = re.findall(r"^\| (one|one for each shape|none) \|.*\| (`.*`) \|$", MANUAL, re.MULTILINE)
    assert len({plans for plans, _ in rows}) == 3
    return [(plans, text) for plans, examples in rows for text in re.findall(r"`(.*?)`", examples)]


@pytest.mark.parametrize(("plans", "text"), listed_ops())
def test_the_manual_says_how_many_plans_an_op_needs(plans, text):
    if plans == "none":
        with pytest.raises(NeedsNumbersError, match="'n'"):
            named_graph(function_of(text), ("n", 6))
    else:
        plan = rc.compile(named_graph(function_of(text), ("n", 6)))
        assert ("for every size" in repr(plan)) == (plans == "one")


def replacements():
    rows = re.findall(r"^\| (`[^|]*`) \| (`.*) \|$", MANUAL, re.MULTILINE)
    pairs = [zip(*(re.findall(r"`(.*?)`", cell) for cell in row), strict=False) for row in rows]
    return [pair for row in pairs for pair in row]


@pytest.mark.parametrize(("refused", "instead"), replacements())
def test_what_the_manual_offers_in_place_of_a_number_means_the_same(refused, instead):
    refused = {"if n > 8:": "x if n > 8 else 0 * x"}.get(refused, refused)
    g, data = rc.Graph(), noise(9, 6, dtype="f8")
    x = g.input("x", ("n", 6), "f8")
    names = {"np": np, "g": g, "x": x, "n": x.shape[0]}
    with pytest.raises(NeedsNumbersError, match=r"\bn\b"):
        eval(refused, names)
    g.output("y", eval(instead, names))
    assert_close(rc.compile(g).run({"x": data}, backend="numpy")["y"], eval(refused, {"np": np, "x": data, "n": 9}))


@pytest.mark.parametrize(
    "text",
    [
        "np.argsort(x[:2], 0)",
        "np.argsort(x[20:], 0)",
        "np.argsort(x[:20] @ x.T, 0)",
        "np.fft.rfft(x[-3:], axis=0)",
        "np.linalg.svd(x[:4], compute_uv=False)",
        "np.linalg.svd(x[:20] @ x.T[:, :2], compute_uv=False)",
        "np.partition(np.tile(x, 9), 50, None)[50]",
    ],
)
def test_what_runs_in_numpy_has_the_shape_of_a_slice_at_every_size(text):
    function = function_of(text)
    plan = rc.compile(graph_of(function, SimpleNamespace(shape=("n", 6), dtype="f8")))
    for x in (noise(n, 6, dtype="f8") for n in (1, 2, 5, 25)):
        assert_close(plan.run({"x0": x}, backend="numpy")["y0"], function(x))


@pytest.mark.parametrize(
    "text", ["np.delete(x, 1, 0)", "np.delete(x, -2, 0)", "np.delete(x, 7)", "np.cov(x)", "np.linalg.inv(x[:2, :2])"]
)
def test_a_function_keeps_one_plan_on_a_condition(text):
    function = function_of(text)
    plan = rc.compile(named_graph(function, ("n", 6)))
    assert "for every size" in repr(plan)
    for n in 2, 3, 7:
        assert_close(plan.run({"x0": noise(n, 6)}, backend="numpy")["y0"], function(noise(n, 6)))
    with pytest.raises(rc.RegioncError, match=r"needs .*n.*, but n is 1"):
        plan.run({"x0": noise(1, 6)})


def test_a_reshape_splits_a_named_axis_beside_another():
    plan = rc.compile(named_graph(lambda x: x.reshape(x.shape[0], -1, 2), ("n", "m")))
    assert_close(plan.run({"x0": noise(3, 4)}, backend="numpy")["y0"], noise(3, 4).reshape(3, 2, 2))
    with pytest.raises(rc.RegioncError, match=r"\(reshape\) needs .*, but m is 3"):
        plan.run({"x0": noise(2, 3)})


def test_an_error_names_the_op_and_not_its_constant():
    plan = rc.compile(named_graph(lambda x: np.take(x, [2, 2, 0], 1), (4, "n")))
    with pytest.raises(rc.RegioncError, match=r"\((take|gather)\) needs 3 <= n"):
        plan.run({"x0": noise(4, 2)})


def test_explain_lists_each_axis_and_condition_once():
    plan = rc.compile(named_graph(np.matmul, ("n", "k"), ("j", 3)))
    assert "every size of n, k and j, if k == j (contract_0). These" in str(plan.explain())


def test_an_axis_that_varies_needs_a_name():
    with pytest.raises(rc.RegioncError, match="got None; name an axis that varies"):
        rc.Graph().input("x", (None, 3))


def test_a_formula_that_doubles_with_each_op_is_refused_in_time():
    def interleaved(x):
        for _ in range(40):
            x = np.concatenate([x[1:], x[:-2]])
        return x

    with pytest.raises(NeedsNumbersError, match="over 16,384 parts; give 'n' a size"):
        named_graph(interleaved, ("n",))


def test_fusion_makes_no_formula_too_large_to_save(tmp_path):
    def joined(x):
        tall = np.concatenate([x[1:3:3], x, x])
        wide = np.rot90(np.broadcast_to(tall[:, :1], tall.shape))
        return np.pad(np.concatenate([wide, wide[1:2]]), [(0, 2), (0, 1)], "edge").sum(1)

    rc.compile(named_graph(joined, ("n", "n"))).save(tmp_path / "plan.json")
    plan = rc.load_plan(tmp_path / "plan.json")
    for n in 1, 2, 3, 8:
        assert_close(plan.run({"x0": noise(n, n)}, backend="numpy")["y0"], joined(noise(n, n)))
