import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from regionc.ops.median import comparisons
from tests.support import assert_equal, check, noise


@pytest.mark.parametrize("count", range(1, 50))
def test_the_network_sorts(count):
    rows = noise(count, 2000)
    expected = np.sort(rows, 0)
    for low, high in comparisons(count):
        rows[[low, high]] = np.minimum(rows[low], rows[high]), np.maximum(rows[low], rows[high])
    assert_equal(rows, expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["bool", "u1", "i8", "f2", "f4"])
@pytest.mark.parametrize("window", [(1, 1), (2, 3), (3, 3), (4, 4)])
def test_a_median_filter_is_one_step_with_numpys_values(window, dtype):
    x = noise(71, 67, dtype=dtype)
    if x.dtype.kind == "f":
        x[::9, ::11], x[4::13, ::7] = np.nan, np.inf
    plan = check(lambda x: np.median(sliding_window_view(x, window), (-1, 2)), x, same=assert_equal)
    assert [step.kind for step in plan._program.steps] in (["compute"], ["raster"])
