"""The least that can be asked of the chip. A model with no operator would never call it."""

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

EMPTY_FILE = "empty.int8_edgetpu.tflite"  # its compiled form, in a bundle
EMPTY_SHAPE = (1, 1, 1, 4)


def empty_model() -> bytes:
    """y = x + x, in int8."""
    tensors = [schema.TensorT(), schema.TensorT()]
    for tensor, name in zip(tensors, "xy", strict=True):
        tensor.name, tensor.shape, tensor.type = name, EMPTY_SHAPE, schema.TensorType.INT8
        tensor.quantization = schema.QuantizationParametersT()
        tensor.quantization.scale, tensor.quantization.zeroPoint = [1.0], [0]
    code, add = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode, code.version = schema.BuiltinOperator.ADD, 2
    add.inputs, add.outputs = [0, 0], [1]
    add.builtinOptions = schema.AddOptionsT()
    add.builtinOptionsType = schema.BuiltinOptions.AddOptions
    graph, model = schema.SubGraphT(), schema.ModelT()
    graph.tensors, graph.inputs, graph.outputs, graph.operators = tensors, [0], [1], [add]
    model.version, model.subgraphs = 3, [graph]
    model.buffers, model.operatorCodes = [schema.BufferT()], [code]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
