"""Ctrl-C stops a long run. Each of these would take many seconds, and never gets as far as its last result."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.llvm import polling
from regionc.codegen.llvm.machine import host
from regionc.codegen.llvm.render import render
from regionc.codegen.tasks import generate, phases_of
from regionc.externs.session import Session
from regionc.ir.target import REFERENCE, Target
from regionc.runtime.native.job import LONGEST_CHUNK_BYTES, Job, KernelCall, Phase, Table
from tests.onnx.models import model
from tests.support import assert_close, assert_same_bits, check, graph_of, iota, noise

pytestmark = pytest.mark.usefixtures("many_processors")
MARK = -12345.0


class StoppedError(Exception):
    """Stands for KeyboardInterrupt, which would end the whole session if a test let it escape."""


def stop(*_):
    raise StoppedError


@pytest.fixture
def soon():
    """Sends SIGINT to a handler in a moment."""
    before, timer = signal.getsignal(signal.SIGINT), threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])

    def send(handler=stop):
        signal.signal(signal.SIGINT, handler)
        timer.start()

    yield send
    timer.cancel()
    signal.signal(signal.SIGINT, before)


def pairs(x):
    return np.sin(x[:, None] * x[None, :])


def overdrawn(x):
    corners = np.array([[[-1, -1, 0, 1], [3, -1, 0, 1], [-1, 3, 0, 1]]], np.float32) + x[0] * 0
    return rc.render.rasterize(corners, np.tile([0, 1, 2], (200_000, 1)), (16, 2048))[0]


LONG = {
    "many results": lambda x: pairs(x).max(1),
    "one result": lambda x: pairs(x).max(),
    "two steps": lambda x: pairs(pairs(x).max(1)[::-1]).max(),
    "one tile of an image": overdrawn,
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", LONG)
def test_ctrl_c_stops_a_native_run_and_leaves_the_pool_usable(soon, name, threads):
    x = noise(60_000)
    plan = rc.compile(graph_of(LONG[name], x))
    out = np.full(plan._program.tensors["y0"].type.shape, MARK, np.float32)
    plan._executor("native")
    soon()
    with pytest.raises(StoppedError):
        plan.run({"x0": x}, threads=threads, out={"y0": out})
    assert (out == MARK).any()
    square = iota(700, 700)
    assert_same_bits(rc.jit(np.transpose, threads=3)(square), square.T)


def test_a_handler_that_returns_lets_the_run_go_on_and_may_run_plans(soon):
    x, square, seen = noise(60_000), iota(700, 700), []
    plan, transpose = rc.compile(graph_of(LONG["many results"], x)), rc.jit(np.transpose, threads=2)
    out = np.full_like(x, MARK)

    def handler(*_):
        seen.append(transpose(square))
        signal.signal(signal.SIGINT, stop)
        again.start()

    again = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    plan._executor("native")
    soon(handler)
    with pytest.raises(StoppedError):
        plan.run({"x0": x}, threads=2, out={"y0": out})
    assert (out == MARK).any()
    assert_same_bits(*seen, square.T)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_a_handler_forks_gets_an_error_for_the_unfinished_run(soon):
    x, children = noise(60_000), []
    plan = rc.compile(graph_of(LONG["two steps"], x))

    def fork(*_):
        children.append(os.fork())
        if children[0]:
            raise StoppedError

    plan._executor("native")
    soon(fork)
    try:
        plan.run({"x0": x}, threads=2)
    except (StoppedError, rc.RegioncError) as error:
        if not children[0]:
            os._exit(0 if "forked" in str(error) else 1)
    assert os.waitpid(children[0], 0)[1] == 0


def test_ctrl_c_stops_onnxruntime_and_leaves_the_plan_usable(soon, monkeypatch):
    loop = """g (float[100, 100] x, int64 turns) => (float[100, 100] y) {
        y = Loop(turns, "", x) <body = turn (int64 i, bool go, float[100, 100] a) => (bool on, float[100, 100] b) {
            on = Identity(go)  b = Neg(a)
        }>
    }"""
    plan, x = rc.compile(rc.from_onnx(model(loop))), noise(100, 100)
    run = Session._run_bound
    with monkeypatch.context() as patch:
        patch.setattr(Session, "_run_bound", lambda *args: soon() or run(*args))
        with pytest.raises(StoppedError):
            plan.run({"x": x, "turns": np.array(2**62)})
    assert_same_bits(plan.run({"x": x, "turns": np.array(3)})["y"], -x)


def test_a_process_ends_cleanly_while_a_daemon_thread_runs_plans():
    script = """
import threading, numpy as np, regionc as rc
transpose, x, running = rc.jit(np.transpose, threads=2), np.ones((900, 900)), threading.Event()
def work():
    while True:
        transpose(x)
        running.set()
threading.Thread(target=work, daemon=True).start()
running.wait()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("every", [1, 50, 1000])
def test_loops_that_poll_compute_the_same(monkeypatch, every):
    monkeypatch.setattr(polling, "POLL_EVERY", every)
    x, rows = noise(131, 517), np.arange(131) % 7
    check(lambda x: (x.T, x.sum(), x.max(0), x.min(1)), x, same=assert_close)
    expected = x[:7].copy()
    np.add.at(expected, rows, x)
    check(lambda x: rc.ops.scatter(x[:7], np.tile(rows[:, None], 517), x, reduction="sum"), x, expected=expected)


def test_a_kernel_of_short_units_has_no_poll():
    program = rc.compile(graph_of(lambda x: (x.T, x.sum(1), x * 2), noise(2000, 2000)))._program
    target = Target(host().vectors)
    recipes = [task.recipe for step in program.steps for phase in phases_of(step, program, target) for task in phase]
    module = render([generate(recipe, target)[0] for recipe in recipes], host())
    assert str(module).count("ret void") == len(recipes)


def test_the_chunks_of_a_huge_phase_stay_short():
    job = Job(Table.of([Phase([KernelCall(0, [0], 10**6)], 5000 * LONGEST_CHUNK_BYTES)], REFERENCE), 0, 0)
    assert len(job._chunks) == 5000
