import random
from functools import partial

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.cpu.families import Family
from regionc.codegen.llvm.machine import host, host_target
from regionc.codegen.products.microkernel import Microkernel
from regionc.codegen.tasks import generate
from regionc.ir.reuse import resolved
from regionc.ir.target import REFERENCE
from regionc.runtime.native import executor
from regionc.runtime.native.store import forget_kernels, kernel_store
from tests.chains import Chain, Mixture
from tests.seeds import seeds
from tests.support import assert_close, assert_same_bits, check, graph_of, iota, noise, poisoned

SHARED = ["scalar", "vector"]


def assert_all_kernels_agree(use_kernels, function, *arrays, **options):
    """Give the results, which are the same bits on every kind of kernel."""
    graph, inputs = graph_of(function, *arrays), {f"x{k}": array for k, array in enumerate(arrays)}
    use_kernels("own")
    expected = rc.compile(graph, **options).run(inputs, backend="native")
    for kind in SHARED:
        use_kernels(kind)
        out = {name: poisoned(array) for name, array in expected.items()}
        rc.compile(graph, **options).run(inputs, backend="native", out=out, threads=2)
        for name, array in expected.items():
            assert_same_bits(out[name], array)
    return list(expected.values())


@pytest.mark.parametrize("kind", SHARED)
@pytest.mark.parametrize("seed", seeds(24, of=48))
def test_shared_copies_equal_numpy(use_kernels, kind, seed):
    use_kernels(kind)
    dtype = ["u1", "u2", "f4", "f8", "S3", "c16"][seed % 6]
    chain = Chain(random.Random(seed), length=3, side=40, limit=100_000, dtype=dtype)
    check(chain, chain.input)


@pytest.mark.parametrize("seed", seeds(20, of=40))
def test_shared_nests_equal_specialised_ones_and_numpy(use_kernels, seed):
    mixture = Mixture(random.Random(seed), side=24, limit=50_000)
    results = assert_all_kernels_agree(use_kernels, mixture, mixture.input)
    for result, expected in zip(results, mixture(mixture.input), strict=True):
        if result.dtype.kind == "f":  # NumPy sums in another order
            np.testing.assert_allclose(result, expected, 1e-3, 1e-3)
        else:
            assert_same_bits(result, expected)


