"""Kernels that outlast their plan: in the process's store, and in the cache on disk."""

import gc
import os
import subprocess
import sys
import weakref
from typing import NamedTuple

import attrs
import numpy as np
import pytest

import regionc as rc
from regionc.codegen.cpu.scatter import Scatter, scattering
from regionc.codegen.llvm import compiled, machine
from regionc.codegen.llvm.machine import host
from regionc.ir.target import REFERENCE, Caches
from regionc.ir.terms import IndexTerm
from regionc.regions.box import Affine, Axis
from regionc.runtime.native import keys, store
from regionc.runtime.native.keys import key_of
from regionc.runtime.native.pool import pool
from regionc.runtime.native.store import forget_kernels, kernel_store
from tests.support import assert_same_bits, graph_of, iota

X = iota(70, 90)


def scatter(rows):
    return Scatter(np.dtype("f4"), rows, 1, 1, "sum")


def two_kernels(x):
    return x.T, x[::-1] * 3


def run(function=two_kernels):
    plan = rc.compile(graph_of(function, X))
    for actual, expected in zip(plan.run({"x0": X}).values(), function(X), strict=True):
        assert_same_bits(actual, expected)
    return plan


@pytest.fixture
def modules(monkeypatch, always_specialise):
    """Grows by the number of functions in each module that is compiled."""
    pool()
    counts, parse = [], machine._parse

    def counting(module, *rest):
        counts.append(sum(not function.is_declaration for function in module.functions))
        return parse(module, *rest)

    monkeypatch.setattr(machine, "_parse", counting)
    return counts


@pytest.fixture
def folder(modules, monkeypatch, tmp_path):
    monkeypatch.setenv("REGIONC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_plans_share_kernels(modules):
    run()
    run()
    run(lambda x: (x.T, x * 5))
    assert modules == [2, 1]


def test_a_kept_kernel_is_not_generated_and_the_least_recently_used_goes_first(monkeypatch):
    def generate(recipe, target):
        generated.append(recipe.rows)
        return scattering(recipe, target)

    monkeypatch.setattr(store, "MAX_KERNELS", 2)
    kept, generated = kernel_store(host(), REFERENCE), []
    for rows in 1, 2, 1, 3:
        kept.kernels([scatter(rows)] * 2, generate)
    assert generated == [1, 2, 3]
    assert [scatter(rows) in kept for rows in (1, 2, 3)] == [True, False, True]


def test_equal_recipes_of_different_classes_share_nothing():
    kept = kernel_store(host(), REFERENCE)
    kept.kernels([scatter(1)], scattering)
    assert tuple(scatter(1)) not in kept


def test_code_lives_as_long_as_its_plan_and_no_longer(monkeypatch, always_specialise):
    def watched(*args):
        alive.add(code := machine.Code(*args))
        return code

    alive = weakref.WeakSet()
    monkeypatch.setattr(compiled, "Code", watched)
    monkeypatch.setattr(store, "MAX_KERNELS", 0)
    plans = [run(), run(lambda x: (x * 5,))]
    while plans:
        gc.collect()
        assert len(alive) == len(plans)
        plans.pop()
    gc.collect()
    assert not alive


def test_the_disk_serves_each_kernel_of_a_module_by_itself(modules, folder):
    run()
    forget_kernels()
    run(lambda x: (x * 5, x[::-1] * 3))
    forget_kernels()
    run(lambda x: (x[::-1] * 3, x * 5, x.T))
    assert modules == [2, 1]


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"), os.unlink])
@pytest.mark.parametrize(("choose", "lost"), [(min, 1), (max, 2)], ids=["kernel", "module"])
def test_a_damaged_or_evicted_entry_is_compiled_again_and_mended(modules, folder, damage, choose, lost):
    run()
    damage(choose(folder.glob("*/*"), key=os.path.getsize))
    for _ in range(2):
        forget_kernels()
        run()
    assert modules == [2, lost]


CHANGES = {
    "machine": lambda _: (attrs.evolve(host(), cpu="generic"), REFERENCE),
    "target": lambda _: (host(), attrs.evolve(REFERENCE, caches=Caches(l1=1 << 16))),
    "source": lambda patch: patch.setattr(keys, "source_digest", lambda _: "edited"),
    "LLVM": lambda patch: patch.setattr(keys.llvm, "llvm_version_info", (1, 0, 0)),
    "NumPy": lambda patch: patch.setattr(np, "__version__", "1.0"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_code_for_another_target_or_version_is_not_loaded(modules, folder, monkeypatch, change):
    monkeypatch.setattr(keys, "_versions", keys._versions.__wrapped__)
    kernel_store(host(), REFERENCE).kernels([scatter(1)], scattering)
    forget_kernels()
    kernel_store(*CHANGES[change](monkeypatch) or (host(), REFERENCE)).kernels([scatter(1)], scattering)
    assert modules == [1, 1]


def test_code_from_another_floating_point_mode_is_not_used(modules, folder, monkeypatch):
    run()
    monkeypatch.setattr(store, "float_mode", lambda: 1)
    run()
    assert modules == [2, 2]


def test_keys_tell_apart_what_compares_equal():
    numbers = 1, True, 1.0, np.int64(1), np.uint64(1), "1", b"1", 0.0, -0.0, None
    tuples = (0, (1,)), Affine(0, (1,)), Axis(0, (1,)), (1, 1, 1, 1), IndexTerm(1, 1, 1, 1), ((1, 1), 1, 1), ("1,1",)
    values = *numbers, *tuples, *map(np.dtype, ["f8", "<u8", ">u8", "V8", "u4,u4", "M8[s]", "M8[ms]"])
    assert len({key_of(value) for value in values} - {None}) == len(values)


def test_a_recipe_of_a_user_s_own_class_stays_off_the_disk(modules, folder):
    class Own(NamedTuple):
        inner: Scatter

    for _ in range(2):
        forget_kernels()
        kernel_store(host(), REFERENCE).kernels([Own(scatter(1))], lambda own, target: scattering(own.inner, target))
    assert (modules, folder.exists()) == ([1, 1], False)


def test_a_folder_that_cannot_be_written_is_no_error(modules, folder):
    folder.write_text("a file")
    run()
    assert (modules, folder.read_text()) == ([2], "a file")


EVERY_KIND = """
import sys
import numpy as np
import regionc as rc
from regionc.codegen.llvm import machine
from regionc.runtime.native.headers import Headers

def function(x, rows):
    total = x[:9].copy()
    np.add.at(total, rows, x[:5])
    return x.T, np.fmod(x, 7), x[:40] @ x[:40].T, x.cumsum(1), total, [x[:n, :n] * 2 for n in range(3, 30)][-1]

if sys.argv[1] == "warm":
    machine._parse = None
x, rows = np.arange(600 * 600.0).reshape(600, 600) % 11, np.array([1, 8, 1, 0, 3])
assert all(map(np.array_equal, rc.jit(function, threads=2)(x, rows), function(x, rows)))
assert Headers([x]).match([x + 1]) and not Headers([x]).match([x.T])
"""


def test_a_second_process_compiles_nothing(tmp_path):
    for seed, state in enumerate(["cold", "warm"]):
        variables = {"REGIONC_CACHE_DIR": str(tmp_path / "cache"), "PYTHONHASHSEED": str(seed)}
        subprocess.run([sys.executable, "-c", EVERY_KIND, state], env=os.environ | variables, check=True)
