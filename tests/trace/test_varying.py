"""Numbers and shapes that change from call to call."""

import gc
import math
import warnings
from collections import OrderedDict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pytest

import regionc as rc
from regionc.ir.program import Program
from regionc.trace import plans, store
from tests import varying_programs
from tests.support import assert_equal, assert_same_bits, iota

X, BYTES = iota(12, 10, dtype="f4") - 7, iota(12, 10, dtype="u1")
WARM_UP = 10


@pytest.fixture
def planned(monkeypatch):
    """Grows by one for each plan that jit makes for just one shape."""
    made = []
    for module in plans, store:
        real = module.plan_of
        monkeypatch.setattr(module, "plan_of", lambda *a, real=real, **k: (made.append(k), real(*a, **k))[1])
    return made


def work_after_warm_up(function, make, planned, backend="numpy", calls=16):
    """How many times the function ran, and how many plans were made, in calls that are each checked against NumPy."""
    runs = []
    jitted = rc.jit(lambda *args, **kwargs: (runs.append(1), function(*args, **kwargs))[1], backend=backend)
    for i in range(calls):
        if i == WARM_UP:
            runs.clear()
            planned.clear()
        ours, theirs = make(i), make(i)
        assert_equal(jitted(*ours), function(*theirs))
        assert_equal(ours[0], theirs[0])
    return len(runs), len(planned)


@rc.jit
def scaled(x, s):
    return x * s


def store_row(x, i):
    x[i : i + 1, 2:] = i
    return x


