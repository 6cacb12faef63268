"""Programs whose sizes vary: the results of kernels for one size, from a few kernels for all."""

import random

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.form.settings import fixed_part, open_number, open_parts
from regionc.codegen.llvm.machine import Machine, host
from regionc.codegen.products import weights
from regionc.ir.reuse import resolved
from regionc.ir.target import REFERENCE, Caches, Target
from regionc.runtime.native import open_steps
from regionc.runtime.native.executor import NativeExecutor
from tests.chains import Chain, Mixture
from tests.products import check_program
from tests.support import (
    assert_close,
    assert_equal,
    assert_same_bits,
    between_guard_pages,
    graph_of,
    noise,
    poisoned,
    whole_numbers,
)

TINY_CACHES = Caches(l1=4 << 10, l2=32 << 10, l3=16 << 10)
"""Small arrays are then prefetched and streamed."""
MACHINES = [host()]
if "avx2" in host().features:
    older = ("haswell", {"avx2", "fma", "f16c"}), ("nehalem", {"sse4.2"})
    MACHINES += [Machine(host().triple, cpu, frozenset(features)) for cpu, features in older]


def run(function, *arrays, varies=True, machine=MACHINES[0], target=None, at_end=True):
    """Its results and then its arguments, which have all lain against guard pages."""
    program = resolved(rc.jit(function).plan(*arrays)._program)
    types = [program.tensors[name].type for name in program.slots if name not in program.inputs]
    results = [between_guard_pages(poisoned(np.empty(type.shape, type.dtype)), at_end) for type in types]
    arrays = [between_guard_pages(array, at_end) for array in arrays]
    NativeExecutor(program, machine, target, varies=varies)([*arrays, *results], 2)
    return [*results, *arrays]


def setting(seed):
    machine = MACHINES[seed % len(MACHINES)]
    target = Target(machine.vectors, TINY_CACHES if seed % 2 else Caches())
    return {"machine": machine, "target": target, "at_end": seed % 4 < 2}


@pytest.fixture
def compiled(monkeypatch):
    """The recipes of the kernels that have been generated."""
    recipes, generate = [], open_steps._generate
    monkeypatch.setattr(
        open_steps, "_generate", lambda recipe, target: recipes.append(recipe) or generate(recipe, target)
    )
    return recipes


def test_sums_of_open_numbers_come_apart_again():
    number = 7 * open_number(0) - 2**62 * open_number(3) - 5
    assert (fixed_part(number), list(open_parts(number))) == (-5, [(0, 7), (3, -(2**62))])
    with pytest.raises(AssertionError, match="multiplied"):
        list(open_parts(open_number(1) * open_number(2)))


@pytest.mark.parametrize("seed", range(24))
def test_random_copies_equal_numpy(seed):
    dtype = ["u1", "u2", "f4", "f8", "S3"][seed % 5]
    chain = Chain(random.Random(seed), length=3, side=28, limit=200_000, dtype=dtype)
    result, *_ = run(lambda x: chain(x).copy(), chain.input, **setting(seed))
    assert_same_bits(result, chain(chain.input))


@pytest.mark.parametrize("seed", range(12))
def test_random_nests_equal_those_for_one_size(seed):
    mixture = Mixture(random.Random(seed), length=6, side=24, limit=50_000)
    expected = run(mixture, mixture.input, varies=False, **setting(seed))
    for result, right in zip(run(mixture, mixture.input, **setting(seed)), expected, strict=True):
        assert_same_bits(result, right)


@pytest.mark.parametrize("seed", range(12))
def test_random_products_equal_numpy(seed):
    check_program(seed, varies=True)


@pytest.mark.parametrize("length", [5, 14, 16, 47, 63, 64, 100, 127, 4200])
def test_sums_are_taken_in_the_same_order(length):
    def sums(x):
        return x[0].sum(1), x[0].T.copy().sum(0), x[:, :, 1:].sum((0, 2))

    x = noise(70, 3, length) * 1000
    for result, right in zip(run(sums, x), run(sums, x, varies=False), strict=True):
        assert_same_bits(result, right)


