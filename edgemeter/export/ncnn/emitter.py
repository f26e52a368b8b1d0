"""The Emitter, through which the lowerings write an ncnn file's layers and weights."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.editing import output_names
from edgemeter.export.graph.layers import is_layer
from edgemeter.export.graph.naming import Names
from edgemeter.export.graph.nodes import operand, origin_of, unsupported
from edgemeter.export.graph.values import (
    ContentKey,
    Shape,
    array_of,
    content_key,
    is_constant,
    shape_of,
    size_of,
)
from edgemeter.export.ncnn.param_file import Layer, Setting, shape_settings, write_layers
from edgemeter.runtimes.ncnn import MAX_RANK, mat_shape

FLOAT32_TAG = np.zeros(1)  # before a kernel, which might also be stored in other types
_MAX_NAME = 200
_MIN_TIED = 4096  # weights; a shared kernel is packed anew at each call, so small ones are copied


class Blob(NamedTuple):
    """A tensor in the file. It has its value's elements, in order, but may have another shape."""

    name: str
    shape: Shape


class Emitter:
    """Collects layers. It keeps each value's blob, and reshapes one only when it has to."""

    def __init__(self, graph: ir.Graph) -> None:
        self.node: ir.Node | None = None  # that is being written
        self.blobs: dict[ir.Value, Blob] = {}
        self.fused: set[ir.Node] = set()  # activations that the layer before them has done
        self._graph = graph
        self._names = Names()
        self._layers: list[Layer] = []
        self._weights: list[bytes] = []
        self._shaped: dict[tuple[str, Shape] | ContentKey, Blob] = {}
        large = [node for node in filter(is_layer, graph) if size_of(operand(node, 1)) >= _MIN_TIED]
        keys = {layer: content_key(array_of(operand(layer, 1))) for layer in large}
        uses = Counter(keys.values())
        self.tied = {layer for layer, key in keys.items() if uses[key] > 1}  # they share a kernel
        for value in graph.inputs:
            shape = mat_shape(shape_of(value))
            settings = shape_settings(shape)
            self.blobs[value] = self.layer("Input", [], shape, settings, name=value.name)
        self._outputs = [self._unique(name) for name in output_names(graph)]

    def layer(
        self,
        kind: str,
        inputs: Sequence[Blob],
        shape: Sequence[int] | None = None,
        settings: Mapping[int, Setting] | None = None,
        weights: Sequence[np.ndarray] = (),
        name: str | None = None,
    ) -> Blob:
        """Add a layer, and return its result, which without `shape` is like its first input."""
        module = "" if self.node is None else origin_of(self.node).module
        name = self._unique(name or (f"{module}/{kind}" if module else kind))
        input_names = [blob.name for blob in inputs]
        self._layers.append(Layer(kind, name, input_names, [name], settings or {}))
        self._weights += [array.astype("<f4").tobytes() for array in weights]
        return Blob(name, inputs[0].shape if shape is None else tuple(shape))

    def split(self, x: Blob, axis: int, count: int) -> list[Blob]:
        """`x` in `count` equal parts along an axis."""
        if count == 1:
            return [x]
        length = x.shape[axis] // count
        shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
        first = self.layer("Slice", [x], shape, {0: [length] * count, 1: axis})
        names = self._layers[-1].outputs
        names += [self._unique(first.name) for _ in range(1, count)]
        return [Blob(name, shape) for name in names]

    def joined(self, parts: Sequence[Blob], axis: int) -> Blob:
        """The parts side by side along an axis."""
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.layer("Concat", parts, shape, {0: axis}) if parts[1:] else parts[0]

    def blob(self, value: ir.Value, shape: Sequence[int] | None = None) -> Blob:
        """The value in this shape; without one, in whichever it has."""
        if not is_constant(value):
            return self.reshaped(self.blobs[value], shape or self.blobs[value].shape)
        shape = self._allowed(shape or usual_shape(value))
        return self.constant(array_of(value).reshape(shape))

    def constant(self, array: np.ndarray) -> Blob:
        """A blob that holds the array. Equal arrays are stored once."""
        if (key := content_key(array)) not in self._shaped:
            settings = shape_settings(array.shape)
            self._shaped[key] = self.layer("MemoryData", [], array.shape, settings, [array])
        return self._shaped[key]

    def reshaped(self, blob: Blob, shape: Sequence[int]) -> Blob:
        shape = self._allowed(shape)
        if shape != blob.shape and (blob.name, shape) not in self._shaped:
            settings = shape_settings(shape)
            self._shaped[blob.name, shape] = self.layer("Reshape", [blob], shape, settings)
        return self._shaped.get((blob.name, shape), blob)

    def finish(self) -> tuple[str, bytes]:
        """The text of the .param file, and the weights."""
        results = [self.blob(value, mat_shape(shape_of(value))) for value in self._graph.outputs]
        # ncnn takes the blobs that nothing reads for outputs, in the order of their layers.
        for name, blob in zip(self._outputs, results, strict=True):
            self._layers.append(Layer("Noop", name, [blob.name], [name]))
        return write_layers(self._with_splits()), b"".join(self._weights)

    def _with_splits(self) -> list[Layer]:
        """The layers, with a Split after each whose result is read more than once."""
        reads = Counter(name for layer in self._layers for name in layer.inputs)
        copies: dict[str, list[str]] = {}
        layers = []
        for layer in self._layers:
            inputs = [copies[name].pop() if name in copies else name for name in layer.inputs]
            layers.append(replace(layer, inputs=inputs))
            for shared in (name for name in layer.outputs if reads[name] > 1):
                copies[shared] = [self._unique(shared) for _ in range(reads[shared])]
                name = self._unique(f"{shared}/Split")
                layers.append(Layer("Split", name, [shared], copies[shared][::-1]))
        return layers

    def _unique(self, name: str) -> str:
        return self._names.unique(re.sub(r"[^!-~]", "_", name)[-_MAX_NAME:])

    def _allowed(self, shape: Sequence[int]) -> Shape:
        if self.node is not None and (len(shape) > MAX_RANK or 0 in shape):
            raise unsupported(self.node, f"ncnn has no tensor of shape {tuple(shape)}")
        return tuple(shape)


def usual_shape(value: ir.Value) -> Shape:
    """The value's shape, without leading axes of length 1 beyond three, and with at least one."""
    shape = shape_of(value) or (1,)
    while len(shape) > 3 and shape[0] == 1:
        shape = shape[1:]
    return shape
