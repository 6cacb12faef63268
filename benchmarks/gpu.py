"""Time the cuda back end against a device copy, eager torch and torch.compile, on tensors that stay on the GPU."""

import statistics
import time
from math import prod

import numpy as np
import torch
from contestants import NumpyOps, TorchOps
from table import heading, line
from timing import race
from workloads import MOVEMENT

import regionc as rc

DEVICE = BACKEND = "cuda"
RESULT_BYTES, FRAMES = 200e6, 32
CALLS = 20
"""Calls are timed in runs of this many, with one wait for the GPU at the end."""


def random(shape, dtype):
    return torch.randint(0, 256, shape, device=DEVICE).to(getattr(torch, dtype))


def scaled(workload, odd):
    """The shape whose result has about `RESULT_BYTES`: a larger batch, or for a matrix, longer sides."""
    shape = workload.odd_shape if odd else workload.shape
    factor = RESULT_BYTES / workload.chain(NumpyOps(np), np.zeros(shape, workload.dtype)).nbytes
    if len(shape) == 2:
        return tuple(round(n * factor**0.5) | 1 if odd else round(n * factor**0.5 / 256) * 256 for n in shape)
    return round(shape[0] * factor), *shape[1:]


def queued(function, *arguments):
    def run():
        for _ in range(CALLS):
            function(*arguments)
        torch.cuda.synchronize()

    return run


def measure(name, ours, eager, x, tolerance, rounds):
    """Print a row. Give regionc's time over the copy's, each peer's over regionc's, and the first call's in ms."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = torch.as_tensor(ours(x))
    torch.cuda.synchronize()
    first = 1000 * (time.perf_counter() - start)
    torch.compiler.reset()
    functions = {"regionc": ours, "torch": eager, "torch.compile": torch.compile(eager, dynamic=False)}
    for function in functions.values():
        torch.testing.assert_close(torch.as_tensor(function(x)), result, rtol=0, atol=tolerance)
    runs = {key: queued(function, x) for key, function in functions.items()}
    runs["copy"] = queued(torch.empty_like(result).copy_, result)
    own, plain, compiled, copy = times = [ms / CALLS for ms in race(runs, rounds, pause=0).values()]
    ratios = own / copy, plain / own, compiled / own
    cells = *(f"{ms:.3f}" for ms in times), *(f"{ratio:.2f}×" for ratio in ratios), f"{first:.0f}"
    print(line(name, f"{prod(result.shape) * result.element_size() / 1e6:.0f}", *cells), flush=True)
    return *ratios, first


def title(text):
    ratios = "regionc / copy", "torch / regionc", "torch.compile / regionc"
    heading(f"{text}, in ms:", "workload", "MB", "regionc", "torch", "torch.compile", "copy", *ratios, "first call")


def moving(workload, odd, rounds):
    ours = rc.jit(lambda x: workload.chain(NumpyOps(np), x), backend=BACKEND)
    ops, x = TorchOps(torch), random(scaled(workload, odd), workload.dtype)
    return measure(workload.name, ours, lambda x: workload.chain(ops, x).contiguous(), x, 0, rounds)


def camera(rounds):
    (height, width), size, mean, scale = (1080, 1920), (360, 640), [123.7, 116.3, 103.5], 1 / 58
    offsets = torch.tensor(mean, device=DEVICE)[:, None, None]

    def eager(frames):
        y = 1.164 * (frames[:, :height].float() - 16).clamp(min=0)
        chroma = frames[:, height:].unflatten(2, (-1, 2)).repeat_interleave(2, 1).repeat_interleave(2, 2)
        u, v = (chroma.float() - 128).unbind(3)
        rgb = torch.stack([y + 1.596 * v, y - 0.813 * v - 0.391 * u, y + 2.018 * u], 1).clamp(0, 255)
        small = torch.nn.functional.interpolate(rgb, size, mode="bilinear")
        return ((small.rot90(-1, (2, 3)) - offsets) * scale).contiguous()

    ours = rc.image.Preprocess("nv12", "rgb", size, rotate=90, mean=mean, scale=scale, backend=BACKEND)
    title(f"{FRAMES} camera frames")
    measure("camera", ours, eager, random((FRAMES, height * 3 // 2, width), "uint8"), 2 * scale, rounds)


def report(names, rounds):
    print(torch.cuda.get_device_name())
    rc.jit(np.transpose, backend=BACKEND)(random((64, 64), "float32"))  # first calls are timed with NVRTC loaded
    chosen = [workload for workload in MOVEMENT if names & {"movement", workload.name}]
    for odd in (False, True) if chosen else ():
        title(f"Movement, {'odd' if odd else 'round'} shapes")
        copies, eager, compiled, first = zip(*(moving(workload, odd, rounds) for workload in chosen), strict=True)
        means = [statistics.geometric_mean(ratios) for ratios in (eager, compiled)]
        print(f"\nAt most {max(copies):.2f}× a copy. The longest first call takes {max(first):.0f} ms.")
        print(f"Geometric mean {means[0]:.2f}× eager torch, {means[1]:.2f}× torch.compile.")
    if names & {"sampling", "camera"}:
        camera(rounds)
