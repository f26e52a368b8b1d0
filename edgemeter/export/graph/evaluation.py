"""Runs one operator on constants, or a whole ONNX model, on the host."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from edgemeter.export.graph.nodes import OPSET

Predict = Callable[[Sequence[np.ndarray]], list[np.ndarray]]  # float, in PyTorch's layout

# The commonest cases, where starting a runtime would cost a hundred times more than the work.

_IN_NUMPY: dict[str, Callable[..., np.ndarray]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Concat": lambda *arrays, axis: np.concatenate(arrays, axis),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Cast": lambda x, to, **_: x.astype(onnx.helper.tensor_dtype_to_np_dtype(to)),
}


def open_session(model: bytes | Path, optimize: bool = True) -> onnxruntime.InferenceSession:
    """An onnxruntime session on one thread of the CPU."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    options.intra_op_num_threads = 1  # the same sums in the same order on any host
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_session(
    session: onnxruntime.InferenceSession, inputs: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """All of the session's outputs, for inputs given in the model's order."""
    feed = {
        own.name: x.transpose(0, 2, 3, 1) if _is_frame(own, x) else x
        for own, x in zip(session.get_inputs(), inputs, strict=True)
    }
    return session.run(None, feed)


def _is_frame(declared: Any, planes: np.ndarray) -> bool:
    """Whether the file takes these bytes with their channels last, as with --uint8-input."""
    is_photo = planes.dtype == np.uint8 and planes.shape[:2] == (1, 3)
    return is_photo and declared.shape == [1, *planes.shape[2:], 3]


def node_proto(
    op_type: str, present: Sequence[bool], outputs: int, attributes: dict[str, Any]
) -> onnx.NodeProto:
    """A node on its own, reading i0, i1, ... and writing o0, o1, ..."""
    return onnx.helper.make_node(
        op_type,
        [f"i{index}" if given else "" for index, given in enumerate(present)],
        [f"o{index}" for index in range(outputs)],
        **{name: value for name, value in attributes.items() if value != []},
    )


def evaluate(
    op_type: str, inputs: Sequence[np.ndarray | None], outputs: int = 1, **attributes: Any
) -> list[np.ndarray]:
    """The results of one ONNX operator on arrays, computed by numpy or onnxruntime."""
    if op_type in _IN_NUMPY:
        return [np.asarray(_IN_NUMPY[op_type](*inputs, **attributes))]
    node = node_proto(op_type, [each is not None for each in inputs], outputs, attributes)
    given = {f"i{index}": each for index, each in enumerate(inputs) if each is not None}
    typed = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        for name, array in given.items()
    ]
    untyped = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "constant", typed, untyped),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=9,
    )
    session = open_session(model.SerializeToString(), optimize=False)
    return session.run(None, {name: np.array(array, order="C") for name, array in given.items()})
