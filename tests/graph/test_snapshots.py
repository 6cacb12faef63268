"""Arrays as keys."""

import numpy as np
import pytest

from regionc.graph.snapshots import Bits


@pytest.mark.parametrize("shape", [(2, 3), (1100, 1000)])
def test_arrays_are_equal_if_their_bits_are_whatever_their_layout(shape):
    array = np.zeros(shape, "f4")
    array[0] = np.arange(shape[1])
    array[1, 1] = np.nan
    other = np.asfortranarray(array)
    assert Bits(array) == Bits(other)
    assert hash(Bits(array)) == hash(Bits(other))
    assert Bits(array) != Bits(array.view("i4"))
    other[-1, -1] = -0.0
    assert Bits(array) != Bits(other)
