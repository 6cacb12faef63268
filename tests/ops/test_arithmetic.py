"""Elementwise ops and reductions against NumPy, on the values where implementations part."""

import einops
import numpy as np
import pytest

import regionc as rc
from regionc.ir.operators import TRANSCENDENTALS, UFUNCS
from regionc.ops.elementwise import _COMPOSED
from tests.support import assert_close, check, graph_of, iota, noise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "f2", "f4", "f8"]


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        ordinary = [0.0, 0.1, 0.5, 1, 1.5, 2, 2.5, 7, 88.5, 1000, info.max, info.smallest_subnormal, np.inf]
        return np.array([*ordinary, *(-value for value in ordinary), np.nan], dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 31, 64, 100, info.max, info.max - 1, info.min, info.min + 1, -1, -2, -7]
    return np.array([value for value in values if value >= info.min], dtype)


def equal_values(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def last_places(actual, expected):
    info = np.finfo(expected.dtype) if expected.dtype.kind == "f" else None
    tolerance = (4 * float(info.eps), 2 * float(info.smallest_subnormal)) if info else (0, 0)
    np.testing.assert_allclose(actual, expected, *tolerance, strict=True)


@pytest.mark.parametrize("name", sorted(UFUNCS | _COMPOSED.keys()))
def test_a_ufunc_on_every_dtype(name):
    ufunc, cases = getattr(np, name), []
    for dtype in DTYPES:
        x = edge_values(dtype)
        x = x[x != 0] if name == "reciprocal" and x.dtype.kind != "f" else x  # that is left to the machine
        y = x.astype(f"u{x.itemsize}") % 9 if name == "power" and x.dtype.kind in "bi" else x
        operands = [x[:, None], y][: ufunc.nin] if ufunc.nin == 2 else [x]
        try:
            ufunc(*operands)
        except TypeError:
            with pytest.raises(rc.RegioncError):
                graph_of(ufunc, *operands)
        else:
            cases.append(operands)

    def function(*flat):
        return [ufunc(*flat[k : k + ufunc.nin]) for k in range(0, len(flat), ufunc.nin)]

    approximate = name in (*TRANSCENDENTALS, "float_power", "deg2rad", "radians", "rad2deg", "degrees")
    check(function, *(x for case in cases for x in case), same=last_places if approximate else equal_values)


@pytest.mark.parametrize(("function", "low", "high"), [(np.exp, -104, 89), (np.tanh, -10, 10), (np.log, 0, 4)])
def test_generated_functions_are_within_4_last_places(function, low, high):
    any_float = np.random.default_rng(0).integers(0, 2**32, 200_000, np.uint32).view("f4")
    x = np.concatenate([np.linspace(low, high, 200_000, dtype="f4"), any_float])
    check(function, x, expected=function(x.astype("f8")).astype("f4"), same=last_places)


@pytest.mark.parametrize("source", DTYPES)
def test_casts(source):
    def defined(x, target):
        """NumPy leaves a float that does not fit an integer to the machine."""
        if x.dtype.kind != "f" or np.dtype(target).kind not in "iu":
            return x
        return x[(x > np.iinfo(target).min - 1.0) & (x.astype("f8") < np.iinfo(target).max)]

    x = edge_values(source)
    if source == "f8":  # these round differently by way of float32
        x = np.append(x, [1 + 2**-11 + 2**-30, 1 + 3 * 2**-11 - 2**-30, 65520 - 1e-6, 2.0**63 + 2048])
    operands = [defined(x, target) for target in DTYPES]
    check(lambda *xs: [x.astype(t) for x, t in zip(xs, DTYPES, strict=True)], *operands, same=equal_values)


EXPRESSIONS = """
u + 1; u + 1.5; u * np.float32(2); u - i; 3 - u; u / 2; u // 0; u < 300; u >= -1; u == i; f + u; f * 2; 2**f; f**2
f**0.5; i**3; u**u; i ** np.array([0, 2, 5], "i2"); divmod(i, 7); -f; abs(i)
~u; np.add(u, u, dtype="i4")
f + [1, 2, 3]; i.astype("i8") < i.astype("u8"); i.astype("u8") >= i.astype("i8"); np.where(f > 0, u, 300.0)
np.where(u, 1, f)
np.where([True, False, True], i, u); np.clip(f, -0.5, 0.5); u.clip(-5, 300); u.clip(10, 100.5); f.clip(max=0)
np.clip(i, u, 50); f.round(); np.round(f * 100, -1); f.round(2); i.round(-1); np.nan_to_num(f / (u > 99))
np.concatenate([u, i, f]); np.triu(f); np.tril(i, -1); np.triu(u[0], 1); u.sum(); i.sum(0); (u > 9).sum(1); f.mean()
u.mean((0, 1)); f.max(1, keepdims=True); i.min(); f.sum(()); u.prod(1); u.sum(dtype="u1"); (u > 250).any(0); f.all()
np.maximum.reduce(f); np.add.reduce(i, 1); f.var(0); u.std(ddof=1); f[:0].sum(0); f[:0].mean(0); f[:0].max(1)
f[0, 0] + 1; einops.reduce(f, "(a b) c -> c a", "max", b=5); (f / (u > 9)).min(0); np.sqrt(f).max(0)
"""


@pytest.mark.parametrize("text", [part for line in EXPRESSIONS.strip().splitlines() for part in line.split("; ")])
def test_an_expression_means_what_numpy_says(text):
    function = eval(f"lambda u, i, f: {text}", {"np": np, "einops": einops})
    arrays = noise(35, 3, dtype="uint8"), noise(35, 3, dtype="int16", seed=1) - 100, noise(35, 3)
    check(function, *arrays, same=assert_close)
    assert rc.verify(graph_of(function, *arrays), backend="numpy")


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 7), (2, 131, 67), (70, 3, 300)])
def test_reductions_along_any_axes(shape, dtype):
    def function(x):
        wide = x.astype("f4") if dtype == "f2" else x  # NumPy's own float16 sums drift
        return [y for axes in (0, 1, 2, (0, 2), (1, 2), None) for y in (wide.sum(axes), x.max(axes), x.T.min(axes))]

    check(function, np.abs(noise(*shape, dtype=dtype)), same=assert_close)


