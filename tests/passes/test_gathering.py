"""Computing a tensor only where it is gathered."""

from types import SimpleNamespace

import numpy as np
import pytest

import regionc as rc
from regionc import image
from tests.support import assert_same_bits, check, graph_of, noise, phantom

SHAPES = {"nv12": (675, 602), "i420": (675, 602), "p010": (675, 602), "yuyv": (450, 602, 2), "uyvy": (450, 602, 2)}
BOXES = np.array([[-3, 5.5, 40, 31], [570, 420, 602, 450]])
MATRIX = np.array([[0.028, 0.002, -0.5], [-0.002, 0.022, 0.5]])
STAGES = {"crops": (image.crop_resize, BOXES), "warp": (image.warp, MATRIX)}


def pipeline(format, stage, size):
    return lambda x, maps: image.to_tensor(stage(image.convert(x, format, "rgb"), maps, size), (1, 2, 3), 0.5)


def converts_all(plan):
    return plan.stats.arena_bytes + plan.stats.scratch_bytes > 20_000


@pytest.mark.parametrize(("format", "stage"), [*zip(SHAPES, [*STAGES] * 3, strict=False), ("yuyv", "crops")])
def test_fused_and_unfused_give_the_same_bytes(format, stage):
    x = noise(*SHAPES[format], dtype="uint8")
    x = x.astype(np.uint16) * 257 if format == "p010" else x
    function, maps = pipeline(format, STAGES[stage][0], (10, 17)), STAGES[stage][1]
    unfused = rc.compile(graph_of(function, x, maps), fuse=False)
    plan = check(function, x, maps, expected=unfused.run({"x0": x, "x1": maps}, backend="numpy")["y0"])
    assert converts_all(unfused)
    assert not converts_all(plan)


@pytest.mark.parametrize("sides", [(451, 603), (452, 604)])
def test_batches_of_planes_fuse_too(sides):
    def function(luma, chroma, boxes):
        return image.crop_resize(image.convert((luma, chroma), "nv12", "rgb"), boxes, (5, 7))

    arrays = noise(2, *sides, dtype="uint8"), noise(2, 226, 302, 2, dtype="uint8"), BOXES
    fused, unfused = (rc.compile(graph_of(function, *arrays), fuse=fuse) for fuse in (True, False))
    inputs = {f"x{k}": array for k, array in enumerate(arrays)}
    assert_same_bits(*(plan.run(inputs, backend="numpy")["y0"] for plan in (fused, unfused)))
    assert converts_all(unfused)
    assert not converts_all(fused)


@pytest.mark.parametrize(
    ("count", "side", "is_stored"),
    [(1, 224, False), (16, 64, False), (64, 224, True), ("k", 64, False), ("k", 640, True)],
)
def test_the_frame_is_converted_whole_only_if_that_is_cheaper(count, side, is_stored):
    boxes = SimpleNamespace(shape=(count, 4), dtype="float32")
    plan = rc.compile(graph_of(pipeline("yuyv", image.crop_resize, (side, side)), phantom(1080, 1920, 2), boxes))
    assert ("it would be computed at each of" in str(plan.explain())) == is_stored
    assert plan.stats.steps == 3 + is_stored


@pytest.mark.parametrize("side", [64, 1500])
def test_so_is_a_part_of_the_frame(side):
    def function(x, matrix):
        return image.warp(image.convert(x, "nv12", "rgb")[1:-2, 3:], matrix, (side, side))

    assert converts_all(rc.compile(graph_of(function, phantom(1620, 1920), MATRIX))) == (side > 64)


def test_a_batch_of_any_length_fuses_too():
    x, function = noise(3, 450, 602, 2, dtype="uint8"), pipeline("yuyv", image.warp, (10, 17))
    plan = rc.compile(graph_of(function, SimpleNamespace(shape=("n", *x.shape[1:]), dtype="uint8"), MATRIX))
    assert not converts_all(plan)
    expected = rc.jit(function, backend="numpy")(x, MATRIX)
    for count in 3, 1:
        assert_same_bits(plan.run({"x0": x[:count], "x1": MATRIX})["y0"], expected[:count])


def test_any_gather_is_weighed_so():
    table = noise(1 << 16)
    for count, steps in (1 << 12, 1), (1 << 20, 2):
        graph = graph_of(lambda a, b, i: np.exp(a + b)[i], table, table, phantom(count, dtype="int32"))
        assert rc.compile(graph).stats.steps == steps
