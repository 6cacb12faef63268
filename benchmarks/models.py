"""Whole ONNX models with float inputs of static shape, against onnxruntime alone."""

from functools import partial
from pathlib import Path

import numpy as np
from contestants import THREADS
from table import heading, line
from timing import race

import regionc as rc


def measure(path, rounds):
    import onnxruntime as ort

    graph, options = rc.from_onnx(path), ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    rng = np.random.default_rng(0)
    inputs = {name: rng.standard_normal(x.shape).astype(x.dtype) for name, x in graph.inputs.items()}
    ours = partial(rc.compile(graph).run, inputs, threads=THREADS)
    theirs = partial(ort.InferenceSession(path, options).run, None, inputs)
    for actual, expected in zip(ours().values(), theirs(), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())
    return race({"regionc": ours, "onnxruntime": theirs}, 3 * rounds).values()  # a round has only a few calls


def report(paths, rounds):
    heading("Whole models, in ms:", "model", "regionc", "onnxruntime", "ratio")
    for path in paths:
        own, alone = measure(path, rounds)
        print(line(Path(path).stem, f"{own:.0f}", f"{alone:.0f}", f"{alone / own:.2f}×"), flush=True)
