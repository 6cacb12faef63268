"""The peers of the movement workloads. A contestant turns a chain and an input into a function of no arguments to time.

Peers get their input in their own form beforehand, and may leave the result in it, so no conversion is timed.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

THREADS = 2
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ["PJRT_NPROC"] = str(THREADS)  # XLA would take every core


class NumpyOps:
    """The operations of a chain, for any library with NumPy's names."""

    def __init__(self, module):
        self.np = module

    def __getattr__(self, name):
        return getattr(self.np, name)

    def shape(self, x):
        return tuple(x.shape)

    def broadcast(self, x, shape):
        return self.np.broadcast_to(x, shape)

    def every_other(self, x, row, column):
        return x[:, :, row::2, column::2]

    def pixel_shuffle(self, x, b):
        n, c, h, w = x.shape
        return x.reshape(n, c // b**2, b, b, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c // b**2, h * b, w * b)

    def reflect_pad(self, x, width):
        return self.np.pad(x, [(0, 0), (0, 0), (width, width), (width, width)], "reflect")


class TorchOps(NumpyOps):
    def transpose(self, x, axes):
        return x.permute(axes)

    def pixel_shuffle(self, x, b):
        return self.np.pixel_shuffle(x, b)

    def reflect_pad(self, x, width):
        return self.np.nn.functional.pad(x, [width] * 4, "reflect")


class OnnxOps:
    """Builds a model. A tensor is its name and an array of its shape."""

    def __init__(self):
        self.nodes, self.constants, self.numpy = [], [], NumpyOps(np)

    def node(self, op, inputs, result, **attributes):
        from onnx import helper, numpy_helper

        names = []
        for operand in inputs:
            if isinstance(operand, tuple):
                names.append(operand[0])
            else:
                names.append(f"c{len(self.constants)}")
                self.constants.append(numpy_helper.from_array(np.array(operand, np.int64), names[-1]))
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0], result

    def shape(self, x):
        return x[1].shape

    def reshape(self, x, shape):
        return self.node("Reshape", [x, list(shape)], x[1].reshape(shape))

    def transpose(self, x, axes):
        return self.node("Transpose", [x], x[1].transpose(axes), perm=axes)

    def concatenate(self, parts, axis):
        return self.node("Concat", parts, np.concatenate([part[1] for part in parts], axis), axis=axis)

    def roll(self, x, shift, axis):
        n = x[1].shape[axis]
        ends = (-shift % n, n), (0, -shift % n)
        parts = [self.node("Slice", [x, [a], [b], [axis]], x[1].take(range(a, b), axis)) for a, b in ends]
        return self.concatenate(parts, axis)

    def broadcast(self, x, shape):
        return self.node("Expand", [x, list(shape)], np.broadcast_to(x[1], shape))

    def tile(self, x, repeats):
        return self.node("Tile", [x, list(repeats)], np.tile(x[1], repeats))

    def every_other(self, x, row, column):
        operands = [x, [row, column], list(x[1].shape[2:]), [2, 3], [2, 2]]
        return self.node("Slice", operands, self.numpy.every_other(x[1], row, column))

    def pixel_shuffle(self, x, b):
        return self.node("DepthToSpace", [x], self.numpy.pixel_shuffle(x[1], b), blocksize=b, mode="CRD")

    def reflect_pad(self, x, width):
        return self.node("Pad", [x, [0, 0, width, width] * 2], self.numpy.reflect_pad(x[1], width), mode="reflect")


def onnx_model(chain, x):
    from onnx import helper

    ops = OnnxOps()
    name, y = chain(ops, ("x", x))
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    sides = [[helper.make_tensor_value_info(n, kind, a.shape)] for n, a in (("x", x), (name, y))]
    graph = helper.make_graph(ops.nodes, "chain", *sides, ops.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def numpy(chain, x):
    return lambda: np.ascontiguousarray(chain(NumpyOps(np), x))


def torch_eager(chain, x, wrap=lambda function: function):
    import torch

    torch.set_num_threads(THREADS)
    ops, tensor = TorchOps(torch), torch.from_numpy(x)
    function = wrap(lambda x: chain(ops, x).contiguous())
    return lambda: function(tensor)


def torch_compile(chain, x):
    import torch

    torch.compiler.reset()
    return torch_eager(chain, x, lambda function: torch.compile(function, dynamic=False))


def onnxruntime(chain, x):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = ort.InferenceSession(onnx_model(chain, x).SerializeToString(), options)
    return lambda: session.run(None, {"x": x})[0]


def xla(chain, x):
    import jax

    function, array = jax.jit(lambda x: chain(NumpyOps(jax.numpy), x)), jax.device_put(x)
    return lambda: function(array).block_until_ready()


@contextlib.contextmanager
def _silenced():
    """MNN prints from C++."""
    sys.stdout.flush()
    saved = os.dup(1)
    with open(os.devnull, "w") as sink:
        os.dup2(sink.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


class _MnnResult:
    def __init__(self, tensor, dtype):
        self.tensor, self.dtype = tensor, dtype

    def __array__(self, dtype=None, copy=None):
        import MNN

        shape = self.tensor.getShape()
        host = MNN.Tensor(shape, self.tensor.getDataType(), np.zeros(shape, self.dtype), MNN.Tensor_DimensionType_Caffe)
        self.tensor.copyToHostTensor(host)
        return host.getNumpyData().reshape(shape).copy()


def mnn(chain, x):
    # `MNN.tools` installs a logger that reports to an outside service, so the converter is called directly.
    with _silenced(), tempfile.TemporaryDirectory() as folder:
        import _tools
        import MNN

        source, target = (str(Path(folder) / name) for name in ("chain.onnx", "chain.mnn"))
        Path(source).write_bytes(onnx_model(chain, x).SerializeToString())
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", source, "--MNNModel", target])
        interpreter = MNN.Interpreter(target)
        session = interpreter.createSession({"numThread": THREADS, "precision": "high"})
    feed = interpreter.getSessionInput(session)
    feed.copyFrom(MNN.Tensor(x.shape, feed.getDataType(), x, MNN.Tensor_DimensionType_Caffe))
    result = _MnnResult(interpreter.getSessionOutput(session), x.dtype)

    def run():
        interpreter.runSession(session)
        return result

    return run


PEERS = {
    "NumPy": numpy,
    "torch": torch_eager,
    "torch.compile": torch_compile,
    "onnxruntime": onnxruntime,
    "XLA": xla,
    "MNN": mnn,
}
