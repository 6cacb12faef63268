"""A sample node of every lowered op in any of its versions, and ways to run a model."""

from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import regionc as rc
from regionc.onnx import lowerings  # noqa: F401
from regionc.onnx.lowering import LOWERINGS
from tests.support import noise

SCHEMAS = sorted(
    (s for s in onnx.defs.get_all_schemas_with_history() if s.name in LOWERINGS and not (s.domain or s.deprecated)),
    key=lambda schema: (schema.name, schema.since_version),
)
LAST_KERNELS = {"GlobalLpPool": 21}
"""The last opset in which onnxruntime runs an op whose later definition it lacks."""


def in_onnxruntime(proto, feed):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feed)


def in_regionc(proto, feed, backend="numpy", delegate=False, lower="all"):
    return list(rc.compile(rc.from_onnx(proto, delegate=delegate, lower=lower)).run(feed, backend=backend).values())


class Sample(NamedTuple):
    """`fed` are the model's inputs. Each of `given` is an attribute or a constant input, as a schema has it."""

    fed: list
    given: dict = {}  # noqa: RUF012
    outputs: int = 1

    def model(self, op, opset):
        """The model and its feed. What the opset does not know is left out."""
        schema = onnx.defs.get_schema(op, opset)
        feed = {f"x{k}": array for k, array in enumerate(self.fed)}
        later = [formal.name for formal in schema.inputs[len(feed) :]]
        constants = {name: np.asarray(self.given[name]) for name in later if name in self.given}
        attributes = {k: v for k, v in self.given.items() if k in schema.attributes and k not in constants}
        inputs = [*feed, *(name if name in constants else "" for name in later)]
        while not inputs[-1:] or not inputs[-1]:
            inputs.pop()
        outputs = [f"y{k}" for k in range(min(self.outputs, schema.max_output))]
        attributes = {k: v.tolist() if isinstance(v, np.ndarray | np.generic) else v for k, v in attributes.items()}
        graph = helper.make_graph(
            [helper.make_node(op, inputs, outputs, **attributes)],
            op,
            [
                helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
                for k, a in feed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(array, name) for name, array in constants.items()],
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)]), feed


def samples(op, dtype="float32"):
    """Nodes that between them use the op's attributes and optional inputs. Their float data is of `dtype`."""
    return next(found for ops, found in _samples_by_ops(dtype).items() if op in ops.split())


