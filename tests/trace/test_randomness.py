"""A draw during a trace is refused, unless it is the same on every call anyway."""
# ruff: noqa: NPY002

import copy
import cProfile
import os
import random
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from functools import cache, cached_property, partial
from secrets import randbelow
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.random import default_rng as new_generator

import regionc as rc
from regionc.trace.reach import Reach
from tests.support import assert_same_bits, iota

jit = partial(rc.jit, backend="numpy")
X = iota(3, dtype="f8")
SHARED = np.random.default_rng(0)
refused = partial(pytest.raises, rc.RegioncError, match="draw outside the function and pass the values in")


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr("regionc.trace.randomness._MAX_SECONDS", float("inf"))
    states = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    yield
    random.setstate(states[0])
    np.random.set_state(states[1])


def helper():
    return SHARED.random()


class Augment:
    def __init__(self, generator):
        self.parts = {"noise": [SimpleNamespace(generator=generator)]}

    def __call__(self, x):
        return x + self.parts["noise"][0].generator.random()


DRAWING = [
    lambda x: x + np.random.randn(*x.shape),
    lambda x: x[np.random.permutation(3)],
    lambda x: -x if random.random() < 0.5 else x,
    lambda x: -x if random.random() < 1e-9 else x,
    lambda x: -x if np.random.rand() < 1e-9 else x,
    lambda x: x + SHARED.normal(size=3),
    lambda x: x + SHARED.spawn(1)[0].random(),
    lambda x: x + helper(),
    lambda x: jit(lambda y: y + helper())(x),
    lambda x: x + np.random.default_rng().random(3),
    lambda x: x + new_generator().random(3),
    lambda x: -x if np.random.default_rng().random() < 0.5 else x,
    lambda x: x + np.random.RandomState().rand(),
    lambda x: x + random.Random().random(),
    lambda x: x + random.SystemRandom().random(),
    lambda x: x + int.from_bytes(os.urandom(4)),
    lambda x: x + randbelow(2**30),
    lambda x: x + uuid.uuid4().time_low,
]


@pytest.mark.parametrize("function", DRAWING)
def test_a_draw_is_refused(function):
    jitted = jit(function)
    for call in jitted, jitted, jitted.graph:
        with refused():
            call(X)
    assert sys.getprofile() is None


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_from_outside_is_refused_however_it_arrives(make):
    generator = make(0)
    draw, stream = generator.random, (generator.random() for _ in range(99))
    for function, *args in [
        (lambda x, given: x + given.random(), generator),
        (lambda x, given: x + given["a"][0].random(), {"a": [generator]}),
        (lambda x: x + generator.random(),),
        (lambda x: x + draw(),),
        (lambda x: x + next(stream),),
        (lambda x, default=generator: x + default.random(),),
        (partial(lambda given, x: x + given.random(), generator),),
        (Augment(generator),),
    ]:
        with refused():
            jit(function)(X, *args)


@pytest.mark.parametrize("position", [0, 100, 200])
def test_a_generator_is_found_beside_a_large_data_set(position):
    parts = [[] for _ in range(201)]
    parts[position].append(np.random.default_rng(0))
    samples = [{"boxes": [k]} for k in range(20_000)]
    augment = Augment(np.random.default_rng(0))
    augment.samples = samples
    for function in augment, lambda x: x + parts[position][0].random():
        with refused():
            jit(function)(X)


def test_a_look_into_sys_modules_does_not_bring_every_module_into_the_search():
    reach = Reach([lambda: sys.modules.get("cupy")])
    assert id(sys.modules) in reach.objects
    assert id(pytest) not in reach.objects


class Lazy:
    @cached_property
    def generator(self):
        return np.random.default_rng(0)

    @cached_property
    def weights(self):
        return self.generator.random(3)

    def noisy(self, x):
        return x + self.generator.random()

    def weighted(self, x):
        return x * self.weights

    def reseeded(self, x):
        self.generator = np.random.default_rng(0)
        return self.noisy(x)


def test_a_generator_that_is_made_on_first_use_and_kept_is_refused():
    made_once = cache(lambda: random.Random(0))
    for function in Lazy().noisy, lambda x: x + made_once().random():
        with refused():
            jit(function)(X)


@pytest.mark.parametrize("method", [Lazy.weighted, Lazy.reseeded])
def test_a_kept_generator_is_allowed_if_later_calls_do_not_advance_it(method):
    assert_same_bits(jit(partial(method, Lazy()))(X), method(Lazy(), X))


def test_torchs_generators_are_refused():
    torch = pytest.importorskip("torch")
    for generator in None, torch.Generator():
        with refused():
            jit(lambda x, given: x + torch.rand(3, generator=given).numpy())(X, generator)


def test_a_draw_is_refused_when_it_is_the_first_use_of_numpys_generator():
    code = "import numpy as np, regionc; regionc.jit(lambda x: x + np.random.rand())(np.ones(1))"
    assert "draw outside" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@cache
def weights():
    return SHARED.random(3)


REPEATABLE = [
    lambda x: x + np.random.default_rng(1).random(3),
    lambda x: x + np.random.RandomState(1).rand(3),
    lambda x: x + random.Random(1).random(),
    lambda x: (np.random.seed(1), x + np.random.randn(3))[1],
    lambda x: (random.seed(1), x + random.random())[1],
    lambda x: x + copy.deepcopy(SHARED).random(),
    lambda x: (np.random.default_rng(), SHARED, x)[2],
    lambda x: x * weights(),
    lambda x: rc.ops.pack_channels(x[None] + np.random.RandomState(1).rand()),
]


@pytest.mark.parametrize("function", REPEATABLE)
def test_what_is_the_same_on_every_call_is_traced(function):
    assert_same_bits(jit(function)(X), function(X))


def test_a_function_with_its_own_seeded_generator_runs_once():
    calls = []
    np.random.default_rng(0)
    jit(lambda x: (calls.append(1), x + np.random.default_rng(1).random())[1])(X)
    assert len(calls) == 1


def test_a_profiler_is_left_in_place():
    with cProfile.Profile():
        profiler = sys.getprofile()
        assert_same_bits(jit(REPEATABLE[0])(X), REPEATABLE[0](X))
        with refused():
            jit(lambda x: x + np.random.default_rng().random())(X)
        assert sys.getprofile() is profiler


@contextmanager
def another_thread(work):
    stop = threading.Event()

    def repeat():
        while not stop.wait(0.001):
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_another_threads_draws_are_not_the_functions():
    drawn = threading.Event()

    def function(x):
        for _ in range(2):  # the first may have been drawn before this run began
            drawn.clear()
            drawn.wait()
        return x + np.random.default_rng(1).random()

    with another_thread(lambda: (np.random.rand(), random.random(), drawn.set())):
        assert_same_bits(jit(function)(X), function(X))
        with refused():
            jit(DRAWING[0])(X)


def test_a_thread_that_draws_and_ends_during_a_trace_is_not_the_function():
    turn, drawn = threading.Semaphore(0), threading.Semaphore(0)

    def draw_twice():
        for _ in range(2):
            turn.acquire()
            random.random()
            drawn.release()

    thread = threading.Thread(target=draw_twice, daemon=True)
    waits = [drawn.acquire, thread.join]

    def function(x):
        if waits:
            turn.release()
            waits.pop(0)()
        return -x

    thread.start()
    assert_same_bits(jit(function)(X), -X)


def test_a_rare_branch_is_refused_beside_an_idle_thread():
    with another_thread(lambda: None), refused():
        jit(lambda x: -x if random.random() < 1e-9 else x)(X)
