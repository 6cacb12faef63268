"""Functions that run in NumPy, as steps of a plan."""

import json
import operator
import re
from pathlib import Path

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.c.file import emit_c
from regionc.externs import numpy_call, numpy_parts
from regionc.externs.numpy_functions import FUNCTIONS
from regionc.graph.calls import positional_names
from regionc.ops import in_numpy
from tests.support import BACKENDS, assert_close, assert_equal, check, check_in_place, graph_of, iota, noise, program

STORED = Path(__file__).parent.parent / "plan" / "version_2_numpy.json"
X = noise(7, 5, dtype="f8")
SQUARE = X.T @ X
TIES = np.where(iota(7, 5) % 6 == 0, np.nan, X.round()).astype("f4")

CALLS = """
np.fft.rfft(x); np.fft.ifft(x.T, 9, 0, "ortho"); np.fft.irfft(np.fft.rfft(x), 5); np.fft.hfft(x); np.fft.ihfft(x)
np.fft.fft2(x, s=(4, 8)); np.fft.irfftn(x); np.fft.fftshift(x); np.fft.ifftshift(x, 1); np.fft.fft(x[:0])
np.linalg.solve(y, x.T); np.linalg.inv(y); np.linalg.det(y); np.linalg.slogdet(y); np.linalg.cholesky(y, upper=True)
np.linalg.eigh(y); np.linalg.eigh(y).eigenvalues; np.linalg.eigvalsh(y, "U"); np.linalg.svd(x, full_matrices=False)
np.linalg.qr(x); np.linalg.pinv(x); np.linalg.matrix_power(y, -2); np.linalg.matrix_rank(x); np.linalg.cond(y, np.inf)
np.linalg.lstsq(x, x[:, 0].copy()); np.linalg.lstsq(x.T, y); np.linalg.eigvals(np.fft.fft(y)); np.linalg.det(y[:0, :0])
np.linalg.tensorinv(y[:4, :4].reshape(4, 2, 2), 1); np.polyfit(x[:, 0], x[:, 1], 2, cov=True); np.unwrap(x * 9)
np.i0(x); np.frexp(x); np.ldexp(x, iota(5)); np.gcd((x * 9).astype(int), 6); np.nextafter(x.astype("f4"), np.inf)
np.add.reduceat(x, [0, 3, 4]); np.subtract.accumulate(x, 1); np.convolve(x.ravel().round(), y.ravel().round(), "same")
np.fft.fft(x).cumsum(1); np.fft.fft(x).argmax(0); np.median(np.fft.fft(x), 1); np.interp(y, iota(5), np.fft.fft(y[0]))
"""
ORDERS = """
np.sort(x); np.sort(x, None); np.sort(x.T, 0); np.sort(x[:0]); x.argsort(0, kind="stable"); np.partition(x, 2)
np.argpartition(x, [1, 3]); np.lexsort((x[:, 0], iota(7) % 2)); np.lexsort(x); np.median(x); np.median(x, 0)
np.median(x[1, 1]); np.nanmedian(x, (0, 1), keepdims=True); np.median(x, 1, None, True); np.percentile(x, 30)
np.nanpercentile(x, [5, 95], axis=1); np.quantile(x, np.float64(0.3), method="lower"); np.nanquantile(x, 1)
np.isin(x, y)
"""


def functions(text):
    calls = [call for line in text.strip().splitlines() for call in line.split("; ")]
    return [pytest.param(eval(f"lambda x, y: {call}"), id=call) for call in calls]


@pytest.mark.parametrize("function", functions(CALLS))
def test_results_are_numpys(function):
    check(function, X, SQUARE, same=assert_equal)


