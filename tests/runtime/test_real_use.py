"""One plan with every kind of step, under threads, forks, pickling and Ctrl-C."""

import multiprocessing
import pickle
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.llvm import machine
from regionc.runtime.native.store import forget_kernels
from tests.onnx.models import kinds, model
from tests.support import BACKENDS, assert_close, graph_of, iota, noise

X = noise(300, 400)
forks = pytest.mark.skipif(sys.platform != "linux", reason="forks")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="module")
def program():
    graph = rc.from_onnx(model("g (float[300, 400] x) => (y) { s = Softmax(x)  y = Transpose(s) }"), lower="movement")
    x, corners = graph.inputs["x"], np.array([[0, 1, 2], [2, 3, 1]])
    graph.output("resized", rc.ops.resize(x, (70, 90), mode="linear"))
    graph.output("scattered", rc.ops.scatter(x[:4, :3], corners, x[4:6, :3], reduction="max"))
    graph.output("drawn", rc.render.rasterize(x[None, :4, :4], corners, (9, 9))[0])
    plan = rc.compile(graph)
    assert set(kinds(plan)) == {"raster", "compute", "scatter", "kernel", "call"}
    return plan._program


def assert_right(plan, shift=0, backend="native"):
    x = np.roll(X, shift, 1)
    expected = rc.Plan(plan._program).run({"x": x}, backend="numpy", threads=1)
    for name, result in plan.run({"x": x}, backend=backend, threads=2).items():
        assert_close(result, expected[name])


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_many_threads_make_the_first_run_at_once(program, backend):
    plan = rc.Plan(program)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda shift: assert_right(plan, shift, backend), range(12)))


def test_a_plan_that_has_run_can_be_pickled(program):
    assert_right(plan := rc.Plan(program))
    buffers = []
    copy = pickle.loads(pickle.dumps(plan, 5, buffer_callback=buffers.append), buffers=buffers)
    assert copy.to_json() == plan.to_json()
    assert_right(copy)


@forks
def test_a_plan_that_has_run_runs_on_both_sides_of_a_fork(program):
    assert_right(plan := rc.Plan(program))
    in_child(lambda: assert_right(plan, 1))
    assert_right(plan, 2)


@forks
def test_a_child_compiles_although_another_thread_was_compiling_at_the_fork(monkeypatch):
    inside, parse = threading.Event(), machine._parse

    def slow_parse(*args):
        if not inside.is_set():
            inside.set()
            threading.Event().wait(0.2)
        return parse(*args)

    def transposes():
        assert np.array_equal(rc.compile(graph_of(np.transpose, X)).run({"x0": X})["y0"], X.T)

    monkeypatch.setattr(machine, "_parse", slow_parse)
    with ThreadPoolExecutor(1) as pool:
        compiling = pool.submit(transposes)
        inside.wait()
        in_child(transposes)
        compiling.result()


def interrupted(function, file, at):
    """Send SIGINT at the `at`-th call or return of a C function in matching files. Gives how many there were."""
    seen = 0

    def count(frame, event, _):
        nonlocal seen
        if event in ("call", "c_return") and file in frame.f_code.co_filename:
            seen += 1
            if seen == at:
                signal.raise_signal(signal.SIGINT)

    sys.setprofile(count)
    try:
        function()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return seen


def on_another_thread(function):
    """A lock that this thread has left taken stops only the others."""
    results = []
    thread = threading.Thread(target=lambda: results.append(function()), daemon=True)
    thread.start()
    thread.join(60)
    (result,) = results
    return result


# Python reports an interrupt that lands in a finaliser, and goes on.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("file", ["regionc", "binding"], ids=["regionc", "llvm"])
@pytest.mark.parametrize("points", [8, pytest.param(400, marks=pytest.mark.large)])
def test_ctrl_c_in_the_first_call_leaves_a_function_usable(file, points):
    def padded(x):
        return np.pad(x.T, 1) * 2

    x, handler = iota(30, 40), signal.getsignal(signal.SIGINT)
    rc.jit(padded)(x)
    forget_kernels()
    count = interrupted(lambda: rc.jit(padded)(x), file, None)
    for at in random.Random(0).choices(range(1, count), k=points):
        function = rc.jit(padded)
        forget_kernels()
        interrupted(lambda function=function: function(x), file, at)
        assert np.array_equal(on_another_thread(lambda function=function: function(x)), padded(x))
    assert signal.getsignal(signal.SIGINT) is handler


def test_ctrl_c_in_llvm_is_not_lost():
    machine.host()
    with pytest.raises(KeyboardInterrupt), machine._in_llvm():
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("points", [10, pytest.param(400, marks=pytest.mark.large)])
def test_ctrl_c_in_a_run_leaves_a_plan_usable(program, backend, points):
    plan = rc.Plan(program)

    def run(x=-X):
        return plan.run({"x": x}, backend=backend, threads=2)

    expected = run(X)
    for at in random.Random(0).choices(range(1, interrupted(run, "", None)), k=points):
        interrupted(run, "", at)
        assert all(np.array_equal(result, expected[name]) for name, result in run(X).items())
