"""Time whole ONNX models against onnxruntime and OpenVINO."""

import statistics
import sys
from typing import NamedTuple

import engines
import numpy as np
import peak
from contestants import THREADS
from table import heading, line
from timing import race

import regionc as rc

FLOAT_TOLERANCE = 1e-3
QUANTISED_TOLERANCE = 0.02


class Row(NamedTuple):
    """Times are in ms."""

    own: float
    peers: dict[str, float]
    calls: int
    multiply_adds: int
    error: float

    @property
    def over_onnxruntime(self):
        return self.peers["onnxruntime"] / self.own

    @property
    def over_fastest(self):
        return min(self.peers.values()) / self.own


def largest_error(actual, expected):
    return np.abs(actual - expected).max(initial=0) / (np.abs(expected).max(initial=0) or 1)


def mean_error(actual, expected):
    return np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1)


def worst(error, outputs, expected):
    """The greatest relative error of any output, or NaN if any has one."""
    pairs = list(zip(outputs, expected, strict=True))
    if any((a.shape, a.dtype) != (b.shape, b.dtype) for a, b in pairs):
        return np.inf
    return np.max([error(a.astype(float), b.astype(float)) for a, b in pairs])


def checked_errors(model, runs):
    """Each contestant's distance from onnxruntime. Too great a one ends the run."""
    expected = runs["onnxruntime"]()
    error, tolerance = largest_error, FLOAT_TOLERANCE
    if model.is_quantised:
        # A value that rounds the other way changes all that follows, so even onnxruntime's two ways to run it differ.
        spread = worst(mean_error, engines.onnxruntime(model, optimise=False)(), expected)
        error, tolerance = mean_error, max(QUANTISED_TOLERANCE, 2 * spread)
    errors = {name: worst(error, run(), expected) for name, run in runs.items()}
    for name, distance in errors.items():
        if not distance <= tolerance:
            sys.exit(f"{name} disagrees with onnxruntime on {model.title}: by {distance:.2g}, beyond {tolerance:.2g}")
    return errors


def measure(model, peers, rounds):
    plan = rc.compile(rc.from_onnx(model.path, {name: x.shape for name, x in model.inputs.items()}))
    runs = {"regionc": lambda: plan.run(model.inputs, threads=THREADS).values()}
    runs |= {name: load(model) for name, load in peers.items()}
    error = checked_errors(model, runs)["regionc"]
    times = race(runs, 3 * rounds)  # a round has only a few calls
    calls = sum(step.is_delegated for step in plan._program.steps)
    return Row(times.pop("regionc"), times, calls, peak.multiply_adds(plan), error)


def summary(ratios):
    return f"geometric mean {statistics.geometric_mean(ratios):.2f}×, lowest {min(ratios):.2f}×"


def limit(row):
    """With calls, the plan shows only a part of the arithmetic."""
    milliseconds = 1000 * row.multiply_adds / peak.multiply_adds_per_second()
    return f"{'over ' if row.calls else ''}{milliseconds:.1f}"


def report_float(title, models, rounds):
    peers, rate = engines.float_peers(), peak.multiply_adds_per_second()
    columns = "model", "regionc", "calls", *peers, "limit", "ratio to onnxruntime", "to the faster peer", "error"
    heading(f"{title}, in ms. The limit is the plan's multiply-adds at {2 * rate / 1e9:.0f} GFLOPS:", *columns)
    rows = []
    for model in models:
        rows.append(row := measure(model, peers, rounds))
        times = map("{:.1f}".format, row.peers.values())
        ratios = f"{row.over_onnxruntime:.2f}×", f"{row.over_fastest:.2f}×"
        print(line(model.title, f"{row.own:.1f}", row.calls, *times, limit(row), *ratios, f"{row.error:.0e}"))
    print(f"\nAgainst onnxruntime: {summary([row.over_onnxruntime for row in rows])}.")
    print(f"Against the faster peer: {summary([row.over_fastest for row in rows])}.")


def report_quantised(title, models, rounds):
    heading(f"{title}, in ms:", "model", "regionc", "calls", "onnxruntime", "ratio", "error")
    ratios = []
    for model in models:
        row = measure(model, {"onnxruntime": engines.onnxruntime}, rounds)
        ratios.append(row.over_onnxruntime)
        cells = f"{row.own:.2f}", row.calls, f"{row.peers['onnxruntime']:.2f}", f"{ratios[-1]:.2f}×", f"{row.error:.0e}"
        print(line(model.title, *cells))
    print(f"\nAgainst onnxruntime: {summary(ratios)}.")
