"""Writes, against NumPy: in every result and in every argument."""

import numpy as np
import pytest

import regionc as rc
from regionc.graph import cell
from tests.mutations import outcome
from tests.seeds import seeds
from tests.support import BACKENDS, assert_same_bits, check_in_place, iota, noise, program

X, Y = noise(6, 8), noise(6, 8, seed=1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("batch", seeds(3, of=6))
def test_random_programs_equal_numpy(batch, backend):
    assert {outcome(seed, backend=backend) for seed in range(20 * batch, 20 * (batch + 1))} == {"equal"}


PROGRAMS = [
    "v = x.T[::2]; x[1] = 0; return v",
    "c = x.copy(); x[1] = 0; return c",
    "x[1:] = x[:-1]",
    "r = x[y[:, 0].argmax()]; r += 1; x[:, 2] = 0; return r",
    "p = y[:, 0].argmax(); x[p][1:] = 0; x[:, p] *= 2; r = x[None, 1:, p]; r -= 1",
    "p = y[:, 0].argmax(); r = x[p]; x[p] = x[0]; x[0] = r; return r",
    "p = y[:, 0].argmax(); s = x[p, p]; z = x[p, p, ...]; z += 1; return s",
    "p = y[:, 0].argmax(); r = x.reshape(6, 2, 4)[p, :, p % 4]; r += 1",
    "r = x[np.zeros_like(y.argmax())]; r += 1; return r",
    "s = np.zeros_like(x.sum()); t = s; t += x[0, 0]; u = np.where(s > 0, s, 0); v = u; v += 1; return s, u",
    "import copy; c = copy.deepcopy([x])[0]; c += 1; return c",
    "x[::-1] += x",
    "x[0], x[1] = x[1], x[0]",
    "x[0, 0], x[0, 1] = x[0, 1], x[0, 0]",
    "x[[0, 1]] = x[[1, 0]]",
    "s = x[0, 0]; t = s; s += 1; return s, t",
    "s = x.sum().astype('f4'); t = s; s -= s; return s, t > 0",
    "z = x[0, 0, ...]; z += 1",
    "f = np.flip(x[0, 0, ...]); x += 1; return f",
    "t = np.zeros_like(x[0, 3]); v = t[...]; t += 1; return v",
    "s = x[0, 3].copy(); t = s; s += 1; c = np.copy(s); d = c; c += 1; return t, d",
    "p = y[:, 0].argmax(); x[[1, p]] = x[[p, 1]]",
    "x[0] = [1, 2, 3, 4, 5, 6, 7, y[0, 0]]",
    "x[0] = y[:1, None, :]",
    "x[:, [5, 1, 2]] = y[:, :3]",
    "x[[1, 3], :, None] = 2",
    "x[np.arange(6), (y[:, 0] > 0) * 3] = y[:, 1]",
    "x[np.eye(6, 8, dtype=bool)] = y[:, 0]",
    "x[np.tri(6, 8, dtype=bool)] = 0",
    "x[(y[0, 0] > 0) * 1] = 5",
    "i = (x * 9).astype('i2'); i[0] = y[0] * 9; return i",
    "np.add(1, 2, out=x[0])",
    "np.multiply(x[0], y, x)",
    "np.divmod(x, 2, out=(y, None))",
    "np.max(y, 0, out=x[2])",
    "np.concatenate([y[3:], y[:3]], out=x)",
    "np.add(x, y.astype('f8'), out=x)",
    "i = x.astype('i4'); np.add(x, y, out=i, casting='unsafe'); return i",
    "np.subtract.at(x, ([0, 0, 1], [2, 2, 3]), 1)",
    "np.maximum.at(x[0], (y[0] > 0) * 2, y[1])",
    "np.place(x, y > 0, 3)",
    "np.put(x, [50, -3], y[0, :2], mode='wrap')",
    "np.fill_diagonal(x.T, [1, 2], wrap=True)",
    "a, b = np.split(x, 2); a += b",
    "a, b = np.atleast_2d(x[0], y[0]); b += a",
    "t = x.T + 1; f = t.reshape(-1); f[0] = 9; return t, f",
    "t = x.T + 1; f = t.T.reshape(-1); f[3:11] = 9; return t, f",
    "f = x[:, ::2].reshape(-1); g = x[:, ::2].ravel(); f[5] = 9; g[6] = 8; return f, g",
    "f = x[:, [0, 1]].reshape(-1); f[0] = 1; return f",
    "for row in x: row -= row.max()",
]


@pytest.mark.parametrize("text", PROGRAMS)
def test_a_write_has_numpy_s_effects(text):
    function = check_in_place(program(text), X, Y)
    assert rc.verify(function.graph(X, Y), backend="numpy")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("np.broadcast_to(x, (2, 6, 8))[0] = 1", "read-only view"),
        ("x.diagonal()[0] = 1", "read-only view"),
        ("np.broadcast_arrays(x[0], y)[0][...] = y", "overlap"),
        ("x[0] = y", r"cannot broadcast a value of shape \(6, 8\) into shape \(8,\)"),
        ("x[0] += y[:1]", "out has shape"),
        ("x[6] = 0", "index 6 is out of range"),
        ("x[[0, 9]] = 0", "index 9 is out of range"),
        ("i = x.astype('u1'); i[0] = 300; return i", "cannot fill a uint8 tensor with 300"),
        ("i = x.astype('i4'); i += y; return i", "cannot cast float64 to int32"),
        ("np.minimum.at(x.astype('i4'), [0], y[0].astype('i8'))", "may not fit int32"),
        ("np.add.at(x.astype('i4'), [0], 0.5)", "rounded after each update"),
        ("t = x[:, [0, 1]]; f = t.reshape(-1); f[0] = 1; return t", "only NumPy's choice of a memory order"),
        ("t = x[:, [0, 1]]; f = t.reshape(-1); t[0] = 1; return f", "only NumPy's choice of a memory order"),
        ("x[0] = 0; return x if y.sum() > 0 else y", "choose with np.where\nat <string>, line 2"),
    ],
)
def test_a_call_that_fails_names_the_cause_and_changes_nothing(text, message):
    x, y = X.copy(), Y.copy()
    with pytest.raises(rc.RegioncError, match=message):
        rc.jit(program(text))(x, y)
    assert_same_bits(np.stack([x, y]), np.stack([X, Y]))