FORMULAS = {
    "coefficients": lambda x: (x * -0.3 + 7.5 - x[::-1] * 1e-3, x / 3 + 3),
    "coefficients in a sum": lambda x: (x * -0.3 + 2).sum(0),
    "long sums": lambda x: (x.sum(), x.sum(0), x.sum(1), x.T[::2].sum(1)),
    "products": lambda x: ((1 + x / 99).prod(0), (1 + x / 99).prod(1)),
    "maths": lambda x: (np.sin(x * 1e3) + np.exp(x), abs(x) ** 1.5, x**2),
    "conditions": lambda x: (x > 0.5, np.where(x[:, ::2] < 0, 2.5, x[:, 1::2])),
    "a resize": lambda x: rc.ops.resize(x, (45, 101), axes=(0, 1), mode="cubic").T,
    "a pool": lambda x: rc.ops.max_pool(x[None, None], 3, padding=1),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", FORMULAS)
def test_every_kind_of_kernel_gives_the_same_bits(use_kernels, name, dtype):
    assert_all_kernels_agree(use_kernels, FORMULAS[name], noise(37, 1030, dtype=dtype))


@pytest.mark.parametrize("kind", SHARED)
@pytest.mark.parametrize("length", [1, 2, 15, 16, 17, 4095, 8193, 100_003])
def test_rows_of_any_length_are_covered(use_kernels, kind, length):
    use_kernels(kind)
    check(lambda x: (x[:, 1:], x[:, :0:-1] + 1, np.pad(x, [(0, 0), (length, 0)])), iota(3, length + 1))


@pytest.mark.parametrize("kind", SHARED)
@pytest.mark.parametrize("bad", [50, -51, 2**40])
def test_a_bad_index_raises(use_kernels, kind, bad):
    use_kernels(kind)
    x, indices = noise(50), np.arange(-50, 50)
    take = rc.jit(lambda x, indices: x[indices] * 2)
    assert_same_bits(take(x, indices), x[indices] * 2)
    indices[-1] = bad
    with pytest.raises(IndexError):
        take(x, indices)


@pytest.fixture
def count_kernels(monkeypatch):
    """A function that gives how many kernels of their own and how many shared ones a plan compiles."""

    def count(function, *arrays, **options):
        are_shared = []

        def counted(recipe, target):
            are_shared.append(isinstance(recipe, Family | Microkernel))
            return generate(recipe, target)

        forget_kernels()
        monkeypatch.setattr(executor, "generate", counted)
        program = resolved(rc.compile(graph_of(function, *arrays), **options)._program)
        executor.NativeExecutor(program, host(), REFERENCE)
        return are_shared.count(False), are_shared.count(True)

    return count


def test_ragged_pieces_compile_a_bounded_number_of_kernels(count_kernels):
    pieces = [noise(n) for n in range(1100, 1400)]
    assert count_kernels(lambda *xs: np.concatenate(xs), *pieces) == (25, 1)


def test_a_tiny_copy_compiles_nothing(count_kernels):
    assert count_kernels(np.transpose, iota(9, 11)) == (0, 0)


def test_heavy_work_keeps_its_own_kernels(count_kernels):
    pieces = [noise(1 << 20)[n:] for n in range(40)]
    assert count_kernels(lambda *xs: np.concatenate(xs), *pieces) == (40, 0)


def test_a_lone_nest_keeps_its_own_kernel(count_kernels):
    assert count_kernels(lambda x: x * 2 + 1, noise(9, 11)) == (1, 0)


def shrinking(steps, x):
    results = []
    for step in range(steps):
        results.append(x[step + 1 :, step + 1 :] * (0.5 + step) + x[: -step - 1, : -step - 1])
    return results


@pytest.mark.parametrize(("steps", "own"), [(40, 20), (80, 0)])
def test_nests_that_differ_in_shape_and_coefficients_share_a_kernel(count_kernels, steps, own):
    x = noise(120, 130)
    assert count_kernels(lambda x: shrinking(steps, x), x) == (own, 1)
    check(lambda x: shrinking(steps, x), x, same=assert_close)


def smoothed_rows(turns, x):
    out = np.zeros_like(x)
    for i in range(1, turns):
        out[i] = out[i - 1] / 2 + x[i]
    return out


def spectra(turns, x):
    """Each turn is a step of two stages, which no shared kernel can run."""
    windows = (x[:, start : start + 256] for start in range(turns))
    return [np.fft.rfft(window - window.mean(1, keepdims=True)) for window in windows]


def carried(turns, x):
    """`left` is used twice in each turn, and is cheap enough to compute again."""
    left, flow = x[0], x[1]
    for _ in range(turns):
        flow = np.sort(left + flow)
        left = left - flow / 4
    return left


def backtracked(turns, x):
    """Each turn has its counter as an index."""
    choices, path = (x > 0).astype(np.int64), np.zeros_like(x[:, 0], np.int64)
    for t in range(1, turns):
        path[t] = choices[t, path[t - 1]]
    return path


def pivots(turns, x):
    """Each turn searches a shorter list, and adds its counter."""
    found = np.zeros_like(x[:, 0], np.int64)
    for k in range(turns):
        found[k] = k + np.argmax(x[k, 6 * k :])
    return found


@pytest.mark.parametrize("loop", [smoothed_rows, spectra, carried, backtracked, pivots])
def test_a_loop_compiles_far_fewer_kernels_than_it_has_turns(count_kernels, loop):
    x = noise(45, 300, dtype="f8")
    assert sum(count_kernels(partial(loop, 45), x)) <= 15
    np.testing.assert_allclose(rc.jit(partial(loop, 45))(x), loop(45, x), atol=1e-9)


def test_products_of_many_shapes_share_their_tiles():
    def projections(x):
        return np.concatenate([x[:, k] @ x[:, k:] for k in range(40)])

    x = noise(50, 60, dtype="f8")
    forget_kernels()
    np.testing.assert_allclose(rc.jit(projections)(x), projections(x), atol=1e-9)
    assert len(kernel_store(host(), host_target(host()))._kernels) <= 10
