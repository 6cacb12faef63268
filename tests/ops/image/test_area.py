import cv2
import numpy as np
import pytest

import regionc as rc
from regionc import image
from tests.support import assert_same_bits, assert_within_a_level, between_guard_pages, check, noise


def pixels(*shape, seed=0):
    return noise(*shape, dtype="uint8", seed=seed)


def opencv(x, size):
    """On Arm, OpenCV's resize of bytes is itself more than two levels off."""
    return cv2.resize(x.astype("f4"), size[::-1], interpolation=cv2.INTER_AREA).round().astype("u1")


SIZES = {
    "one pixel": ((1, 1), (3, 7)),
    "to one pixel": ((5, 17), (1, 1)),
    "halved": ((30, 44), (15, 22)),
    "whole factors": ((30, 85), (10, 17)),
    "short periods": ((27, 50), (18, 20)),
    "fractions": ((37, 131), (11, 19)),
    "barely": ((38, 41), (37, 40)),
    "rows alone": ((31, 20), (7, 20)),
    "columns alone": ((9, 67), (9, 10)),
    "doubled": ((7, 9), (14, 18)),
    "enlarged": ((7, 9), (23, 31)),
    "one axis grows": ((37, 11), (5, 29)),
    "edges that float64 misses": ((6, 10), (34, 74)),
}


@pytest.mark.parametrize(("source", "size"), SIZES.values(), ids=SIZES)
def test_area_is_opencvs(source, size):
    x = between_guard_pages(pixels(*source, 3), at_end=True)
    check(lambda x: image.resize(x, size, mode="area"), x, expected=opencv(x, size), same=assert_within_a_level)
    assert rc.verify(rc.jit(image.resize).graph(x, size, mode="area"))


def test_sums_are_exact_and_halves_round_up():
    x = np.array([[0, 1, 2, 3, 255, 254]], "u1")
    assert image.resize(x, (1, 3), mode="area").tolist() == [[1, 3, 255]]
    assert image.resize(x, (1, 4), mode="area").tolist() == [[0, 2, 87, 254]]


@pytest.mark.parametrize("source", [(2160, 3840), (2903, 2909)], ids=["int32", "int64"])
def test_the_largest_sums_do_not_overflow(source):
    assert (image.resize(np.full(source, 255, "u1"), (7, 11), mode="area") == 255).all()


def test_4k():
    x, size = pixels(2160, 3840), (719, 1283)
    assert_within_a_level(image.resize(x, size, mode="area"), opencv(x, size))


@pytest.mark.parametrize("size", [(9, 20), (7, 13)])
def test_a_batch_of_packed_frames_is_converted_and_then_shrunk(size):
    frames = pixels(2, 27, 64, 2)[:, :, :60]
    expected = np.stack([image.resize(rgb, size, mode="area") for rgb in image.convert(frames, "uyvy", "rgb")])
    assert_same_bits(image.Preprocess("uyvy", "rgb", size, mode="area")(frames), expected)


def test_yuv_planes_are_resized_apart():
    luma, chroma = pixels(31, 41), pixels(16, 21, 2, seed=1)
    ours = image.resize((luma, chroma), (9, 13), format="nv12", mode="area")
    assert_within_a_level(ours[0], opencv(luma, (9, 13)))
    assert_within_a_level(ours[1], opencv(chroma, (5, 7)))
    deep = tuple(plane * np.uint16(257) for plane in (luma, chroma))
    assert rc.verify(rc.jit(image.resize).graph(deep, (9, 13), format="p010", mode="area"))
