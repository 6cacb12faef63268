import numpy as np
import pytest

import regionc as rc
from regionc.errors import RangeError, ShapeError
from tests.support import BACKENDS, assert_same_bits, graph_of, iota

X = iota(5, 7, 3)
SHAPE = 2, 4, 3


def crop(x, starts):
    return rc.ops.dynamic_slice(x, starts, SHAPE)


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_saved_plan_serves_every_start(backend, tmp_path):
    rc.compile(graph_of(lambda x, starts: crop(x, starts).T, X, iota(3))).save(tmp_path / "plan.json")
    plan = rc.load_plan(tmp_path / "plan.json")
    for top, left in np.ndindex(4, 4):
        (result,) = plan.run({"x0": X, "x1": np.array([top, left, 0], "int32")}, backend=backend).values()
        assert_same_bits(result, X[top : top + 2, left : left + 4].T)


@pytest.mark.parametrize("starts", [(1, 2, 0), [np.uint8(1), np.array(2), 0], np.array([1, 2, 0], "uint64")])
def test_starts_are_a_vector_or_a_sequence(starts):
    assert_same_bits(crop(X, starts), X[1:3, 2:6])
    assert_same_bits(rc.jit(crop)(X, starts), X[1:3, 2:6])


def test_it_fuses_on_both_sides():
    function = rc.jit(lambda x, starts: crop((x * 2).transpose(1, 0, 2), starts)[:, ::-1] + 1)
    starts = np.array([3, 1, 0])
    assert_same_bits(function(X, starts), (X * 2).transpose(1, 0, 2)[3:5, 4:0:-1] + 1)
    assert function.plan(X, starts).stats.steps == 1


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("starts", [(-1, 0, 0), (4, 0, 0), (0, 4, 0), (0, 0, 1), (2**62, 0, 0)])
def test_a_start_out_of_range_is_an_error(starts, backend):
    with pytest.raises(RangeError, match=r"dynamic_slice.* out of range"):
        rc.jit(crop, backend=backend)(X, np.array(starts))


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_a_start_out_of_range_changes_no_argument(backend):
    def fill(y, x, starts):
        y[...] = crop(x, starts)

    y = np.full(SHAPE, -1, X.dtype)
    with pytest.raises(RangeError):
        rc.jit(fill, backend=backend)(y, X, np.array([4, 0, 0]))
    assert (y == -1).all()


@pytest.mark.parametrize(
    ("starts", "shape", "message"),
    [
        ((0, 0), SHAPE, "each of the 3 axes"),
        ((0.0, 0, 0), SHAPE, "one integer"),
        ((iota(2), 0, 0), SHAPE, "one integer"),
        ((0, 0, 0), (6, 1, 1), "does not fit"),
        ((0, 0, 0), (1, 1), "does not fit"),
        ((0, 0, 0), (1, 1, -1), "negative"),
    ],
)
def test_what_does_not_fit_is_refused(starts, shape, message):
    with pytest.raises(ShapeError, match=f"dynamic_slice: .*{message}"):
        rc.ops.dynamic_slice(X, starts, shape)


def test_it_takes_named_axes():
    graph = rc.Graph()
    graph.output("y", crop(graph.input("x", ("n", 7, 3), X.dtype), graph.input("starts", 3, "int64")))
    plan = rc.compile(graph)
    for n in 3, 5:
        assert_same_bits(plan.run({"x": X[:n], "starts": np.array([n - 2, 1, 0])})["y"], X[n - 2 : n, 1:5])
    with pytest.raises(rc.RegioncError, match="dynamic_slice"):
        plan.run({"x": X[:1], "starts": np.array([0, 1, 0])})
