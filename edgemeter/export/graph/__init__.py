"""The graph: the intermediate representation that rewrites, quantization and writers share.

It is an `onnx_ir` graph at opset 20 in which every shape is known, plus three operators of our own:
`Linear(x, weights[out, in], bias)` on the last axis; `Normalize(x; axes, epsilon)`, which brings
those axes to mean 0 and variance 1; and `Rsqrt`. Constants are free values, not initializers.
"""
