"""Small ONNX models from text."""

import onnx
import onnx.parser


def model(text, opset=17, extra=""):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}{extra}]> {text}')


def kinds(plan):
    return [step.kind for step in plan._program.steps]
