import pickle
import subprocess
import sys
import weakref
from collections import namedtuple

import numpy as np
import pytest

import regionc as rc
from regionc.trace.plans import CACHE_SIZE, FEW
from tests.support import BACKENDS, assert_same_bits, graph_of, iota


def counting(function):
    calls = []
    return rc.jit(lambda *args, **kwargs: (calls.append(1), function(*args, **kwargs))[1], backend="numpy"), calls


def test_a_function_is_traced_once_per_shape_dtype_and_strides():
    function, calls = counting(np.transpose)
    for x in [iota(2, 3), iota(2, 3) + 1, iota(3, 2), iota(2, 3, dtype="f4"), iota(3, 2).T] * 2:
        assert_same_bits(function(x), x.T)
    assert len(calls) == 4


def test_the_cache_drops_the_least_recently_used_trace():
    function, calls = counting(np.flip)
    for n in range(CACHE_SIZE + FEW + 1):
        function(iota(1, 1))
        function(iota(n))
    calls.clear()
    function(iota(1, 1))
    assert not calls
    function(iota(FEW))
    assert calls


def test_other_arguments_are_part_of_the_trace():
    function = rc.jit(lambda x, width, fill=1: np.pad(x, width, constant_values=fill))
    x = iota(2, dtype="f4")
    for width, fill in (1, 0.0), (1, -0.0), ([(0, 2)], np.nan):
        assert_same_bits(function(x, width, fill=fill), np.pad(x, width, constant_values=fill))


def test_containers_go_in_and_come_out():
    pair = namedtuple("pair", "first second")
    function = rc.jit(lambda parts, named: pair(np.stack(parts), {"t": [named["a"].T]}))
    result = function([iota(2), iota(2)], {"a": iota(2, 1)})
    assert result.first.tolist() == [[0, 1], [0, 1]]
    assert result.second["t"][0].tolist() == [[0, 1]]


def test_jitted_functions_nest_and_can_be_methods():
    class Turner:
        @rc.jit
        def turn(self, x):
            return rc.jit(np.transpose)(x)[::-1]

    assert_same_bits(Turner().turn(iota(2, 3)), np.rot90(iota(2, 3)))


BIG = iota(40, 50, 6)
RECORDS = np.zeros(9, [("tag", "u1"), ("value", "i4")])
RECORDS["value"] = range(9)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "x",
    [
        BIG.T,
        BIG[::-1, 3::2, ::-3],
        BIG[:, :1],
        BIG[:0, ::2],
        np.broadcast_to(BIG[0, 0], (70, 40, 6)),
        np.lib.stride_tricks.sliding_window_view(BIG, 3, 1),
        np.frombuffer(b"x" + BIG.tobytes(), "int32", offset=1),
        RECORDS["value"],
        BIG.astype(">i4"),
        BIG[0, 0, 0, ...],
    ],
    ids=lambda x: f"{x.shape}{x.strides}",
)
def test_arrays_are_taken_as_they_lie(x, backend):
    for chain in (lambda x: x), np.ravel, (lambda x: np.tile(x.T, 2)):
        result = rc.jit(chain, backend=backend)(x)
        assert_same_bits(result, chain(x).astype("int32"))
        assert result.flags.c_contiguous
        assert result.flags.writeable
        assert not np.shares_memory(result, x)


def test_strides_are_one_more_region_and_not_a_copy():
    stats = rc.jit(np.flip).plan(BIG[::2].T).stats
    assert (stats.steps, stats.regions, stats.arena_bytes) == (1, 1, 0)


def test_dlpack_arrays_are_taken():
    class Foreign:
        __dlpack__, __dlpack_device__ = BIG.T.__dlpack__, BIG.__dlpack_device__

    assert_same_bits(rc.jit(np.flip)(Foreign()), np.flip(BIG.T))


def test_out_receives_the_results():
    x, outs = iota(2, 3), (np.empty((3, 2), "int32"), np.empty(6, "int32"))
    results = rc.jit(lambda x: (x.T, x.ravel()))(x, out=outs)
    assert results[0] is outs[0]
    assert_same_bits(outs[0], x.T)
    assert_same_bits(outs[1], x.ravel())