@pytest.mark.parametrize("function", functions(ORDERS))
@pytest.mark.parametrize("x", [TIES, noise(7, 5, dtype="u1") // 64], ids=["floats", "bytes"])
def test_order_statistics_are_numpys_with_ties_and_nan(function, x):
    check(function, x, x[0], expected=function(x.copy(), x[0]), same=assert_equal)


SELECTIONS = """
np.median(x[x > 0]); np.percentile(x[x > 0], [5, 95]); np.median(x[x[:, 0] > 0], axis=0); np.histogram(x[x > 0], 3)
np.quantile(x[:, y[0] > 0], 0.3, axis=1); np.polyfit(x[x > 0], x[x > 0] ** 2, 1); np.corrcoef(x[x > 0], x[x > 0] ** 2)
np.linalg.lstsq(x[x[:, 0] > -9, :2], x[x[:, 0] > -9, 4]); np.isin(x, x[x > 0]); x[x > 0].argmax()
"""


@pytest.mark.parametrize("function", functions(SELECTIONS))
def test_a_step_takes_what_a_mask_selects(function):
    check(function, X, SQUARE, same=assert_close)


def test_gaps_are_filled_by_interpolation():
    function = program("m = np.isnan(x); x[m] = np.interp(y[m], y[~m], x[~m])")
    assert rc.verify(check_in_place(function, TIES.ravel(), iota(35)).graph(TIES.ravel(), iota(35)))


def test_a_long_kernel_runs_in_numpy():
    plan = check(lambda a, v: (np.convolve(v, a, "same"), np.correlate(a, v, "full")), noise(99), noise(40))
    assert [step.kind for step in plan._program.steps] == ["numpy", "numpy"]


@pytest.mark.parametrize("text", ["x.sort()", "x[1:, ::2].sort(0)", "x.partition(2); return x", "x[0].sort()"])
def test_methods_work_in_place(text):
    check_in_place(program(text), X, SQUARE)
    check_in_place(program(text), X.T, SQUARE)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_singular_matrix_is_numpys_error_and_changes_nothing(backend):
    solve = rc.jit(program("y[...] = np.linalg.solve(x, y)"), backend=backend)
    y = np.ones(5)
    with pytest.raises(np.linalg.LinAlgError, match=r"'solve_0': numpy\.linalg\.solve: Singular matrix") as raised:
        solve(np.ones((5, 5)), y)
    assert isinstance(raised.value, rc.RegioncError)
    assert_equal(y, np.ones(5))
    solve(2 * np.eye(5), y)
    assert_equal(y, np.full(5, 0.5))


def test_residuals_that_do_not_exist_matter_only_if_they_are_used():
    a, b = np.ones((4, 2)), np.ones(4)
    check(lambda a, b: np.linalg.lstsq(a, b)[0], a, b)
    with pytest.raises(rc.RegioncError, match=r"gave float64\[0\] as result 1; the plan has float64\[1\]"):
        rc.jit(lambda a, b: np.linalg.lstsq(a, b)[1])(a, b)


def test_calls_that_python_finds_equal_are_not_merged():
    check(lambda x: (np.quantile(x, 1), np.quantile(x, 1.0)), iota(5))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("np.argwhere(x)", r"depends on data; index with the mask"),
        ("np.unique(x)", r"depends on data; count with np\.bincount"),
        ("np.extract(x > 0, x)", r"depends on data; keep the shape"),
        ("np.sort(x[x > 0])", r"numpy\.sort needs the length"),
        ("np.median(x[x[:, 0] > 0], 1)", "needs the length"),
        ("np.histogram(x[x > 0], 'auto')", "a fixed number of bins"),
        ("np.linalg.eig(y)", r"use np\.linalg\.eigh"),
        ("np.fft.fft(x, (x > 0).sum())", "n: it may decide the result's shape"),
        ("np.linalg.inv(x)", "must be square"),
        ("np.polyfit(x[0], y[0], 1, full=True)", "'full' cannot be given"),
    ],
)
def test_what_has_no_fixed_type_is_refused_with_a_rewrite(text, message):
    with pytest.raises(rc.RegioncError, match=message):
        graph_of(program(text), X, SQUARE)


def spectrum(x):
    return np.fft.irfft(np.fft.rfft(np.sort(np.exp(x).T), 8)) + np.linalg.slogdet(x.T @ x)[1]


def test_verify_explain_and_saved_plans_take_it(tmp_path):
    graph = graph_of(spectrum, X)
    plan = rc.compile(graph)
    assert rc.verify(graph)
    assert "runs numpy.linalg.slogdet in NumPy" in str(plan.explain())
    plan.save(tmp_path / "p.json")
    loaded = rc.load_plan(tmp_path / "p.json")
    assert loaded.to_json() == plan.to_json()
    assert rc.verify(graph, loaded)
    with pytest.raises(rc.RegioncError, match=r"C cannot be emitted for .* numpy\.sort in NumPy"):
        emit_c(plan._program, "p")