def test_a_long_float32_sum_keeps_its_digits():
    x = np.full((3_000_000, 2), 0.1, "f4")
    check(lambda x: x.sum(0), x, expected=x.sum(0, "f8").astype("f4"), same=last_places)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + x.T, r"shapes \(2, 3\) and \(3, 2\) do not broadcast"),
        (lambda x: x + 2**40, "does not fit int32"),
        (lambda x: x.astype("M8[s]"), "got datetime64"),
        (lambda x: x**-1, "exponent must be unsigned"),
        (lambda x: x[:0].max(0), "have no max"),
        (lambda x: np.busday_count(x, x), "numpy.busday_count cannot be traced"),
        (lambda x: np.power.accumulate(x), "power.accumulate cannot be traced"),
        (lambda x: x.astype("floaty"), "not a NumPy dtype"),
    ],
)
def test_what_does_not_fit_is_refused(function, message):
    with pytest.raises(rc.RegioncError, match=message):
        graph_of(function, iota(2, 3))


@pytest.mark.parametrize("function", [np.sum, np.prod, np.min, np.max, np.any, np.all, np.mean, np.var, np.add.reduce])
@pytest.mark.parametrize("axis", [0, -1, np.int64(0), (), 1, -2, (0,)])
def test_reducing_rank_0_takes_the_axes_that_numpy_takes(function, axis):
    def reduced(x):
        return function(x, axis), function(x, axis, keepdims=True)

    x = np.array(3, "i2")
    try:
        expected = list(map(np.asarray, reduced(x)))
    except np.exceptions.AxisError:
        with pytest.raises(rc.RegioncError, match="out of range for rank 0"):
            rc.jit(reduced)(x)
    else:
        check(reduced, x, expected=expected)
