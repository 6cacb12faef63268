"""The host's Target decides how a plan is run, and never what the plan is or what it computes."""

import attrs
import numpy as np
import pytest

import regionc as rc
from regionc.codegen.c.file import emit_c
from regionc.codegen.cpu.schedule import schedule_bundle, schedule_copy
from regionc.codegen.cuda.launches import Source
from regionc.codegen.cuda.memory import Memory
from regionc.codegen.llvm.machine import host, host_target
from regionc.codegen.tasks import phases_of
from regionc.ir.target import REFERENCE, Caches, Cycles, Target, Vectors
from regionc.runtime.native.executor import NativeExecutor
from tests.support import assert_close, graph_of, noise, poisoned

SMALL = Caches(l1=8 << 10, l2=128 << 10, l3=2 << 20, line=32)
LARGE = Caches(l1=256 << 10, l2=4 << 20, l3=2 << 20, line=256)
TARGETS = {
    "small caches": Target(host().vectors, SMALL),
    "large caches": Target(host().vectors, LARGE),
    "narrow vectors": Target(Vectors(16, (16, 16, 16, 16), accumulators=2)),
    "other cycles": Target(host().vectors, cycles=Cycles(contiguous=100, across_lanes=0)),
}
X = noise(301, 331, 3)


def mixed(x):
    softmax = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    resized = rc.ops.resize(x, (257, 401), axes=(0, 1), mode="linear")
    return x.transpose(1, 0, 2), np.stack([x[..., 2], x[..., 0]], -1), x.transpose(2, 0, 1) * 2, softmax, resized


def only_recipe(function, x, target):
    program = rc.compile(graph_of(function, x))._program
    (((task,),),) = (phases_of(step, program, target) for step in program.steps)
    return task.recipe


def test_plans_and_emitted_source_are_the_same_on_every_host(monkeypatch):
    def texts(caches, processors):
        monkeypatch.setattr("regionc.codegen.llvm.machine.cache_sizes", lambda: attrs.asdict(caches))
        monkeypatch.setattr("regionc.host.processors._processors", lambda moment: processors)
        assert host_target(host()) == Target(host().vectors, caches, processors)
        plan = rc.compile(graph_of(mixed, X))
        program = plan._program
        return plan.to_json(), emit_c(program, "plan"), Source(program, Memory(program), aligned=True).text

    assert texts(SMALL, 1) == texts(LARGE, 96)


@pytest.mark.parametrize("name", TARGETS)
def test_every_target_gives_the_same_results(name):
    plan = rc.compile(graph_of(mixed, X))
    expected = list(plan.run({"x0": X}, backend="numpy").values())
    results = list(map(poisoned, expected))
    NativeExecutor(plan._program, host(), TARGETS[name])([X, *results], 2)
    for result, right in zip(results, expected, strict=True):
        assert_close(result, right)


def test_the_caches_decide_blocks_prefetching_and_streaming():
    def traversal(x, target):
        return schedule_copy(only_recipe(np.flip, x, target), target).traversal

    small = attrs.evolve(REFERENCE, caches=SMALL)
    light, heavy = noise(100_000), noise(1_000_000)
    assert traversal(light, REFERENCE).tiling.extents[0] == pytest.approx(1024, abs=16)
    assert traversal(light, small).tiling.extents[0] == pytest.approx(256, abs=16)
    assert traversal(light, small).prefetches
    assert not traversal(light, REFERENCE).prefetches
    assert traversal(heavy, attrs.evolve(REFERENCE, caches=LARGE)).streaming
    assert not traversal(heavy, REFERENCE).streaming


def test_the_vectors_and_the_cycles_decide_the_lanes():
    def lanes(target):
        (bundle,) = only_recipe(lambda x: x.sum(1), noise(300, 256), target).bundles
        schedule = schedule_bundle(bundle, target, streamed=False)
        return schedule.lanes, schedule.axis in bundle.nests[0].reduced_axes

    assert lanes(REFERENCE) == (16, True)
    assert lanes(TARGETS["narrow vectors"]) == (4, True)
    _, is_reduced = lanes(attrs.evolve(REFERENCE, cycles=Cycles(across_lanes=1e6)))
    assert not is_reduced
