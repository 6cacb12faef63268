"""Time regionc against its peers on resizing, dilation and camera preprocessing."""

from functools import partial, reduce

import contestants
import cv2
import numpy as np
from contestants import THREADS
from table import Case

import regionc as rc

MEAN, SCALE = np.array([123.7, 116.3, 103.5], "float32"), np.float32(1 / 58)
cv2.setNumThreads(THREADS)


def random(shape, dtype="float32"):
    return (np.random.default_rng(0).random(shape) * (256 if dtype == "uint8" else 1)).astype(dtype)


def close(tolerance):
    return lambda theirs, ours: theirs.shape == ours.shape and np.abs(theirs - ours).max() <= tolerance


def in_torch(chain, x):
    return {
        "torch": partial(contestants.torch_eager, chain, x),
        "torch.compile": partial(contestants.torch_compile, chain, x),
    }


def resizing(x, sizes, mode):
    def in_xla(_, x):
        import jax

        return jax.image.resize(x, (*x.shape[:2], *sizes), mode, antialias=False)

    def in_onnx(ops, x):
        result = np.empty((*x[1].shape[:2], *sizes), x[1].dtype)
        return ops.node("Resize", [x, ("",), ("",), list(result.shape)], result, mode=mode)

    torch_mode = "trilinear" if mode == "linear" else mode
    peers = in_torch(lambda torch, x: torch.nn.functional.interpolate(x, sizes, mode=torch_mode), x)
    peers.update(XLA=partial(contestants.xla, in_xla, x), onnxruntime=partial(contestants.onnxruntime, in_onnx, x))
    if mode == "nearest":
        peers["NumPy"] = lambda: lambda: x.repeat(2, 4).repeat(2, 3).repeat(2, 2)
    return Case(rc.jit(lambda x: rc.ops.resize(x, sizes, mode=mode), threads=THREADS), (x,), peers, close(1e-4))


def nearest3d(odd):
    x = random((1, 7, 31, 67, 61) if odd else (1, 8, 32, 64, 64))
    return resizing(x, [2 * n for n in x.shape[2:]], "nearest")


def trilinear(odd):
    x = random((1, 7, 31, 67, 61) if odd else (1, 8, 32, 64, 64))
    return resizing(x, (47, 113, 109) if odd else (48, 112, 112), "linear")


def dilation2d(odd):
    x = random((1, 31, 251, 263) if odd else (1, 32, 256, 256))
    weight = random((x.shape[1], 5, 5))
    rows, columns = x.shape[2] - 4, x.shape[3] - 4

    def chain(xp, x):
        w = xp.asarray(weight)
        taps = [x[:, :, a : a + rows, b : b + columns] + w[:, a, b, None, None] for a in range(5) for b in range(5)]
        return reduce(xp.maximum, taps)

    peers = {"NumPy": partial(contestants.numpy, chain, x), "XLA": partial(contestants.xla, chain, x)}
    return Case(rc.jit(lambda x: rc.ops.dilation2d(x, weight), threads=THREADS), (x,), peers | in_torch(chain, x))


def camera(odd):
    (height, width), size = ((1078, 1914), (359, 641)) if odd else ((1080, 1920), (360, 640))
    frame = random((height * 3 // 2, width), "uint8")

    def opencv():
        rgb = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), size[::-1])
        return cv2.dnn.blobFromImage(cv2.rotate(rgb, cv2.ROTATE_90_CLOCKWISE), float(SCALE), mean=MEAN.tolist())

    ours = rc.image.Preprocess("nv12", "rgb", size, rotate=90, mean=MEAN, scale=SCALE, threads=THREADS)
    return Case(ours, (frame,), {"OpenCV": lambda: opencv}, close(2.01 * SCALE))


def photo(odd):
    shape, size = ((1087, 1913, 3), (641, 631)) if odd else ((1080, 1920, 3), (640, 640))
    picture = random(shape, "uint8")

    def opencv():
        return cv2.dnn.blobFromImage(picture, float(SCALE), size[::-1], MEAN.tolist(), swapRB=True)

    ours = rc.image.Preprocess("bgr", "rgb", size, mean=MEAN, scale=SCALE, threads=THREADS)
    return Case(ours, (picture,), {"OpenCV": lambda: opencv}, close(1.01 * SCALE))


WORKLOADS = {workload.__name__: workload for workload in (nearest3d, trilinear, dilation2d, camera, photo)}