def test_verify_asks_for_inputs_that_numpy_takes():
    graph = graph_of(np.linalg.cholesky, SQUARE)
    with pytest.raises(rc.RegioncError, match=r"not positive definite.*give real values for 'x0'"):
        rc.verify(graph)
    assert rc.verify(graph, inputs={"x0": SQUARE})


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stored_plan_runs(backend):
    results = rc.load_plan(STORED).run({"x0": X}, backend=backend)
    assert_equal(results["y0"], np.percentile(X, [25, 75], axis=0))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("step['function'] = 'load'", "no function that a plan may name"),
        ("step['function'] = 'percentile.__call__'", "no function that a plan may name"),
        ("arguments['out'] = {'input': 0}", "'out' cannot be given"),
        ("arguments['overwrite_input'] = True", "'overwrite_input' cannot be given"),
        ("arguments['axis'] = {'input': 0}", "must be fixed"),
        ("arguments['q'] = {'input': 1}", r"name the inputs \[0, 1\], but it has 1"),
        ("arguments['q'] = {'file': 'q.npy'}", "expected an input, a number"),
        ("arguments['q'] = [[[[[1]]]]]", "expected an input, a number"),
        ("arguments['a'] = {'select': [0, 0, 5]}", r"numpy\.percentile: "),
        ("del arguments['q']", "'q' is missing"),
        ("step.update(function='exp', arguments={'x': {'input': 0}, 'dtype': 'O'})", "a dtype of numbers"),
        ("step['results'] = [0, 0]", "has 1 outputs"),
        ("plan['version'] = 1", "came with version 2"),
        ("step['results'] = [1]", "gave nothing as result 1"),
        ("arguments['q'] = [50]", r"gave float64\[1, 5\] as result 0; the plan has float64\[2, 5\]"),
        ("arguments['method'] = []", r"numpy\.percentile: "),
    ],
)
def test_a_damaged_plan_is_refused_when_it_is_loaded_or_run(damage, message, tmp_path):
    plan = json.loads(STORED.read_text())
    exec(damage, {"plan": plan, "step": plan["steps"][0], "arguments": plan["steps"][0]["arguments"]})
    (tmp_path / "p.json").write_text(json.dumps(plan))
    x = X.copy()
    with pytest.raises(rc.RegioncError, match=message):
        rc.load_plan(tmp_path / "p.json").run({"x0": x})
    assert_equal(x, X)


def test_the_list_has_numpys_parameters_and_none_that_writes():
    for name, parameters in FUNCTIONS.items():
        assert not {"out", "overwrite_input", "file", "fname", "copy"} & set(parameters.names)
        if known := positional_names(operator.attrgetter(name)(np)):
            assert parameters.positional == tuple(known[: len(parameters.positional)]), name


SHARED_CALLS = """
np.fft.rfft(x); np.fft.ifft(x, 40, 0); np.sort(x, 1); np.argpartition(x, 3); np.median(x, 0); np.median(x, -1)
np.quantile(x, [0.2, 0.7], 1); np.percentile(x, 30, 2, keepdims=True); np.linalg.slogdet(x[..., :11])
np.fft.fft2(x); np.fft.ifft2(x, norm="ortho"); np.fft.rfft2(x, (9, 16)); np.fft.irfft2(x)
np.median(x, (0, 1))
"""
WHOLE_CALLS = "np.median(x); np.sort(x, None); np.median(x, (0, 1, 2)); np.fft.fft2(x, axes=(0, 1)); np.i0(x)"


@pytest.fixture
def shared_parts(monkeypatch):
    """For each call that threads have shared, whether all its parts were done. Any size is large enough."""
    outcomes = []
    monkeypatch.setattr(numpy_parts, "LEAST_ELEMENTS", 100)
    monkeypatch.setattr(in_numpy, "LEAST_ELEMENTS", 100)
    monkeypatch.setattr(numpy_parts, "processors", lambda: 3)

    def on_threads(*args):
        outcomes.append(numpy_parts.on_threads(*args))
        return outcomes[-1]

    monkeypatch.setattr(numpy_call, "on_threads", on_threads)
    return outcomes


@pytest.mark.parametrize("call", re.split(r"; |\n", SHARED_CALLS.lstrip() + WHOLE_CALLS))
def test_threads_share_the_rows_of_a_call_and_give_numpys_bits(shared_parts, call):
    function = eval(f"lambda x: np.asarray({call})")
    jitted = rc.jit(function, threads=3)
    for seed in range(2):
        x = np.random.default_rng(seed).random((53, 11, 61))
        assert_equal(jitted(x), function(x))
    assert set(shared_parts) == (set() if call in WHOLE_CALLS.split("; ") else {True})


def test_an_error_in_another_threads_part_is_raised(shared_parts):
    invert, x = rc.jit(np.linalg.inv, threads=3), np.tile(np.eye(3), (90, 1, 1))
    invert(x)
    x[-1] = 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        invert(x)
    assert shared_parts == [False]
