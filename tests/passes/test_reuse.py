"""Plans that work in place: what they cost, and that they still have NumPy's effects."""

import numpy as np
import pytest

import regionc as rc
from regionc.runtime.native.store import KernelStore
from tests.support import (
    BACKENDS,
    assert_close,
    assert_same_bits,
    check_in_place,
    graph_of,
    iota,
    noise,
    program,
    whole_numbers,
)

LAYOUTS = {"C": lambda a: a, "Fortran": lambda a: a.T, "strided": lambda a: a[1::2, ::-3]}


def factorise(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]


def cholesky(a):
    lower = np.zeros_like(a)
    for j in range(len(a)):
        lower[j, j] = np.sqrt(a[j, j] - lower[j, :j] @ lower[j, :j])
        lower[j + 1 :, j] = (a[j + 1 :, j] - lower[j + 1 :, :j] @ lower[j, :j]) / lower[j, j]
    return lower


def substitute(a):
    for i in range(1, len(a)):
        a[i, 1:] -= a[:i, 0] @ a[:i, 1:] / 100


def sweep(a):
    for i in range(1, len(a) - 1):
        a[i, 1:-1] = (a[i - 1, 1:-1] + a[i + 1, 1:-1] + a[i, 2:] + a[i, :-2]) / 4


def swap_rows(a):
    for i in range(len(a) // 2):
        first = a[i].copy()
        a[i] = a[-1 - i]
        a[-1 - i] = first


def map_rows(a):
    out = np.empty_like(a)
    for i, row in enumerate(a):
        out[i] = row - row.mean()
    return out


def scatter_rows(a):
    a = a + 1
    for i in range(len(a)):
        a[(a[i, :1] > 0).astype(int)] += a[i] / 100
    return a


def definite(n):
    a = noise(n, n, dtype="float64")
    return a @ a.T / n + np.eye(n)


@pytest.fixture
def kernel_counts(monkeypatch):
    counts, kernels = [], KernelStore.kernels
    monkeypatch.setattr(KernelStore, "kernels", lambda *args: counts.append(len(args[1])) or kernels(*args))
    return counts


@pytest.mark.parametrize("loop", [factorise, cholesky, substitute, sweep, swap_rows, map_rows, scatter_rows])
def test_a_loop_over_rows_has_numpy_s_effects(loop):
    check_in_place(loop, definite(37), same=assert_close)


@pytest.mark.parametrize("loop", [sweep, swap_rows, map_rows, scatter_rows])
def test_a_loop_over_rows_costs_its_rows(loop):
    a = noise(60, 1000)
    stats = rc.jit(loop).plan(a).stats
    assert stats.bytes_moved <= 12 * a.nbytes
    assert stats.arena_bytes <= a.nbytes // 10


@pytest.mark.parametrize("kind", ["scalar", "vector"])
def test_sums_of_every_length_share_kernels_and_keep_their_bits(kind, use_kernels, kernel_counts):
    lengths = [*range(2, 40), 63, 64, 65, 66, 129, 2047, 2049, 4100, 9001]
    inputs = {"x0": noise(9001, 17), "x1": noise(9001)}
    graph = graph_of(lambda x, v: [y for n in lengths for y in (v[:n].sum(), x[:n].sum(0))], *inputs.values())
    use_kernels("own")
    expected = rc.compile(graph).run(inputs)
    use_kernels(kind)
    for name, actual in rc.compile(graph).run(inputs).items():
        assert_same_bits(actual, expected[name])
    assert kernel_counts[-1] <= 16


@pytest.mark.parametrize("layout", LAYOUTS)
def test_updating_one_row_of_a_gigabyte_costs_the_row(layout):
    x = LAYOUTS[layout](np.zeros((16384, 16384), "float32"))
    row = np.ones(x.shape[1], "float32")
    stats = rc.jit(program("x[5] += y")).plan(x, row).stats
    assert (stats.steps, stats.bytes_moved, stats.arena_bytes) == (1, 3 * row.nbytes, 0)


@pytest.mark.parametrize("text", ["x *= 3; y -= x / 2", "x -= x.mean(1, keepdims=True); y[...] = 0"])
def test_whole_updates_take_no_copy(text):
    x, y = noise(64, 100), noise(64, 100, seed=1)
    plan = check_in_place(program(text), x, y, same=assert_close).plan(x, y)
    assert plan.stats.arena_bytes < x.nbytes // 10
    assert plan.stats.bytes_moved < 5.1 * x.nbytes


@pytest.mark.parametrize("kind", ["own", "scalar", "vector"])
@pytest.mark.parametrize("shape", [(3, 19), (1, 300_007), (701, 203)])
def test_no_element_is_updated_twice(kind, shape, use_kernels):
    use_kernels(kind)
    check_in_place(program("x += 1; y[:, 1::2] += x[:, 1::2]"), iota(*shape), iota(*shape))


@pytest.mark.parametrize(
    "text",
    [
        "x -= y @ y",
        "x[20:] -= y[20:, :20] @ x[:20]",
        "x[...] = x @ y",
        "x[...], y[...] = y + 1, x + 1",
        "old = x[3] * 2; x[3] = 0; x[4] += 1; return old + x.sum(0)",
        "old = x.copy(); x += 1; return old @ x",
        "x[...] = np.sort(x)",
        "x[1:] = x[:-1] - x[:-1].max(1, keepdims=True)",
    ],
)
def test_what_is_overwritten_has_been_read(text):
    x, y = whole_numbers(53, 53), whole_numbers(53, 53, seed=1)
    assert rc.verify(check_in_place(program(text), x, y).graph(x, y))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "text", ["x[y] = 9", "x[:3] = x[y]", "x[0, :3] = x[5][y]", "x[y, y] += 1", "x[...] = x[y].sum()"]
)
def test_a_bad_index_is_named_and_changes_nothing(text, backend):
    x = iota(6, 8)
    with pytest.raises(rc.RegioncError, match="index 60 is out of range"):
        rc.jit(program(text), backend=backend)(x, np.array([1, 60, 2]))
    assert_same_bits(x, iota(6, 8))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_bad_index_after_a_write_spoils_nothing(backend):
    x = iota(6, 8)
    with pytest.raises(rc.RegioncError, match="out of range"):
        rc.jit(program("x += 1; x[y] = 9"), backend=backend)(x, np.array([1, 60, 2]))
    assert (x - iota(6, 8)).tolist() in ([[0] * 8] * 6, [[1] * 8] * 6)


