"""The generated maths functions against long double, and the exact operations against NumPy."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.llvm.machine import host
from regionc.ir.operators import TRANSCENDENTALS
from tests import support
from tests.accuracy import CPUS, HAS_ORACLE, arguments, on_processor, worst
from tests.codegen.test_c import run_c  # noqa: F401
from tests.support import check, graph_of, noise
from tools import fit_maths

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
needs_oracle = pytest.mark.skipif(not HAS_ORACLE, reason="long double is no wider than float64")

WIDTHS = ["float32", "float64"]
DOCS = (Path(__file__).parents[2] / "docs" / "ops.md").read_text("utf-8")
STATED = {
    name: float(bound)
    for bound, names in re.findall(r"^\| ([\d.]+) \| (.*) \|$", DOCS, re.MULTILINE)
    for name in re.findall(r"\w+", names)
}


def generated(function, *operands):
    """The result of each executor that runs generated code."""
    plan = rc.compile(graph_of(function, *operands))
    inputs = {f"x{k}": x for k, x in enumerate(operands)}
    return [plan.run(inputs, backend=backend)["y0"] for backend in support.BACKENDS if backend != "numpy"]


def assert_within(bound, function, actual, operands):
    error, at = worst(function, actual, operands)
    assert error <= bound, f"{function.__name__} of {at}"


def same_numbers(actual, expected):
    """To the bit, but for which NaN."""
    support.assert_same_bits(*(np.where(np.isnan(x), np.nan, x) for x in (actual, expected)))


def test_the_stored_coefficients_are_the_derived_ones():
    assert fit_maths.STORED.read_text("utf-8") == fit_maths.source()


@needs_oracle
@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("name", TRANSCENDENTALS)
def test_a_function_is_as_accurate_as_the_docs_state(name, dtype):
    ufunc, operands = getattr(np, name), arguments(name, dtype, 20_000)
    older = [cpu for cpu, features in CPUS.items() if host().is_x86 and features <= host().features]
    for result in (*generated(ufunc, *operands), *(on_processor(cpu, ufunc, *operands) for cpu in older)):
        assert_within(STATED[name], ufunc, result, operands)


@needs_oracle
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("dtype", WIDTHS)
def test_emitted_c_is_as_accurate(dtype, run_c):  # noqa: F811
    ufuncs, operands = [getattr(np, name) for name in TRANSCENDENTALS], arguments("power", dtype, 8000)
    plan = rc.compile(graph_of(lambda *xs: [ufunc(*xs[: ufunc.nin]) for ufunc in ufuncs], *operands))
    for ufunc, result in zip(ufuncs, run_c(plan, *operands), strict=True):
        assert_within(STATED[ufunc.__name__], ufunc, result, operands[: ufunc.nin])


@pytest.mark.parametrize("dtype", WIDTHS)
def test_a_result_that_a_float_can_hold_is_exact(dtype):
    whole, tens = np.arange(1, 200, dtype=dtype), np.arange(11, dtype=dtype)
    bases, exponents = np.array([(b, e) for b in range(-99, 99) for e in range(25) if abs(b) ** e < 2**24], "i8").T
    cases = [
        (np.power, [bases.astype(dtype), exponents.astype(dtype)], bases**exponents),
        (np.cbrt, [whole * whole * whole], whole),
        (np.hypot, [3 * whole, 4 * whole], 5 * whole),
        (np.exp2, [whole - 100], np.ldexp(1.0, np.arange(-99, 100))),
        (np.log2, [np.ldexp(1.0, np.arange(-99, 100)).astype(dtype)], whole - 100),
        (np.log10, [(10 ** np.arange(11)).astype(dtype)], tens),
        (np.arctan2, [whole, whole], np.full(199, np.pi / 4)),
        *((ufunc, [0 * whole], np.ones(199)) for ufunc in (np.exp, np.cos, np.cosh)),
    ]
    for ufunc, operands, expected in cases:
        for result in generated(ufunc, *operands):
            np.testing.assert_array_equal(result, expected.astype(dtype), ufunc.__name__)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (37, 70)])
def test_rare_lanes_are_mended_inside_a_reduction(shape):
    x = noise(*shape, dtype="f8") * np.where(noise(*shape, seed=1) > 1, 1e30, 1)
    x[0, 0] = 1e22
    check(lambda x: (np.sin(x).sum(0), np.cos(x).max(1), np.sin(x.T) + np.cos(x[0, 0])), x, same=support.assert_close)


@needs_oracle
@pytest.mark.parametrize("dtype", ["float16", *WIDTHS])
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5, 16, 17, -1, -2, -3, -16, -0.5, 1.5, 2.2])
def test_a_constant_power(exponent, dtype):
    def power(x):
        return x ** (exponent if isinstance(x, rc.Tensor) else np.dtype(dtype).type(exponent))

    (x,) = arguments("exp", dtype, 8000)
    for result in generated(power, x):
        assert result.dtype == dtype
        assert_within(3, power, result, [x])


@pytest.mark.parametrize("dtype", WIDTHS)
def test_the_powers_that_numpy_shortens_have_its_bits(dtype):
    check(lambda x: [x**n for n in (0, 1, 2, -1, 0.5)], *arguments("exp", dtype, 800), same=same_numbers)


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("ufunc", [np.fmod, np.remainder, np.floor_divide])
def test_division_of_floats_has_numpys_bits(ufunc, dtype):
    x, y = arguments(ufunc.__name__, dtype, 40_000)
    multiples = (y * np.rint(2 ** np.random.default_rng(0).uniform(0, 28, len(y)))).astype(dtype)
    x, y = np.r_[x, multiples, np.nextafter(multiples, 0 * y)], np.tile(y, 3)
    check(ufunc, x, y, same=same_numbers)
    if host().is_x86:
        same_numbers(on_processor("x86-64", ufunc, x, y), ufunc(x, y))


@pytest.mark.parametrize("dtype", [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)])
def test_division_by_a_constant(dtype):
    info = np.iinfo(dtype)
    marks = [n for n in (info.min, info.min + 1, -8, -7, -1, 0, 1, 2, 7, 64, 100, info.max) if n >= info.min]
    edges = (np.array(marks, dtype)[:, None] + np.arange(-1, 2).astype(dtype)).ravel()
    x = np.r_[edges, np.random.default_rng(0).integers(info.min, info.max, 999, dtype)]
    check(lambda x: [f(x, n) for n in marks for f in (np.floor_divide, np.remainder, np.fmod)], x)
