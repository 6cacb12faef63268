"""Time emitted C against the native executor on one thread, and build a whole model as C.

python benchmarks/emitted.py [NAME …] [--models DIR] [--cc clang] [--flags='-O2']
"""

import argparse
import ctypes
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import engines
import movement
import numpy as np
import sampling
import zoo
from models import FLOAT_TOLERANCE, largest_error, worst
from table import heading, line

import regionc as rc
from regionc.codegen.c.file import emit_c

WORKLOADS = movement.WORKLOADS | sampling.WORKLOADS
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


class Built(NamedTuple):
    function: Callable
    source_bytes: int
    seconds: float
    """Of processor time, for the compiler."""


def build(plan, command):
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder) / "plan.c", Path(folder) / "plan.so"
        source.write_text(emit_c(plan._program, "plan"), "utf-8")
        before = os.times()
        subprocess.run([*command, *STRICT, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
        after = os.times()
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        return Built(ctypes.CDLL(library).plan_run, source.stat().st_size, seconds)


def least_times(functions, rounds):
    """Each one's least time on this thread's clock, in ms. They take turns."""
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, own in zip(functions, times, strict=True):
            for _ in range(3):
                start = time.thread_time()
                function()
                own.append(1000 * (time.thread_time() - start))
    return list(map(min, times))


def on_same_arrays(plan, built, inputs):
    """The C and the native executor as functions of no arguments, and the results of each."""
    outputs = plan.run(inputs, threads=1)
    native_results = [y.copy() for y in outputs.values()]
    for y in outputs.values():
        y.fill(77)
    arrays = [*(inputs[name] for name in plan._program.inputs), *outputs.values()]
    emitted = partial(built.function, *(ctypes.c_void_p(array.ctypes.data) for array in arrays))
    if emitted():
        sys.exit("the C reports an index out of range")
    results = [y.copy() for y in outputs.values()]
    return (emitted, partial(plan.run, inputs, threads=1, out=outputs)), results, native_results


def workload_ratio(name, odd, command, rounds):
    case = WORKLOADS[name](odd)
    plan = case.ours.plan(*case.arguments)
    built = build(plan, command)
    inputs = dict(zip(plan._program.inputs, case.arguments, strict=True))
    runs, results, native_results = on_same_arrays(plan, built, inputs)
    if not all(map(np.array_equal, results, native_results)):
        sys.exit(f"the C disagrees with the native executor on {name}")
    emitted, native = least_times(runs, rounds)
    cells = f"{emitted:.2f}", f"{native:.2f}", f"{emitted / native:.2f}×", f"{built.seconds:.1f}"
    print(line(name, "odd" if odd else "round", *cells), flush=True)
    return emitted / native


def report_workloads(names, command, rounds):
    heading("Emitted C on one thread", "workload", "shape", "C, ms", "native, ms", "C over native", "build, s")
    ratios = {(name, odd): workload_ratio(name, odd, command, rounds) for name in names for odd in (False, True)}
    name, odd = slowest = max(ratios, key=ratios.get)
    mean = statistics.geometric_mean(ratios.values())
    print(f"\nGeometric mean {mean:.2f}×, worst {ratios[slowest]:.2f}× ({name}, {'odd' if odd else 'round'})")


def report_model(model, command, rounds):
    plan = rc.compile(rc.from_onnx(model.path, {name: x.shape for name, x in model.inputs.items()}))
    built = build(plan, command)
    runs, results, _ = on_same_arrays(plan, built, model.inputs)
    error = worst(largest_error, results, engines.onnxruntime(model)())
    if not error <= FLOAT_TOLERANCE:
        sys.exit(f"the C disagrees with onnxruntime on {model.title}: by {error:.2g}")
    emitted, native = least_times(runs, rounds)
    sizes = f"{built.source_bytes / 1e6:.0f}", f"{built.seconds:.0f}"
    print(line(model.title, *sizes, f"{error:.1e}", f"{emitted:.1f}", f"{native:.1f}", f"{emitted / native:.2f}×"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[*WORKLOADS, "mobilenet_full"], help="workloads and float models")
    parser.add_argument("--models", type=Path, default=zoo.FOLDER, help="where models are kept (%(default)s)")
    parser.add_argument("--cc", default="cc")
    parser.add_argument("--flags", default="-O3 -march=native")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    models = [name for name in options.names if name in zoo.FLOAT | zoo.HELD_OUT]
    workloads = [name for name in options.names if name in WORKLOADS]
    if unknown := set(options.names) - {*models, *workloads}:
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")
    command = [options.cc, *shlex.split(options.flags)]
    if workloads:
        report_workloads(workloads, command, options.rounds)
    if models:
        columns = "source, MB", "build, s", "error against onnxruntime", "C, ms", "native, ms", "C over native"
        heading("Whole models as C, on one thread", "model", *columns)
    for name in models:
        report_model(zoo.fetch(name, options.models), command, options.rounds)


if __name__ == "__main__":
    main()
