"""The time and memory from loading a model to its first result, each in a fresh process."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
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


def run_script(*arguments, checkout=CHECKOUT, cache=""):
    """`cache` is the folder of the kernel cache, which is otherwise off."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "REGIONC_CACHE_DIR": cache}
    return Cost(**json.loads(subprocess.check_output([sys.executable, SCRIPT, *arguments], env=environment)))


def in_fresh_process(engine, model, libraries, **options):
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder) / "inputs.npz"
        np.savez(inputs, **model.inputs)
        return run_script(engine, model.path, inputs, *libraries, **options)


def libraries_of(checkout, model):
    """onnxruntime is among regionc's libraries only for the models that need it, which takes a run to find out."""
    cost = in_fresh_process("regionc", model, REGIONC_LIBRARIES, checkout=checkout)
    return [*REGIONC_LIBRARIES, "onnxruntime"] if cost.uses_onnxruntime else REGIONC_LIBRARIES


def cost_of(checkout, model):
    return in_fresh_process("regionc", model, libraries_of(checkout, model), checkout=checkout)


def print_cache_row(title, run, rounds):
    """Medians. `run` takes the cache's folder."""
    times = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            times.append([run(cache=cache).seconds for cache in ("", folder, folder)])
    cold, filling, warm = np.median(times, axis=0)
    print(line(title, f"{cold:.3f}", f"{filling:.3f}", f"{warm:.3f}", f"{warm / cold:.2f}×"), flush=True)


def report_cache(models):
    """The camera's time includes importing llvmlite, and a model's does not."""
    columns = "workload", "cache off", "first process", "second process", "second over cache off"
    heading("The first result of a process, with the kernel cache on disk, in seconds:", *columns)
    print_cache_row("camera", partial(run_script, "camera"), rounds=5)
    for model in models:
        run = partial(in_fresh_process, "regionc", model, libraries_of(CHECKOUT, model))
        print_cache_row(model.title, run, rounds=1)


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
    report_cache(models)
