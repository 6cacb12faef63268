"""The ways in which a model's file comes to be. Each takes the path to write, and inputs of the model's shapes."""

import shutil
import warnings

import numpy as np

CALIBRATION_SAMPLES = 4


def calibrate_batch_norms(network, tensors):
    """With their initial statistics, activations shrink at each layer, until any answer passes for right."""
    import torch

    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.reset_parameters()
        norm.momentum = None  # a plain average, which after one batch is that batch's statistics
        norm.train()
    with torch.no_grad():
        network(*tensors)
    network.eval()


def export(architecture, path, inputs, dynamic_axes=None):
    """`architecture` names a function of `networks`, which loads torch and transformers."""
    import networks
    import torch

    torch.manual_seed(0)
    network = getattr(networks, architecture)().eval()
    tensors = tuple(map(torch.from_numpy, inputs.values()))
    calibrate_batch_norms(network, tensors)
    with warnings.catch_warnings(action="ignore"):  # the tracer warns of every shape that it fixes
        torch.onnx.export(
            network, tensors, path, input_names=list(inputs), dynamic_axes=dynamic_axes, opset_version=17, dynamo=False
        )


def export_quantised(architecture, path, inputs):
    """In QDQ form, with uint8 activations and int8 weights."""
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    rng = np.random.default_rng(1)
    samples = [{name: rng.random(x.shape, x.dtype) for name, x in inputs.items()} for _ in range(CALIBRATION_SAMPLES)]

    class Reader(CalibrationDataReader):
        def get_next(self):
            return samples.pop() if samples else None

    floats = path.with_stem("floats")
    export(architecture, floats, inputs)
    quantize_static(floats, path, Reader(), weight_type=QuantType.QInt8, activation_type=QuantType.QUInt8)


def download(repository, path, inputs):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), path)