X = iota(3, 3)
PLAN = rc.compile(graph_of(lambda x: (x.T, x[::-1]), X))
SHARED = np.empty_like(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PLAN.run({}), "input 'x0' is missing"),
        (lambda: PLAN.run({"x0": X, "z": X}), "no input 'z'"),
        (lambda: PLAN.run(X), "must be a dict"),
        (lambda: PLAN.run({"x0": iota(9)}), r"is int32\[9\], but the plan expects int32\[3, 3\]"),
        (lambda: PLAN.run({"x0": X.astype("f4")}), r"astype\('int32'\)"),
        (lambda: PLAN.run({"x0": X}, backend="gpu"), "unknown backend 'gpu'"),
        (lambda: PLAN.run({"x0": X}, threads=0), "threads must be"),
        (lambda: PLAN.run({"x0": X}, out={"y0": X}), "overlaps 'x0'"),
        (lambda: PLAN.run({"x0": X.T}, out={"y0": X}), "overlaps 'x0'"),
        (lambda: PLAN.run({"x0": X}, out={"y0": SHARED, "y1": SHARED}), "overlaps 'y0'"),
        (lambda: PLAN.run({"x0": X}, out={"y0": SHARED.T}), "C-contiguous and writable"),
        (lambda: PLAN.run({"x0": X}, out={"y0": iota(9)}), r"expected int32\[3, 3\]"),
        (lambda: PLAN.run({"x0": X}, out={"z": SHARED}), "among the outputs"),
        (lambda: rc.jit(np.transpose)(X, out=X), "overlaps"),
        (lambda: rc.jit(np.transpose)(X, out=(SHARED, SHARED)), "must be a NumPy array"),
        (lambda: rc.jit(np.transpose)(X.astype(object)), "no Python objects"),
        (lambda: rc.jit(np.transpose)(np.ma.array(X)), "MaskedArray"),
        (lambda: rc.jit(lambda x: None)(X), "must return an array"),
        (lambda: rc.jit(lambda x, s: x)(X, {1}), "must be hashable"),
        (lambda: rc.jit(lambda x: np.tile(x, (2**27, 2**27)))(X), "not enough memory"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(rc.RegioncError, match=message):
        call()


def test_importing_regionc_loads_no_extra_and_no_llvm():
    code = "import regionc, sys; print(*{'llvmlite', 'onnx', 'onnxruntime', 'einops', 'click'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_dict_of_outs_is_matched_by_key():
    function, out = rc.jit(lambda x: {"a": x.T, "b": x[::-1]}), {"b": np.empty_like(X), "a": np.empty_like(X)}
    function(X, out=out)
    assert_same_bits(out["a"], X.T)
    with pytest.raises(rc.RegioncError, match=r"keys \['a', 'b'\]"):
        function(X, out=(out["a"], out["b"]))


def test_a_jitted_function_can_be_pickled():
    assert_same_bits(pickle.loads(pickle.dumps(rc.jit(np.transpose)))(X), X.T)


def test_a_large_results_memory_is_reused_only_after_its_last_view_is_gone():
    function = rc.jit(lambda x: np.tile(x, 5_000_000))
    view = function(np.array([1, 2], "int32"))[-4:][::2]
    address = function(np.array([3, 4], "int32")).ctypes.data
    assert function(np.array([5, 6], "int32")).ctypes.data == address
    assert view.tolist() == [1, 1]


def test_a_negated_torch_view_keeps_its_sign():
    view = pytest.importorskip("torch").tensor([1 + 2j, 3 + 4j]).conj().imag
    assert rc.jit(np.flip)(view).tolist() == [-4, -2]


def pieces():
    return [iota(k + 2, 2, dtype="i4") for k in range(40)]


def reshaped_in_place(x):
    x.resize(x.size, 1, refcheck=False)
    return x


@pytest.mark.parametrize("position", [0, 39])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x + 1,
        lambda x: x[:-1],
        lambda x: x[::-1],
        lambda x: x[..., None],
        lambda x: x[0, 0, ...],
        lambda x: x.view("f4"),
        lambda x: x.astype(">i4"),
        lambda x: pickle.loads(pickle.dumps(x)),
        np.asfortranarray,
        reshaped_in_place,
    ],
)
def test_a_change_to_one_of_many_arrays_is_seen(position, change):
    def function(xs):
        return np.concatenate([x.reshape(-1) for x in xs])

    jitted, xs = rc.jit(function), pieces()
    for _ in range(3):
        assert_same_bits(jitted(xs), function(xs))
    xs[position] = change(xs[position])
    for given in xs, xs, xs, pieces(), xs, xs[:-1]:
        assert_same_bits(jitted(given), function(given))


def test_what_comes_with_many_arrays_is_seen():
    def function(xs, factor):
        return np.concatenate(xs) * factor

    jitted, xs = rc.jit(function), pieces()
    for factor in 2, 2, 2, 2.0, 2.0, 2.0, 3, 2:
        assert_same_bits(jitted(xs, factor), function(xs, factor))
    out = np.empty_like(function(xs, 2))
    assert jitted(xs, 2, out=out) is out
    assert_same_bits(rc.jit(lambda xs: jitted(xs, 2))(xs), function(xs, 2))
    with pytest.raises(rc.RegioncError, match="MaskedArray"):
        jitted([*xs[:-1], xs[-1].view(np.ma.MaskedArray)], 2)


def test_many_arrays_are_not_kept_alive():
    jitted, xs = rc.jit(np.concatenate), pieces()
    for _ in range(3):
        jitted(xs)
    last = weakref.ref(xs.pop())
    assert last() is None
