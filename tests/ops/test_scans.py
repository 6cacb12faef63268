"""Running sums and their kin, and the positions of extremes."""

import numpy as np
import pytest

import regionc as rc
from tests.support import BACKENDS, assert_equal, check, check_in_place, graph_of, noise, program

DTYPES = ["bool", "i1", "u1", "i4", "u8", "f2", "f4", "f8"]
SHAPES = [(1,), (3, 1, 2), (7, 5, 3), (2, 9, 67), (3, 2101)]


def tied(*shape, dtype):
    """Few distinct values, and among floats also NaN and the infinities."""
    rng = np.random.default_rng(0)
    x = rng.integers(-40, 40, shape).astype(dtype)
    if x.dtype.kind == "f":
        for special in np.nan, np.inf, -np.inf:
            x[rng.random(shape) < 0.3 / max(shape)] = special
    return x


def on_every_axis(*functions):
    return lambda x: [function(x, axis) for function in functions for axis in range(x.ndim)]


def kinds(plan):
    return [step.kind for step in plan._program.steps]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_running_sum_has_numpys_bits(shape, dtype):
    assert set(kinds(check(on_every_axis(np.cumsum), noise(*shape, dtype=dtype)))) == {"kernel"}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["bool", "i1", "f2", "f4"])
def test_other_scans(dtype):
    ufuncs = [np.minimum, np.maximum, np.logical_and, np.logical_xor, *([] if "f" in dtype else [np.bitwise_or])]
    scans = on_every_axis(np.cumprod, np.nancumsum, np.nancumprod, *(ufunc.accumulate for ufunc in ufuncs))
    check(scans, tied(9, 21, dtype=dtype), same=assert_equal)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.cumsum(), x[0, 0, 0].cumsum(), x[:0].cumsum(1), x[:, :0].cumprod(1), x.cumsum(1, "f8")),
        lambda x: (x.transpose(1, 2, 0).cumsum(1), x[::-1, ::2].T.cumsum(-1), (x > 0).cumsum(0, "u1")),
        lambda x: (np.cumulative_sum(x, axis=1, include_initial=True), np.cumulative_prod(x[0, 0])),
        lambda x: (x.argmax(), x.T.argmin(keepdims=True), x.transpose(1, 2, 0).argmax(1), x[0, 0, 0].argmax()),
        lambda x: (x.transpose(2, 0, 1).argmin(-1, keepdims=True), x[:0].argmax(1)),
    ],
)
def test_views_scalars_and_empty_arrays(function):
    check(function, noise(3, 5, 7))


@pytest.mark.parametrize("text", ["x[...] = x[::-1].cumsum(0)", "np.cumsum(x, 1, out=x)", "y[:] = x.argmax(0)"])
def test_a_result_is_written_into_an_argument(text):
    check_in_place(program(text), noise(9, 67), np.zeros(67, "i8"))


def test_a_transposed_operand_is_not_copied():
    assert kinds(check(lambda x: x.T.argmax(0), noise(5, 7))) == ["kernel"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_first_extreme_or_the_first_nan_is_found(shape, dtype):
    check(on_every_axis(np.argmax, np.argmin), tied(*shape, dtype=dtype))


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_an_extreme_is_found_at_every_position(dtype):
    x = np.triu(np.ones((1100, 1100), dtype))
    check(on_every_axis(np.argmax, np.argmin), x)
    if x.dtype.kind == "f":
        check(on_every_axis(np.argmax), np.where(x, np.nan, noise(*x.shape, dtype=dtype)))


@pytest.mark.parametrize("dtype", ["i4", "f2", "f8"])
@pytest.mark.parametrize("shape", SHAPES[2:])
def test_nan_is_passed_over(shape, dtype):
    check(on_every_axis(np.nanargmax, np.nanargmin), tied(*shape, dtype=dtype))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_slice_of_only_nan_is_an_error(axis, backend):
    x = np.full((300, 300), np.nan)
    jitted = rc.jit(lambda x: np.nanargmax(x, axis), backend=backend)
    x[-1], x[:, -1] = -np.inf, 1
    assert_equal(jitted(x), np.nanargmax(x, axis))
    x[7], x[:, 7] = np.nan, np.nan
    with pytest.raises(rc.RegioncError, match="nanargmax: a slice has only NaN"):
        jitted(x)


def test_they_verify_and_are_saved_as_version_2(tmp_path):
    graph = graph_of(lambda x: np.exp(x).cumsum(0).argmax(1), noise(9, 7))
    rc.compile(graph).save(tmp_path / "p.json")
    assert '"version": 2' in (tmp_path / "p.json").read_text()
    assert rc.verify(graph, rc.load_plan(tmp_path / "p.json"))
