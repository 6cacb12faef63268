"""The time and memory from loading a model to its first result, each in a fresh process."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from table import heading, line

import regionc as rc

SCRIPT = Path(__file__).with_name("first_result.py")
CHECKOUT = Path(rc.__file__).parents[1]
REGIONC_LIBRARIES = "regionc", "regionc.onnx.importer", "llvmlite.binding", "llvmlite.ir"


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    uses_onnxruntime: bool


def in_fresh_process(engine, model, libraries, checkout=CHECKOUT):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder) / "inputs.npz"
        np.savez(inputs, **model.inputs)
        command = [sys.executable, SCRIPT, engine, model.path, inputs, *libraries]
        return Cost(**json.loads(subprocess.check_output(command, env=environment)))


def cost_of(checkout, model):
    """onnxruntime is among regionc's libraries only for the models that need it, which takes a run to find out."""
    cost = in_fresh_process("regionc", model, REGIONC_LIBRARIES, checkout)
    if cost.uses_onnxruntime:
        return in_fresh_process("regionc", model, [*REGIONC_LIBRARIES, "onnxruntime"], checkout)
    return cost


def report(models, baseline=None):
    """`baseline` is another checkout of regionc."""
    columns = ["model", "file, MB", "regionc, MB", "onnxruntime, MB", "memory ratio", "regionc, s", "onnxruntime, s"]
    if baseline:
        columns += ["baseline, s", "time over the baseline's"]
    heading("From loading to the first result, with the peak resident memory of the whole process:", *columns)
    for model in models:
        model.path.read_bytes()  # so that no engine waits for the disk
        own, peer = cost_of(CHECKOUT, model), in_fresh_process("onnxruntime", model, ["onnxruntime"])
        cells = [f"{size / 1e6:.0f}" for size in (model.path.stat().st_size, own.peak_bytes, peer.peak_bytes)]
        cells += [f"{own.peak_bytes / peer.peak_bytes:.2f}×", f"{own.seconds:.2f}", f"{peer.seconds:.2f}"]
        if baseline:
            before = cost_of(baseline, model).seconds
            cells += [f"{before:.2f}", f"{own.seconds / before:.2f}×"]
        print(line(model.title, *cells))
