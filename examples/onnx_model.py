"""Write a small attention block as attention.onnx, plan it, and check it against onnxruntime.

Needs the `onnx` extra. The products read their heads through strides, so nothing is transposed.
"""

import onnx
import onnx.parser

import regionc as rc

TEXT = """
<ir_version: 8, opset_import: ["" : 17]>
attention (float[batch, 49, 96] x) => (float[batch, 49, 32] y)
<int64[4] split = {0, 49, 12, 8}, int64[3] merged = {0, 49, 32}> {
    parts = Reshape(x, split)
    heads = Transpose<perm = [0, 2, 1, 3]>(parts)
    q, k, v = Split<axis = 1>(heads)
    kt = Transpose<perm = [0, 1, 3, 2]>(k)
    scores = MatMul(q, kt)
    weights = Softmax(scores)
    mixed = MatMul(weights, v)
    tokens = Transpose<perm = [0, 2, 1, 3]>(mixed)
    y = Reshape(tokens, merged)
}
"""

onnx.save(onnx.parser.parse_model(TEXT), "attention.onnx")
graph = rc.from_onnx("attention.onnx", shapes={"x": (8, 49, 96)})
print(rc.compile(graph))
report = rc.verify(graph)
print(report)
assert report.ok
