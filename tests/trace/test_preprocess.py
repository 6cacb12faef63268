import pickle
import random

import cv2
import numpy as np
import pytest

import regionc as rc
from regionc.image import Preprocess
from tests.seeds import seeds
from tests.support import BACKENDS, assert_same_bits, noise, phantom, poisoned

MEAN, SCALE = (123.7, 116.3, 103.5), (1 / 58.4, 1 / 57.1, 1 / 57.4)
FORMATS = ["nv12", "nv21", "i420", "yv12", "p010", "yuyv", "uyvy", "gray", "bgr", "rgba"]


def random_frame(rng, format, height, width):
    batch = rng.choice([(), (), (2,)])
    if format in ("gray", "bgr", "rgba"):
        return noise(*batch, height, width, *{"gray": [], "bgr": [3], "rgba": [4]}[format], dtype="u1")
    if format in ("yuyv", "uyvy"):
        return noise(*batch, height, width + 4, 2, dtype="u1")[..., : width + width % 2, :]
    if format == "p010":
        frame = random_frame(rng, "nv12", height, width)
        return tuple(plane * np.uint16(257) for plane in frame) if isinstance(frame, tuple) else frame * np.uint16(257)
    if height % 2 == width % 2 == 0:
        return noise(*batch, height * 3 // 2, width, dtype="u1")
    half = (*batch, -(-height // 2), -(-width // 2))
    is_planar = format in ("i420", "yv12")
    chroma = [noise(*half, dtype="u1", seed=k) for k in (1, 2)] if is_planar else [noise(*half, 2, dtype="u1")]
    return noise(*batch, height, width + 5, dtype="u1")[..., :width], *chroma


@pytest.mark.parametrize("seed", seeds(25, of=50))
def test_fused_and_unfused_agree_exactly(seed):
    rng = random.Random(seed)
    src, dst = rng.choice(FORMATS), rng.choice(["rgb", "bgr", "gray", "bgra"])
    frame = random_frame(rng, src, *(rng.choice([1, 2]) * rng.randint(5, 150) for _ in "hw"))
    options = {"rotate": rng.choice([0, 90, 180, 270]), "flip": rng.choice([None, "vertical", "horizontal"])}
    options.update(size=rng.choice([None, *[(rng.randint(1, 200), rng.randint(1, 200))] * 4]))
    options.update(rng.choice([{}, {"mean": 100, "scale": 0.5}, {"layout": "NHWC"}]))
    stages = Preprocess(src, dst, mode="area" if seed % 3 == 0 else "linear", **options)
    graph = stages.graph(frame)
    inputs = dict(zip(graph.inputs, frame if isinstance(frame, tuple) else [frame], strict=True))
    expected = rc.compile(graph, fuse=False).run(inputs, backend="numpy")["y"]
    assert_same_bits(stages(frame, out=poisoned(expected)), expected)
    assert_same_bits(stages.plan(frame).run(inputs, backend="numpy")["y"], expected)
    assert rc.verify(graph, stages.plan(frame))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_stages_come_in_opencvs_order(backend):
    frame = noise(150, 160, dtype="u1")
    stages = Preprocess("NV12", "RGB", (45, 70), 90, "horizontal", MEAN, SCALE, backend=backend)
    rgb = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), (70, 45))
    expected = (cv2.flip(cv2.rotate(rgb, cv2.ROTATE_90_CLOCKWISE), 1) - np.array(MEAN)) * SCALE
    np.testing.assert_allclose(stages(frame), expected.transpose(2, 0, 1)[None], atol=2.01 * max(SCALE))
    assert_same_bits(pickle.loads(pickle.dumps(stages))(frame), stages(frame))


@pytest.mark.parametrize("size", [(360, 640), (640, 640), (359, 641), (224, 224), (700, 1300)])
@pytest.mark.parametrize("rotate", [0, 90])
@pytest.mark.parametrize(
    ("src", "shapes"),
    [
        ("nv12", [(1620, 1920)]),
        ("i420", [(1620, 1920)]),
        ("yuyv", [(1080, 1920, 2)]),
        ("bgr", [(1080, 1920, 3)]),
        ("nv21", [(1079, 1917), (540, 1918)]),
    ],
)
def test_a_frame_takes_one_step_and_no_intermediate(src, shapes, rotate, size):
    graph = rc.Graph()
    planes = tuple(graph.input(f"plane{k}", shape, "uint8") for k, shape in enumerate(shapes))
    graph.output(
        "y", Preprocess(src, "rgb", size, rotate, mean=MEAN, scale=SCALE)(planes if len(planes) > 1 else planes[0])
    )
    stats = rc.compile(graph).stats
    assert (stats.steps, stats.arena_bytes) == (1, 0)
    assert stats.scratch_bytes < 300_000


@pytest.mark.parametrize("size", [(540, 960), (360, 640), (720, 1280), (234, 416), (224, 224), (359, 641)])
@pytest.mark.parametrize(("src", "shape"), [("yuyv", (1080, 1920, 2)), ("nv12", (1620, 1920))])
def test_an_area_shrink_stores_no_converted_frame(src, shape, size):
    graph = rc.Graph()
    graph.output("y", Preprocess(src, "rgb", size, mean=MEAN, mode="area")(graph.input("x", shape, "uint8")))
    stats = rc.compile(graph).stats
    assert stats.regions <= 6
    assert (stats.steps, stats.arena_bytes) == (1, 0)
    assert stats.scratch_bytes < 300_000


def test_only_the_pixels_that_a_shrink_reads_are_converted():
    (step,) = Preprocess("nv12", "rgb", (100, 101)).plan(phantom(3240, 3840).copy())._program.steps
    assert sum(nest.box.volume for nest in step.nests) == 100 * 101 * 3


@pytest.mark.parametrize("rotate", [0, 90])
def test_rows_that_only_happen_to_be_evenly_spaced_leave_no_borders(rotate):
    frame = noise(106 * 3 // 2, 190, dtype="u1")
    stages = Preprocess("nv12", "rgb", (35, 67), rotate=rotate, layout="NCHW")
    assert stages.plan(frame).stats.regions == 3
    resized = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), (67, 35))
    expected = np.rot90(resized, -rotate // 90).transpose(2, 0, 1)[None]
    np.testing.assert_allclose(stages(frame), expected, atol=2)
