"""Results that pass the cache by. Only very large ones do, so the cache is made to seem small."""

import random

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.llvm import render
from regionc.codegen.llvm.machine import host
from regionc.runtime.native.executor import NativeExecutor
from tests.chains import Chain
from tests.support import assert_close, assert_same_bits, check, graph_of, noise

pytestmark = pytest.mark.usefixtures("always_specialise")


@pytest.fixture(autouse=True)
def streams(monkeypatch):
    """Grows by one for each streaming copy that is compiled."""
    compiled, stream = [], render.stream
    monkeypatch.setattr("regionc.codegen.llvm.machine.cache_sizes", lambda: {"l3": 0})
    monkeypatch.setattr(render, "stream", lambda *args: compiled.append(stream(*args)))
    return compiled


@pytest.mark.parametrize("seed", range(40))
def test_random_chains(seed):
    chain = Chain(random.Random(seed), length=2, side=90, limit=400_000, dtype=["u1", "u2", "f4", "f8", "S3"][seed % 5])
    check(chain, chain.input)


@pytest.mark.parametrize("start", [64, 68, 124])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.transpose(2, 1, 0),
        lambda x: np.stack([x[:30], x[3:33], x[7:]], -1),
        lambda x: np.pad(x.transpose(1, 0, 2), 2, "reflect"),
        lambda x: x.transpose(2, 0, 1) * 2 - x[0, 0, 0],
        lambda x: x.max(1),
        lambda x: rc.ops.resize(x, (50, 9, 401), mode="linear"),
    ],
)
def test_a_result_at_any_alignment_is_written_exactly(function, start, streams):
    x = noise(37, 5, 301)
    expected = rc.jit(function, backend="numpy")(x)
    block = np.full(expected.nbytes + 256, 0xA5, np.uint8)
    start += -block.ctypes.data % 64
    out = np.ndarray(expected.shape, expected.dtype, block, start)
    assert_close(rc.jit(function, threads=2)(x, out=out), expected)
    outside = np.delete(block, slice(start, start + out.nbytes))
    assert_same_bits(outside, np.full(256, 0xA5, np.uint8))
    assert streams or not host().vectors.streams


@pytest.mark.parametrize("varies", [False, True])
def test_a_gather_streams_the_tiles_that_start_on_a_line(varies, monkeypatch):
    stored, store = [], render.store_past_cache
    monkeypatch.setattr(render, "store_past_cache", lambda *args: stored.append(store(*args)))
    tex, uv = noise(1, 9, 9, 4), noise(1, 31, 67, 2)
    expected = rc.jit(rc.render.texture, backend="numpy")(tex, uv)
    executor = NativeExecutor(rc.compile(graph_of(rc.render.texture, tex, uv))._program, varies=varies)
    for start in 64, 68, 80, 96:
        block = np.full(expected.nbytes + 256, 0xA5, np.uint8)
        start += -block.ctypes.data % 64
        out = np.ndarray(expected.shape, expected.dtype, block, start)
        executor([tex, uv, out], 2)
        assert_same_bits(out, expected)
        assert (np.delete(block, slice(start, start + out.nbytes)) == 0xA5).all()
    assert stored or not host().vectors.streams


def test_a_transpose_streams_with_a_small_second_level_cache(monkeypatch, streams):
    monkeypatch.setattr("regionc.codegen.llvm.machine.cache_sizes", lambda: {"l2": 512 << 10, "l3": 0})
    check(np.transpose, noise(1021, 1031))
    assert streams
