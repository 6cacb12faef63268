"""Long reductions, which are taken in blocks, against NumPy."""

import numpy as np
import pytest

import regionc as rc
from tests.support import check, graph_of, noise, phantom

CASES = [
    ((600_011,), None),
    ((40_009, 16), 0),
    ((521, 1_031), 0),
    ((521, 1_031), None),
    ((3, 200_003), 1),
    ((3, 200_003), None),
    ((2, 307, 3, 331), (1, 3)),
    ((5, 401, 7, 41), (0, 1, 2)),
]


@pytest.mark.parametrize(("shape", "axes"), CASES)
def test_blocks_take_each_term_once(shape, axes):
    def function(x):
        return x.sum(axes), x.astype("f8").mean(axes), x.max(axes), (x | 1).prod(axes), x.T.sum(axes)

    check(function, np.random.default_rng(0).integers(-(2**20), 2**20, shape, "i4"))


def test_a_nan_in_the_last_short_block_is_kept():
    x = noise(600_011)
    x[-1] = np.nan
    check(lambda x: (x.max(), x.min(), x.sum()), x, same=np.testing.assert_array_equal)


def test_a_sum_in_blocks_verifies_and_does_not_depend_on_the_threads():
    x = noise(600_011, dtype="f8")
    assert len({float(rc.jit(lambda x: x.sum(), threads=n)(x)) for n in (1, 2, 3)}) == 1
    assert rc.verify(graph_of(lambda x: (x.sum(), x.astype("f4").mean()), x))


@pytest.mark.parametrize(("shape", "axes"), [((10**7 + 19,), None), ((10**6, 16), 0), ((4_000, 4_000), 0)])
def test_producers_are_fused_and_there_are_many_results_to_share(shape, axes):
    x = phantom(*shape, dtype="f4")
    program = rc.compile(graph_of(lambda x: np.exp(x * 2).sum(axes), x))._program
    nests = [nest for step in program.steps for nest in step.nests]
    assert sum(nest.box.volume for nest in nests) < 1.1 * x.size
    assert max(np.prod(nest.reduced_counts) for nest in nests) < x.size / 100


def test_blocks_follow_memory_through_a_transpose():
    x = phantom(4_000, 4_000, dtype="f4")
    assert len(rc.compile(graph_of(lambda x: x.T.sum(0), x))._program.steps) == 1
