import random
import warnings

import pytest

from tests import lazy_programs, named_sweep
from tests.op_samples import SAMPLES


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_in_random_chunks_equals_numpy(seed):
    assert lazy_programs.check_program(seed, "numpy" if seed % 8 else "native") >= 2


CASES = named_sweep.cases()
IN_NUMPY = [name for name in CASES if name not in SAMPLES and any(word in name for word in ("fft", "linalg", "quant"))]


@pytest.mark.parametrize("name", [*random.Random(0).sample(sorted(SAMPLES), 15), *IN_NUMPY[::5]])
def test_a_function_means_the_same_in_chunks(name):
    with warnings.catch_warnings(action="ignore"):
        has_meaning = lazy_programs.check_function(name, *CASES[name])
    assert has_meaning or name not in SAMPLES