def test_a_changed_argument_that_is_returned_is_that_argument():
    function = rc.jit(program("x += 1; return x, x[0], y"))
    for _ in range(2):
        x = X.copy()
        same, row, other = function(x, Y)
        assert same is x
        assert not np.shares_memory(row, x)
        assert not np.shares_memory(other, Y)


def test_an_argument_that_cannot_be_changed_safely_is_refused():
    function, x = rc.jit(program("x += y")), X.copy()
    function(X.copy(), Y)
    with pytest.raises(rc.RegioncError, match="'x', which overlaps 'y'"):
        function(x, x)
    x.flags.writeable = False
    with pytest.raises(rc.RegioncError, match="'x', which is read-only"):
        function(x, Y)
    assert_same_bits(x, X)


def test_arguments_that_interleave_can_both_be_changed():
    ours, theirs, function = iota(5, 2), iota(5, 2), program("x += y; y[1:] = x[:-1]")
    rc.jit(function)(*ours.T)
    function(*theirs.T)
    assert_same_bits(ours, theirs)


def test_an_argument_of_the_other_byte_order_is_changed_as_it_lies():
    x = X.astype(X.dtype.newbyteorder())
    assert rc.jit(program("x[1] = y[0]; return x"))(x, Y) is x
    assert (x[1].tolist(), x[2].tolist()) == (Y[0].tolist(), X[2].tolist())


def test_a_loop_past_the_budget_is_refused(monkeypatch):
    monkeypatch.setattr(cell, "MAX_NODES", 100)
    with pytest.raises(rc.RegioncError, match="budget of 100 ops; work on whole rows"):
        rc.jit(program("for i, j in np.ndindex(6, 8): x[i, j] += 1"))(X.copy(), Y)
    assert rc.jit(program("return sum(x[i, j] for i, j in np.ndindex(6, 8))")).graph(X, Y)


def test_in_a_graph_a_write_reaches_neither_the_input_nor_an_earlier_output():
    g = rc.Graph()
    x = g.input("x", X.shape)
    g.output("before", before := x + 1)
    assert g.inputs["x"] is x
    assert g.outputs["before"] is before
    before[0] = x[1] = 0
    g.output("after", x + g.inputs["x"])
    given = X.copy()
    results = rc.compile(g).run({"x": given})
    assert_same_bits(given, X)
    assert_same_bits(results["before"], X + 1)
    assert_same_bits(results["after"], X + X * (np.arange(6) != 1)[:, None].astype("f4"))


@pytest.mark.parametrize("text", ["v = x[1:].T[2]; v[1] = 0", "v = x[1:].T[2]; x += 1; return v"])
def test_verify_finds_a_view_that_is_put_in_the_wrong_place(text, monkeypatch):
    right = cell.Link.__new__

    def shifted(cls, base, place, *rest):
        return right(cls, base, place.shifted(place.strides == (8,)), *rest)

    monkeypatch.setattr(cell.Link, "__new__", shifted)
    assert not rc.verify(rc.jit(program(text)).graph(X, Y), backend="numpy")
