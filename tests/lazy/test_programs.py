import random
import warnings

import numpy as np
import pytest

import regionc as rc
from tests import lazy_programs, named_sweep
from tests.op_samples import SAMPLES
from tests.support import noise


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_in_random_chunks_equals_numpy(seed):
    assert lazy_programs.check_program(seed, "numpy" if seed % 8 else "native") >= 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: rc.ops.max_pool(x.reshape(1, 1, -1), 4, strides=3),
        lambda x: np.take(x, (x[:3] > 0) * 29 + 5),
        lambda x: np.take(x, [29, 3, 4, 20, 8, 34, 7, 6] * 4),
        lambda x: x.reshape(7, 5).T + 1,
    ],
)
def test_a_read_that_runs_across_rows(function):
    assert lazy_programs.check_function("across", function, noise(5, 7))


CASES = named_sweep.cases()
IN_NUMPY = [name for name in CASES if name not in SAMPLES and any(word in name for word in ("fft", "linalg", "quant"))]


@pytest.mark.parametrize("name", [*random.Random(0).sample(sorted(SAMPLES), 15), *IN_NUMPY[::5]])
def test_a_function_means_the_same_in_chunks(name):
    with warnings.catch_warnings(action="ignore"):
        has_meaning = lazy_programs.check_function(name, *CASES[name])
    assert has_meaning or name not in SAMPLES
