"""A jitted function sees its arguments as the plain function would, or the call is refused."""

import enum
import sys
import warnings
from collections import Counter, OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from itertools import product
from typing import Any

import attrs
import einops
import numpy as np
import pytest

import regionc as rc
from tests.support import assert_close, assert_same_bits, iota

jit = partial(rc.jit, backend="numpy")
X = iota(2, 2, dtype="f4")


@dataclass(frozen=True)
class Settings:
    gain: Any


@dataclass(frozen=True, slots=True)
class Slotted:
    gain: Any


@dataclass(frozen=True)
class Uncompared:
    gain: Any = field(compare=False)


@attrs.frozen
class Attrs:
    gain: Any


class ByHand:
    def __init__(self, gain):
        self.gain, self.myself = gain, self

    def __eq__(self, other):
        return self.gain == other.gain

    def __hash__(self):
        return hash(self.gain)


class Tagged(dict):
    def __init__(self, gain, **items):
        super().__init__(items)
        self.gain = gain


def gain(holder):
    return holder.gain


def first(holder):
    return next(iter(holder))


HOLDERS = {
    "itself": (lambda v: v, lambda v: v),
    **{kind.__name__: (kind, gain) for kind in (Settings, Slotted, Uncompared, Attrs, ByHand, Tagged)},
    "namedtuple": (namedtuple("Named", "gain"), gain),
    "tuple": (lambda v: (v,), first),
    "key": (lambda v: {v: 0}, first),
    "key of a subclass": (lambda v: OrderedDict({v: 0}), first),
    "tuple in a key": (lambda v: {(v,): 0}, lambda d: first(d)[0]),
    "frozenset": (lambda v: frozenset([v]), first),
    "nested": (lambda v: Settings((frozenset([Attrs(v)]),)), lambda s: first(s.gain[0]).gain),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_values_that_are_equal_but_not_alike_are_told_apart(holder):
    wrap, unwrap = HOLDERS[holder]
    calls, x, flags = [], np.array([200], "u1"), np.array([True])

    def scaled(x, flags, held):
        calls.append(1)
        return x * unwrap(held), flags * unwrap(held)

    function, values = jit(scaled), [2, 2.0, np.float32(2), np.int16(2), 0.0, -0.0, 0, False, True, 1]
    for turn, value in product(range(2), values):
        traces = len(calls)
        for result, expected in zip(function(x, flags, wrap(value)), (x * value, flags * value), strict=True):
            assert_same_bits(result, expected)
        assert not turn or len(calls) == traces


@pytest.mark.parametrize(
    "pair",
    [(range(0), range(2, 2)), (Decimal("1.0"), Decimal("1.00")), (np.timedelta64(1, "m"), np.timedelta64(60, "s"))],
)
def test_other_equal_values_are_told_apart(pair):
    function = jit(lambda x, value: x + sum(map(ord, str(value))))
    assert function(X, pair[0])[0, 0] != function(X, pair[1])[0, 0]


def test_nan_is_traced_once():
    calls = []
    function = jit(lambda x, *rest: (calls.append(1), x)[1])
    for _ in range(2):
        function(X, float("nan"), np.float32("nan"))
    assert len(calls) == 1


def test_an_array_in_a_dataclass_is_refused():
    with pytest.raises(rc.RegioncError, match="must be hashable, got a Settings"):
        jit(lambda x, settings: x * settings.gain)(X, Settings(X))


def test_a_list_that_contains_itself_is_refused():
    endless = [X]
    endless.append(endless)
    with pytest.raises(rc.RegioncError, match="contains itself"):
        jit(first)(endless)


class Gain(float, enum.Enum):
    HALF = 0.5


class Corner(tuple, enum.Enum):
    TOP = (0, 1)


class Metres(float):
    def __new__(cls, value, unit):
        return super().__new__(cls, value)


@pytest.mark.parametrize(
    "value", [Gain.HALF, Corner.TOP, enum.IntEnum("Side", "LEFT").LEFT, enum.Flag("Bits", "A").A, Metres(2, "m")]
)
def test_an_enum_or_a_numbers_subclass_arrives_and_returns_as_it_is(value):
    assert jit(lambda x, given: (x, given))(X, value)[1] is value


class OwnNamespace(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Mirrored(OrderedDict):
    def __init__(self, a):
        super().__init__(a=a)
        self.a = a


class Forwarding(dict):
    __getattr__ = dict.__getitem__


class Doubling(list):
    def __iter__(self):
        return (2 * item for item in super().__iter__())


class Pair(tuple):
    def __new__(cls, left, right):
        return super().__new__(cls, (left, right))


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda x: defaultdict(lambda: 3, a=x), lambda d: d["a"] * d["missing"]),
        (lambda x: Counter({"a": x}), lambda d: d["a"] + d["missing"]),
        (lambda x: OrderedDict(a=x, b=-x), lambda d: d.popitem(last=False)[1]),
        (lambda x: Tagged(3, a=x), lambda d: d["a"] * d.gain),
        (lambda x: Tagged({3}, a=x), lambda d: d["a"] * first(d.gain)),
        (lambda x: OwnNamespace(a=x), lambda d: d.a),
        (lambda x: Forwarding(a=x), lambda d: d.a),
        (Mirrored, lambda d: d.a + d["a"]),
        (lambda x: Doubling([x]), first),
        (lambda x: Pair(x, 2), lambda pair: pair[0] * pair[1]),
    ],
)
def test_a_containers_subclass_arrives_and_returns_as_it_is(make, use):
    taking, giving = jit(use), jit(make)
    for x in X, X + 1:
        assert_same_bits(taking(make(x)), use(make(x)))
        assert type(giving(x)) is type(make(x))
        assert_same_bits(use(giving(x)), use(make(x)))


