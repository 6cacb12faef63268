"""Warps and box crops, against OpenCV and SciPy."""

from functools import partial

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import regionc as rc
from regionc import image
from tests.support import assert_same_bits, assert_within_a_level, between_guard_pages, check, graph_of, noise

TURN = cv2.getRotationMatrix2D((14, 9), 25, 1.3)
TILT = np.array([[1.1, 0.2, -3], [-0.1, 0.9, 4], [0.004, -0.007, 1.05]])
BOXES = np.array([[0, 0, 37, 23], [5, 3, 9, 6], [36, 22, 37, 23], [2, 7, 33, 8], [11, 1, 30, 20]])
FLAGS = {"linear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST}

warp, crop_resize = (rc.jit(function, backend="numpy") for function in (image.warp, image.crop_resize))


def pixels(*shape, seed=0):
    return noise(*shape, dtype="uint8", seed=seed)


def smooth(height, width, *channels):
    """Waves of 40 pixels or more. They are dim, as OpenCV 4 may be 1/32 of a pixel off at the step to the fill."""
    rows, columns, *channel = np.ogrid[tuple(map(slice, (height, width, *channels)))]
    return (30 + 12 * np.sin(rows / 7 + sum(channel)) + 12 * np.cos(columns / 9 - sum(channel))).astype(np.uint8)


def assert_within_two_levels(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.abs(actual.astype(int) - expected).max() <= 2


def opencv_warp(x, matrix, size, mode="linear", fill=0):
    function = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective
    border = np.resize(fill, 4).tolist()
    return function(x, np.asarray(matrix, float), size[::-1], flags=FLAGS[mode], borderValue=border)


def scipy_warp(x, matrix, size, fill):
    square = np.vstack([matrix, [0, 0, 1]])[:3]
    rows, columns = np.indices(size)
    across, down, depth = np.tensordot(np.linalg.inv(square), [columns, rows, np.ones(size)], 1)
    levels = map_coordinates(x, [down / depth, across / depth], float, order=1, mode="grid-constant", cval=fill)
    return np.rint(levels).astype(np.uint8)


def opencv_crops(x, boxes, size):
    return np.stack([cv2.resize(x[y0:y1, x0:x1], size[::-1]) for x0, y0, x1, y1 in boxes])


@pytest.mark.parametrize(
    ("channels", "matrix", "fill"), [((), TURN, 0), ((3,), TILT, (50, 20, 0)), ((4,), TURN, 40), ((2,), TILT, 0)]
)
def test_a_linear_warp_is_opencvs(channels, matrix, fill):
    x, function = smooth(23, 37, *channels), partial(image.warp, size=(29, 41), fill=fill)
    check(function, x, matrix, expected=opencv_warp(x, matrix, (29, 41), fill=fill), same=assert_within_two_levels)


@pytest.mark.parametrize("matrix", [TURN, TILT])
@pytest.mark.parametrize("sides", [(23, 37), (1, 37), (23, 1), (1, 1), (2, 2)])
def test_sharp_pixels_and_borders_are_within_a_level(sides, matrix):
    x = pixels(*sides)
    assert_within_a_level(warp(x, matrix, (29, 41), fill=255), scipy_warp(x, matrix, (29, 41), 255))


@pytest.mark.parametrize("sides", [(2160, 3840), (40, 16_384), (300_000, 40)])
def test_the_far_corner_of_a_large_frame(sides):
    x = np.zeros(sides, np.uint8)
    x[-40:, -40:] = pixels(40, 40) // 128 * 255
    matrix = TURN.copy()
    matrix[:, 2] -= TURN[:, :2] @ np.subtract(sides[::-1], 20)
    expected = scipy_warp(x, matrix, (29, 41), 255)
    assert 0.1 < (expected < 128).mean() < 0.9
    assert_within_a_level(warp(x, matrix, (29, 41), fill=255), expected)

    box = np.tile(sides[::-1], 2) - [31, 29, 0, 3]
    assert_within_a_level(crop_resize(x, [box], (37, 19)), opencv_crops(x, [box], (37, 19)))


@pytest.mark.parametrize("matrix", [TURN, TILT, np.diag([2, 2, 1])[:2], np.diag([2, 2, 1])], ids=str)
def test_nearest_is_opencvs_and_so_are_its_ties(matrix):
    x = pixels(23, 37, 3)
    ours = warp(x, matrix, (45, 73), mode="nearest", fill=(1, 2, 3))
    differing = (ours != opencv_warp(x, matrix, (45, 73), "nearest", (1, 2, 3))).any(-1).mean()
    assert differing <= (0.003 if matrix.dtype == float else 0)


@pytest.mark.parametrize("mode", FLAGS)
def test_whole_moves_are_exact(mode):
    x, matrices = pixels(5, 5, 3), np.array([[[1, 0, 0], [0, 1, 0]], [[0, -1, 4], [1, 0, 0]], [[1, 0, 2], [0, 1, 0]]])
    expected = np.stack([x, np.rot90(x, -1), np.pad(x, [(0, 0), (2, 0), (0, 0)], constant_values=9)[:, :5]])
    check(partial(image.warp, size=(5, 5), mode=mode, fill=9), x, matrices, expected=expected)


@pytest.mark.parametrize("scale", [-1, 2.0**200, -(2.0**-200)])
def test_a_perspective_has_no_scale(scale):
    x = pixels(23, 37)
    assert_same_bits(warp(x, TILT * scale, (29, 41)), warp(x, TILT, (29, 41)))


def test_behind_the_horizon_is_as_in_opencv_and_on_it_is_fill():
    x, matrix = smooth(23, 37), np.linalg.inv([[1, 2, -48], [0, 1, -14], [0, 0.125, -1]])
    ours, theirs = warp(x, matrix, (29, 41), fill=60), opencv_warp(x, matrix, (29, 41), fill=60)
    assert [(part != 60).any() for part in (ours[:8], ours[8], ours[9:])] == [True, False, True]
    assert_within_two_levels(np.delete(ours, 8, 0), np.delete(theirs, 8, 0))


def spoilt(good, values):
    """Copies with each value in each place."""
    copies = np.tile(good.astype(float).ravel(), (len(values), good.size, 1))
    copies[:, range(good.size), range(good.size)] = np.array(values)[:, None]
    return copies.reshape(-1, *good.shape)


@pytest.mark.parametrize(("good", "mode"), [(TURN, "linear"), (TILT, "linear"), (TILT, "nearest")])
def test_a_matrix_with_no_inverse_gives_fill(good, mode):
    singular = [np.zeros((3, 3)), np.ones((3, 3)), [[0.1, 0.7, 0], [0.3, 2.1, 0], [0, 0, 1]]]
    singular += [np.arange(1, 10).reshape(3, 3) / 10] if len(good) == 3 else []
    matrices = np.concatenate([spoilt(good, [np.nan, np.inf, -np.inf]), np.array(singular)[:, : len(good)]])
    expected = np.full((len(matrices), 9, 17), 7, np.uint8)
    check(partial(image.warp, size=(9, 17), mode=mode, fill=7), pixels(23, 37) | 128, matrices, expected=expected)


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_a_crop_is_the_resize_of_its_box(channels):
    x, size = pixels(23, 37, *channels), (13, 19)
    expected = opencv_crops(x, BOXES, size)
    check(partial(image.crop_resize, size=size), x, BOXES, expected=expected, same=assert_within_a_level)


def test_a_box_of_the_results_size_is_copied():
    x = pixels(23, 37, 3)
    assert_same_bits(crop_resize(x, [[5, 3, 24, 16]], (13, 19)), x[None, 3:16, 5:24])


def test_a_fractional_box_is_sampled_where_it_lies():
    x, boxes = pixels(23, 37), [[5.5, 3.25, 15.5, 9.25]]
    shifted = map_coordinates(x, np.mgrid[3.25:9.25, 5.5:15.5], float, order=1)
    assert_within_a_level(crop_resize(x, boxes, (6, 10))[0], np.rint(shifted).astype(np.uint8))
    ramp = np.add.outer(np.arange(23) * 4, np.arange(37) * 4).astype(np.uint8)
    for size in (3, 4), (17, 23):
        assert_within_a_level(crop_resize(ramp, boxes, size)[0], cv2.resize(ramp[3:9, 5:15] + 3, size[::-1]))
    assert crop_resize(np.array([[0, 100, 200]], np.uint8), [[1.5, 0, 2, 0.5]], (1, 3)).tolist() == [[[125] * 3]]


def test_beyond_the_frame_its_edge_is_repeated():
    x, boxes = pixels(23, 37, 3), np.array([[-6, -4, 9, 8], [30, 15, 47, 33], [-10, -10, 47, 33], [40, -9, 45, -2]])
    padded = np.pad(x, [(10, 10), (10, 10), (0, 0)], "edge")
    assert_within_a_level(crop_resize(x, boxes, (13, 19)), opencv_crops(padded, boxes + 10, (13, 19)))


def test_a_box_with_no_area_gives_zeros():
    flat = [[5, 3, 5, 9], [5, 3, 9, 3], [9, 3, 5, 9], [5, 9, 9, 3], [9, 9, 5, 3]]
    boxes = np.concatenate([spoilt(BOXES[1], [np.nan, np.inf, -np.inf]), flat])
    expected = np.zeros((len(boxes), 5, 17, 3), np.uint8)
    check(partial(image.crop_resize, size=(5, 17)), pixels(23, 37, 3) | 1, boxes, expected=expected)


@pytest.mark.parametrize(("format", "shape"), [("rgb", (6, 10, 3)), ("yuyv", (450, 602, 2)), ("nv12", (675, 602))])
def test_nothing_is_read_outside_the_frame(format, shape):
    extremes = [0, 1e-300, -1e9, 2**31, 1e39, -1e300, np.nan, np.inf]
    boxes, matrices = spoilt(np.array([-3, -3, 700, 700]), extremes), spoilt(np.diag([15 / 601, 10 / 449, 1]), extremes)

    def both(x, boxes, matrices):
        rgb = image.convert(x, format, "rgb")
        return image.crop_resize(rgb, boxes, (2, 16)), image.warp(rgb, matrices, (11, 16))

    x, native, plain = pixels(*shape), rc.jit(both), rc.jit(both, backend="numpy")
    for few in zip(np.split(boxes, 8), np.split(matrices, 8), strict=True):
        for at_end in False, True:
            for actual, expected in zip(native(between_guard_pages(x, at_end), *few), plain(x, *few), strict=True):
                assert_same_bits(actual, expected)


def test_stacks_and_batches():
    batch, matrices = pixels(2, 23, 37, 3), TURN + noise(2, 3, 2, 3) / 8
    each = np.array([[warp(x, matrix, (5, 7)) for matrix in stack] for x, stack in zip(batch, matrices, strict=True)])
    assert_same_bits(warp(batch, matrices, (5, 7)), each)
    assert_same_bits(warp(batch[1], matrices[1], (5, 7)), each[1])
    assert_same_bits(warp(batch, matrices[:, 2], (5, 7)), each[:, 2])
    assert_same_bits(warp(batch[..., 0], matrices[1, 2], (5, 7))[1], each[1, 2, ..., 0])
    assert_same_bits(warp(batch, matrices[1:], (5, 7))[1], each[1])

    boxes = np.stack([BOXES, BOXES[::-1]])
    each = np.array([opencv_crops(x, BOXES, (5, 7)) for x in batch])
    assert_within_a_level(crop_resize(batch, BOXES, (5, 7)), each)
    assert_within_a_level(crop_resize(batch, boxes, (5, 7)), np.stack([each[0], each[1, ::-1]]))


@pytest.mark.parametrize("form", [np.ndarray.tolist, list, "u1", "i8", "f2", "f4"], ids=str)
def test_matrices_and_boxes_in_any_form(form):
    x, matrix = pixels(23, 37), np.array([[2.0, 1, 3], [0, 1, 2]])
    given = (lambda array: array.astype(form)) if isinstance(form, str) else form
    both = rc.jit(lambda x, m, b: (image.warp(x, m, (9, 7)), image.crop_resize(x, b, (9, 7))), backend="numpy")
    warped, crops = both(x, given(matrix), given(BOXES))
    assert_same_bits(warped, warp(x, matrix, (9, 7)))
    assert_within_a_level(crops, opencv_crops(x, BOXES, (9, 7)))


@pytest.mark.parametrize("channels", [(), (3,)])
def test_none_gives_an_empty_batch(channels):
    x = pixels(23, 37, *channels)
    empty = [image.crop_resize(x, boxes, (5, 7)) for boxes in ([], np.zeros((0, 4)))]
    for result in *empty, image.warp(x, [], (5, 7)), image.warp(x, np.zeros((0, 3, 3)), (5, 7)):
        assert result.shape == (0, 5, 7, *channels)
        assert image.to_tensor(result, 0, 1).shape == (0, *(channels or [1]), 5, 7)


@pytest.mark.parametrize("function", [image.warp, image.crop_resize])
def test_an_empty_list_is_none_for_each_image_of_a_batch(function):
    batch = pixels(2, 23, 37, 3)
    assert function(batch, [], (5, 7)).shape == (2, 0, 5, 7, 3)
    assert rc.verify(graph_of(lambda x: function(x, [], (5, 7)), batch), backend="numpy")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: image.warp(x, np.eye(2), (4, 4)), r"\[2, 3\] or \[3, 3\].*got shape \(2, 2\)"),
        (lambda x: image.warp(x, np.eye(4, 3), (4, 4)), r"got shape \(4, 3\)"),
        (lambda x: image.warp(x, np.ones((2, 2, 2, 3)), (4, 4)), r"a stack \[K, ...\]"),
        (lambda x: image.warp(np.stack([x, x]), np.ones((3, 2, 3)), (4, 4)), "matrices for each of 2 images"),
        (lambda x: image.warp(x, TURN + 0j, (4, 4)), "integers or floats"),
        (lambda x: image.warp(x, [[1, 0, 0], [0, 1]], (4, 4)), "inhomogeneous"),
        (lambda x: image.warp(x, TURN, (4, 0)), "each at least 1"),
        (lambda x: image.warp(x, TURN, (4, 4), mode="cubic"), "mode"),
        (lambda x: image.warp(x, TURN, (4, 4), fill=256), "levels from 0 to 255"),
        (lambda x: image.warp(x, TURN, (4, 4), fill=(1, 2)), "1 or 3 levels"),
        (lambda x: image.warp(x / 2, TURN, (4, 4)), "uint8"),
        (lambda x: image.crop_resize(x, [0, 0, 4, 4], (4, 4)), r"\[K, 4\].*got shape \(4,\)"),
        (lambda x: image.crop_resize(x, np.ones((2, 5)), (4, 4)), r"got shape \(2, 5\)"),
        (lambda x: image.crop_resize(np.stack([x, x]), np.ones((3, 1, 4)), (4, 4)), "boxes for each of 2 images"),
        (lambda x: image.crop_resize(x[:0], BOXES, (4, 4)), "at least one pixel"),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(rc.RegioncError, match=message):
        call(pixels(6, 8, 3))


def test_verify_takes_awkward_maps():
    x, awkward = pixels(9, 11, 3), [0, 1e-9, 1e9, np.nan, np.inf]
    for function, maps in (
        (partial(image.warp, size=(7, 5), fill=200), spoilt(TILT, awkward)),
        (partial(image.warp, size=(7, 5), mode="nearest"), spoilt(np.diag([2, 2, 1])[:2], awkward)),
        (partial(image.crop_resize, size=(7, 5)), spoilt(BOXES[1], awkward)),
    ):
        report = rc.verify(graph_of(function, x, maps), inputs={"x0": x, "x1": maps}, backend="numpy")
        assert report, report
