"""The one representation that rewrites, quantization and writers share.

It is an `onnx_ir` graph at opset 20 in which every shape is known, plus two operators of our own:
`Linear(x, weights[out, in], bias)` on the last axis, and `Normalize(x; axes, epsilon)`, which
brings those axes to mean 0 and variance 1. Constants are free values, not initializers.
"""
