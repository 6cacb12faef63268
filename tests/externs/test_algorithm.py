"""An algorithm that is defined here, in NumPy alone, works everywhere or is refused by name."""

import json

import attrs
import numpy as np
import pytest

import regionc as rc
from regionc.codegen.c.file import emit_c
from regionc.errors import ShapeError
from regionc.externs.algorithm import Algorithm
from regionc.ops.extern import run_algorithm
from tests.support import assert_same_bits, check, graph_of, noise


class Extremes(Algorithm):
    """The running minimum and maximum along an axis."""

    name = "extremes"

    def types(self, operands):
        if len(operands) != 1 or self.parameters not in [(axis,) for axis in range(operands[0].rank)]:
            raise ShapeError("expected one operand and one of its axes")
        return operands[0], operands[0]

    def reference(self, operands):
        return [ufunc.accumulate(operands[0], *self.parameters) for ufunc in (np.minimum, np.maximum)]


def highest(x):
    _, result = run_algorithm(Extremes((1,)), x.T + 1)
    return result[::-1] * 2


X = noise(5, 7)
EXPECTED = np.maximum.accumulate(X.T + 1, 1)[::-1] * 2


def test_it_runs_on_every_executor_and_verifies():
    plan = check(highest, X, expected=EXPECTED)
    assert "runs the algorithm extremes" in str(plan.explain(measure=True))
    assert rc.verify(graph_of(highest, X), plan)


def test_its_plan_is_saved_loaded_and_validated(tmp_path):
    rc.compile(graph_of(highest, X)).save(path := tmp_path / "plan.json")
    assert_same_bits(rc.load_plan(path).run({"x0": X})["y0"], EXPECTED)
    document = json.loads(path.read_text())
    document["steps"][1]["parameters"] = [2]
    path.write_text(json.dumps(document))
    with pytest.raises(rc.RegioncError, match=r"step 1 .*extremes: expected one operand and one of its axes"):
        rc.load_plan(path)


def test_c_refuses_it_by_name():
    with pytest.raises(rc.RegioncError, match="'extremes_0': it runs the algorithm extremes, which has no kernel"):
        emit_c(rc.compile(graph_of(highest, X))._program, "plan")


@pytest.mark.parametrize("wrong", [lambda x: [x[:1]], lambda x: [x.astype("f8")], lambda x: []])
def test_a_result_of_another_type_than_it_promised_is_an_error(monkeypatch, wrong):
    monkeypatch.setattr(Extremes, "reference", lambda _, operands: [operands[0], *wrong(operands[0])])
    with pytest.raises(rc.RegioncError, match=r"extremes gave .*, but its types say float32\[7, 5\]"):
        rc.compile(graph_of(highest, X)).run({"x0": X})


def test_a_name_cannot_be_taken_from_another_module():
    with pytest.raises(rc.RegioncError, match=r"'sort' is already defined in regionc\.externs\.sort"):
        type("Other", (Extremes,), {"name": "sort"})


def test_what_a_saved_plan_would_lose_is_refused():
    class Unnamed(Extremes):
        pass

    @attrs.frozen
    class Reversed(Extremes):
        name = "reversed_extremes"
        backwards: bool = True

    class First(Extremes):
        name = "twice"

    class Second(Extremes):
        name = "twice"

    for kind, message in (Unnamed, "needs a `name`"), (First, "needs a `name`"), (Reversed, "a plan cannot store"):
        with pytest.raises(rc.RegioncError, match=message):
            kind((0,))


def test_parameters_become_plain_integers():
    assert json.dumps(Extremes([np.int64(1), True]).parameters) == "[1, 1]"
    for wrong in 3, (0.5,), (2**63,):
        with pytest.raises(ShapeError, match="an algorithm's parameters"):
            Extremes(wrong)


def test_it_cannot_change_the_callers_array(monkeypatch):
    monkeypatch.setattr(Extremes, "reference", lambda _, operands: operands[0].sort())
    with pytest.raises(ValueError, match="read-only"):
        rc.jit(lambda x: run_algorithm(Extremes((0,)), x))(x := X.copy())
    assert_same_bits(x, X)
