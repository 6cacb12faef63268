"""The kernels of scans, searches and counts: on other processors, in C, at the edge of memory, and in damaged plans."""

import json
import shutil

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.llvm.machine import Machine, host
from regionc.runtime.native import executor
from tests.codegen.test_c import run_c  # noqa: F401
from tests.runtime.cuda.conftest import emulated  # noqa: F401
from tests.support import assert_close, between_guard_pages, graph_of, noise

OPERANDS = noise(13, 301), np.sort(noise(77, dtype="f8")), noise(1003, dtype="u1"), noise(1003, dtype="f8")


def everything(x, table, small, values):
    scans = x.cumsum(0), x.cumsum(1), small.cumsum(), np.minimum.accumulate(values)
    extremes = x.argmax(0), x.argmin(1), np.nanargmax(x, 0), np.nanargmin(x, 1), small.argmax()
    searches = table.searchsorted(values), np.interp(values, table, table), np.digitize(values, [0, 1])
    return *scans, *extremes, *searches, np.bincount(small, minlength=256), np.bincount(small, values, 256)


def assert_right(results):
    for actual, expected in zip(results, everything(*OPERANDS), strict=True):
        assert_close(np.asarray(actual), expected)


@pytest.mark.parametrize(("cpu", "features"), [("x86-64", set()), ("haswell", {"avx2"})])
def test_older_processors(cpu, features, monkeypatch):
    if not (host().is_x86 and features <= host().features):
        pytest.skip(f"this machine cannot run code for {cpu}")
    monkeypatch.setattr(executor, "host", lambda: Machine(host().triple, cpu, frozenset(features)))
    assert_right(rc.jit(everything)(*OPERANDS))


@pytest.mark.parametrize("at_end", [False, True])
def test_nothing_is_read_beyond_an_operand(at_end):
    assert_right(rc.jit(everything)(*(between_guard_pages(array, at_end) for array in OPERANDS)))


def test_threads_share_the_work():
    x, table = noise(301, 4099), np.sort(noise(999))
    results = rc.jit(lambda x, t: (x.cumsum(0), x.argmax(0), x.argmin(1), t.searchsorted(x)), threads=4)(x, table)
    for actual, expected in zip(results, (x.cumsum(0), x.argmax(0), x.argmin(1), table.searchsorted(x)), strict=True):
        assert_close(actual, expected)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_emitted_c(run_c):  # noqa: F811
    assert_right(run_c(rc.compile(graph_of(everything, *OPERANDS)), *OPERANDS))
    with pytest.raises(IndexError):
        run_c(rc.compile(graph_of(lambda x: np.bincount(x, minlength=9), OPERANDS[2])), OPERANDS[2])


def test_the_cuda_executor_runs_them_and_numpy_steps_on_the_host(emulated):  # noqa: F811
    def function(x):
        return np.sort(x * 2).cumsum(0).argmax(1) + 1

    assert_close(rc.jit(function, backend="cuda")(OPERANDS[0]), function(OPERANDS[0]))


@pytest.mark.parametrize("damage", ["step['parameters'].append(0)", "step['parameters'][:1] = [-1]", "del inputs[0]"])
def test_a_damaged_step_is_refused(damage, tmp_path):
    text = rc.compile(graph_of(everything, *OPERANDS)).to_json()
    numbers = {step["algorithm"]: k for k, step in enumerate(json.loads(text)["steps"]) if step["kind"] == "kernel"}
    assert numbers.keys() == {"scan", "arg_extreme", "search", "interpolate", "count"}
    for name, number in numbers.items():
        plan = json.loads(text)
        exec(damage, {"step": plan["steps"][number], "inputs": plan["steps"][number]["inputs"]})
        (tmp_path / "p.json").write_text(json.dumps(plan))
        with pytest.raises(rc.RegioncError, match=name):
            rc.load_plan(tmp_path / "p.json")
