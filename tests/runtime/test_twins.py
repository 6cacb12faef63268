"""Steps that do the same work on other tensors. A plan with named axes prepares only the first for a new size."""

import json

import numpy as np
import pytest

import regionc as rc
from regionc.runtime.twins import twins_of
from tests.named_graphs import TINY_CACHES
from tests.support import BACKENDS, assert_equal, named_graph, whole_numbers

LAYERS = [whole_numbers(8, 8, seed=k) for k in range(4)]


def network(x):
    for weight in LAYERS:
        scores = (x @ weight).clip(-2, 2) @ x.T
        x = ((scores - scores.max(1, keepdims=True)) @ x).clip(-3, 3)
    return x


def check(function, sizes):
    plan = rc.compile(named_graph(function, ("n", 8), ("n", 8)))
    for n in sizes:
        x, y = whole_numbers(n, 8), whole_numbers(n, 8, seed=1)
        for backend in BACKENDS:
            results = plan.run({"x0": x, "x1": y}, backend=backend).values()
            for result, expected in zip(results, function(x, y), strict=True):
                assert_equal(result, expected)
    return [twin.first for twin in twins_of(plan._program)]


@pytest.mark.parametrize("has_tiny_caches", [False, True])
def test_layers_are_twins_and_keep_their_own_tensors(has_tiny_caches, monkeypatch):
    if has_tiny_caches:
        monkeypatch.setattr("regionc.passes.regroup.REFERENCE", TINY_CACHES)
    firsts = check(lambda x, y: [network(x), network(y)], [5, 67, 6, 1])
    assert len(firsts) >= 2 * len(LAYERS) * len(set(firsts))


@pytest.mark.parametrize(
    "function",
    [lambda x, y: [x * 2, y * 3], lambda x, y: [x - x[::-1], x - y[::-1]], lambda x, y: [x[1:] + 1, y[:-1] + 1]],
    ids=["a scalar", "one tensor or two", "an offset"],
)
def test_steps_that_differ_in_more_than_names_are_no_twins(function):
    assert check(function, [3, 4]) == [0, 1]


def without_conditions(graph, folder):
    (folder / "p.json").write_text(json.dumps(json.loads(rc.compile(graph).to_json()) | {"conditions": []}))
    return rc.load_plan(folder / "p.json")


def test_a_step_that_stays_the_same_is_checked_again_when_its_tensor_shrinks(tmp_path):
    plan = without_conditions(named_graph(lambda x: x[5], ("n", 3)), tmp_path)
    plan.run({"x0": whole_numbers(6, 3)})
    with pytest.raises(rc.RegioncError, match="at n = 5, step 0"):
        plan.run({"x0": whole_numbers(5, 3)})


def test_constant_indices_are_checked_in_each_step_of_a_plan_that_lost_its_conditions(tmp_path):
    g = rc.Graph()
    x = g.input("x", ("n", 3))
    for name, rows in ("near", [2, 0, 1, 0, 2]), ("far", [2, 0, 9, 0, 2]):
        g.output(name, x[np.array(rows)])
    with pytest.raises(IndexError, match="9"):
        without_conditions(g, tmp_path).run({"x": whole_numbers(5, 3)})


def test_a_bad_index_names_the_node_of_the_twin_that_met_it():
    g = rc.Graph()
    x = g.input("x", ("n", 3))
    for name in "ab":
        g.output(f"at_{name}", x[g.input(name, (2,), "int64")])
    plan, x = rc.compile(g), whole_numbers(4, 3)
    assert [twin.first for twin in twins_of(plan._program)] == [0, 0]

    def message(backend, a, b):
        with pytest.raises(IndexError) as raised:
            plan.run({"x": x, "a": np.array(a), "b": np.array(b)}, backend=backend)
        return str(raised.value)

    assert message("native", [0, 1], [0, 7]) == message("numpy", [0, 1], [0, 7]) != message("native", [0, 7], [0, 1])
