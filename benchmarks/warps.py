"""Time regionc against OpenCV on the second stage of a camera pipeline: warps, and crops of boxes."""

from functools import partial

import cv2
import numpy as np
from contestants import THREADS
from sampling import MEAN, SCALE, close, random
from table import Case

import regionc as rc

TO_RGB = {"nv12": cv2.COLOR_YUV2RGB_NV12, "yuyv": cv2.COLOR_YUV2RGB_YUYV}
BOXES = 16


def frame(format, height, width):
    channels = {"gray": (), "yuyv": (2,), "rgb": (3,)}
    return random((height * 3 // 2, width) if format == "nv12" else (height, width, *channels[format]), "uint8")


def full_hd(odd):
    return (1078, 1914) if odd else (1080, 1920)


def turn(sides, size, degrees, scale):
    """The matrix that turns and scales a frame about its centre, and puts that in the centre of the result."""
    centre = np.array(sides[::-1]) / 2
    matrix = cv2.getRotationMatrix2D(centre.tolist(), degrees, scale)
    matrix[:, 2] += np.array(size[::-1]) / 2 - centre
    return matrix


def pipelines(format, arguments, ours, theirs, *, normalised=False):
    """`ours` and `theirs` take an RGB or grey image and the second argument. Each gets the stages around it."""

    def regionc(x, maps):
        images = ours(rc.image.convert(x, format, "rgb") if format in TO_RGB else x, maps)
        return rc.image.to_tensor(images, MEAN, SCALE) if normalised else images

    def opencv(x, maps):
        images = theirs(cv2.cvtColor(x, TO_RGB[format]) if format in TO_RGB else x, maps)
        return cv2.dnn.blobFromImages(list(images), float(SCALE), mean=MEAN.tolist()) if normalised else images

    peers = {"OpenCV": lambda: partial(opencv, *arguments)}
    return Case(rc.jit(regionc, threads=THREADS), arguments, peers, within(2.01 * SCALE if normalised else 2))


def within(tolerance):
    return lambda theirs, ours: close(tolerance)(theirs.astype(np.float32), ours)


def warping(format, sides, matrix, size):
    in_opencv = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective
    ours, theirs = partial(rc.image.warp, size=size), partial(in_opencv, dsize=size[::-1])
    return pipelines(format, (frame(format, *sides), matrix), ours, theirs)


def affine(format, odd):
    size = (479, 641) if odd else (480, 640)
    return warping(format, full_hd(odd), turn(full_hd(odd), size, 12, 0.45), size)


def perspective(format, odd):
    size = (479, 641) if odd else (480, 640)
    matrix = np.vstack([turn(full_hd(odd), size, -7, 0.5), [1e-4, 5e-5, 0.9]])
    return warping(format, full_hd(odd), matrix, size)


def face(format, odd):
    sides, size = ((2158, 3834), (113, 109)) if odd else ((2160, 3840), (112, 112))
    return warping(format, sides, turn(sides, size, 20, 0.4), size)


def crops(format, side, odd, *, normalised=False):
    """Boxes of 60 to 400 pixels a side."""
    (height, width), size, rng = full_hd(odd), (side - odd, side + 3 * odd), np.random.default_rng(1)
    corners = rng.integers(0, (width - 400, height - 400), (BOXES, 2))
    boxes = np.hstack([corners, corners + rng.integers(60, 400, (BOXES, 2))])

    def in_opencv(image, boxes):
        result = np.empty((len(boxes), *size, *image.shape[2:]), np.uint8)
        for crop, (x0, y0, x1, y1) in zip(result, boxes.tolist(), strict=True):
            cv2.resize(image[y0:y1, x0:x1], size[::-1], crop)
        return result

    arguments = frame(format, height, width), boxes
    return pipelines(format, arguments, partial(rc.image.crop_resize, size=size), in_opencv, normalised=normalised)


def changing_crops(format, side, odd):
    """As a tensor, and after other numbers of boxes: so on the plan that serves every number."""
    case = crops(format, side, odd, normalised=True)
    x, boxes = case.arguments
    for count in BOXES - 1, BOXES + 1:
        case.ours(x, np.resize(boxes, (count, 4)))
    return case


WORKLOADS = {
    "yuyv_warp": partial(affine, "yuyv"),
    "yuyv_perspective": partial(perspective, "yuyv"),
    "yuyv_crops_64": partial(crops, "yuyv", 64),
    "yuyv_crops_224": partial(crops, "yuyv", 224),
    "yuyv_changing_crops_to_tensor": partial(changing_crops, "yuyv", 128),
    "yuyv_face_4k": partial(face, "yuyv"),
    "nv12_crops_128": partial(crops, "nv12", 128),
    "rgb_warp": partial(affine, "rgb"),
    "rgb_crops_128": partial(crops, "rgb", 128),
    "gray_warp": partial(affine, "gray"),
}
