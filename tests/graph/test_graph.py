import numpy as np
import pytest

import regionc as rc


def with_input():
    graph = rc.Graph()
    return graph, graph.input("x", (2, 3), "float32")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda g, x: g.input("x", (1,)), "already has a tensor named 'x'"),
        (lambda g, x: g.output("x", x.T), "already has a tensor named 'x'"),
        (lambda g, x: g.input("", (1,)), "non-empty string"),
        (lambda g, x: g.input("z", (-1, 2)), "input 'z': the shape must not be negative"),
        (lambda g, x: g.input("z", (None, 2)), "must be an integer, got None"),
        (lambda g, x: g.input("z", (1,), "floaty"), "'floaty' is not a NumPy dtype"),
        (lambda g, x: g.input("z", (1,), object), "no Python objects"),
        (lambda g, x: g.input("z", (1,) * 65), "rank 65"),
        (lambda g, x: np.concatenate([x, with_input()[1]]), "another graph"),
        (lambda g, x: rc.compile(g), "no output"),
        (lambda g, x: rc.compile(x), "expected a Graph"),
        (lambda g, x: rc.Limits(size=0), "size is None or an integer of at least 1"),
    ],
)
def test_misuse_is_refused_by_name(misuse, message):
    with pytest.raises(rc.RegioncError, match=message):
        misuse(*with_input())


def test_an_input_can_pass_through_under_its_own_name():
    graph, x = with_input()
    graph.output("x", x)
    array = np.ones((2, 3), "float32")
    result = rc.compile(graph).run({"x": array})["x"]
    assert np.array_equal(result, array)
    assert not np.shares_memory(result, array)
