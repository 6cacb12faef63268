"""Arrays as files store them are read where they lie."""

import tracemalloc

import numpy as np
import pytest

import regionc as rc
from tests.support import BACKENDS, assert_same_bits, noise

SHAPE = 700, 900


def swapped(x, folder):
    return x.astype(x.dtype.newbyteorder())


def unaligned(x, folder):
    return np.frombuffer(b"_" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def mapped(x, folder):
    np.save(folder / "x.npy", swapped(x, folder))
    return np.load(folder / "x.npy", mmap_mode="r")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16", "uint32"])
@pytest.mark.parametrize("stored", [swapped, unaligned, mapped])
def test_a_crop_costs_no_whole_copy(stored, dtype, backend, tmp_path):
    def crop(x):
        return x[5:9, ::-7] * 2

    x, function = noise(*SHAPE, dtype=dtype), rc.jit(crop, backend=backend)
    argument = stored(x, tmp_path).T
    function(argument)
    tracemalloc.start()
    result = function(argument)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_same_bits(result, crop(x.T))
    assert peak < x.nbytes // 10


def test_one_function_takes_both_orders_and_the_bits_themselves():
    function, x = rc.jit(lambda x: x[1] + 1), noise(*SHAPE)
    for argument in x, swapped(x, None), swapped(x, None).view("u4"), swapped(x, None).view(">i4"):
        assert_same_bits(function(argument), argument[1] + 1)


def test_a_large_swapped_argument_can_be_changed():
    def clear(x):
        x[1] = x[2]
        return x

    x = swapped(noise(*SHAPE), None)
    expected = clear(x.copy())
    assert rc.jit(clear)(x) is x
    assert_same_bits(x, expected)


def test_its_bytes_are_not_viewed_in_the_wrong_order():
    with pytest.raises(rc.RegioncError, match="other byte order"):
        rc.jit(lambda x: x.view("u1"))(swapped(noise(*SHAPE), None))
