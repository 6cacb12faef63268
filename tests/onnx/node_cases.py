"""Count the ONNX node cases that pass in onnxruntime and through regionc: python -m tests.onnx.node_cases [WORD]"""

import sys
import warnings
from collections import Counter
from functools import cache, partial

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases

from regionc.externs.session import Session
from regionc.onnx import backend
from regionc.onnx.opsets import IR_VERSION
from regionc.onnx.types import tensor_type


@cache
def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def is_of_tensors(case):
    """Whether every input and output is a tensor of fixed-size elements."""
    return all(tensor_type(info.type) for info in (*case.model.graph.input, *case.model.graph.output))


def in_onnxruntime(model, inputs):
    proto = onnx.ModelProto()
    proto.CopyFrom(model)
    proto.ir_version = min(proto.ir_version, IR_VERSION)
    feed = {info.name: array for info, array in zip(proto.graph.input, inputs, strict=False)}
    types = [tensor_type(info.type) for info in (*proto.graph.input, *proto.graph.output)]
    if any(type.dtype.type.__module__ != "numpy" for type in types):  # `run` takes NumPy's own dtypes only
        return Session(proto.SerializeToString(), "it", 1).run(feed, {}, [info.name for info in proto.graph.output])
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feed)


def in_regionc(model, inputs, delegate=True, executor="native"):
    return backend.prepare(model, delegate=delegate, backend=executor).run(inputs)


def failure(case, run):
    """Why a case fails by the tolerances of ONNX's own runner, or None if it passes."""
    try:
        for inputs, outputs in case.data_sets:
            for actual, wanted in zip(run(case.model, list(map(as_array, inputs))), outputs, strict=True):
                _compare(actual, as_array(wanted), case)
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return None


def _compare(actual, wanted, case):
    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, wanted)
    else:
        rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
        wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(actual.astype(wide), wanted.astype(wide), rtol, case.atol)


def main(word=""):
    cases = [case for case in all_cases() if word in case.name]
    passes, alone = Counter(), 0
    for case in filter(is_of_tensors, cases):
        theirs, ours = failure(case, in_onnxruntime), failure(case, in_regionc)
        passes[not theirs, not ours] += 1
        alone += not failure(case, partial(in_regionc, delegate=False))
        if ours and not theirs:
            print(f"{case.name}: {ours}", flush=True)
    print(f"onnx {onnx.__version__}, onnxruntime {onnxruntime.__version__}")
    print(f"{len(cases)} cases, {passes.total()} of tensors of fixed-size elements")
    print(f"pass in both: {passes[True, True]}; only in onnxruntime: {passes[True, False]}")
    print(f"only through regionc: {passes[False, True]}; in neither: {passes[False, False]}")
    print(f"pass with delegate=False: {alone}")
    return passes[True, False] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
