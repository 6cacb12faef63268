"""What the ops that NumPy lacks take as data."""

import numpy as np
import pytest

import regionc as rc
from tests.support import assert_same_bits, check, noise


def test_a_list_of_arrays_is_stacked():
    x = noise(2, 4, 3, 5)
    expected = rc.ops.depth_to_space(x, 2)
    assert_same_bits(rc.ops.depth_to_space(list(x), 2), expected)
    check(lambda a: rc.ops.depth_to_space([a, x[1]], 2), x[0], expected=expected)


@pytest.mark.parametrize("x", [[], [noise(4, 3, 5), noise(4, 3, 6)]])
def test_a_list_that_is_no_such_array_is_refused(x):
    with pytest.raises(rc.RegioncError, match="depth_to_space"):
        rc.ops.depth_to_space(x, 2)


def test_an_array_given_as_a_shape_is_not_printed_whole():
    with pytest.raises(rc.RegioncError, match="must be an integer") as error:
        rc.render.texture_grad(noise(1, 2, 2, 3), noise(1, 2, 2, 2), np.zeros((1, 64, 64, 3)))
    assert len(str(error.value)) < 1000
