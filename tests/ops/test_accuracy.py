"""Long float sums and products on every executor, against exact arithmetic."""

import math
import shutil
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import regionc as rc
from regionc.ops.reduce import Reduce
from tests.codegen.test_c import run_c  # noqa: F401
from tests.runtime.cuda.conftest import cupy, emulated  # noqa: F401
from tests.support import graph_of, noise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["numpy", "native", "c", "cuda"])
def run(request):
    """Gives the results of some (function, array) cases, from one plan."""
    if request.param == "c" and not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    if request.param == "cuda":
        request.getfixturevalue("cupy")

    def run(cases):
        functions, arrays = zip(*cases, strict=True)
        plan = rc.compile(graph_of(lambda *xs: [f(x) for f, x in zip(functions, xs, strict=True)], *arrays))
        if request.param == "c":
            return request.getfixturevalue("run_c")(plan, *arrays)
        return list(plan.run({f"x{k}": x for k, x in enumerate(arrays)}, backend=request.param).values())

    return run


def last_places(actual, expected):
    expected = np.asarray(expected, actual.dtype)
    return np.max(np.abs(actual - expected) / np.spacing(np.abs(expected)))


def assert_within_bounds(result, name, x, axes):
    bounds = Reduce(name, axes, x.dtype).bounds(x)
    is_free = np.isnan(bounds.low) | ((bounds.low == -np.inf) & (bounds.high == np.inf))
    assert ((bounds.low <= result) & (result <= bounds.high) | is_free & np.isnan(result)).all()


SUMS = [
    ((2_000_003,), (0,)),
    ((40_001, 17), (0,)),
    ((3, 100_000), (1,)),
    ((30_001, 2, 5), (0, 2)),
    ((301, 2, 2_100), (0, 2)),
    ((250, 9), (0,)),
]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_sums_error_does_not_grow_with_its_length(run, dtype):
    cases = [(partial(np.sum, axis=axes), np.full(shape, 0.1, dtype)) for shape, axes in SUMS]
    for (_, x), (_, axes), result in zip(cases, SUMS, run(cases), strict=True):
        assert last_places(result, float(Fraction(float(x.flat[0])) * (x.size // result.size))) <= 20
        assert_within_bounds(result, "sum", x, axes)


def test_a_sum_in_runs_takes_each_term_once(run):
    shapes = [(n, 3, m) for n, m in [(65, 1), (128, 1), (129, 3), (22, 3), (5, 64), (3, 65), (2, 4_129), (1, 70_001)]]
    arrays = [noise(*shape, dtype="u1").astype("f8") for shape in shapes]
    cases = [(partial(np.sum, axis=axes), x) for x in arrays for axes in [(0, 2), 0]]
    for (function, x), result in zip(cases, run(cases), strict=True):
        np.testing.assert_array_equal(result, function(x), strict=True)


def test_what_is_made_of_sums_keeps_its_digits_too(run):
    x = np.tile([0.1, 0.3], 300_000)
    mean, variance, reversed_ = run([(np.mean, x), (np.var, x), (lambda x: x[::-2].sum(), x)])
    assert last_places(mean, math.fsum(x) / x.size) <= 20
    assert last_places(variance, np.var(x)) <= 20
    assert last_places(reversed_, math.fsum(x[::-2])) <= 20


def test_a_long_sum_keeps_infinities_and_nans(run):
    x = np.ones((5, 20_000))
    x[0, 7], x[1, -1], x[2, 9], x[3, :2], x[4] = np.inf, -np.inf, np.nan, (np.inf, -np.inf), 1e305
    for result in run([(partial(np.sum, axis=1), x), (partial(np.sum, axis=0), x.T.copy())]):
        np.testing.assert_array_equal(result, x.sum(1))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_product_does_not_overflow_where_numpys_does_not(run, dtype):
    info = np.finfo(dtype)
    huge = 2.0 ** (info.maxexp - 1)
    arrays = [
        np.tile([8, 0.125], 5_000),
        np.tile([4, -0.25], 300_001),
        np.tile([huge, 1 / huge], 2),
        np.tile([huge, info.smallest_subnormal, 1 / (huge * float(info.smallest_subnormal))], 700),
        np.arange(1_000),
        np.tile([8, 0.125], (600, 1)),
    ]
    cases = [(np.prod, x.astype(dtype)) for x in arrays] + [(lambda x: x.T.prod(), arrays[-1].astype(dtype))]
    for (function, x), result in zip(cases, run(cases), strict=True):
        np.testing.assert_array_equal(result, function(x), strict=True)
        assert_within_bounds(result, "prod", x, tuple(range(x.ndim)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_product_ends_where_the_exact_one_does(run, dtype):
    info = np.finfo(dtype)
    starts = [[np.inf, -2], [np.inf, 0], [np.nan, 1], [-0.0, 3], [info.max, 1], [info.max, 2], [info.tiny, 0.25]]
    x = np.ones((len(starts) + 3, 777), dtype)
    x[:-3, :2], x[-3], x[-2], x[-1] = starts, info.max, -info.tiny, 1 + noise(777) / 9
    for result in run([(partial(np.prod, axis=1), x), (partial(np.prod, axis=0), x.T.copy())]):
        np.testing.assert_array_equal(result[:-1], x[:-1].prod(1), strict=True)
        assert np.signbit(result[[3, -2]]).all()
        assert last_places(result[-1], float(math.prod(map(Fraction, x[-1].tolist())))) <= 40
        assert_within_bounds(result, "prod", x, (1,))


def test_a_product_that_overflows_only_in_order_is_within_its_bounds(run):
    x = np.ones((2, 600))
    x[0, :4], x[1, :3] = (1e200, 1e200, 1e-200, 1e-200), (1e200, 1e200, 0)
    for result in run([(partial(np.prod, axis=1), x), (partial(np.prod, axis=0), np.tile(x.T, 16))]):
        assert_within_bounds(result[:2], "prod", x, (1,))