def update_box(x, i):
    view = x[i % 7 : i % 7 + 3, i // 2 : i // 2 + 2]
    x *= 2
    view += 1
    x[i % 5] -= 1
    return view.T + 0


UNTRACED = {
    "scalars": lambda x, i: np.clip(x * (1 + i / 8) - i, -i, 99.5 + i),
    "division": lambda x, i: x / (i + 0.5) + x.astype("i2") // (i + 1),
    "where": lambda x, i: np.where(x > i, i / 4, x),
    "branch": lambda x, i: x + i if i % 2 else x * max(i, 3),
    "conversions": lambda x, i: x * float(i) + np.float32(i / 3) * math.cos(i) + int(i / 3) + np.sqrt(i),
    "selection": lambda x, i: (x[x > i] * i).sum(),
    "traced number": lambda x, i: x * (float(x[0, 0]) * i),
    "crop": lambda x, i: x[i % 9 : i % 9 + 3, 7 - i // 2 : 10 - i // 2][:, ::-1],
    "from the end": lambda x, i: x[-(i % 8) - 4 : -(i % 8) - 1],
    "backwards": lambda x, i: x[i % 7 + 5 : i % 7 : -2],
    "index": lambda x, i: x[i - 8, None, ..., -(i // 2)],
    "roll": lambda x, i: np.roll(np.roll(np.tile(x, 2), (i, -i), (0, 1)), 3 * i),
    "dynamic_slice": lambda x, i: rc.ops.dynamic_slice(x, (i // 2, 1), (2, 3)),
    "nested jit": lambda x, i: scaled(x, i) if isinstance(x, rc.Tensor) else x * i,
    "store": lambda x, i: store_row(x, i % 12),
    "views": update_box,
}


@pytest.mark.parametrize("kind", [int, np.int64])
@pytest.mark.parametrize("name", UNTRACED)
def test_new_numbers_need_no_trace(name, kind, planned):
    assert work_after_warm_up(UNTRACED[name], lambda i: (X.copy(), kind(i)), planned) == (0, 0)


@pytest.mark.parametrize("name", ["scalars", "crop", "roll", "views"])
def test_the_native_executor_takes_new_numbers(name, planned):
    assert work_after_warm_up(UNTRACED[name], lambda i: (X.copy(), i), planned, "native") == (0, 0)


def test_numbers_are_found_in_containers_and_slices(planned):
    def function(x, rows, options):
        return x[rows] * options["gains"][0]

    def make(i):
        return X, slice(i // 2, i // 2 + 4), {"gains": (i / 3, 1)}

    assert work_after_warm_up(function, make, planned) == (0, 0)


def test_numbers_are_returned_and_results_go_to_out():
    function, out = rc.jit(lambda x, *, step: (x * step, step + 1), backend="numpy"), np.empty_like(X)
    for step in range(5):
        _, following = function(X, step=step, out=(out, None))
        assert (type(following), following) == (int, step + 1)
        assert_same_bits(out, X * step)


@dataclass(frozen=True)
class Setting:
    value: int


RETRACED = {
    "table": lambda x, i: x + np.arange(10) * i,
    "fill": lambda x, i: np.pad(x, 1, constant_values=i),
    **{name: UNTRACED[name] for name in ("scalars", "crop", "backwards", "index", "roll", "store", "views")},
}


@pytest.mark.parametrize("name", RETRACED)
def test_what_a_new_trace_changes_in_constants_and_offsets_needs_no_plan(name, planned):
    def function(x, setting):
        return RETRACED[name](x, setting.value)

    assert work_after_warm_up(function, lambda i: (X.copy(), Setting(i)), planned)[1] == 0


def caught(x, s):
    try:
        return x * (1 / (s - 1))
    except ZeroDivisionError:
        return x + 0


def by_exact_type(x, s):
    return x + 1 if type(s) is int and s > 5 else x + 0


@lru_cache
def doubled(s):
    return 2 * s


TRAPS = {
    "isinstance": lambda x, s: x + 1 if isinstance(s, int) and s > 5 else x + 0,
    "type": by_exact_type,
    "type, unseen": lambda x, s: x + 1 if object.__getattribute__(s, "__class__") is int else x * s,
    "caught": caught,
    "dict": lambda x, s: x * {3: 1.5}.get(s, 2.5),
    "cached": lambda x, s: x * doubled(s),
    "text": lambda x, s: x * len(f"{10**s}"),
    "loop": lambda x, s: sum([x] * s, x),
    "whole power": lambda x, s: x.astype("i8") ** s,
    "int or float": lambda x, s: BYTES * 2 ** (3 - s) + x.astype("u1"),
    "beyond the dtype": lambda x, s: (x.astype("u1") < 60 * s) + np.clip(x.astype("u1"), 5 - s, 60 * s),
    "clamped": lambda x, s: x[s + 2 : s + 7, -s - 5 : -s],
    "empty": lambda x, s: x[s:4],
    "kept by an op": lambda x, s: rc.ops.raster(
        [rc.Region(x, (1, 1, 3), rc.View(s, (0, 0, 1)), rc.View(0, (0, 0, 1)))], (3,)
    ),
}


@pytest.mark.parametrize("name", TRAPS)
def test_no_use_of_a_number_goes_unseen(name):
    function = rc.jit(TRAPS[name], backend="numpy")
    for s in 0, 1, 2, 3, 1, 4, 6, 7, 3, 8, 2, 5, 9, 0:
        assert_equal(function(abs(X), s), TRAPS[name](abs(X), s))


def test_special_floats_keep_their_bits():
    function = rc.jit(lambda x, s: (x * s, x**s), backend="native")
    x = np.array([-np.inf, -0.0, 1.5, 4], "f4")
    for s in 1.25, 2.25, 0.0, -0.0, 0.5, 2.0, np.nan, 0.75, -1.0, np.inf:
        with warnings.catch_warnings(action="ignore"):
            for ours, theirs in zip(function(x, s), (x * s, x**s), strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True)
                assert_equal(np.signbit(ours[theirs == 0]), np.signbit(theirs[theirs == 0]))


@pytest.mark.parametrize(
    ("function", "bad", "error"),
    [
        (lambda x, s: x + s, 300, rc.RegioncError),
        (store_row, -1, rc.RegioncError),
        (lambda x, s: x[s], 12, rc.RegioncError),
        (lambda x, s: x * (1 / s), 0, ZeroDivisionError),
    ],
)
def test_a_bad_number_is_the_error_that_it_is_in_a_first_call(function, bad, error):
    jitted, x = rc.jit(function, backend="numpy"), BYTES.copy()
    for s in range(1, 5):
        jitted(x.copy(), s)
    with pytest.raises(error):
        jitted(x, bad)
    assert_same_bits(x, BYTES)
    assert_equal(jitted(x.copy(), 5), function(x.copy(), 5))


def test_random_programs_agree_with_numpy():
    accepted, untraced = np.sum([varying_programs.check(seed, "numpy", calls=16) for seed in range(16)], 0)
    assert untraced > accepted / 5


def padded(x, i):
    return np.pad(x, ((0, 1 + -len(x) % 4), (1, 1))).T * (1 + i / 8)


SIZED = {
    "padded": padded,
    "mean": lambda x, i: x - x.mean(0),
    "window": lambda x, i: x[i // 2 : i + 3, 1:-1] + 1,
}


def grown(i):
    return iota(20 + i, 5 + 2 * i, dtype="f8"), i


@pytest.mark.parametrize("name", SIZED)
def test_new_shapes_need_no_plan(name, planned):
    assert work_after_warm_up(SIZED[name], grown, planned)[1] == 0


def halve(x, i):
    x /= 2
    return x.T + 0


SIZE_TRAPS = {
    "equal": lambda x, i: x * 3 if len(x) == 33 else x * 2,
    "odd": lambda x, i: x[1:] + 1 if len(x) % 2 else x[2:] + 1,
    "number": lambda x, i: x[3:] + 1 if i == 12 else x[2:] + 1,
    "ordered": lambda x, i: x.T + 1 if x.shape[1] > x.shape[0] - 3 else x + 1,
    "changed": halve,
}


@pytest.mark.parametrize("name", SIZE_TRAPS)
def test_no_use_of_a_size_goes_unseen(name, planned):
    work_after_warm_up(SIZE_TRAPS[name], grown, planned)


def test_only_the_first_shapes_get_kernels_of_their_own(planned):
    function = rc.jit(halve)
    for i in range(6):
        assert_equal(function(*grown(i)[:1], 0), halve(*grown(i)))
    assert [options["varies"] for options in planned] == [False] * plans.FEW + [True] * (6 - plans.FEW)


def test_a_call_that_repeats_very_often_gets_its_own_plan(planned, monkeypatch):
    monkeypatch.setattr(store, "_WORTH_COMPILING_BYTES", 0)
    function = rc.jit(lambda x, s: x * s, backend="numpy")
    for s in range(4):
        function(X, s)
    planned.clear()
    counts = []
    for _ in range(100):
        assert_same_bits(function(X, 7), X * 7)
        counts.append(len(planned))
    assert (counts[20], counts[-1]) == (0, 1)
    assert list(function.plan(X, 8)._program.inputs) == ["x"]


def test_what_is_kept_is_bounded(monkeypatch):
    def programs():
        gc.collect()
        return sum(type(each) is Program for each in gc.get_objects())

    for module in plans, store:
        monkeypatch.setattr(module, "CACHE_SIZE", 4)
    function, before = rc.jit(lambda x, n: np.tile(x, n), backend="numpy"), programs()
    for n in range(60):
        function(X, n)
    assert programs() - before < 25


def replace(params):
    params["w"] = params["w"] * 2


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (replace, lambda: {"w": X}),
        (replace, lambda: OrderedDict(w=X)),
        (lambda held: replace(held[0][0]), lambda: ([{"w": X}],)),
        (lambda state: state.update(step=state["step"] + 1) or state["w"], lambda: {"w": X, "step": 1}),
        (lambda items: items.append(items[0] + 1) or items[0], lambda: [X]),
        (lambda items: items.reverse() or items[0], lambda: [X, BYTES]),
    ],
)
def test_a_store_into_a_list_or_a_dict_is_refused(function, make):
    with pytest.raises(rc.RegioncError, match="stores into an argument"):
        rc.jit(function)(make())


def test_fromiter_takes_traced_items():
    def function(x):
        return np.fromiter((row.sum() for row in x), "i8", 3) + np.fromiter(x[0], "f8")[:3]

    assert_same_bits(rc.jit(function, backend="numpy")(X), function(X))


@pytest.mark.parametrize(
    "function", [lambda x: setattr(x.flags, "writeable", False), lambda x, hidden=[np.fromiter]: hidden[0](x, float)]
)
def test_numpys_own_error_does_not_hide_a_refusal(function):
    with pytest.raises(rc.RegioncError, match=r"cannot be set|has no data"):
        rc.jit(function)(X[0])


def test_an_array_left_over_from_a_trace_is_an_ordinary_argument():
    kept = []
    rc.jit(lambda x: kept.append(np.ones(3)) or np.asarray(x), backend="numpy")(X)
    function = rc.jit(lambda x: x + 1, backend="numpy")
    assert type(kept[-1]) is not np.ndarray
    assert type(function(kept[-1], out=np.empty(3))) is np.ndarray
