import cv2
import numpy as np
import pytest

import regionc as rc
from regionc import image
from tests.support import assert_same_bits, assert_within_a_level, check, noise

PACKED = {"gray": (), "rgb": (3,), "bgr": (3,), "rgba": (4,), "bgra": (4,)}
YUV = ["nv12", "nv21", "i420", "yv12"]
PAIRED = ["yuyv", "uyvy"]


def pixels(*shape, seed=0):
    return noise(*shape, dtype="uint8", seed=seed)


def opencv_convert(x, src, dst):
    if src == dst:
        return x
    name = f"COLOR_YUV2{dst}_{src}" if src in YUV + PAIRED else f"COLOR_{src}2{dst}"
    return cv2.cvtColor(x, getattr(cv2, name.upper()))


@pytest.mark.parametrize("dst", PACKED)
@pytest.mark.parametrize("src", [*PACKED, *YUV])
def test_every_pair_of_formats(src, dst):
    sizes = [(2, 2), (6, 18), (34, 130)] if src in YUV else [(1, 1), (3, 7), (2, 9), (35, 17)]
    frames = [pixels(h * 3 // 2, w) if src in YUV else pixels(h, w, *PACKED[src]) for h, w in sizes]
    moves = src not in YUV and (dst != "gray" or src == "gray")
    plan = check(
        lambda *xs: [image.convert(x, src.upper(), dst) for x in xs],
        *frames,
        expected=[opencv_convert(x, src, dst) for x in frames],
        same=assert_same_bits if moves else assert_within_a_level,
    )
    assert plan.stats.steps == len(frames)
    assert not moves or {step.kind for step in plan._program.steps} == {"raster"}


@pytest.mark.parametrize(("src", "dst"), [("yuyv", "rgb"), ("yuyv", "gray"), ("uyvy", "bgra"), ("uyvy", "gray")])
def test_packed_yuv(src, dst):
    frames = [pixels(1, 2, 2), pixels(7, 18, 2), pixels(33, 130, 2)]
    plan = check(
        lambda *xs: [image.convert(x, src.upper(), dst) for x in xs],
        *frames,
        expected=[opencv_convert(x, src, dst) for x in frames],
        same=assert_same_bits if dst == "gray" else assert_within_a_level,
    )
    assert (plan.stats.steps, plan.stats.arena_bytes) == (len(frames), 0)


@pytest.mark.parametrize("format", PAIRED)
def test_batches_of_packed_yuv_with_padded_rows(format):
    frames = pixels(2, 9, 79)[..., :68].reshape(2, 9, 34, 2)
    assert not frames.flags.c_contiguous
    expected = np.stack([opencv_convert(frame.copy(), format, "bgr") for frame in frames])
    assert_within_a_level(image.convert(frames, format, "bgr"), expected)
    assert rc.verify(rc.jit(image.convert).graph(frames, format, "bgr", matrix="bt709", full_range=True))


@pytest.mark.large
def test_every_colour():
    y, u, v = np.indices((256, 256, 256), "u1")
    frame = np.stack([y, u, y, v], -1).reshape(4096, 8192, 2)
    assert_within_a_level(image.convert(frame, "yuyv", "rgb"), opencv_convert(frame, "yuyv", "rgb"))


def test_4k():
    frame = pixels(3240, 3840)
    rgb = image.convert(frame, "nv12", "rgb")
    assert_within_a_level(rgb, opencv_convert(frame, "nv12", "rgb"))
    assert_within_a_level(image.resize(rgb, (719, 1283)), cv2.resize(rgb, (1283, 719)))
    assert_same_bits(image.rotate(rgb, 90), cv2.rotate(rgb, cv2.ROTATE_90_CLOCKWISE))


@pytest.mark.parametrize(
    ("matrix", "full_range", "rgb"),
    [
        ("bt601", False, [188, 98, 65]),
        ("bt601", True, [179, 100, 70]),
        ("bt709", False, [196, 105, 62]),
        ("BT709", True, [186, 106, 68]),
    ],
)
def test_matrices_and_ranges(matrix, full_range, rgb):
    frame = np.array([[120, 120], [120, 120], [100, 170]], "u1")
    assert image.convert(frame, "nv12", "rgb", matrix=matrix, full_range=full_range).tolist() == [[rgb] * 2] * 2
    for format, x in (
        ("yv12", frame[:, ::-1]),
        ("yuyv", [[[120, 100], [120, 170]]]),
        ("uyvy", [[[100, 120], [170, 120]]]),
    ):
        assert image.convert(np.uint8(x), format, "rgb", matrix=matrix, full_range=full_range)[0].tolist() == [rgb] * 2


def words(*shape, seed=0):
    """The low six bits are noise too, and must not count."""
    return np.random.default_rng(seed).integers(0, 1 << 16, shape, np.uint16)


@pytest.mark.parametrize(
    ("matrix", "kr", "kb", "full_range"), [("bt601", 0.299, 0.114, True), ("bt709", 0.2126, 0.0722, False)]
)
def test_p010_follows_the_standards(matrix, kr, kb, full_range):
    def convert(x, dst="rgb"):
        return image.convert(x, "p010", dst, matrix=matrix, full_range=full_range)

    frames = words(2, 51, 66)
    luma, chroma = planes_of(frames, "p010")
    y, c = (luma >> 6).astype(float), (chroma >> 6).repeat(2, 1).repeat(2, 2) - 512.0
    y, (u, v) = (y / 1023 if full_range else (y - 64) / 876), np.moveaxis(c / (1023 if full_range else 896), -1, 0)
    r, b = y + 2 * (1 - kr) * v, y + 2 * (1 - kb) * u
    exact = 255 * np.stack([r, (y - kr * r - kb * b) / (1 - kr - kb), b], -1).clip(0, 1)

    def rounds(actual, _):
        assert np.abs(actual - exact).max() < 0.501

    check(convert, frames, expected=exact.astype("u1"), same=rounds)
    odd = luma[:, :33, :17], chroma[:, :17, :9]
    assert_same_bits(convert(odd), convert(frames)[:, :33, :17])
    grey = (luma >> 6) * (255 / 1023 if full_range else 0.25)
    assert np.abs(convert(frames, "gray") - grey.clip(0, 255)).max() < 0.501
    assert rc.verify(rc.jit(lambda x: (convert(x), convert(x, "gray"))).graph(odd))


def planes_of(frame, format):
    height = frame.shape[-2] // 3 * 2
    luma, chroma = frame[..., :height, :], frame[..., height:, :]
    if format not in ("i420", "yv12"):
        return luma, chroma.reshape(*chroma.shape[:-1], -1, 2)
    return luma, *np.moveaxis(chroma.reshape(*frame.shape[:-2], 2, height // 2, -1), -3, 0)


@pytest.mark.parametrize("format", YUV)
@pytest.mark.parametrize(("height", "width"), [(1, 1), (7, 9), (6, 17), (33, 50), (34, 50)])
def test_batches_of_planes_with_odd_sizes_and_padded_rows(format, height, width):
    frames = pixels(2, 51, 64)
    luma, *chroma = planes_of(frames, format)
    planes = luma[:, :height, :width], *(plane[:, : -(-height // 2), : -(-width // 2)] for plane in chroma)
    expected = np.stack([opencv_convert(frame, format, "bgr")[:height, :width] for frame in frames])
    assert_within_a_level(image.convert(planes, format, "bgr"), expected)
    assert rc.verify(rc.jit(image.convert).graph(planes, format, "bgr"))


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize(
    ("source", "size"),
    [((1, 1), (3, 7)), ((5, 17), (1, 1)), ((37, 53), (90, 9)), ((120, 200), (41, 67)), ((30, 40), (15, 20))],
)
def test_resize(source, size, channels):
    x = pixels(*source, *channels)
    # On Arm, OpenCV's resize of bytes is itself more than two levels off.
    expected = cv2.resize(x.astype("f4"), size[::-1]).round().astype("u1")
    check(lambda x: image.resize(x, size), x, expected=expected, same=assert_within_a_level)
    rows, columns = (np.arange(o) * n // o for n, o in zip(source, size, strict=True))
    check(lambda x: image.resize(x, size, mode="nearest"), x, expected=x[rows][:, columns])


def test_shrinking_does_not_antialias():
    assert image.resize(np.array([[0, 8, 16, 24, 100, 60, 20, 200]], "u1"), (1, 2)).tolist() == [[12, 40]]


MOVES = [
    (lambda x, **k: image.rotate(x, 90, **k), lambda x: cv2.rotate(x, cv2.ROTATE_90_CLOCKWISE)),
    (lambda x, **k: image.rotate(x, 180, **k), lambda x: cv2.rotate(x, cv2.ROTATE_180)),
    (lambda x, **k: image.rotate(x, -90, **k), lambda x: cv2.rotate(x, cv2.ROTATE_90_COUNTERCLOCKWISE)),
    (lambda x, **k: image.flip(x, "vertical", **k), lambda x: cv2.flip(x, 0)),
    (lambda x, **k: image.flip(x, "horizontal", **k), lambda x: cv2.flip(x, 1)),
    (lambda x, **k: image.flip(x, "both", **k), lambda x: cv2.flip(x, -1)),
    (lambda x, **k: image.crop(x, 2, 4, 6, 10, **k), lambda x: x[2:8, 4:14]),
]


@pytest.mark.parametrize(("ours", "theirs"), MOVES)
def test_movement_is_exact(ours, theirs):
    for x in pixels(9, 17), pixels(9, 17, 3):
        assert check(ours, x, expected=theirs(x)).stats.regions == 1
        assert_same_bits(ours(np.stack([x, x])), np.stack([theirs(x)] * 2))
    frame = pixels(15, 18)
    for format in YUV:
        expected = theirs(opencv_convert(frame, format, "rgb"))
        assert_same_bits(opencv_convert(ours(frame, format=format), format, "rgb"), expected)


@pytest.mark.parametrize(("ours", "theirs"), MOVES[::2])
def test_p010_and_packed_yuv_move_exactly_or_refuse(ours, theirs):
    for format, frame in ("p010", words(15, 18)), ("yuyv", pixels(9, 18, 2)):
        expected = theirs(image.convert(frame, format, "rgb"))
        if format in PAIRED and expected.shape == (18, 9, 3):
            with pytest.raises(rc.RegioncError, match=f"a {format} frame cannot be turned by -?90"):
                ours(frame, format=format)
            continue
        assert_same_bits(image.convert(ours(frame, format=format), format, "rgb"), expected)
        assert rc.verify(rc.jit(ours).graph(frame, format=format))


@pytest.mark.parametrize("format", PAIRED)
def test_packed_yuv_is_resized_as_its_planes_and_cropped_at_any_row(format):
    frame, y = pixels(15, 40, 2), PAIRED.index(format)
    resized = image.resize(frame, (7, 22), format=format)
    assert_within_a_level(resized[..., y], cv2.resize(frame[..., y], (22, 7)))
    assert_within_a_level(
        resized[..., 1 - y].reshape(7, 11, 2), cv2.resize(frame[..., 1 - y].reshape(15, 20, 2), (11, 7))
    )
    assert rc.verify(rc.jit(image.resize).graph(frame, (7, 22), format=format))
    assert_same_bits(image.crop(frame, 3, 2, 5, 6, format=format), frame[3:8, 2:8])


def test_resized_p010_keeps_to_its_ten_bits():
    frame = words(45, 40)
    resized = image.resize(frame, (12, 22), format="p010")
    assert not (resized & 63).any()
    for ours, plane in zip(planes_of(resized >> 6, "p010"), planes_of(frame >> 6, "p010"), strict=True):
        assert_within_a_level(ours, cv2.resize(plane, ours.shape[1::-1]))
    assert rc.verify(rc.jit(image.resize).graph(frame, (12, 22), format="p010"))


@pytest.mark.parametrize("format", YUV)
def test_yuv_planes_are_resized_apart(format):
    frame = pixels(45, 40)
    whole, apart = (
        image.resize(frame, (12, 22), format=format),
        image.resize(planes_of(frame, format), (11, 21), format=format),
    )
    for k, plane in enumerate(planes_of(frame, format)):
        assert_within_a_level(planes_of(whole, format)[k], cv2.resize(plane, (11, 6) if k else (22, 12)))
        assert_within_a_level(apart[k], cv2.resize(plane, (11, 6) if k else (21, 11)))


@pytest.mark.parametrize(
    ("source", "inner", "margins"),
    [((30, 50), (19, 32), (6, 7, 0, 0)), ((50, 9), (32, 6), (0, 0, 13, 13)), ((1, 99), (1, 32), (15, 16, 0, 0))],
)
@pytest.mark.parametrize("fill", [114, (1, 2, 3)])
def test_letterbox(source, inner, margins, fill):
    x, colour = pixels(*source, 3), np.broadcast_to(fill, 3).tolist()
    expected = cv2.copyMakeBorder(cv2.resize(x, inner[::-1]), *margins, cv2.BORDER_CONSTANT, value=colour)
    plan = check(lambda x: image.letterbox(x, (32, 32), fill=fill), x, expected=expected, same=assert_within_a_level)
    assert plan.stats.steps == 1


@pytest.mark.parametrize(
    ("source", "size"),
    [((30, 50), (32, 32)), ((50, 9), (32, 41)), ((1, 99), (8, 32)), ((5, 4), (33, 10)), ((7, 7), (7, 7))],
)
def test_the_letterbox_matrix_takes_the_images_corners_to_the_pictures(source, size):
    rows, columns = np.nonzero(image.letterbox(np.full(source, 255, "u1"), size, fill=0))
    corners = image.letterbox_matrix(source, size) @ [[0, source[1]], [0, source[0]], [1, 1]]
    np.testing.assert_allclose(corners, [[columns.min(), columns.max() + 1], [rows.min(), rows.max() + 1]])


def test_the_letterbox_matrix_carries_a_spot_back_and_shifted_to_centres_it_warps_alike():
    y, x = np.ogrid[:431, :770]
    frame = (255 * np.exp(-((x + 0.5 - 428) ** 2 + (y + 0.5 - 161.5) ** 2) / 300)).round().astype("u1")
    boxed, matrix = image.letterbox(frame, (320, 300), fill=0), image.letterbox_matrix(frame.shape, (320, 300))
    centre = [np.average(np.arange(boxed.shape[1 - axis]) + 0.5, weights=boxed.sum(axis)) for axis in (0, 1)]
    np.testing.assert_allclose((centre - matrix[:, 2]) / matrix.diagonal(), [428, 161.5], atol=0.05)
    matrix[:, 2] += (matrix.diagonal() - 1) / 2
    np.testing.assert_allclose(cv2.warpAffine(frame.astype("f4"), matrix, (300, 320)), boxed, atol=1)


def test_to_tensor():
    x, mean, scale = pixels(5, 7, 4), np.array([1, 2, 3], "f4"), np.array([0.5, 0.25, 0.1], "f4")
    expected = ((x[..., :3] - mean) * scale)[None]
    check(lambda x: image.to_tensor(x, mean, scale, layout="NHWC"), x, expected=expected)
    check(lambda x: image.to_tensor(x, mean, scale), x, expected=expected.transpose(0, 3, 1, 2))
    assert image.to_tensor(x[..., 0], [1], 2).shape == (1, 1, 5, 7)


RGB = pixels(6, 8, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: image.convert(RGB, "rgba", "rgb"), r"expected rgba as \[H, W, 4\].*got shape \(6, 8, 3\)"),
        (lambda: image.convert(pixels(9, 7), "nv12", "rgb"), "H and W even.*tuple of planes"),
        (lambda: image.convert(pixels(8, 8), "i420", "rgb"), r"\[3H/2, W\]"),
        (lambda: image.convert((pixels(5, 5), pixels(2, 4)), "nv21", "rgb"), r"VU plane of a 5×5 frame as \(3, 6\)"),
        (lambda: image.convert((pixels(4, 4), pixels(2, 4)), "i420", "rgb"), "planes Y, U, V"),
        (lambda: image.convert((pixels(4, 4), pixels(2, 4)), "yv12", "rgb"), "yv12 as the planes Y, V, U"),
        (lambda: image.convert(pixels(4, 5, 2), "yuyv", "rgb"), r"yuyv as \[H, W, 2\] with W even.*\(4, 5, 2\)"),
        (lambda: image.convert(pixels(4, 8), "uyvy", "rgb"), r"uyvy as \[H, W, 2\].*got shape \(4, 8\)"),
        (lambda: image.convert(RGB, "yuyv", "rgb"), r"yuyv as \[H, W, 2\].*got shape \(6, 8, 3\)"),
        (lambda: image.convert((pixels(4, 4), pixels(4, 4)), "yuyv", "rgb"), "tuple of planes needs.*got 'yuyv'"),
        (lambda: image.convert(pixels(6, 4), "p010", "rgb"), "p010 as uint16 pixels, got uint8"),
        (lambda: image.convert(words(6, 4), "nv12", "rgb"), "nv12 as uint8 pixels, got uint16"),
        (lambda: image.convert(words(7, 4), "p010", "rgb"), r"p010 frame as \[3H/2, W\].*got shape \(7, 4\)"),
        (lambda: image.resize(pixels(6, 4, 2), (3, 3), format="yuyv"), "yuyv frame cannot be 3×3"),
        (lambda: image.crop(pixels(6, 4, 2), 1, 1, 2, 2, format="uyvy"), "uyvy box to start at an even column"),
        (lambda: image.convert(RGB, "rgb", "nv12"), "dst must be one of 'gray'"),
        (lambda: image.convert(RGB.astype("f4"), "rgb", "bgr"), "uint8 pixels, got float32"),
        (lambda: image.convert(pixels(3, 2), "nv12", "rgb", matrix="bt2020"), "got 'bt2020'"),
        (lambda: image.rotate(RGB, 45), "multiple of 90 degrees, got 45"),
        (lambda: image.flip(RGB, "x"), "'vertical', 'horizontal', 'both'"),
        (lambda: image.crop(RGB, 1, 0, 6, 2), "inside the 6×8 image"),
        (lambda: image.crop(pixels(6, 4), 1, 0, 2, 2, format="nv12"), "even row and column"),
        (lambda: image.resize(RGB, (0, 3)), "each at least 1"),
        (lambda: image.resize(pixels(6, 4), (3, 3), format="nv12"), "cannot be 3×3"),
        (lambda: image.letterbox(RGB, (9, 9), fill=300), "from 0 to 255"),
        (lambda: image.letterbox_matrix(RGB.shape, (9, 9)), r"letterbox_matrix: expected image_size as \(height"),
        (lambda: image.letterbox_matrix((6, 8), (0, 9)), "size as .* each at least 1"),
        (lambda: image.to_tensor(RGB, (1, 2), 1), "mean as one number or 3"),
        (lambda: image.Preprocess("nv12", "rgb", mean=(1, 2)), "Preprocess: expected mean as one number or 3"),
        (lambda: image.Preprocess("nv12", "rgb", rotate=10), "multiple of 90"),
    ],
)
def test_what_does_not_fit_says_what_was_expected(call, message):
    with pytest.raises(rc.RegioncError, match=message):
        call()