@pytest.mark.parametrize("shape", [(3, 5), (50, 17), (33, 1000), (70, 67)])
def test_no_point_is_done_twice_in_place(shape):
    def update(x, y):
        x[:, 1:] += y.T[:, 1:] + 1

    x, y = whole_numbers(*shape), whole_numbers(*shape[::-1], seed=1)
    changed, _ = run(update, x, y)
    update(x, y)
    assert_same_bits(changed, x)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_gathers_keep_within_tables_of_any_size(dtype):
    for rows in 1, 5, 31, 33, 200, 3000:
        table, indices = noise(rows, dtype=dtype), np.arange(-rows, rows + 40).clip(max=rows - 1)
        assert_same_bits(run(lambda t, i: t[i], table, indices)[0], table[indices])
        indices[-3] = rows
        with pytest.raises(IndexError):
            run(lambda t, i: t[i], table, indices)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def photo(image):
    h, w = image.shape[:2]
    padded = np.pad(image, ((0, -h % 32), (0, -w % 32), (0, 0)), constant_values=114)
    return padded.transpose(2, 0, 1).astype(np.float32, order="C") / 255


def scattered(x, rows, updates):
    y = x.copy()
    np.add.at(y, rows, updates)
    return y


WEIGHT = whole_numbers(96, 192)
SIZED = {
    "attention": (lambda q, k: softmax(q @ k.T) @ k, lambda n: (noise(n, 32), noise(n, 32, seed=1))),
    "layer": (lambda x: np.maximum(x @ WEIGHT, 0) / len(x), lambda n: (whole_numbers(n, 96),)),
    "mean": (lambda x: x - x.mean(1, keepdims=True), lambda n: (noise(40, n),)),
    "photo": (photo, lambda n: (noise(2 * n + 1, 301 - 2 * (n // 2), 3, dtype="u1"),)),
    "cache": (lambda c, k: np.concatenate([c, k], 1).repeat(4, 0), lambda n: (noise(6, n, 64), noise(6, 1, 64))),
    "transpose": (lambda x: x.T.copy(), lambda n: (noise(n, 209 - n),)),
    "rows": (lambda x, i: x[i] + 1, lambda n: (noise(n + 3, 48), np.arange(n))),
    "positions": (lambda x: np.cumsum(x) * x, lambda n: (np.arange(n) % 3,)),
    "argmax": (lambda x: x.argmax(1), lambda n: (noise(n, 2000),)),
    "scatter": (scattered, lambda n: (noise(n, 48), np.arange(2 * n) // 3, noise(2 * n, 48))),
}


@pytest.mark.parametrize("name", SIZED)
def test_new_sizes_stop_compiling(name, compiled):
    function, arguments = SIZED[name]

    def check(sizes):
        for n in sizes:
            assert_close(run(function, *arguments(n), target=REFERENCE)[0], function(*arguments(n)))

    check([9, 14, 20, 40, 100, 150, 200])
    assert 1 <= len(compiled) <= 12
    compiled.clear()
    check([11, 23, 37, 59, 75, 101, 131, 173, 199])
    assert not compiled


def test_constants_are_packed_once_for_all_rows(compiled):
    weight, executors = whole_numbers(256, 384), []
    before = set(weights._alive.values())
    for rows in 1, 2, 7, 33, 300:
        x = whole_numbers(rows, 256)
        program = rc.compile(graph_of(lambda x: x @ weight, x))._program
        executors.append(NativeExecutor(program, varies=True))
        executors[-1]([x, result := poisoned(x @ weight)], 2)
        assert_equal(result, x @ weight)
    assert len(set(weights._alive.values()) - before) == 1
    assert len(compiled) == 2


def test_alike_layers_are_prepared_once_and_keep_their_own_weights(monkeypatch):
    layers, drafts, draft = [whole_numbers(32, 32, seed=k) for k in range(4)], [], open_steps.OpenSteps._draft
    monkeypatch.setattr(open_steps.OpenSteps, "_draft", lambda *args: drafts.append(args) or draft(*args))

    def network(x):
        for weight in layers:
            x = (x @ weight).clip(-2, 2)
        return x

    x = whole_numbers(20, 32)
    for _ in range(2):
        assert_equal(run(network, x)[0], network(x))
    assert len(drafts) == 1
