"""Run a model or the camera workload once, and print the cost as JSON. The process holds only what that needs."""

import argparse
import importlib
import json
import re
import resource
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from contestants import THREADS


def with_regionc(path, inputs):
    import regionc as rc

    rc.compile(rc.from_onnx(path, {name: x.shape for name, x in inputs.items()})).run(inputs, threads=THREADS)


def with_onnxruntime(path, inputs):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3  # its warnings would break up the table
    ort.InferenceSession(path, options).run(None, inputs)


ENGINES = {"regionc": with_regionc, "onnxruntime": with_onnxruntime}


def peak_bytes():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, getrusage starts from the peak of the parent process.
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def prepared(options):
    for library in options.libraries:
        importlib.import_module(library)
    if options.engine == "camera":
        case = importlib.import_module("sampling").camera(odd=False)
        return partial(case.ours, *case.arguments)
    return partial(ENGINES[options.engine], options.model, dict(np.load(options.inputs)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=[*ENGINES, "camera"])
    parser.add_argument("model", nargs="?")
    parser.add_argument("inputs", nargs="?", help="an .npz file")
    parser.add_argument("libraries", nargs="*", help="modules to import before the clock starts")
    run = prepared(parser.parse_args())

    start = time.perf_counter()
    run()
    seconds = time.perf_counter() - start
    print(
        json.dumps({"seconds": seconds, "peak_bytes": peak_bytes(), "uses_onnxruntime": "onnxruntime" in sys.modules})
    )


if __name__ == "__main__":
    main()
