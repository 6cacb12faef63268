"""A run takes no more threads than can run at once."""

import os

import numpy as np
import pytest

import regionc as rc
from regionc.externs import session
from regionc.host import processors
from regionc.runtime.executable import thread_count
from regionc.runtime.native.pool import pool
from tests.onnx.models import model
from tests.support import assert_same_bits, iota, noise


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Pretends that the process may use so many processors, and is in those control groups."""

    def forget():
        processors._processors.cache_clear()
        processors._quotas.cache_clear()

    def pretend(allowed, memberships=None, files=()):
        monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(allowed)), raising=False)
        monkeypatch.setattr(processors, "_MEMBERSHIPS", tmp_path / "memberships")
        monkeypatch.setattr(processors, "_CGROUPS", tmp_path)
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        if memberships:
            (tmp_path / "memberships").write_text(f"{memberships}\n")
        forget()

    yield pretend
    forget()


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        (None, {}, 32),
        ("0::/", {}, 32),
        ("0::/", {"cpu.max": "max 100000"}, 32),
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 32),
        ("0::/pod/app", {"pod/cpu.max": "40000 10000", "pod/app/cpu.max": "max 100000"}, 4),
        ("0::/pod/app", {"pod/cpu.max": "400000 100000", "pod/app/cpu.max": "300000 100000"}, 3),
        ("4:cpu,cpuacct:/app\n0::/", version_1("cpu", -1) | version_1("cpu/app", 500_000), 5),
        ("4:cpu,cpuacct:/docker/1234", version_1("cpu", 200_000), 2),
        ("3:cpuset:/app\n1:cpu:/", version_1("cpu", -1) | version_1("cpu/app", 100_000), 32),
    ],
)
def test_the_default_is_within_the_quota_of_every_control_group(machine, memberships, files, expected):
    machine(32, memberships, files)
    assert thread_count(None) == expected


@pytest.mark.parametrize(("allowed", "quota", "helpers"), [(1, "max", 0), (3, "max", 2), (32, 100_000, 0)])
def test_no_more_threads_are_woken_than_can_run(machine, monkeypatch, allowed, quota, helpers):
    x, function, woken, run = iota(2000, 2000), rc.jit(np.transpose, threads=32), [], pool()._run
    monkeypatch.setattr(pool(), "_run", lambda call: woken.append(np.frombuffer(call, np.int64)[2]) or run(call))
    machine(allowed, "0::/", {"cpu.max": f"{quota} 100000"})
    assert_same_bits(function(x), x.T)
    assert woken == [helpers]


@pytest.mark.parametrize("threads", [None, 32])
def test_onnxruntime_gets_no_more_threads_than_can_run(machine, monkeypatch, threads):
    machine(32, "0::/", {"cpu.max": "200000 100000"})
    monkeypatch.setattr(session, "_sessions", sessions := set())
    graph = rc.from_onnx(model("g (float[4, 4] x) => (y) { y = MatMul(x, x) }"), lower="movement")
    rc.compile(graph).run({"x": noise(4, 4)}, threads=threads)
    assert {each.get_session_options().intra_op_num_threads for each in sessions} == {2}


@pytest.mark.usefixtures("many_processors")
def test_far_more_threads_than_processors_finish_every_phase():
    def steps(x):
        return np.roll(np.flip(x.T), 1, 1).T

    x = iota(1500, 1500)
    plan = rc.compile(rc.jit(steps).graph(x), fuse=False)
    for _ in range(3):
        assert_same_bits(plan.run({"x": x}, threads=32)["y"], steps(x))
