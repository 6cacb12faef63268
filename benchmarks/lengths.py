"""Time models whose lengths change from call to call, through the ONNX backend, against onnxruntime."""

import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zoo
from contestants import THREADS
from models import FLOAT_TOLERANCE, largest_error, worst
from table import heading, line
from timing import race

import regionc as rc
from regionc.host.processors import processors

WARM_CALLS = 10
NEW_CALLS = 60
PAUSE = 0.15
"""In seconds. The last contestant's idle threads stop spinning in it."""


class Case(NamedTuple):
    recipe: str
    lengths: list[int]
    """All differ."""
    compared: tuple[int, ...]
    """Where the plan with named axes is compared with one for that length."""


CASES = [
    Case(
        "minilm", np.random.default_rng(0).permutation(range(9, 201))[: WARM_CALLS + NEW_CALLS].tolist(), (17, 128, 197)
    ),
    Case("decoder_named", list(range(100, 100 + WARM_CALLS + NEW_CALLS)), (17, 128, 509)),
]


def inputs_at(case, length):
    return zoo.RECIPES[case.recipe].inputs(np.random.default_rng(length), length)


def resident_bytes():
    """NaN where the system does not say."""
    status = Path("/proc/self/status")
    return 1024 * int(re.search(r"VmRSS:\s*(\d+)", status.read_text())[1]) if status.exists() else np.nan


def first_calls(run: Callable, case):
    """The seconds of each call at a new length, and the bytes that they all add."""
    time.sleep(PAUSE)
    for length in case.lengths[:WARM_CALLS]:
        run(inputs_at(case, length))
    before, seconds = resident_bytes(), []
    for length in case.lengths[WARM_CALLS:]:
        inputs = inputs_at(case, length)
        start = time.perf_counter()
        run(inputs)
        seconds.append(time.perf_counter() - start)
    return np.array(seconds), resident_bytes() - before


def check(title, outputs, expected):
    if not (error := worst(largest_error, outputs, expected)) <= FLOAT_TOLERANCE:
        sys.exit(f"regionc disagrees with onnxruntime on {title}: by {error:.2g}, beyond {FLOAT_TOLERANCE:.2g}")


def peer_of(model):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = processors()  # as many as the backend takes
    options.log_severity_level = 3  # its warnings would break up the table
    return partial(ort.InferenceSession(model.path, options).run, None)


def report_new_lengths(case, model):
    import onnx

    from regionc.onnx import backend

    own, peer = backend.prepare(onnx.load(model.path)).run, peer_of(model)
    (ours, added), (theirs, _) = first_calls(own, case), first_calls(peer, case)
    for length in case.lengths:
        check(model.title, own(inputs_at(case, length)), peer(inputs_at(case, length)))
    times = f"{1000 * ours.mean():.1f}", f"{1000 * theirs.mean():.1f}"
    ratios = f"{ours.sum() / theirs.sum():.2f}×", f"{statistics.median(ours / theirs):.2f}×"
    print(line(model.title, *times, *ratios, f"{added / 1e6:.0f}"))


def report_one_plan(case, model, rounds):
    named, peer = rc.compile(rc.from_onnx(model.path)), peer_of(model)
    for length in case.compared:
        inputs = inputs_at(case, length)
        static = rc.compile(rc.from_onnx(model.path, {name: x.shape for name, x in inputs.items()}))
        runs = {
            "named": partial(named.run, inputs, threads=THREADS),
            "static": partial(static.run, inputs, threads=THREADS),
        }
        for run in runs.values():
            check(model.title, run().values(), peer(inputs))
        times = race(runs, 3 * rounds)  # a round has only a few calls
        print(
            line(model.title, length, *map("{:.1f}".format, times.values()), f"{times['named'] / times['static']:.2f}×")
        )


def report(folder, rounds):
    models = [zoo.fetch(case.recipe, folder) for case in CASES]
    title = f"{NEW_CALLS} new lengths after {WARM_CALLS} calls, on {processors()} threads, in ms for a call:"
    heading(title, "model", "regionc", "onnxruntime", "total time over onnxruntime's", "median", "MB added")
    for case, model in zip(CASES, models, strict=True):
        report_new_lengths(case, model)
    heading("One plan for all lengths against one for each, in ms:", "model", "length", "named", "static", "ratio")
    for case, model in zip(CASES, models, strict=True):
        report_one_plan(case, model, rounds)
