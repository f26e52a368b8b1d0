"""The stand-in TensorRT's arithmetic, in the host's Python: a board's may have numpy alone.

Reads pickled (function, arguments) and writes pickled results, which hold plain types only.
"""

import pickle
import sys
from functools import cache

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper


def describe(content):
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(content)).graph

    def tensor(value):
        kind = value.type.tensor_type
        shape = tuple(each.dim_value or -1 for each in kind.shape.dim)
        return value.name, shape, helper.tensor_dtype_to_np_dtype(kind.elem_type).name

    tensors = {x.name: tensor(x) for x in (*graph.value_info, *graph.output)}
    nodes = [(x.name, x.op_type, [tensors[name] for name in x.output]) for x in graph.node]
    return list(map(tensor, graph.input)), list(map(tensor, graph.output)), nodes


def narrowed(content, halved):
    """Results in `halved`, and all that are float16, go past float16's range to infinity.

    A plain Cast would not do, since onnxruntime computes in float32 and drops such casts.
    """
    _, _, nodes = describe(content)
    model = onnx.load_from_string(content)
    originals = list(model.graph.node)
    rebuilt = []
    model.graph.initializer.extend(
        helper.make_tensor(name, TensorProto.FLOAT, [], [value])
        for name, value in (("standin.most", 65504), ("standin.infinity", np.inf))
    )
    for node, (_, _, outputs) in zip(originals, nodes, strict=True):
        rebuilt.append(node)
        for index, (name, _, dtype) in enumerate(outputs):
            if dtype == "float16" or name in halved:
                node.output[index] = f"{name}.0"
                to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
                rebuilt += [
                    helper.make_node("Cast", [f"{name}.0"], [f"{name}.1"], to=TensorProto.FLOAT),
                    helper.make_node("Abs", [f"{name}.1"], [f"{name}.2"]),
                    helper.make_node("Greater", [f"{name}.2", "standin.most"], [f"{name}.3"]),
                    helper.make_node(
                        "Where", [f"{name}.3", "standin.infinity", f"{name}.1"], [f"{name}.4"]
                    ),
                    helper.make_node("Cast", [f"{name}.4"], [name], to=to),
                ]
    graph = model.graph
    graph.CopyFrom(helper.make_graph(rebuilt, "g", graph.input, graph.output, graph.initializer))
    return model.SerializeToString()


@cache
def session_of(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(content, options)


def compute(content, inputs, outputs):
    """Tensors are (name, shape, the engine's type, the file's type), inputs with their bytes."""
    feed = {
        name: np.frombuffer(data, held).astype(dtype).reshape(shape)
        for (name, shape, held, dtype), data in inputs
    }
    results = session_of(content).run([each[0] for each in outputs], feed)
    return [x.astype(each[2]).tobytes() for x, each in zip(results, outputs, strict=True)]


if __name__ == "__main__":
    while sys.stdin.buffer.peek(1):
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(globals()[function](*arguments), sys.stdout.buffer, protocol=3)
        sys.stdout.buffer.flush()
