import numpy as np
import pytest

import regionc as rc
from tests.support import BACKENDS, assert_close, check, graph_of, iota, noise

EXPRESSIONS = """
x[i]; x[:, i]; x[..., i]; x[i, :, i]; x[:, i, i[0]]; x[1, :, i]; x[i, None, 2]; x[None, i[:, :1], i[0]]; x[i[0, 0]]
x[::-1, i, 1::2]; x[i, ..., -1]; x[:, i[:0]]; x.T[i]; np.take(x, i); np.take(x, i, 1); x.take(i * 9, 2, mode="wrap")
x.take(i * 9, 0, mode="clip"); np.take_along_axis(x[:2], i[:, :, None], 1); np.take_along_axis(x, i[:1, None], 2)
np.pad(x, 1)[i]; np.tile(x, (2, 1, 1))[i + 4]; np.broadcast_to(x[:1], x.shape)[i]; x[i][:, ::-1].T; x[i][i % 2]
x[i.astype("u1") % 4]; x[[0, 3]]; x[[]]; x[:, [True, False, True, True, False]]; x[np.eye(4, 5, dtype=bool)]
x[np.ix_([3, 0, 1], [4, 4], [1])]; np.delete(x, [1, -1], 1); x[i, [0, 1, 2]]
"""
INDICES = np.array([[-1, 0, -4], [2, 2, 3]])


@pytest.mark.parametrize("dtype", ["int32", "uint8", "complex128", "S3"])
@pytest.mark.parametrize("text", [part for line in EXPRESSIONS.strip().splitlines() for part in line.split("; ")])
def test_indexing_means_what_numpy_says(text, dtype):
    function, x = eval(f"lambda x, i: {text}", {"np": np}), iota(4, 5, 6, dtype=dtype)
    check(function, x, INDICES)
    check(lambda x: function(x, INDICES), x)
    assert rc.verify(graph_of(function, x, INDICES), backend="numpy")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("spread", [3, 40, 5000])
def test_indices_near_together_and_far_apart(dtype, spread):
    x = noise(5000, 3, dtype=dtype)
    indices = (np.linspace(0, 4999, 3001).astype("i4") + np.random.default_rng(0).integers(0, spread, 3001)) % 5000
    check(lambda x, i: (x[i], x[i].T, x.ravel()[i], x.ravel()[-1 - i]), x, indices.astype("i4"))


def test_gathered_rows():
    assert rc.jit(lambda x, i: x[i])(iota(4, 2), np.array([-1, 0, -4, 2])).ravel().tolist() == [6, 7, 0, 1, 0, 1, 4, 5]


@pytest.mark.parametrize(
    ("indices", "regions"),
    [([2, 1, 0], 1), ([5, 6, 7, 100, 98], 2), (np.arange(600) // 3, 1), (np.arange(500).reshape(20, 25).T, 1)],
)
def test_constant_indices_in_runs_become_plain_regions(indices, regions):
    plan = check(lambda x: x[:, indices], iota(3, 500, 2))
    assert (plan._program.steps[0].kind, plan.stats.regions) == ("raster", regions)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("bad", "dtype"), [(4, "i8"), (-5, "i1"), (2**32, "i8"), (2**64 - 1, "u8"), (-(2**63), "i8")])
@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x, i: x[i], "gather_0"),
        (lambda x, i: np.broadcast_to(x[0, 0], 4)[i] + 1, "gather_0"),
        (lambda x, i: rc.ops.scatter(x[:, 0], i, np.int32(1)), "scatter_0"),
    ],
)
def test_an_index_out_of_range_names_the_op_and_leaves_the_plan_usable(function, op, bad, dtype, backend):
    jitted, indices = rc.jit(function, backend=backend), np.zeros(100, dtype)
    expected = jitted(iota(4, 2), indices)
    with pytest.raises(rc.RegioncError, match=f"{op}: index {bad} is out of range; expected -4 to 3"):
        jitted(iota(4, 2), np.where(np.arange(100) == 77, np.array(bad, dtype), indices))
    assert np.array_equal(jitted(iota(4, 2), indices), expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[[4]], "index 4 is out of range for axis 0"),
        (lambda x: x[x.astype("f4")], "must be integers"),
        (lambda x: x[x > 0], "needs the length of a"),
        (lambda x: x[[True, False]], "extent 2 does not fit"),
        (lambda x: x[:0][x], "axis 0 is empty"),
        (lambda x: np.take_along_axis(x, x[0], 0), "indices of rank 2"),
        (lambda x: rc.ops.reverse_sequence(x, [5, 1]), "lengths from 0 to 4"),
    ],
)
def test_bad_indices_are_refused_when_the_op_is_built(function, message):
    with pytest.raises(rc.RegioncError, match=message):
        graph_of(function, iota(4, 2))


@pytest.mark.parametrize("dtype", ["int16", "float32"])
@pytest.mark.parametrize("reduction", ["none", "sum", "prod", "min", "max"])
@pytest.mark.parametrize("index_shape", [(9, 24), (9, 1)])
def test_scatter_against_a_plain_loop(reduction, dtype, index_shape):
    x, updates = noise(5, 24, dtype=dtype), noise(24, 9, dtype=dtype, seed=1)
    indices = np.random.default_rng(0).integers(-5, 5, index_shape)
    combine = {"none": lambda _, new: new, "sum": np.add, "prod": np.multiply, "min": min, "max": max}[reduction]
    expected = x[::-1].copy()
    for (i, j), row in np.ndenumerate(np.broadcast_to(indices, (9, 24))):
        expected[row, j] = combine(expected[row, j], updates[j, i])

    def function(x, indices, updates):
        return rc.ops.scatter(x[::-1], indices, updates.T, reduction=reduction)

    check(function, x, indices, updates, expected=expected, same=assert_close)
    assert rc.verify(graph_of(function, x, indices, updates), backend="numpy")


def test_reverse_sequence():
    x, lengths = iota(3, 4, 2), np.array([4, 0, 3])
    expected = np.array([[*row[:n][::-1], *row[n:]] for row, n in zip(x, lengths, strict=True)])

    def function(x, lengths):
        return rc.ops.reverse_sequence(x, lengths, time_axis=1, batch_axis=0)

    check(function, x, lengths, expected=expected)
    for bad in -1, 5:
        with pytest.raises(rc.RegioncError, match="out of range"):
            function(x, np.array([1, bad, 1]))


def test_an_index_that_wraps_very_often_is_verified():
    graph = graph_of(lambda x, i: np.take(x, i, mode="wrap"), iota(7), iota(2, dtype="i8"))
    assert rc.verify(graph, inputs={"x1": np.array([2**62, -(2**62)])}, backend="numpy")
