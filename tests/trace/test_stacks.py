"""Frames with new matrices and new numbers of boxes."""

import gc
import tracemalloc

import numpy as np
import pytest

import regionc as rc
from regionc import image
from regionc.runtime.native import store
from tests.support import assert_same_bits, noise

FRAME = noise(450, 640, 2, dtype="uint8")[:, :602]


@pytest.fixture
def compiled(monkeypatch):
    """The recipes that have been compiled."""
    recipes, cached_kernels = [], store.cached_kernels
    monkeypatch.setattr(store, "cached_kernels", lambda new, *rest: recipes.extend(new) or cached_kernels(new, *rest))
    return recipes


def crops(frame, boxes):
    return image.to_tensor(image.crop_resize(image.convert(frame, "yuyv", "rgb"), boxes, (12, 20)), 1, 0.5)


def faces(frame, matrices):
    return image.warp(image.convert(frame, "yuyv", "bgr"), matrices, (12, 20), fill=3)


def boxes(rng, count):
    """The first columns of some detections, so not contiguous."""
    return rng.uniform([0, 0, 60, 40, 0, 0], [60, 60, 120, 100, 1, 1], (count, 6))[:, :4]


def matrices(rng, count):
    return np.eye(2, 3) / 4 + rng.normal(0, 0.05, (count, 2, 3))


@pytest.mark.parametrize(("function", "maps"), [(crops, boxes), (faces, matrices)])
def test_only_the_first_two_counts_compile(function, maps, compiled):
    rng, fast = np.random.default_rng(0), rc.jit(function)
    for count in 3, 2:
        fast(FRAME, maps(rng, count))
    assert compiled
    compiled.clear()
    for count in 1, 0, 4, 9, 150, 1:
        each = maps(rng, count)
        assert_same_bits(fast(FRAME, each), rc.jit(function, backend="numpy")(FRAME, each))
    assert not compiled


def test_so_it_is_for_calls_on_arrays_of_two_cameras(compiled):
    rng, frames = np.random.default_rng(0), [noise(31, 47, dtype="uint8"), noise(29, 53, dtype="uint8")]
    for count in 3, 2, 1, 0, 40, 7:
        compiled.clear()
        for frame in frames:
            assert image.crop_resize(frame, boxes(rng, count).tolist(), (24, 33)).shape == (count, 24, 33)
        assert count in (3, 2) or not compiled


def test_a_crowd_at_first_does_not_make_later_frames_convert_whole():
    rng, fast = np.random.default_rng(0), rc.jit(crops, backend="numpy")
    for count in 500, 600:
        fast(FRAME, boxes(rng, count))
    tracemalloc.start()
    try:
        fast(FRAME, boxes(rng, 1))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 450 * 602 * 3


def test_a_saved_plan_repeats_its_kernels_too(compiled, tmp_path):
    g, rng, frame = rc.Graph(), np.random.default_rng(0), FRAME.copy()
    g.output("y", crops(g.input("frame", frame.shape, "uint8"), g.input("boxes", ("k", 4), "float64")))
    rc.compile(g).save(tmp_path / "plan")
    plan = rc.load_plan(tmp_path / "plan")
    for count in 1, 0, 5, 70:
        compiled.clear()
        inputs = {"frame": frame, "boxes": boxes(rng, count)}
        assert_same_bits(plan.run(inputs)["y"], plan.run(inputs, backend="numpy")["y"])
        assert bool(compiled) == (count == 1)


@pytest.mark.large
@pytest.mark.parametrize(("function", "maps"), [(crops, boxes), (faces, matrices)])
def test_a_thousand_frames_compile_nothing_in_flat_memory(function, maps, compiled):
    rng, fast, frame = np.random.default_rng(0), rc.jit(function), noise(2160, 3840, 2, dtype="uint8")

    def run(counts):
        for count in counts:
            fast(frame, maps(rng, count))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    run([3, 2])
    compiled.clear()
    tracemalloc.start()
    try:
        before, after = run(range(40)), run([*rng.integers(0, 40, 1000), *[5] * 300])
    finally:
        tracemalloc.stop()
    assert not compiled
    assert after - before < 1 << 18
