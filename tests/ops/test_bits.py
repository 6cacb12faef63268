"""Views as another dtype, swapped bytes, packed flags, and the attributes that show a layout."""

import numpy as np
import pytest

import regionc as rc
from tests.ops.test_numpy_signatures import meanings
from tests.support import assert_same_bits, check, check_in_place, graph_of, noise, program

DTYPES = ["u1", "i2", "f2", "u4", "f4", "i8", "f8", "c8", "c16"]
BYTES = noise(3, 80, dtype="u1")
BYTES[0, :16] = np.array([0x7F800001, 0xFFC00123, 0x7C01FC01, 0x7FF00000], "u4").view("u1")  # NaNs with payloads


@pytest.mark.parametrize("source", DTYPES)
def test_a_view_keeps_every_bit(source):
    def views(x):
        return [*(x.view(dtype) for dtype in DTYPES), x.byteswap()]

    x = BYTES.view(source)
    for actual, expected in zip(meanings(graph_of(views, x), [x]), views(x), strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize(
    "pair", ["u1 f4", "f4 i4", "f2 u2", "f8 u1", "c8 i8", "i2 c16", "c16 f4", "f4 c8", "i4 f2"], ids=str
)
def test_so_does_its_plan(pair):
    source, target = pair.split()
    check(lambda x: x.view(target), BYTES.view(source))


def test_rank_0_empty_and_bools():
    arrays = np.array(1.5, "f4"), np.zeros((0, 4), "u2"), BYTES > 99
    check(lambda a, b, c: (a.view("i4"), b.view("f8"), c.view("u1"), c.view("u4"), c.view("i1").view(bool)), *arrays)


@pytest.mark.parametrize(
    "text",
    [
        "x.view('u4')[...] &= 0x7FFFFFFF",
        "b = x[1:].view('u1'); b[:, 3::4] = 63; x[1] = y[0]; return b.copy()",
        "v = x.T.view('i4'); v[2] += 1; w = x.view(); w[0] = 2; return v + 0",
        "x.byteswap(inplace=True); y.view('>u2')[0] = 258; return x.view('u1').view('>i4') + 0",
        "x.flat[::7] += 1; y.flat = x[0, :4]; y.flat[[1, -1]] = 0; return x.flat[3], x.T.flat[2:9]",
    ],
)
def test_writes_alias_as_in_numpy(text):
    check_in_place(program(text), noise(4, 6), noise(4, 6, seed=1))


@pytest.mark.parametrize("text", ["x", "x.T", "x[::2, 1:]", "x.T * 2", "x.view('c8').imag", "x.view('u1')[1]"])
def test_strides_and_flags_are_numpys(text):
    seen = []

    def look(x):
        y = eval(text)
        seen.append((y.strides, y.flags.c_contiguous, y.flags["F_CONTIGUOUS"], y.flags.writeable))
        return y

    look(noise(4, 6)), graph_of(look, noise(4, 6))
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    ("function", "x", "message"),
    [
        (lambda x: x.view("u4"), BYTES[:, :6], "no whole number"),
        (lambda x: x.T.view("u2"), BYTES[:2], "must be contiguous"),
        (lambda x: x.view("M8[s]"), BYTES, "got datetime64"),
        (lambda x: x.astype(">u2").view("u1"), BYTES, "other byte order"),
        (lambda x: x.view("u1"), BYTES.view(">u2"), "other byte order"),
    ],
)
def test_what_is_refused(function, x, message):
    with pytest.raises(rc.RegioncError, match=message):
        rc.jit(function)(x)


def test_packed_flags():
    def packed(x):
        flags = x[:, :19] > 127
        unpacked = np.unpackbits(x[:, :5], 0), np.unpackbits(x[0], count=-3, bitorder="little")
        return np.packbits(flags), np.packbits(flags, 1, bitorder="little"), np.packbits(x & 2, 0), *unpacked

    check(packed, BYTES)
