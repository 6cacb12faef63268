import numpy as np
import pytest

import regionc as rc
from regionc.ops.transpose import Transpose
from tests.support import graph_of, iota


def test_a_right_movement_plan_is_proved():
    report = rc.verify(graph_of(lambda x: np.pad(x.T, 1), iota(30, 40, dtype="bool")))
    assert (report.ok, report.proved) == (True, True)
    assert "native executor" in str(report)


def test_a_fault_in_a_geometry_computer_is_found(monkeypatch):
    monkeypatch.setattr(Transpose, "geometry", lambda self, x: x.reshape(x.shape[::-1]))
    report = rc.verify(graph_of(np.transpose, iota(3, 4)))
    assert (report.ok, report.proved) == (False, False)
    assert "10 of 12 elements of 'y0' differ; the first is at [0, 1]" in str(report)


@pytest.mark.parametrize("dtype", ["uint8", "bool"])
@pytest.mark.parametrize("wrong", [lambda x: np.roll(x, 256), lambda x: np.pad(x[1:], (1, 0))])
def test_a_wrong_plan_that_given_inputs_hide_is_still_found(wrong, dtype):
    x = np.zeros(512, dtype)
    report = rc.verify(graph_of(lambda x: x, x), rc.compile(graph_of(wrong, x)), inputs={"x0": x})
    assert not report.ok
    assert "on element addresses" in str(report)


def test_a_plan_of_another_graph_fails():
    report = rc.verify(graph_of(np.transpose, iota(3, 4)), rc.compile(graph_of(np.flip, iota(3, 4))))
    assert not report
    assert "output 'y0' is int32[3, 4] in the plan" in str(report)


def test_a_graph_with_strided_inputs_is_proved():
    assert rc.verify(rc.jit(np.flip).graph(np.broadcast_to(iota(5)[::-2], (4, 3)))).proved


def test_a_large_value_hides_no_error_beside_it():
    def masked(turn):
        return graph_of(
            lambda x: np.concatenate([turn(np.tanh(x)), np.full((9, 4), -1e9, "f4")]), iota(4, 4, dtype="f4")
        )

    assert not rc.verify(masked(np.transpose), rc.compile(masked(np.copy)))


def test_a_plan_for_a_broadcast_input_is_not_proved_for_a_dense_one():
    plan = rc.jit(lambda x0: [x0]).plan(np.broadcast_to(iota(3), (2, 3)))
    assert not rc.verify(graph_of(lambda x: x[::-1], iota(2, 3)), plan)
