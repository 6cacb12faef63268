"""The standard ops, by how they treat axes."""

RESHAPES = frozenset({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"})
MOVEMENT = RESHAPES | {
    *("Transpose", "Slice", "Concat", "Split", "Tile", "Expand", "Pad", "Gather", "DepthToSpace", "SpaceToDepth"),
}

BROADCASTING = frozenset({
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Sum", "Mean", "Where"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor"),
    *("BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor"),
})  # fmt: skip
"""Elementwise, and each operand may be broadcast."""

UNARY = frozenset({
    *("Abs", "Neg", "Sign", "Reciprocal", "Sqrt", "Exp", "Expm1", "Log", "Log1p", "Erf", "Floor", "Ceil", "Round"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"),
    *("Relu", "LeakyRelu", "ThresholdedRelu", "Elu", "Selu", "Celu", "Gelu", "Sigmoid", "HardSigmoid", "HardSwish"),
    *("Softplus", "Softsign", "Mish", "Swish", "Shrink", "Clip", "Cast", "CastLike", "Not", "BitwiseNot"),
    *("IsNaN", "IsInf", "Dropout", "Bernoulli", "RandomNormalLike", "RandomUniformLike", "DynamicQuantizeLinear"),
})  # fmt: skip
"""Elementwise on the first operand. The others are parameters."""

REDUCTIONS = frozenset({
    *("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMin", "ReduceMax", "ReduceL1", "ReduceL2"),
    *("ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"),
})  # fmt: skip

SOFTMAXES = frozenset({"Softmax", "LogSoftmax", "Hardmax"})
"""Before opset 13 they work on all the axes from `axis` on."""

QUANTISERS = frozenset({"QuantizeLinear", "DequantizeLinear"})
