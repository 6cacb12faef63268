"""NumPy's functions that are built from others, against NumPy. `x` and `y` are matrices, and `v` and `w` vectors."""

import warnings

import numpy as np
import pytest

import regionc as rc
from tests.ops.test_numpy_signatures import as_arrays, meanings
from tests.support import assert_close, check, check_in_place, graph_of, noise, program

pytestmark = pytest.mark.filterwarnings("ignore")

CALLS = """
np.diff(x); np.diff(x, 2, 0); np.diff(x, 9); np.diff(x, prepend=0, append=y); np.ediff1d(x, to_end=v[:2], to_begin=v[0])
np.gradient(x); np.gradient(x, 0.5, 2, edge_order=2); np.gradient(v, np.arange(7) ** 2); np.gradient(x, axis=1)
np.gradient(v, np.arange(7.0) ** 2 + (v > 1) / 2, edge_order=2); np.gradient(v, np.arange(7) * 2)
np.trapezoid(x); np.trapezoid(x, v); np.trapezoid(x, y, axis=0); np.trapezoid(x, dx=0.25, axis=0)
np.linalg.norm(x); np.linalg.norm(x, axis=0); np.linalg.norm(x, 1); np.linalg.norm(x, -np.inf); np.linalg.norm(v, 3)
np.linalg.norm(x, np.inf, 1, True); np.linalg.vector_norm(x, ord=0); np.linalg.matrix_norm(x[None], ord=-1)
np.nansum(x, 0); np.nanprod(x, 0); np.nanmean(x, 0); np.nanvar(x, 0, ddof=1); np.nanstd(x); np.nanmin(x, 0)
np.nanmax(x, 0); np.nanmax(x, 0, initial=1, where=y > 0); np.fmin.reduce(x, 1)
x.sum(0, where=y > 0, initial=1); x.prod(1, where=v > 0); x.max(0, initial=1, where=y > 0); x[:0].min(0, initial=1)
x.mean(0, where=y > 0); x.std(1, where=y > 0, ddof=1); x.any(0, where=y > 0); x.all(0, where=y > 0)
np.average(x, 0, [1, 2, 3, 4, 5]); np.average(x.T[None], (2, 1), np.arange(1, 36).reshape(5, 7), True); np.ptp(x, 1)
np.count_nonzero(x, 0); np.cov(x); np.cov(x, y, rowvar=False, bias=True); np.corrcoef(x); np.corrcoef(v, y[0])
np.cov(x, fweights=np.arange(7), aweights=np.arange(7) / 3 + 1)
np.insert(x, 2, v, 0); np.insert(x, [2], y[:, :2], 1); np.insert(v, [5, 1, -6, 7], y[0, :4]); np.insert(x, 1, 1, 1)
np.meshgrid(v, w); np.meshgrid(v, w, [1, 2], indexing="ij", sparse=True); np.diag(v); np.diag(w, -2); np.diag(x, 1)
np.diagflat(x[:2, :2], 1); np.vander(w); np.vander(v, 3, True); np.kron(x, w); np.kron(x[:2], y.T)
np.cross(x[:, :3], w); np.cross(x[:3], y[:3], axis=0); np.cross(x[:, :2], w); np.cross(w, x[:, :2])
np.linalg.matrix_power(x[:3, :3], 5); np.linspace(v, y[0], 4, axis=1); np.linspace(0, v[2], 5, False, True)
np.select([x > 1, y > 0], [x, y], 1); np.choose((x > 0) + (y > 1) * 1, [x, y, 1]); np.compress([1, 0, 1], x, 0)
np.piecewise(x, [x > 1, y > 1], [np.square, 1, lambda t: t + t]); np.apply_along_axis(lambda t: np.outer(t, w), 0, x)
np.fft.fftshift(x); np.fft.ifftshift(x, 1); np.polyval(w, x); np.polyval([1, 0, 2], x)
np.convolve(v, w); np.convolve(w[:2], v, "same"); np.convolve(v, v[:4], "same"); np.convolve(v, w, "valid")
np.correlate(v, w); np.correlate(v, v[:4], "same"); np.correlate(v[:4], v, "same"); np.correlate(w, v, "full")
np.convolve(np.tile(y[0], 9), y.ravel(), "same")
np.isclose(x, y, 0.3, 0.2); np.isclose(x, x, equal_nan=True); np.allclose(x, x); np.array_equal(x, x, True)
np.array_equiv(v, x); np.isin(x, w); np.isin(x, np.arange(2, 40), invert=True); np.isin(x, y); np.isposinf(x)
np.isneginf(x); np.sinc(x); np.heaviside(x, y); np.logaddexp(x, y); np.logaddexp2(x, x); np.fix(x); np.modf(x)
np.bitwise_count(x); np.unravel_index((x > 0) * 17 + (y > 0) * 6, (2, 3, 4), "F")
np.ravel_multi_index(((x > 0) * 5, (y > 0) * -3), (4, 7), ("clip", "wrap"))
np.subtract.outer(v, x); np.less.outer(w, [0, 2]); np.logical_or.reduce(x); np.logical_and.reduce(x, 1)
np.logical_xor.reduce(x); np.bitwise_or.reduce(x, 1); np.bitwise_and.reduce(x[:0]); np.bitwise_xor.reduce(x.ravel())
np.logaddexp.reduce(x.ravel()); np.hypot.reduce(x, 1); np.subtract.reduce(x)
np.pad(x, (1, 2), "mean", stat_length=(2, 3)); np.pad(x, 2, "maximum"); np.pad(x, (2, 0), "minimum", stat_length=2)
np.pad(x, (2, 4), "linear_ramp", end_values=(1, 0)); np.pad(x, (3, 1), "reflect", reflect_type="odd")
np.pad(x, (5, 2), "symmetric", reflect_type="odd"); x[np.ix_((w > 0) * 2, [1, 3])]; x[np.triu_indices_from(x, 1)]
np.nanmean(x[y > 0]); np.nanstd(x[y > 0], ddof=1); np.ptp(x[y > 0]); np.linalg.norm(x[y > 0])
np.linalg.norm(v[v > 0], 1); np.average(x[y > 0]); np.sinc(x[y > 0]).sum()
"""
TEXTS = [text for line in CALLS.strip().splitlines() for text in line.split("; ")]


