"""What NumPy does not dispatch: making arrays, converting to them, and indexing a table."""

import functools
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.ndimage
import scipy.special
from numpy import float32, zeros

import regionc as rc
from tests.support import assert_close, assert_same_bits, check_in_place, noise, program

X, Y = noise(6, 8), noise(6, 8, seed=1)
TABLE = noise(2, 3)
calls = 0


@pytest.mark.parametrize(
    "text",
    [
        "np.asarray(x)[0] = 1; np.array(y)[0] = 1; np.asarray(y, 'f8')[0] = 1",
        "np.ascontiguousarray(x)[0] = 1; np.ascontiguousarray(y.T)[0] = 1; np.asfortranarray(y.T)[1] = 2",
        "return np.array([x[0], y[0]]), np.array([[x[0, 0], 1], [2, y[0, 0]]]), np.array([x[0, 0], 1], 'i2', ndmin=2)",
        "z = np.zeros((6, 8)); p = y[:, 0].argmax(); r = z[p]; z[p][1] = 1; z += x; return z, r",
        "z = np.zeros((6, 8)); r = z[y[:, 0].argmax()]; z[:] = 1; z *= 3; return r + x",
        "z = np.zeros((6, 8)); r = z[y[:, 0].argmax()][2:]; z.fill(2); return r",
        "z = np.arange(48.0).reshape(6, 8); r = z[y[:, 0].argmax()]; z[:, ::-1].sort(); return r",
        "z = np.ones((6, 8)); r = z[y[:, 0].argmax()] * x; z[0] = 2; return r * (3 if z[0, 0] == 2 else 4)",
        "z = np.zeros(48); z.shape = 6, 8; z[0] = x[0]; return z",
        "return np.asarray(x) * np.vectorize(lambda n: n + 1)(np.arange(8))",
        "import copy; z = np.ones(8); w = copy.deepcopy(z); w += x[0]; return z, w, copy.deepcopy(w)",
        "n = int(x.argmax()); return x * (n << 1), x * (n & 3), x * ~n, max(float(x[0, 0]), y.astype('f8').max())",
        "z = np.zeros((8, 8)); f = z.flat; f[1] = 2; z.flat[::9] = x[0]; z.flat[2] = x[1, 1]; return z, f[9]",
        "z = np.arange(8.0); return x * np.array(z.flat) * sum(z.flat) * z.flat[(y > 0) * 2] * (z.flat == z)",
        "q, r = divmod(int(x.argmax()), 8); return x * q, x * r, np.array([x[0], range(8)])",
        "return np.max([x, y], axis=0), np.concatenate([x[0], y[0, :2]])",
        "z = np.zeros((8, 8)); v = z[1:].T; z[2:] = x; v[0] += 1; return z, v, z.shape[0] * len(v) * x",
        "z = np.empty((2, 6, 8), np.float32); z[0], z[1] = x, y; return z",
        "z = np.ones((8, 6), order='F').T; z *= x; return z",
        "z = np.eye(6, 8); z[0] = 3; z[1] = x[1]; return z",
        "z = np.zeros(8); np.add(x[0], 1, out=z); np.add.at(z, (y[0] > 0) * 1, 1); return z",
        "z = np.zeros(8); w = z.copy(); z.fill(x[0, 0]); w[1] = 1; return z, w",
        "z = np.zeros((6, 8)); z[x > 0] = y[x > 0]; return z",
        "z = np.zeros(8); before = x + z; z[:] = y[0]; return before, z",
        "return np.full((2, 8), x[0]), np.full(3, x[0, 0], np.int32)",
        "return np.arange(10, 20)[(x > 0) * 1], (np.eye(2) * 2).astype('u1')[(x > 0) * 1, :1]",
        "return np.linspace(0, 1, 3).take((x > 0) * 2)",
        "j, i = np.mgrid[:6, :8].astype('f4'); i += x; return i, j",
        "return np.r_[0, x[0], 1:3], np.c_[x, y[:, 0]], np.r_[float(x[0, 0]), y[0]]",
        "return np.uint8(abs(x) * 9), np.float64(x[0, 0]), np.asarray(x).astype(np.int16)",
        "x = np.asarray(x); return x * isinstance(x, np.ndarray) * (x.dtype == np.float32) * np.finfo(np.float32).eps",
        "x = np.asarray(x); return x * np.issubdtype(np.float32, np.floating) * np.isscalar(x[0, 0])",
        "import numpy; from numpy import asarray; return asarray(x) + numpy.array(y)",
        "return x / max(x.max(), 1e-8), min(y[0]), min(3, 4) * x",
        "s = float(x.max()); s *= 2; t = -s / 3 + 1; return x / t, np.where(x > t, s, y), x.clip(t, s), t",
        "return np.exp(float(x[0, 0])) * x, np.array([float(x[0, 0]), 1])",
        "import math; s = math.sqrt(abs(x).sum()); return x / max(s, 1e-8) * math.pi, x.astype(int) * s",
        "i = int(y[:, 0].argmax()); x[i] = i; return y[i - 1] * i, x.astype(float) * isinstance(i, int), np.float32(i)",
        "k = np.arange(4); return np.asarray(x)[k[1] : int(k.sum())] * float(k.mean()) * len(k.tolist())",
        "z = np.zeros((1, 1, 6, 8), 'f4'); z[0, 0] = x; return z[0, 0, ::2, ::2]",
    ],
)
def test_a_function_runs_unchanged(text):
    check_in_place(program(text), X, Y, same=assert_close)


