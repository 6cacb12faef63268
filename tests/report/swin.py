"""A model with the traits of Swin2SR as torch exports it, at any size.

Its nodes have long paths that begin each other, its shape arithmetic and position biases fold, its Pads add nothing,
and its layers are all alike. It also has a Sigmoid that runs, a node that nothing reads, and quantised weights.
"""

from collections import Counter

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.support import noise

WINDOW, HEADS = 8, 2


class _Exporter:
    def __init__(self):
        self.nodes, self.weights, self.scope = [], [], ""
        self._counts = Counter()

    def node(self, kind, *inputs, at="", **attributes):
        stem = f"/model/{self.scope}{at}{kind}"
        name = f"{stem}_{self._counts[stem]}" if self._counts[stem] else stem
        self._counts[stem] += 1
        self.nodes.append(helper.make_node(kind, inputs, [f"{name}_output_0"], name, **attributes))
        return f"{name}_output_0"

    def ints(self, *values):
        return self.node("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def weight(self, label, *shape, dtype=np.float32):
        name = f"model/{self.scope}{label}".replace("/", ".")
        self.weights.append(numpy_helper.from_array((noise(*shape, seed=len(self.weights)) * 9).astype(dtype), name))
        return name

    def reshape(self, x, *shape):
        return self.node("Reshape", x, self.ints(*shape))

    def linear(self, x, at, rows, columns):
        product = self.node("MatMul", x, self.weight(f"{at}weight", rows, columns), at=at)
        return self.node("Add", product, self.weight(f"{at}bias", columns), at=at)

    def norm(self, x, at, channels):
        return self.node("LayerNormalization", x, self.weight(f"{at}weight", channels), at=at)

    def roll(self, x, shift, axis):
        bounds = (shift, 2**31), (0, shift)
        halves = [self.node("Slice", x, self.ints(start), self.ints(end), self.ints(axis)) for start, end in bounds]
        return self.node("Concat", *halves, axis=axis)

    def attention(self, x, channels):
        at, tokens = "attention/self/", WINDOW**2

        def heads(role, order):
            split = self.reshape(
                self.linear(x, f"{at}{role}/", channels, channels), -1, tokens, HEADS, channels // HEADS
            )
            return self.node("Transpose", split, at=at, perm=order)

        scores = self.node("MatMul", heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1]), at=at)
        bias = self.node("Transpose", self.weight(f"{at}table", tokens, tokens, HEADS), at=at, perm=[2, 0, 1])
        bias = self.node("Expand", self.node("Sigmoid", bias, at=at), self.ints(1, 1, 1, 1), at=at)
        scores = self.node("Mul", scores, self.node("Exp", self.weight(f"{at}scale", HEADS, 1, 1), at=at), at=at)
        scores = self.node("Softmax", self.node("Add", scores, bias, at=at), at=at)
        mixed = self.node("MatMul", scores, heads("value", [0, 2, 1, 3]), at=at)
        merged = self.node("Reshape", self.node("Transpose", mixed, at=at, perm=[0, 2, 1, 3]), self.node("Shape", x))
        return self.linear(merged, "attention/output/dense/", channels, channels)

    def layer(self, x, side, channels, shift):
        image = self.node("Pad", self.reshape(x, 1, side, side, channels), self.ints(*[0] * 8))
        if shift:
            image = self.roll(self.roll(image, shift, 1), shift, 2)
        across, swap = side // WINDOW, [0, 1, 3, 2, 4, 5]
        windows = self.node("Transpose", self.reshape(image, 1, across, WINDOW, across, WINDOW, channels), perm=swap)
        windows = self.attention(self.reshape(windows, -1, WINDOW**2, channels), channels)
        image = self.node("Transpose", self.reshape(windows, 1, across, across, WINDOW, WINDOW, channels), perm=swap)
        x = self.node("Add", x, self.norm(self.reshape(image, 1, -1, channels), "layernorm_before/", channels))
        hidden = self.linear(x, "intermediate/dense/", channels, 2 * channels)
        hidden = self.node("Mul", hidden, self.node("Sigmoid", hidden, at="intermediate/"), at="intermediate/")
        return self.node("Add", x, self.linear(hidden, "output/dense/", 2 * channels, channels))

    def quantised_conv(self, x, at, *shape):
        stored = self.weight(f"{at}weight", *shape, dtype=np.int8), self.weight(f"{at}scale")
        return self.node("Conv", x, self.node("DequantizeLinear", *stored, at=at), at=at, auto_pad="SAME_UPPER")


def swin(stages, layers, side, channels):
    exporter = _Exporter()
    first = exporter.node("Conv", "x", exporter.weight("weight", channels, 3, 1, 1))
    exporter.node("Relu", first, at="unused/")
    x = exporter.node("Transpose", exporter.reshape(first, 1, channels, -1), perm=[0, 2, 1])
    for stage, layer in np.ndindex(stages, layers):
        exporter.scope = f"encoder/stages.{stage}/layers.{layer}/"
        x = exporter.layer(x, side, channels, shift=layer % 2 * WINDOW // 2)
    exporter.scope = "upsample/"
    x = exporter.reshape(exporter.node("Transpose", x, perm=[0, 2, 1]), 1, channels, side, side)
    x = exporter.quantised_conv(exporter.node("Add", x, first), "mix/", channels, channels, 1, 1)
    x = exporter.quantised_conv(x, "wide/", channels, channels, 3, 3)
    x = exporter.quantised_conv(x, "last/", 12, channels, 1, 1)
    y = exporter.node("DepthToSpace", x, blocksize=2)
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, side, side])]
    outputs = [helper.make_tensor_value_info(y, TensorProto.FLOAT, None)]
    graph = helper.make_graph(exporter.nodes, "swin", inputs, outputs, exporter.weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
