"""Nodes that are alike share a trial, and no others do."""

import numpy as np
import pytest

import regionc as rc
from tests.onnx.models import model


def test_nodes_that_differ_in_a_value_an_attribute_or_a_repeated_input_are_told_apart():
    graph = rc.from_onnx(
        model("""g (float[2, 6] x) => (a, b, c, d, e, f, g)
            <int64[2] s = {3, 4}, int64[2] t = {4, 3}> {
            a = Reshape(x, s)  b = Reshape(x, t)  c = Flatten<axis = 0>(x)  d = Flatten<axis = 2>(x)
            e = Add(s, s)  f = Add(s, t)  g = Add(t, t) }""")
    )
    assert [graph.outputs[name].shape for name in "abcd"] == [(3, 4), (4, 3), (1, 12), (12, 1)]
    results = rc.compile(graph).run({"x": np.zeros((2, 6), "f4")}, backend="numpy")
    assert [results[name].tolist() for name in "efg"] == [[6, 8], [7, 7], [8, 6]]


def test_an_error_in_a_shared_trial_names_its_own_node():
    proto = model("""g () => (a, b)
        <float[2] x = {1, 2}, float[1] u = {5}, int64[1, 1] i = {1}, int64[1, 1] j = {2}> {
        [first] a = ScatterND(x, i, u)  [second] b = ScatterND(x, j, u) }""")
    with pytest.raises(rc.RegioncError, match="second") as raised:
        rc.from_onnx(proto)
    assert "first" not in str(raised.value)
