"""Writing ONNX at a target's opset, and checking that a file keeps to it."""
