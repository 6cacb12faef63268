"""Complex numbers, against NumPy. `z` and `w` are complex matrices, and `x` a real one."""

import json

import numpy as np
import pytest

import regionc as rc
from tests.ops.test_numpy_signatures import meanings
from tests.support import assert_close, check, check_in_place, graph_of, noise, program

pytestmark = pytest.mark.filterwarnings("ignore")

CALLS = """
z + w; z - x; x * 2j; z * w; z / w; 1 / z; x / w; -z; +z; z.conj(); abs(z); np.angle(z); np.angle(x, deg=True); z.real
z.imag; x.imag; np.exp(z); np.exp(1j * x); np.log(z); np.log10(z); np.log2(z); np.sqrt(z); np.square(z); z ** 3; z ** -2
z ** 0; z ** 0.5; z ** 1.5; z ** w; 2 ** z; np.reciprocal(z); np.sin(z); np.cos(z); np.sinh(z); np.cosh(z); np.tanh(z)
z == w; z != z[0]; z < w; z >= z[0]; np.isnan(z); np.isfinite(z); np.isinf(z); np.logical_and(z, x); np.round(z * 9, 1)
z.astype("c16"); z.astype("c8"); z.astype("f4"); z.astype(bool); x.astype(complex); (x > 0).astype("c8"); z.any(0)
np.add(x, x, dtype="c16"); z + np.complex128(1j); z * [1, 2j, 3, 4, 5, 6, 7]
np.where(x > 0, z * w, x); np.nan_to_num(z)
z.sum(); z.sum(0, where=x > 0, initial=1j); z.mean(1, keepdims=True); x.sum(0, complex); z.var(0); z.std(); z.prod(0)
z @ w.T; z @ x.T; x @ w.T; abs(z @ w.T); z[0] @ w[0]; np.vdot(z, w); np.vecdot(z, w); np.inner(z, w); np.outer(z, w[0])
np.tensordot(z, w, (0, 0)); np.einsum("ij,kj,kl->il", z, w, z); np.einsum("ij->j", z); np.trace(z); x @ x.T + z[:, :5]
np.linalg.multi_dot([z, w.T, x]); np.linalg.norm(z, axis=0); np.diff(z); np.cov(z); np.corrcoef(z); np.isclose(z, w, 1)
np.convolve(z[0], w[0, :3]); np.correlate(z[0], w[0, :3]); np.polyval(z[0, :3], w); np.kron(z, w[0]); np.nanmean(z, 0)
np.concatenate([z * 2, w]).T * 3j; (z * w)[(x > 0) * 4, 1]; np.pad(z + w, 1).conj(); np.fft.ifft(np.fft.fft(x) * z).real
"""
TEXTS = [text for line in CALLS.strip().splitlines() for text in line.split("; ")]


def complex_noise(*shape, dtype="c8", seed=0):
    return (noise(*shape, dtype="f8", seed=seed) + 1j * noise(*shape, dtype="f8", seed=seed + 9)).astype(dtype)


def operands(dtype):
    z, w = (complex_noise(5, 7, dtype=dtype, seed=seed) for seed in (1, 2))
    return z, w, noise(5, 7, dtype=z.real.dtype)


@pytest.mark.parametrize("text", TEXTS)
def test_each_means_what_numpy_does(text):
    function = eval(f"lambda z, w, x: {text}")
    for arrays in map(operands, ["c8", "c16"]):
        assert_close(meanings(graph_of(function, *arrays), arrays)[0], function(*arrays))


@pytest.mark.parametrize(
    ("dtype", "texts"), [("c8", TEXTS[0:70:7]), ("c16", TEXTS[3:70:11]), ("c8", TEXTS[70::4]), ("c16", TEXTS[-4:])]
)
def test_plans_of_them_give_numpys_results(dtype, texts):
    check(eval(f"lambda z, w, x: ({', '.join(texts)})"), *operands(dtype), same=assert_close)