def operands(dtype, *, is_finite=True):
    x, y = (noise(5, 7, dtype="f8", seed=seed) * 3 for seed in (1, 2))
    x[0, 1] = 0
    if not is_finite:
        x[:, 3], x[1, :2], x[2, 5], x[4, 6] = np.nan, np.nan, np.inf, -np.inf
    x, y = ((abs(each) if np.dtype(dtype).kind == "u" else each).astype(dtype) for each in (x, y))
    return x, y, x[2].copy(), y[1, :3].copy()


def function_of(text):
    return eval(f"lambda x, y, v, w: {text}")


@pytest.mark.parametrize("text", TEXTS)
def test_each_means_what_numpy_does(text):
    function, answered = function_of(text), 0
    for arrays in *map(operands, ["f4", "f8", "i4", "u1", "bool"]), operands("f8", is_finite=False):
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = as_arrays(function(*arrays))
        except TypeError:
            continue
        for actual, wanted in zip(meanings(graph_of(function, *arrays), arrays), expected, strict=True):
            assert_close(actual, wanted)
        answered += 1
    assert answered


@pytest.mark.parametrize("first", range(0, len(TEXTS), 30))
def test_plans_of_them_give_numpys_results(first):
    texts = [text for text in TEXTS[first : first + 30 : 5] if "bitwise" not in text]
    arrays = operands("f8", is_finite=False)
    check(lambda *xs: [r for text in texts for r in as_arrays(function_of(text)(*xs))], *arrays, same=assert_close)


@pytest.mark.parametrize(
    "text",
    [
        "np.diff(x); np.diff(x, axis=0); np.linalg.norm(x, axis=0); np.nanmean(x, 0); np.nansum(x, 1); np.diag(v)",
        "np.count_nonzero(x); np.kron(x, y); np.trapezoid(y, axis=0); np.isin(y, v); np.polyval(v, y); np.vander(v)",
    ],
)
def test_empty_operands(text):
    arrays = np.zeros((0, 3)), np.ones((2, 3)), np.zeros(0), np.zeros(1)
    check(function_of(f"({text.replace(';', ',')})"), *arrays, same=assert_close)


@pytest.mark.parametrize("text", ["np.gradient(x)[0] + np.sinc(y)", "np.diff(x, 2)", "np.convolve(v, w, 'same')"])
def test_they_fuse_into_one_step(text):
    assert len(rc.compile(graph_of(function_of(text), *operands("f4")))._program.steps) == 1


@pytest.mark.parametrize(
    "text",
    [
        "d = np.diag(x); x += 1; return d + 0",
        "d = np.diag(x[0]); x += 1; d[0] = 5; return d",
        "np.diff(x, 0)[0] = 7",
        "seen = x[0] > 9; np.logical_or.at(seen, (y[0] > 0) * 3, y[1] > 0); return seen",
        "x.real[0] = 7; x.conj()[1] = 8",
        "a, b = np.meshgrid(x[0], y[0]); a[0] = 1; return a, b",
        "def f(row): out = np.zeros(2); out[0] = row.max(); return out\n    return np.apply_along_axis(f, 1, x)",
        "return np.apply_along_axis(lambda row: row.__iadd__(1), 1, x)",
    ],
)
def test_results_alias_as_numpys_do(text):
    check_in_place(program(text), *operands("f4")[:2])


@pytest.mark.parametrize("index", [-1, 6])
def test_an_index_out_of_range_is_an_error_when_the_plan_runs(index):
    with pytest.raises(rc.RegioncError, match="must_be_below_6"):
        rc.jit(lambda i: np.unravel_index(i, (2, 3)))(np.array([0, index]))
