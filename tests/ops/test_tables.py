"""Searches in sorted tables, interpolation, counts and histograms."""

import numpy as np
import pytest

import regionc as rc
from tests.support import BACKENDS, assert_close, assert_equal, check, check_in_place, graph_of, iota, noise, program

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.0])


def values_around(table):
    """In order, which the window finds, and then in none."""
    values = np.concatenate([table, table[::3] + 1, table[::7] - 1, SPECIAL if table.dtype.kind == "f" else table[:1]])
    return np.concatenate([np.sort(values), np.random.default_rng(0).permutation(values)]).astype(table.dtype)


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("length", [1, 2, 32, 33, 63, 64, 1001])
def test_searchsorted_with_ties_and_nan(length, dtype):
    table = (noise(length) * 20).round().astype("i8").astype(dtype)
    if table.dtype.kind == "f" and length > 2:
        table[:5], table[5] = SPECIAL, np.nan
    table.sort()
    check(lambda a, v: (a.searchsorted(v), np.searchsorted(a, v, "right")), table, values_around(table))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, v: (a.searchsorted(0.1), a.searchsorted(v[:0]), a[:0].searchsorted(v), a.searchsorted(v[0, :3])),
        lambda a, v: (np.searchsorted([0, 1], v), np.searchsorted([1, 0, 2], v), a.searchsorted([v[0, 0], 2])),
        lambda a, v: np.searchsorted(v[0], a, sorter=v[0].argsort()),
        lambda a, v: (np.digitize(v, a), np.digitize(v, a[::-1], True), np.digitize(v, [2, 1, 0]), np.digitize(v, [1])),
        lambda a, v: (np.digitize(a, a, True), np.digitize(a, a[::-1])),
    ],
)
def test_other_searches(function):
    check(function, np.sort(noise(40)), noise(5, 7, dtype="f8", seed=1))


def test_nan_among_the_least_values_goes_to_the_end():
    check(np.searchsorted, iota(99, dtype="f8"), np.resize([0.5, np.nan, 1], 40))


@pytest.mark.parametrize("length", [1, 2, 20, 301])
@pytest.mark.parametrize("count", [1, 3, None])
def test_interp_with_ties_and_values_that_are_not_finite(length, count):
    xp, fp = np.sort(noise(length, dtype="f8").round(1)), noise(length, dtype="f8", seed=1)
    fp[3::7], fp[4::7], fp[6::21] = np.inf, np.inf, np.nan
    x = np.concatenate([noise(50, dtype="f8"), values_around(xp)])[:count]
    check(lambda *xs: (np.interp(*xs), np.interp(*xs, left=-9, right=xs[0][0])), x, xp, fp, same=assert_close)


def test_interp_converts_as_numpy_does():
    def function(x, y):
        return np.interp(x, [0, 1, 3], y), np.interp(0.5, iota(3), y), np.interp(x, iota(3), y, period=2)

    check(function, noise(5, 7), iota(3) ** 2, same=assert_close)


def test_verify_asks_for_a_sorted_table():
    table, x = np.sort(noise(50)), noise(99)
    assert rc.verify(graph_of(lambda a, x: np.interp(x, np.sort(a), a), table, x))
    with pytest.raises(rc.RegioncError, match=r"not sorted.*give real values"):
        rc.verify(graph_of(np.searchsorted, table, x))
    assert rc.verify(graph_of(np.searchsorted, table, x), inputs={"x0": table})


@pytest.mark.parametrize("dtype", ["bool", "u1", "i2", "i8"])
@pytest.mark.parametrize("count", [0, 1, 1003])
def test_bincount_has_numpys_bits(count, dtype):
    x, weights = noise(count, dtype=dtype), noise(count)
    check(lambda x, w: (np.bincount(x, minlength=256), np.bincount(x, w, 300), np.bincount(iota(count), w)), x, weights)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("value", "message"), [(5, "the value 5 needs minlength=6"), (-1, "no negative value")])
def test_a_value_that_has_no_bin_is_an_error(value, message, backend):
    with pytest.raises(rc.RegioncError, match=message):
        rc.jit(lambda x: np.bincount(x, minlength=5), backend=backend)(np.int8([0, 4, value, 1, 1]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_counts_that_failed_do_not_reach_an_argument(backend):
    y = np.full(5, 7)
    with pytest.raises(rc.RegioncError, match="needs minlength=10"):
        rc.jit(program("y[...] = np.bincount(x, minlength=5)"), backend=backend)(np.array([0, 9]), y)
    assert_equal(y, np.full(5, 7))
    check_in_place(program("y[...] = np.bincount(y, minlength=5) + x"), iota(5), iota(5, dtype="i8") // 2)
    check_in_place(program("y[...] = np.bincount(y, minlength=5)"), iota(5), iota(5, dtype="i8") // 2)


@pytest.mark.parametrize(
    ("function", "rewrite"), [(np.bincount, "give a minlength"), (lambda x: np.histogram(x, "auto"), "a fixed number")]
)
def test_a_length_that_depends_on_data_is_refused(function, rewrite):
    with pytest.raises(rc.RegioncError, match=f"depends on data; .*{rewrite}"):
        graph_of(function, iota(5))


@pytest.mark.parametrize("dtype", ["u1", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (*np.histogram(x, 7), *np.histogram(x, 1), *np.histogram(x[:0]), *np.histogram(x * 0, 3)),
        lambda x: (*np.histogram(x, 30, (0, 3)), *np.histogram(x, 9, (x.min(), 2))),
        lambda x: (*np.histogram(x, [0, 0.5, 0.5, 2]), *np.histogram(x, np.sort(x[0]))),
        lambda x: (*np.histogram(x, 5, density=True), *np.histogram(x, 5, weights=x.astype("f8"))),
        lambda x: (*np.histogram2d(x[0], x[1], 4), *np.histogram2d(x[0], x[1], (30, 2), [(0, 3), (1, 2)])),
        lambda x: np.histogram2d(x[0], x[1], [[0, 1, 3], 3], density=True, weights=x[2]),
        lambda x: (np.histogramdd(x.T, (2, 3, 4))[0], *np.histogram2d(x[0], x[1], np.arange(4))),
    ],
)
def test_histograms_of_values_on_the_edges(function, dtype):
    check(function, abs(noise(3, 401, dtype="f8") * 2).round(1).astype(dtype), same=assert_close)


def test_a_histogram_drops_nan_and_cannot_take_its_range_from_it():
    x = np.append(noise(20), SPECIAL)
    check(lambda x: (*np.histogram(x, 4, (-1, 1)), *np.histogram(x, [0, 1, np.inf])), x, same=assert_equal)
    with pytest.raises(rc.RegioncError, match="is not finite"):
        rc.jit(np.histogram)(x)
