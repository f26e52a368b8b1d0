"""Captures an existing ONNX file for export. Its reference is onnxruntime on the original."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
import onnx_ir as ir

from edgemeter.errors import EdgemeterError, UsageError, first_line
from edgemeter.export.capture.tracing import Captured, does_not_run
from edgemeter.export.graph.evaluation import open_session, run_session
from edgemeter.export.graph.nodes import OPSET
from edgemeter.export.graph.reading import read_graph
from edgemeter.export.graph.values import Shape
from edgemeter.schemas.bundle import Sample


class OnnxSource:
    """Loads an ONNX file, describes its inputs, and captures it as our graph."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._model = onnx.load(path, format="protobuf")
            self._session = open_session(self._model.SerializeToString(), optimize=False)
        except Exception as error:  # protobuf's and onnxruntime's exceptions share no other base
            raise EdgemeterError(
                f"onnxruntime cannot load {path}: {first_line(error)} Export the file again, and "
                "keep any file of weights beside it."
            ) from error
        weights = {each.name for each in self._model.graph.initializer}
        self._inputs = [each for each in self._model.graph.input if each.name not in weights]

    def parameters(self) -> int:
        """The number of elements in the file's float32 initializers."""
        weights = self._model.graph.initializer
        return sum(math.prod(x.dims) for x in weights if x.data_type == onnx.TensorProto.FLOAT)

    def input_types(self) -> list[np.dtype]:
        """Each input's dtype. Only float32, integers and booleans are accepted."""
        types = []
        for each in self._inputs:
            code = each.type.tensor_type.elem_type
            kind = onnx.TensorProto.DataType.Name(code).lower()
            if kind != "float" and not kind.startswith(("int", "uint", "bool")):
                raise EdgemeterError(
                    f"The input {each.name} of {self._path} is of type {kind}. Export the file "
                    "again in float32."
                )
            types.append(onnx.helper.tensor_dtype_to_np_dtype(code))
        return types

    def input_shapes(self, given: Sequence[Shape]) -> list[Shape]:
        """Each input's shape: those `given`, or else the file's own, which must be fixed."""
        if given:
            self._check_count(len(given))
            return list(given)
        shapes = []
        for each in self._inputs:
            axes = each.type.tensor_type.shape.dim
            if not each.type.tensor_type.HasField("shape") or any(x.dim_value < 1 for x in axes):
                found = ", ".join(str(x.dim_value or x.dim_param or "?") for x in axes) or "?"
                raise UsageError(
                    f"The input {each.name} of {self._path} has the open shape ({found}). "
                    "Fix it with --input-shape, once for each input."
                )
            shapes.append(tuple(axis.dim_value for axis in axes))
        return shapes

    def capture(self, inputs: Sequence[np.ndarray], keywords: Sequence[str]) -> Captured:
        """The file as our graph, with its outputs for `inputs`, which `keywords` may name."""
        self._check_count(len(inputs))
        if keywords:
            names = [each.name for each in self._inputs]
            if set(keywords) != set(names):
                raise UsageError(f"The inputs of {self._path} are {', '.join(names)}. Use those.")
            inputs = [inputs[keywords.index(name)] for name in names]
        try:
            outputs = run_session(self._session, inputs)
        except Exception as error:
            raise does_not_run(inputs, error) from error
        graph = read_graph(ir.from_proto(self._at_our_opset()).graph, [x.shape for x in inputs])
        return Captured(graph, Sample(list(inputs), outputs))

    def _check_count(self, count: int) -> None:
        if count != len(self._inputs):
            raise UsageError(
                f"{self._path} has the inputs {', '.join(each.name for each in self._inputs)}, "
                f"but {count} were given. Give --input-shape once for each, in order."
            )

    def _at_our_opset(self) -> onnx.ModelProto:
        model = self._model
        try:
            if model.functions:
                model = onnx.inliner.inline_local_functions(model)
            converted = onnx.version_converter.convert_version(model, OPSET)
        except Exception as error:
            raise EdgemeterError(
                f"Cannot bring {self._path} to opset {OPSET}: {first_line(error)} "
                f"Export the file again at opset {OPSET}."
            ) from error
        # The converter drops the notes that say which PyTorch module a node came from.
        notes = {node.name: node.metadata_props for node in model.graph.node if node.name}
        for node in converted.graph.node:
            if not node.metadata_props:
                node.metadata_props.extend(notes.get(node.name, ()))
        return converted
