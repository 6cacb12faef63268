"""Writing a graph as an ONNX model."""
