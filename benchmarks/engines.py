"""The peers of whole models. Each loads a model, and gives a function of no arguments that returns its outputs."""

from functools import partial
from importlib.util import find_spec

from contestants import THREADS


def onnxruntime(model, optimise=True):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3  # its warnings would break up the table
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return partial(ort.InferenceSession(model.path, options).run, None, model.inputs)


def openvino(model):
    import openvino as ov

    core = ov.Core()
    network = core.read_model(model.path)
    network.reshape({name: list(x.shape) for name, x in model.inputs.items()})
    # Without the hint, it computes in bfloat16 where the processor can.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS, "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(model.inputs, share_inputs=True).to_tuple()


def float_peers():
    """OpenVINO is in no extra, as it depends on a telemetry package: `pip install --no-deps openvino` avoids that."""
    peers = {"onnxruntime": onnxruntime}
    if find_spec("openvino"):
        peers["OpenVINO"] = openvino
    return peers
