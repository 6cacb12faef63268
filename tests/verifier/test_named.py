"""Verification with named axes: which sizes it covers, and that a fault at any one of them is found."""

import json
import re

import numpy as np
import pytest

import regionc as rc
from regionc.ir import sizing
from regionc.verifier import named
from tests.onnx.models import model
from tests.support import graph_of, named_graph, noise


def turned(x):
    return x[:, :4].T


def covered(report):
    return set(re.findall(r"ok +at (\w+ = \d+(?:, \w+ = \d+)*)", str(report)))


@pytest.fixture
def edited(tmp_path):
    def load(graph, edit):
        plan = json.loads(rc.compile(graph).to_json())
        edit(plan)
        (tmp_path / "p.json").write_text(json.dumps(plan))
        return rc.load_plan(tmp_path / "p.json")

    return load


def verify(graph, plan=None, inputs=None):
    return rc.verify(graph, plan, inputs, backend="numpy")


def test_it_covers_0_and_1_unrelated_sizes_and_both_sides_of_a_bound():
    report = rc.verify(named_graph(lambda x: x[:20].T, ("n", 3)))
    assert (report.ok, report.proved) == (True, False)
    assert covered(report) == {f"n = {n}" for n in (0, 1, 5, 6, 20, 21, 37)}


def test_each_axis_is_0_and_1_alone_too():
    report = verify(named_graph(lambda x, y: x @ y.T, ("n", 3), ("m", 3)))
    pairs = (0, 0), (1, 1), (0, 3), (1, 3), (5, 0), (5, 1), (5, 3), (6, 11), (37, 2), (2, 19)
    assert covered(report) == {f"n = {n}, m = {m}" for n, m in pairs}


def test_only_sizes_that_meet_the_conditions_are_tried():
    report = verify(named_graph(lambda x: x.reshape(-1, 32).max(0), ("n",)))
    assert report.ok
    assert covered(report) == {"n = 32", "n = 64", "n = 96"}


def test_the_compilers_plan_is_known_at_each_size_when_it_is_loaded(edited):
    graph = named_graph(lambda x: (e := np.exp(x @ x.T)) / e.sum(1, keepdims=True) @ x, ("n", 8))
    report = verify(graph, edited(graph, lambda plan: None))
    assert report.ok
    assert "skipped" not in str(report)


def test_given_inputs_decide_the_first_size_and_serve_wherever_they_fit(monkeypatch):
    seen = []
    monkeypatch.setattr(named, "verify_fixed", lambda *args, old=named.verify_fixed: seen.append(args) or old(*args))
    graph = named_graph(lambda x, y, z: np.concatenate([x, y]) * z, ("n", 2), ("m", 2), (2,))
    report = verify(graph, inputs={"x0": noise(13, 2), "x2": noise(2)})
    assert "at n = 13, m = 3, numpy executor" in str(report)
    assert "at n = 0, m = 0: verified, on random inputs where the given ones do not fit" in str(report)
    assert [set(settings.given) for _, _, settings, _ in seen[:2]] == [{"x0", "x2"}, {"x2"}]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x0": noise(3), "x1": noise(4)}, "axis 0 of input 'x1' is n"),
        ({"x1": noise(3)}, r"\(reshape\) needs .* n is 3 \(axis 0 of input 'x1'\)"),
        ({"x0": noise(4, dtype="int8")}, "int8"),
        ({"z": noise(4)}, "there is no input 'z'"),
    ],
)
def test_inputs_that_the_graph_does_not_take_are_an_error(inputs, message):
    with pytest.raises(rc.RegioncError, match=message):
        verify(named_graph(lambda x, y: (x + y).reshape(-1, 2), ("n",), ("n",)), inputs=inputs)


@pytest.mark.parametrize(
    ("offset", "size"),
    [
        ("2 - min(n, 2)", 1),
        ("n - 2*(n // 2)", 5),
        ("1 - n + 2*(n // 2)", 6),
        ("min(max(n - 5000, 0), 1)", 5002),
        ("min(n // 700, 1)", 700),
        ("1000*max(n - 90, 0)", 91),
    ],
)
def test_an_edit_that_is_wrong_at_few_sizes_is_found_there(edited, offset, size):
    graph = named_graph(turned, ("n", 5))
    report = verify(graph, edited(graph, lambda plan: plan["steps"][0]["regions"][0]["src"].update(offset=offset)))
    assert not report.ok
    assert f"FAILED  at n = {size}, " in str(report)


