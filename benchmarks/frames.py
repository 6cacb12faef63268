"""Time regionc against OpenCV on whole camera frames: conversions, and shrinking by area."""

from functools import partial

import cv2
from contestants import THREADS
from sampling import MEAN, SCALE, random
from table import Case
from warps import full_hd, within

import regionc as rc


def frame(format, odd):
    height, width = full_hd(odd)
    return random((height * 3 // 2, width) if format == "yv12" else (height, width, 2), "uint8")


def code(src, dst):
    return getattr(cv2, f"COLOR_YUV2{dst}_{src}".upper())


def conversion(src, dst, odd):
    x = frame(src, odd)
    peers = {"OpenCV": lambda: partial(cv2.cvtColor, x, code(src, dst))}
    return Case(rc.image.Preprocess(src, dst, threads=THREADS), (x,), peers, within(1))


def shrink(src, round_size, odd_size, odd, *, normalised=False):
    x, size = frame(src, odd), odd_size if odd else round_size

    def opencv():
        rgb = cv2.resize(cv2.cvtColor(x, code(src, "rgb")), size[::-1], interpolation=cv2.INTER_AREA)
        return cv2.dnn.blobFromImage(rgb, float(SCALE), mean=MEAN.tolist()) if normalised else rgb

    tensor = {"mean": MEAN, "scale": SCALE} if normalised else {}
    ours = rc.image.Preprocess(src, "rgb", size, mode="area", threads=THREADS, **tensor)
    return Case(ours, (x,), {"OpenCV": lambda: opencv}, within(2.01 * SCALE if normalised else 2))


CONVERSIONS = {
    f"{src}_to_{dst}": partial(conversion, src, dst)
    for src, dst in [("yuyv", "rgb"), ("uyvy", "bgra"), ("yv12", "rgb")]
}
SHRINKS = {
    "area_half": partial(shrink, "yuyv", (540, 960), (539, 957)),
    "area_third": partial(shrink, "yuyv", (360, 640), (359, 641)),
    "area_third_tensor": partial(shrink, "uyvy", (360, 640), (359, 641), normalised=True),
    "area_720p": partial(shrink, "yuyv", (720, 1280), (719, 1283)),
    "area_416": partial(shrink, "uyvy", (234, 416), (233, 419)),
    "area_224_tensor": partial(shrink, "yuyv", (224, 224), (227, 223), normalised=True),
}
