"""Small ONNX models from text."""

import onnx
import onnx.parser

CONTRIB = ', "com.microsoft" : 1'
"""Imports onnxruntime's own ops, none of which is lowered."""


def model(text, opset=17, extra=""):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}{extra}]> {text}')


def kinds(plan):
    return [step.kind for step in plan._program.steps]