@cache
def _samples_by_ops(dtype):
    def data(*shape, seed=0):
        return (4 * noise(*shape, seed=seed)).astype(dtype)

    def number(value):
        return np.array(value, dtype)

    x, y, image = data(2, 3, 5), data(2, 3, 5, seed=1), data(2, 4, 6, 8)
    positive = np.abs(x) + number(1)
    flags = [noise(2, 3, 5, dtype="bool", seed=seed) for seed in (0, 1)]
    bits = [noise(2, 3, 5, dtype="uint8", seed=seed) for seed in (0, 1)]
    places = np.array([[[4, 0], [1, 3]], [[2, 1], [0, 4]]])
    tuples = np.array([[1, 2], [0, 1]])
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1]}
    scales = {"roi": np.float32([]), "scales": np.float32([1, 1, 1.5, 2])}
    channels = [data(4, seed=k) for k in range(4)]
    statistics = [*channels[:3], np.abs(channels[3]) + number(1)]
    octets = noise(2, 4, 6, 8, dtype="uint8")
    filters, matrix = noise(3, 4, 3, 2, dtype="uint8", seed=1), noise(8, 3, dtype="uint8", seed=1)
    step, zero = np.array(1 / 64, "float32"), np.array(120, "uint8")
    return {
        "Tan Atan Sinh Cosh Asinh Expm1 Softplus Softsign Mish HardSwish Dropout": [Sample([x])],
        "Asin Acos Atanh": [Sample([np.tanh(x / number(8))])],
        "Acosh Log1p": [Sample([positive])],
        "IsInf": [Sample([number([np.inf, 1, -np.inf, np.nan])], {"detect_negative": 0})],
        "CastLike": [Sample([x, places])],
        "Elu Celu ThresholdedRelu HardSigmoid Selu": [
            Sample([x]),
            Sample([x], {"alpha": 0.3, "beta": 0.1, "gamma": 2.0}),
        ],
        "Shrink": [Sample([x], {"lambd": 1.5, "bias": 0.3})],
        "PRelu": [Sample([x, y[0, :, :1]])],
        "Softmax LogSoftmax Hardmax": [Sample([x]), Sample([x], {"axis": 1})],
        "ArgMax ArgMin": [
            Sample([x // number(3)]),
            Sample([x // number(3)], {"axis": 2, "keepdims": 0, "select_last_index": 1}),
        ],
        "ReduceLogSum": [Sample([positive], {"axes": [1], "keepdims": 0})],
        "GlobalAveragePool GlobalMaxPool GlobalLpPool": [Sample([image])],
        "LpPool": [Sample([image], {**window, "ceil_mode": 1})],
        "LayerNormalization RMSNormalization": [
            Sample([x, y[0, 0]]),
            Sample([x, y[0]], {"axis": 1, "B": y[1], "epsilon": 0.5}, 3),
        ],
        "InstanceNormalization GroupNormalization": [Sample([image, *channels[:2]], {"epsilon": 0.5, "num_groups": 2})],
        "BatchNormalization": [Sample([image, *statistics], {"epsilon": 0.5, "consumed_inputs": [0]})],
        "LpNormalization": [Sample([x]), Sample([x], {"p": 1, "axis": 1})],
        "MeanVarianceNormalization": [Sample([image])],
        "LRN": [Sample([image], {"size": 3, "alpha": 0.1, "beta": 0.6, "bias": 2.0})],
        "MatMul": [Sample([x, data(5, 4)]), Sample([x[0, 0], y.mT.copy()])],
        "Gemm": [
            Sample([x[0], y[0], data(3, 1)], {"transB": 1, "beta": 0.5}),
            Sample([x[0], y[0], y[1, 0]], {"transA": 1, "alpha": 2.0}),
        ],
        "Einsum": [Sample([x, y], {"equation": "bik, bjk -> jib"}), Sample([x], {"equation": "...ij->...j"})],
        "ConvTranspose": [
            Sample([image, data(4, 3, 3, 2, seed=1)], {**window, "B": data(6), "group": 2, "output_padding": [1, 0]}),
            Sample([image, data(4, 1, 3, 2, seed=1)], {"strides": [2, 2], "output_shape": [12, 17]}),
        ],
        "QuantizeLinear": [Sample([x, number(0.03), zero])],
        "DequantizeLinear": [Sample([octets, number(0.03), zero])],
        "DynamicQuantizeLinear": [Sample([x], {}, 3)],
        "MatMulInteger": [Sample([octets, matrix, zero, matrix[0]])],
        "ConvInteger": [Sample([octets, filters, zero, zero], window)],
        "QLinearMatMul": [Sample([octets, step, zero, matrix, step, zero, np.array(4 * step), zero])],
        "QLinearConv": [
            Sample(
                [
                    octets,
                    step,
                    zero,
                    filters,
                    np.float32([1, 2, 3]) * step,
                    np.full(3, zero),
                    np.array(16 * step),
                    zero,
                ],
                {**window, "B": np.int32([900, -900, 0])},
            )
        ],
        "CumSum CumProd": [
            Sample(
                [
                    x,
                ],
                {"axis": np.array(2)},
            ),
            Sample([x], {"axis": np.array(1), "exclusive": 1, "reverse": 1}),
        ],
        "Range": [Sample([], {"start": np.array(9), "limit": np.array(-2), "delta": np.array(-3)})],
        "EyeLike": [Sample([x[0]], {"k": 1})],
        "OneHot": [Sample([places], {"depth": np.array(4), "values": number([2, 7]), "axis": 1})],
        "Abs Neg Exp Tanh Sin Cos Sign Floor Ceil Round IsNaN Relu Sigmoid Erf Identity": [Sample([x])],
        "Sqrt Log Reciprocal": [Sample([positive])],
        "Add Sub Mul Less LessOrEqual Greater GreaterOrEqual": [Sample([x, y])],
        "Equal": [Sample(flags)],
        "Div": [Sample([y, positive])],
        "Pow": [Sample([positive, y // number(4)])],
        "Min Max Sum Mean": [Sample([x, y, positive])],
        "And Or Xor": [Sample(flags)],
        "Not": [Sample(flags[:1])],
        "BitwiseAnd BitwiseOr BitwiseXor": [Sample(bits)],
        "BitwiseNot": [Sample(bits[:1])],
        "BitShift": [Sample([bits[0], bits[1] % 8], {"direction": way}) for way in ("LEFT", "RIGHT")],
        "Where": [Sample([flags[0], x, y])],
        "Mod": [Sample([y, positive], {"fmod": 1})],
        "Cast": [Sample([x], {"to": to}) for to in (onnx.TensorProto.INT32, onnx.TensorProto.DOUBLE)],
        "Clip": [Sample([x], given) for given in ({"min": number(-1), "max": number(2)}, {"max": number(1)}, {})],
        "LeakyRelu": [Sample([x]), Sample([x], {"alpha": 0.3})],
        "Gelu": [Sample([x]), Sample([x], {"approximate": "tanh"})],
        "ReduceSum ReduceMean ReduceProd ReduceMin ReduceMax ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp": [
            Sample([x[:1, :2, :2]]),
            Sample([x], {"axes": [1], "keepdims": 0}),
        ],
        "Reshape": [Sample([x], {"shape": [0, -1, 3]})],
        "Flatten": [Sample([x]), Sample([x], {"axis": 2})],
        "Squeeze": [Sample([x[:1, :, :1]]), Sample([x[:1, :, :1]], {"axes": [2]})],
        "Unsqueeze": [Sample([x], {"axes": [0, 3]})],
        "Transpose": [Sample([x]), Sample([x], {"perm": [1, 2, 0]})],
        "Tile": [Sample([x], {"repeats": [1, 2, 1], "tiles": number(2), "axis": number(1)})],
        "Expand": [Sample([x[:, :1]], {"shape": [2, 1, 4, 1]})],
        "ConstantOfShape": [Sample([], {"input": [2, 3], "value": numpy_helper.from_array(number([3]))})],
        "Concat": [Sample([x, y], {"axis": 2})],
        "Split": [Sample([x], {"axis": 2, "split": [1, 4]}, 2), Sample([x], {"axis": 1, "num_outputs": 3}, 3)],
        "Slice": [
            Sample([x], {"starts": [1, -2], "ends": [9, -1]}),
            Sample([x], {"starts": [1, 0], "ends": [5, 2], "axes": [2, 1], "steps": [2, 1]}),
        ],
        "Pad": [
            Sample([x], {"pads": [0, 1, 2, 1, 0, 1], "paddings": [0, 1, 2, 1, 0, 1], **given})
            for given in ({}, {"value": 3.0, "constant_value": number(3)}, {"mode": "reflect"}, {"mode": "edge"})
        ],
        "CenterCropPad": [Sample([x], {"shape": [6, 2], "axes": [1, 2]})],
        "DepthToSpace": [Sample([image], {"blocksize": 2}), Sample([image], {"blocksize": 2, "mode": "CRD"})],
        "SpaceToDepth": [Sample([image], {"blocksize": 2})],
        "Gather": [Sample([x, tuples[1]]), Sample([x, places], {"axis": 2})],
        "GatherElements": [Sample([x, places], {"axis": 2})],
        "GatherND": [Sample([x, tuples]), Sample([x, tuples[:, :1]], {"batch_dims": 1})],
        "Scatter ScatterElements": [Sample([x, places, y[:, :2, :2]], {"axis": 2, "reduction": "add"})],
        "ScatterND": [Sample([x, tuples, y[:, 0]], {"reduction": "none"})],
        "ReverseSequence": [Sample([x, np.array([2, 1, 2])])],
        "Trilu": [Sample([x]), Sample([x], {"k": 1, "upper": 0})],
        "Resize Upsample": [Sample([image], {**scales, "mode": mode}) for mode in ("nearest", "linear")],
        "AveragePool": [Sample([image], window), Sample([image], {**window, "count_include_pad": 1})],
        "MaxPool": [Sample([image], window, 2), Sample([image], {**window, "ceil_mode": 1, "dilations": [1, 2]})],
        "Conv": [
            Sample([image], {**window, "W": data(4, 1, 3, 2, seed=1), "B": data(4, seed=2), "group": 4}),
            Sample([image, data(3, 4, 2, 3, seed=1)], {"auto_pad": "SAME_LOWER", "strides": [1, 2]}),
        ],
        "Col2Im": [Sample([data(1, 4, 6)], {"image_shape": [3, 4], "block_shape": [2, 2]})],
        "GridSample": [Sample([image, data(2, 3, 5, 2, seed=1) / number(4)], {"padding_mode": "border"})],
    }
