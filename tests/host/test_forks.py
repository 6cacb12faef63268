"""A child can plan, compile and run, whatever another thread of its parent was doing at the fork."""

import gc
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property

import llvmlite.binding as llvm
import numpy as np
import pytest

import regionc as rc
from regionc.externs import session
from regionc.runtime.native import pool
from tests.onnx.models import model
from tests.support import assert_same_bits, graph_of, iota, noise

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="forks"), pytest.mark.filterwarnings("ignore:.*fork")]
X = iota(60, 80)


def padded(x):
    return np.pad(np.roll(x.T, 1, 0), 1)[::2]


def work():
    assert_same_bits(rc.jit(padded)(X), padded(X))
    assert rc.verify(graph_of(padded, X), backend="numpy").ok


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def caches_a_property(frame):
    return frame.f_back is not None and frame.f_back.f_code is cached_property.__get__.__code__


@contextmanager
def stopped_at(is_there, function=work):
    """Another thread runs a function up to the first call that matches, and goes on when the block ends."""
    there, resume = threading.Event(), threading.Event()

    def stop(frame, event, _):
        if event == "call" and not there.is_set() and is_there(frame):
            there.set()
            resume.wait()

    def profiled():
        sys.setprofile(stop)
        function()

    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(profiled)
        try:
            assert there.wait(30)
            yield resume
        finally:
            resume.set()
        working.result()


def test_a_fork_inside_any_cached_property():
    work()
    properties = {}
    sys.setprofile(lambda frame, *_: caches_a_property(frame) and properties.setdefault(frame.f_code))
    try:
        work()
    finally:
        sys.setprofile(None)
    assert any("networkx" in code.co_filename for code in properties)
    for code in properties:
        with stopped_at(lambda frame, code=code: frame.f_code is code):
            in_child(work)


def test_a_child_forked_during_planning_collects_garbage():
    with stopped_at(lambda frame: not gc.isenabled(), lambda: rc.compile(graph_of(padded, X))):
        in_child(lambda: sys.exit(not gc.isenabled()))
    assert gc.isenabled()


def test_a_fork_while_another_library_is_in_llvm():
    def foreign_call():
        with llvm.ffi.lib._lock:
            inside()

    def inside():
        pass

    work()
    with stopped_at(lambda frame: frame.f_code is inside.__code__, foreign_call) as resume:
        threading.Timer(0.2, resume.set).start()
        in_child(work)


def test_a_fork_waits_until_another_thread_has_left_onnxruntime():
    plan = rc.compile(rc.from_onnx(model("g (float[4, 4] x) => (y) { y = MatMul(x, x) }"), lower="movement"))
    running = session.Session._run_bound.__code__
    with stopped_at(lambda frame: frame.f_code is running, lambda: plan.run({"x": noise(4, 4)})) as resume:
        threading.Timer(0.2, resume.set).start()
        in_child(lambda: sys.exit(not resume.is_set()))


FIRST_USES = """
import contextlib, os, signal, sys, threading, numpy as np, regionc as rc

class Watcher:
    def find_spec(self, name, *_):
        if name == module:
            importing.set()

def read_model():
    with contextlib.suppress(rc.RegioncError):
        rc.from_onnx("absent.onnx")

function, x = rc.jit(np.transpose), np.ones((30, 40))
uses = {
    "einops.einops": rc.Graph,
    "llvmlite": lambda: function(x),
    "onnx.checker": lambda: rc.errors.import_extra("onnx", "onnx"),
    "regionc.onnx.model": read_model,
}
sys.meta_path.insert(0, Watcher())
for module, use in uses.items():
    importing, other = threading.Event(), threading.Thread(target=use)
    other.start()
    assert importing.wait(30), module
    if not os.fork():
        signal.alarm(30)
        use()
        os._exit(0)
    assert os.wait()[1] == 0, module
    other.join()
"""


def test_a_fork_while_another_thread_imports_what_a_first_use_needs():
    subprocess.run([sys.executable, "-c", FIRST_USES], check=True)


def test_threads_that_make_their_first_runs_at_once_share_a_pool(monkeypatch):
    def slow_pool():
        threading.Event().wait(0.05)
        return object()

    monkeypatch.setattr(pool, "_only_pool", cache(slow_pool))
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda _: pool.pool(), range(4)))) == 1