@pytest.mark.parametrize("given", [lambda a: a, np.asfortranarray, lambda a: a.astype(">i4")])
@pytest.mark.parametrize("options", [{}, {"fuse": False}, {"limits": rc.Limits(size=3)}])
def test_a_plan_changes_its_inputs(given, options):
    function, x, y, expected = program("x[1] = x[0]; x[2:] += y[2:]"), given(iota(6, 8)), iota(6, 8), iota(6, 8)
    plan = rc.compile(rc.jit(function).graph(y, y), **options)
    assert plan.run({"x": x, "y": y})["x_changed"] is x
    function(expected, y)
    assert x.tolist() == expected.tolist()


def test_a_write_can_be_cut_into_many_regions():
    x = iota(401)
    graph = rc.jit(program("x[:200] = x[:200:-1]")).graph(x, x)
    rc.compile(graph, limits=rc.Limits(size=2, repeats=0)).run({"x": x, "y": iota(401)})
    assert x.tolist() == [*range(400, 200, -1), *range(200, 401)]


def test_a_plan_refuses_what_it_cannot_change():
    x, y = iota(6, 8), iota(6, 8)
    function = rc.jit(program("x += y"))
    plan = function.plan(x, y)
    with pytest.raises(rc.RegioncError, match="changes its input 'x', which overlaps 'y'"):
        plan.run({"x": x, "y": x})
    with pytest.raises(rc.RegioncError, match="'x', which is read-only"):
        plan.run({"x": np.broadcast_to(x, x.shape), "y": y})
    with pytest.raises(rc.RegioncError, match="the changed input itself"):
        plan.run({"x": x, "y": y}, out={"x_changed": x.copy()})
    with pytest.raises(rc.RegioncError, match="cuda back end cannot change an argument, here 'x'"):
        plan.run({"x": x, "y": y}, backend="cuda")
    with pytest.raises(rc.RegioncError, match="its elements overlap"):
        function(np.lib.stride_tricks.as_strided(x, (6, 8), (4, 4)), y)
    assert_same_bits(x, y)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_verify_and_explain_leave_the_arrays_alone(layout):
    x, y = LAYOUTS[layout](iota(12, 12)), iota(1) + 5
    function = rc.jit(program("x[1] += y"))
    assert rc.verify(function.graph(x, y), inputs={"x": x, "y": y})
    text = str(function.plan(x, y).explain(measure=True, inputs={"x": x, "y": y}))
    assert f"overwrites x in place, and leaves {x.size - x.shape[1]} elements as they are" in text
    assert "Region  " not in text
    assert_same_bits(x, LAYOUTS[layout](iota(12, 12)))
    assert not rc.verify(function.graph(x, y), rc.jit(program("x[2] += y")).plan(x, y))


def test_a_tensor_that_is_read_through_a_stored_reshape_is_no_scratch():
    def function(x, y):
        half, shifted = x[66:], x - x.max(-1, keepdims=True)
        rows = half.reshape(-1, 13)
        x[(x > 3).reshape(len(x), -1).any(1)] = y[4]
        np.copyto(half, shifted[113:48:-1] + 0, where=half > 0)
        half[4:48, (np.array([18, 46, 8, 5]) + (half.sum() != 0.5)) % 67] = rows.T[0, 158:162]
        np.fill_diagonal(shifted, 5)
        np.einsum("ii->i", half[:2, :2])[:] += shifted.squeeze().T[5, 112:116:3]
        np.copyto(rows, rows[315] + 0, where=rows > 1)

    check_in_place(function, *(whole_numbers(131, 67, dtype="int64", seed=seed) for seed in (0, 1)))