def test_zeros_extremes_and_nan():
    z = np.array([0, -4, complex(-4, -0.0), 1e30 + 1e30j, 1e-30j, np.nan, 2j, 3], "c8")
    w = np.array([0, 0, 1, 1e30 - 2e30j, 1e-30, 1, 0, -1], "c8")
    function = lambda z, w: (z / w, abs(z), np.sqrt(z), np.angle(z), z == w, np.log(z), (z * 0) ** w.real)  # noqa: E731
    for actual, expected in zip(meanings(graph_of(function, z, w), (z, w)), function(z, w), strict=True):
        np.testing.assert_allclose(np.array([actual.real, actual.imag]), [expected.real, expected.imag], 1e-6)


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (67,)])
def test_any_shape(shape):
    check(lambda z: (z * z.conj() + 1j, z.sum()), complex_noise(*shape), same=assert_close)


def test_a_contraction_may_meet_complex_numbers_in_its_epilogue():
    a, z = noise(24, 40), complex_noise(24, 24)
    check(lambda a, z: (a @ a.T) * z, a, z, same=assert_close)


def test_a_chain_is_one_step_that_is_saved_as_version_2_and_verifies(tmp_path):
    def rotated(x, turns):
        return (x.view("c8") * np.exp(1j * turns) * turns.astype("c8")[::-1]).view("f4")

    arrays = noise(3, 5, 16), noise(5, 8)
    assert len(check(rotated, *arrays, same=assert_close)._program.steps) == 1
    z = complex_noise(5, 7)
    graph = graph_of(lambda z: (z * z.T[0, :, None]) / abs(z), z)
    plan = rc.compile(graph)
    assert (len(plan._program.steps), json.loads(plan.to_json())["version"]) == (1, 2)
    plan.save(tmp_path / "plan.json")
    assert rc.verify(graph, rc.load_plan(tmp_path / "plan.json")).ok


@pytest.mark.parametrize("shape", [(300, 129), (3, 20_000)])
def test_large_ones(shape):
    def reduced(z, w):
        products = z[:, :70] @ w[:, :70].T, z @ w[0], np.vdot(z, w)
        return (z * w).sum(0), z.mean(1), (z + w).sum(), z - z.mean(1, keepdims=True), *products

    z, w = (complex_noise(*shape, dtype="c16", seed=seed) for seed in (1, 2))
    check(reduced, z, w, same=assert_close)


@pytest.mark.parametrize(
    "text",
    [
        "x.real = y.imag",
        "x.imag[1:, ::2] *= 2",
        "r = x.real; x *= 1j; return r + 0",
        "r, i = x.real, x.T.imag; r += 1; i[0] = r[:, 1]; return r * 2, x * 2",
        "r = x.real.ravel(); r[0] = 5; return r",
        "f = x.view('f4'); f[:, 3] = 7; x[0] = y[1]; return f * 1",
        "z = np.zeros(x.shape, complex); z.imag = y.real; z[1] += x[0]; return z",
        "z = np.ones(x.shape, 'c8'); r = z.real; r[1:] += y.real[1:]; z.imag[0] = x.real[1]; return z",
        "np.add.at(x, (y.real[0] > 0) * 3, y[1])",
        "x[abs(x) > 1] = 0; y[y.real > 0] *= 2j",
        "np.multiply(x, y, out=x); x /= 2",
    ],
)
def test_writes_alias_as_in_numpy(text):
    check_in_place(program(text), *operands("c8")[:2], same=assert_close)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("return x.max()", "got complex64"),
        ("x.real.imag = 1", "no imaginary part"),
        ("np.broadcast_to(x, (2, 5, 7)).real[0] = 1", "read-only"),
        ("r = x.real; r += x", "cannot cast"),
    ],
)
def test_what_is_refused(text, message):
    with pytest.raises(rc.RegioncError, match=message):
        graph_of(program(text), *operands("c8")[:2])