def test_an_edit_that_is_wrong_only_at_0_is_found(edited):
    graph = named_graph(lambda x: x.sum(0), ("n", 5))
    plan = edited(graph, lambda plan: plan["steps"][0]["nests"][0].update(reduce=["max(n, 1)"]))
    assert "FAILED  at n = 0, validation" in str(verify(graph, plan))


def test_a_bug_in_evaluating_a_plan_is_found(monkeypatch):
    monkeypatch.setattr(sizing, "identity_of", lambda op, dtype: np.ones((), dtype))
    report = verify(named_graph(lambda x: x.sum(0), ("n", 5)))
    assert "FAILED  at n = 0, numpy executor" in str(report)
    assert "at fault: the compiler" in str(report)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("conditions.clear()", r"the graph needs 1 <= n \(max_0\), but the plan takes n = 0"),
        ("conditions[0]['left'] = 2", r"the plan needs 2 <= n \(max_0\), but the graph takes n = 1"),
        ("conditions.append(dict(left='n', relation='<=', right=10**9))", "the graph takes n = 1000000001"),
        ("conditions.append(dict(left='n', relation='==', right='m'))", "the graph takes n = 5, m = 3"),
        ("tensors['x1']['shape'] = ['k']", r"'x1' is float32\[k\] in the plan, and float32\[m\] in the graph"),
        ("tensors['x1']['shape'] = ['n']", r"'x1' is float32\[n\] in the plan"),
        ("tensors['x1']['shape'] = [3]", r"'x1' is float32\[3\] in the plan"),
    ],
)
def test_other_conditions_or_axes_are_a_fault(edited, edit, message):
    graph = named_graph(lambda x, _: x.max(0), ("n", 2), ("m",))
    report = verify(graph, edited(graph, lambda plan: exec(edit, dict(plan))))
    assert not report.ok
    assert re.search(message, str(report))


def test_a_condition_may_be_written_in_another_way(edited):
    graph = named_graph(lambda x: x.max(0), ("n", 2))
    assert verify(graph, edited(graph, lambda plan: plan["conditions"][0].update(left=3, right="n + 2"))).ok


def test_where_one_side_has_numbers_those_are_the_sizes():
    any_size, fixed, other = named_graph(turned, ("n", 5)), graph_of(turned, noise(9, 5)), graph_of(turned, noise(9, 6))
    for graph, plan, role in (any_size, fixed, "plan"), (fixed, any_size, "graph"):
        report = verify(graph, rc.compile(plan))
        assert report.proved
        assert f"the {role} is only for n = 9" in str(report)
    assert not verify(any_size, rc.compile(other)).ok
    assert not verify(other, rc.compile(any_size)).ok
    assert not verify(graph_of(lambda x: x[:, 1:].T, noise(9, 5)), rc.compile(any_size)).ok


def test_a_graph_that_is_planned_for_each_shape_is_verified_too():
    graph = named_graph(lambda x: np.pad(x, 2, "reflect"), ("n",))
    report = verify(graph)
    assert report.ok
    assert {"n = 5", "n = 6", "n = 37"} <= covered(report)
    assert not verify(graph, rc.compile(named_graph(lambda x: np.pad(x, 2, "symmetric"), ("n",)))).ok


def test_sizes_that_would_take_too_long_are_listed():
    report = verify(named_graph(lambda x: x[:1_000_000_000], ("n",)))
    assert report.ok
    assert "skipped sizes that would take too long: (n = 1000000001), (n = 1000000000)" in str(report)


def test_a_model_is_compared_with_onnxruntime_at_each_size(edited):
    graph = rc.from_onnx(model("g (float[n, 3] x) => (float[?, ?] y) { t = Transpose(x)  y = Abs(t) }"))
    assert "at n = 5, numpy executor against onnxruntime" in str(verify(graph))
    plan = edited(graph, lambda plan: plan["steps"][0]["nests"][0]["terms"][1].update(op="negative"))
    assert not verify(graph, plan).ok