def framed(x):
    result = zeros((len(x) + 2, x.shape[1]), float32)
    result[1:-1] = x
    return result


@functools.cache
def cached_table():
    return np.arange(2.0)


@dataclass
class Palette:
    colours: np.ndarray

    @property
    def doubled(self):
        return np.array(self.colours) * 2

    def frame(self, x):
        return framed(np.asarray(x))

    def __call__(self, x):
        index = (self.frame(x) > 0) * 1
        return self.colours[index] + self.doubled[index]


def recursive():
    table = TABLE * 2

    def look_up(x, depth=2, default=TABLE):
        return table[(x > 0) * 1] + default[(x > 1) * 1] if depth == 0 else look_up(x, depth - 1)

    return look_up


PALETTE, JITTED = Palette(TABLE), rc.jit(framed)
REACHED = {
    "a global function": lambda x: framed(framed(x)),
    "a global table": lambda x: TABLE[(x > 0) * 1],
    "a closure and a default": recursive(),
    "a cached table": lambda x: cached_table()[(x > 0) * 1],
    "a partial": functools.partial(lambda table, x: table[(x > 0) * 1], TABLE),
    "an object": lambda x: PALETTE(x) + 1,
    "a method": PALETTE.frame,
    "a jitted function": lambda x: np.asarray(JITTED(x)) + 1,
    "an op of regionc's": lambda x: rc.ops.max_pool(framed(x)[None, None], 2),
    "a library on known arrays": lambda x: np.asarray(x) * scipy.ndimage.gaussian_filter(np.eye(6, 8), 1),
}


@pytest.mark.parametrize("name", REACHED)
def test_stand_ins_reach(name):
    check_in_place(REACHED[name], X)


def test_a_function_that_needs_no_stand_in_runs_once_and_sees_none():
    seen = []
    rc.jit(lambda x: seen.append((np, type(np.zeros(1)))) or x + 1)(X)
    assert seen == [(np, np.ndarray)]


def test_the_copy_assigns_to_real_globals_and_closures_but_patches_nothing():
    real_globals, real_zeros, seen, kept, before = globals(), [np.zeros], [], TABLE, calls

    def function(x):
        global calls
        nonlocal kept
        x, calls, kept = np.asarray(x), calls + 1, kept + 1
        seen.append((real_globals["np"].zeros, type(real_globals["TABLE"])))
        return x + TABLE[0, 0]

    rc.jit(function)(X)
    assert seen == [(real_zeros[0], np.ndarray)]
    assert (calls, type(kept)) == (before + 1, np.ndarray)
    assert_same_bits(kept, TABLE + 1)


def test_a_traced_value_is_not_written_into_an_array_from_outside():
    def function(x):
        np.asarray(TABLE)[0] = x[0, :3]
        return x

    before = TABLE.copy()
    with pytest.raises(rc.RegioncError, match="from outside the function"):
        rc.jit(function)(X)
    assert_same_bits(TABLE, before)


def test_compiled_code_never_reads_what_an_array_held_before_a_traced_write():
    def function(x):
        z = np.zeros(8)
        z[:] = x[0]
        return x + np.random.default_rng(0).normal(z)

    with pytest.raises(TypeError, match=r"cannot be traced|Cannot cast"):
        rc.jit(function)(X)


