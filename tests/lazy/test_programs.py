import random

import numpy as np
import pytest

import regionc as rc
from tests import lazy_programs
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


@pytest.mark.parametrize("name", random.Random(0).sample(sorted(SAMPLES), 15))
def test_an_op_means_the_same_in_chunks(name):
    assert lazy_programs.check_function(name, *SAMPLES[name])


@pytest.mark.parametrize(
    "text",
    [
        "np.fft.rfft(x, axis=1)",
        "np.fft.fft2(x, axes=(0, 2))",
        "np.quantile(x, [0.2, 0.7], 1)",
        "np.nanmedian(x, (0, 2), keepdims=True)",
        "np.linalg.eigvalsh(x)",
        "np.linalg.slogdet(x)",
        "np.logaddexp(x, x[:, :1])",
        "np.subtract.accumulate(x, 2)",
        "np.isin(x.astype(int), x[0, 0].astype(int))",
    ],
)
def test_a_function_that_runs_in_numpy_means_the_same_in_chunks(text):
    assert lazy_programs.check_function(text, eval(f"lambda x: {text}"), noise(5, 4, 4, dtype="f8"))
