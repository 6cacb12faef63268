"""Depth, batch and channel layouts against einops, and hand-written Regions against plain loops."""

import random

import numpy as np
import pytest
from einops import rearrange

import regionc as rc
from tests.seeds import seeds
from tests.support import assert_same_bits, check, graph_of, iota


@pytest.mark.parametrize(("mode", "depth"), [("DCR", "(y x c)"), ("CRD", "(c y x)")])
@pytest.mark.parametrize("pattern", ["n {} h w -> n c (h y) (w x)", "n h w {} -> n (h y) (w x) c"])
def test_depth_and_space(mode, depth, pattern):
    layout, deep = ("NCHW", iota(2, 18, 5, 4)) if pattern.startswith("n {}") else ("NHWC", iota(2, 5, 4, 18))
    wide = rearrange(deep, pattern.format(depth), y=3, x=3)
    check(lambda x: rc.ops.depth_to_space(x, 3, mode=mode, layout=layout), deep, expected=wide)
    check(lambda x: rc.ops.space_to_depth(x, 3, mode=mode, layout=layout), wide, expected=deep)


def test_an_op_on_arrays_alone_runs_at_once():
    assert rc.ops.depth_to_space(iota(1, 8, 1, 2), 2).ravel()[:8].tolist() == [0, 4, 1, 5, 8, 12, 9, 13]
    assert rc.ops.depth_to_space(iota(1, 8, 1, 2), 2, mode="CRD").ravel()[:8].tolist() == [0, 2, 1, 3, 4, 6, 5, 7]


def test_space_and_batch():
    x, margins = iota(2, 5, 4, 3), [(1, 0), (2, 3)]
    batched = rearrange(np.pad(x, [(0, 0), *margins, (0, 0)]), "n (h y) (w x) c -> (y x n) h w c", y=2, x=3)
    check(lambda x: rc.ops.space_to_batch(x, (2, 3), margins), x, expected=batched)
    check(lambda x: rc.ops.batch_to_space(x, np.array([2, 3]), np.array(margins)), batched, expected=x)


@pytest.mark.parametrize(("channels", "pack"), [(3, 4), (8, 4), (19, 8), (1, 1)])
def test_channel_packing_zero_fills_the_tail(channels, pack):
    x = iota(2, channels, 23, 29) + 1
    padded = np.pad(x, [(0, 0), (0, -channels % pack), (0, 0), (0, 0)])
    packed = rearrange(padded, "n (g p) h w -> n g h w p", p=pack)
    check(lambda x: rc.ops.pack_channels(x, pack), x, expected=packed)
    check(lambda x: rc.ops.unpack_channels(x, channels), packed, expected=x)


def random_view(rng, size, extent, strides):
    while True:
        stride = [rng.choice(strides) for _ in size]
        low, high = (sum(f(0, (n - 1) * s) for n, s in zip(size, stride, strict=True)) for f in (min, max))
        if high - low < extent:
            return rc.View(rng.randint(-low, extent - 1 - high), stride)


@pytest.mark.parametrize("seed", seeds(30, of=60))
def test_hand_written_regions_overwrite_in_order(seed):
    rng = random.Random(seed)
    x, expected = iota(6, 7), np.full(60, -1, "int32")
    specs = []
    for _ in range(rng.randint(1, 4)):
        size = [rng.randint(0 if rng.random() < 0.1 else 1, 4) for _ in range(3)]
        full = [max(1, n) for n in size]
        src, dst = random_view(rng, full, 42, range(-7, 8)), random_view(rng, full, 60, [-9, -2, -1, 1, 2, 3, 5, 12])
        specs.append((size, src, dst))
        for index in np.ndindex(*size):
            expected[dst.offset + np.dot(index, dst.stride)] = x.flat[src.offset + np.dot(index, src.stride)]

    def function(x):
        return rc.ops.raster([rc.Region(x, size, src=src, dst=dst) for size, src, dst in specs], (5, 12), fill=-1)

    check(function, x, expected=expected.reshape(5, 12))
    assert_same_bits(function(x), expected.reshape(5, 12))
    assert rc.verify(graph_of(function, x)).proved


def one_region(size=(1, 2, 3), src=(0, (0, 3, 1)), dst=(0, (0, 3, 1))):
    return rc.ops.raster([rc.Region(iota(6), size, rc.View(*src), rc.View(*dst))], (6,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: one_region(src=(1, (0, 3, 1))), "Region 0 reads elements 1 to 6"),
        (lambda: one_region(dst=(0, (0, -3, 1))), "Region 0 writes elements -3 to 2"),
        (lambda: one_region(dst=(0, (0, 0, 1))), "destination stride of 0"),
        (lambda: one_region(size=(2, 3)), "three integers"),
        (lambda: one_region(size=(1, -2, 3)), "negative size"),
        (lambda: rc.ops.raster([], (2,)), "at least one Region"),
        (lambda: rc.ops.depth_to_space(iota(1, 6, 2, 2), 2), "depth_to_space: expected a multiple of 4 channels"),
        (lambda: rc.ops.space_to_depth(iota(1, 1, 2, 2), 2, mode="x"), "'DCR', 'CRD', got 'x'"),
        (lambda: rc.ops.space_to_batch(iota(1, 5, 1), [2]), "multiples of the block"),
        (lambda: rc.ops.unpack_channels(iota(1, 2, 3, 4), 4), "4 channels do not make 2 packs"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(rc.RegioncError, match=message):
        call()