def test_a_function_that_would_tell_a_type_from_its_stand_in_is_not_copied():
    with pytest.raises(rc.RegioncError, match="has no data"):
        rc.jit(lambda x, n: np.asarray(x) * (type(n) is int))(X, 3)


def test_a_function_of_no_array_may_give_a_scalar():
    assert rc.jit(lambda n: np.arange(n).sum())(5) == 10


def test_an_array_of_one_value_is_not_stored():
    def function(x):
        z = np.full((3000, 8), 7, np.float32)
        z[5] = x[0]
        return z

    assert len(rc.jit(function).plan(X).to_json()) < 2000


def test_the_function_s_own_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        rc.jit(lambda x: np.asarray(x) * (1 // 0))(X)


def test_a_numpy_function_finds_itself_in_a_dict():
    weights = {np.sum: 2}
    assert_same_bits(rc.jit(lambda x: np.asarray(x) * weights.get(np.sum, 0))(X), X * 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("return round(x.max())", "np.round"),
        ("x.shape = 48; return x", "reshape"),
        ("import pickle; z = np.zeros(8); z += x[0]; return pickle.loads(pickle.dumps(z))", "cannot be traced"),
        ("z = np.zeros(8); z += x[0]; return x * len(bytes(z))", "cannot be traced"),
        ("z = np.zeros(8); z += x[0]; return np.ma.masked_array(z).sum()", "cannot be traced"),
        ("z = np.zeros(8); z += x[0]; z.shape = 2, 4; return z", "reshape"),
        ("return x[x > 0].var(dtype='f8')", "takes only axis and, by name, ddof"),
    ],
)
def test_refusals_say_what_to_write(text, message):
    with pytest.raises(rc.RegioncError, match=message):
        rc.jit(program(text))(X, Y)


def test_an_array_made_in_the_trace_goes_to_another_jitted_function():
    @rc.jit
    def raised(z):
        z += 1

    def function(x):
        z = np.zeros(x.shape, x.dtype)
        raised(z)
        z += x
        return z

    assert_same_bits(rc.jit(function)(X), X + 1)


class Recurrent:
    def __init__(self):
        self.total, self.mean, self.history = np.zeros(8), None, []

    def add(self, x):
        self.total = self.total + x
        return self.total

    def smooth(self, x):
        self.mean = x if self.mean is None else (self.mean + x) / 2
        return self.mean

    def attend(self, x):
        self.history.append(x)
        return np.stack(self.history).sum(0)

    def remember(self, x):
        self.total = x
        return x + 1


@pytest.mark.parametrize("method", ["add", "smooth", "attend"])
def test_a_tensor_that_is_carried_to_the_next_call_is_refused(method):
    with pytest.raises(rc.RegioncError, match="keeps a traced value for its next call"):
        rc.jit(getattr(Recurrent(), method))(X)


def test_a_tensor_that_is_kept_and_not_used_again_is_harmless():
    remember = rc.jit(Recurrent().remember)
    for x in X, Y, X[0]:
        assert_same_bits(remember(x), x + 1)


@pytest.mark.parametrize("name", ["uniform_filter", "gaussian_filter", "median_filter", "sobel"])
def test_compiled_code_never_gets_an_array_that_holds_traced_values(name):
    def function(x):
        z = np.zeros((6, 8))
        z[0] = x[0]
        return getattr(scipy.ndimage, name)(z, 3 if name.endswith("filter") else 0)

    with pytest.raises(rc.RegioncError):
        rc.jit(function)(X)


def test_a_library_that_is_written_in_numpy_is_traced():
    assert_close(rc.jit(lambda x: scipy.special.softmax(x, axis=1))(X), scipy.special.softmax(X, axis=1))


def test_an_error_within_a_library_gives_the_users_line():
    with pytest.raises(rc.RegioncError, match=r"test_stand_ins.py, line \d+: .*uniform_filter"):
        rc.jit(lambda x: scipy.ndimage.uniform_filter(x))(X)


@pytest.mark.parametrize("ask", [float, int, bool])
def test_catching_a_refusal_warns_unless_numpy_would_refuse_too(ask):
    def function(x):
        try:
            return x * ask(x)
        except (TypeError, ValueError):
            return x + 1

    with pytest.warns(UserWarning, match="caught an error that NumPy would not raise") as caught:
        rc.jit(function)(X[0, 0, ...])
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert_same_bits(rc.jit(function)(X), function(X))