def test_a_functions_own_out_is_an_argument_like_any_other():
    def blend(x, out=7):
        return x if out is None else x + out

    for function in jit(blend), jit(jit(blend)), jit(partial(blend)), jit(lambda x, *, out=7: blend(x, out)):
        out = np.ones_like(X)
        assert_same_bits(function(X, out=out), X + 1)
        assert_same_bits(out, np.ones_like(X))
        assert_same_bits(function(X, out=None), X)
        assert_same_bits(function(X), X + 7)
    assert_same_bits(jit(lambda x: jit(blend)(x, out=x))(X), X + X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, out=None: np.add(x, 1, out=out),
        lambda x, out=None: np.clip(x, 0, 1, out=out),
        lambda x, out=None: x.sum((), out=out),
        lambda x, out=None: np.concatenate([x], out=out),
    ],
)
def test_a_function_can_write_to_its_own_out(function):
    assert_same_bits(jit(function)(X), function(X))
    out = np.empty_like(X)
    assert jit(function)(X, out=out) is out
    assert_same_bits(out, function(X))


@pytest.mark.parametrize(
    "function",
    [lambda x, **options: x + len(options), np.negative, np.round, partial(np.sum, axis=0), np.add.reduce],
)
def test_out_receives_the_result_of_any_other_function(function):
    out = np.empty_like(function(X))
    assert jit(function)(X, out=out) is out
    assert_same_bits(out, function(X))


class Clamped(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs):
        return NotImplemented


class Labelled(np.ndarray):
    label = "plain"


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", [np.matrix, lambda x: np.ma.array(x, mask=x > 1), lambda x: x.view(Clamped)])
@pytest.mark.parametrize(
    "call",
    [
        lambda m: jit(lambda x: x * x)(m),
        lambda m: jit(lambda parts: parts["a"].ravel()).graph({"a": m}),
        lambda m: jit(lambda x: x * m)(X),
        lambda m: jit(lambda x: m * x)(X),
        lambda m: jit(lambda x: np.where(x > 0, x, m))(X),
        lambda m: jit(lambda x: np.concatenate([x, m]))(X),
        lambda m: jit(lambda x: x.clip(max=m))(X),
    ],
)
def test_a_subclass_with_rules_of_its_own_is_refused(kind, call):
    with pytest.raises(rc.RegioncError, match=r"matrix|MaskedArray|Clamped|has no data"):
        call(kind(X))


def test_a_mask_is_not_dropped_from_a_constant():
    masked = np.ma.array(X, mask=X > 1)
    for function in (lambda x: (x, masked)), (lambda x: rc.ops.scatter(x, iota(2, 2) % 2, masked)):
        with pytest.raises(rc.RegioncError, match="MaskedArray"):
            jit(function)(X)


def test_other_subclasses_are_plain_arrays(tmp_path):
    np.save(tmp_path / "x.npy", X)
    for x in X.view(Labelled), X.view(np.recarray), np.load(tmp_path / "x.npy", mmap_mode="r"):
        assert_same_bits(jit(lambda y, x=x: y * x)(x), X * X)


@pytest.mark.parametrize(
    "text",
    ["x.transpose(0, 1)", "x.transpose(-2, -1)", "x.repeat(2, 1)", "x.std(0)", "(x + 1).var()", "x.max(0)", "x.min(1)"],
)
def test_a_method_that_means_something_else_in_torch_warns(text):
    torch, plain = pytest.importorskip("torch"), eval(f"lambda x, y: {text}", {"__name__": "user"})
    function = jit(plain)
    with warnings.catch_warnings(action="error"):
        function(X, X)
        function(X, torch.from_numpy(X))
    with pytest.warns(UserWarning, match="NumPy's meaning, and torch's differs") as caught:
        assert_close(function(torch.from_numpy(X), X), plain(X, X))
    assert [warning.filename for warning in caught] == ["<string>"]


def test_code_that_is_not_ambiguous_does_not_warn_of_torch():
    def function(x):
        methods = x.transpose(1, 0), x.repeat(2, axis=1), x.std(ddof=1), x.max()
        return *methods, np.std(x), np.repeat(x, 2), einops.reduce(x, "a b -> b", "max"), rc.ops.pack_channels(x)

    x = pytest.importorskip("torch").from_numpy(X)
    with warnings.catch_warnings(action="error"):
        jit(function)(x)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_torchs_small_floats_are_moved_as_ml_dtypes(name):
    torch, dtype = pytest.importorskip("torch"), getattr(pytest.importorskip("ml_dtypes"), name)
    x = iota(2, 4, dtype="f4")
    given = torch.from_numpy(x).to(getattr(torch, name))[:, 1:]
    assert_same_bits(rc.jit(np.transpose)(given), x[:, 1:].T.astype(dtype))


def test_bfloat16_without_ml_dtypes_names_the_remedy(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(rc.RegioncError, match="pip install ml_dtypes"):
        jit(np.transpose)(torch.ones(2, dtype=torch.bfloat16))


def test_jaxs_bfloat16_is_moved_as_ml_dtypes():
    x = pytest.importorskip("jax.numpy").asarray(X, "bfloat16")
    assert_same_bits(rc.jit(np.transpose)(x), X.T.astype(x.dtype))
