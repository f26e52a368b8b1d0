"""Each file format: how it is written, checked against a target, and run on the host."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir

from edgemeter.export.bundle import TensorSpec
from edgemeter.export.graph.access import dtype_of, shape_of
from edgemeter.export.graph.evaluation import open_session, run_session
from edgemeter.export.graph.grids import grid_of
from edgemeter.export.onnx.check import onnx_problems
from edgemeter.export.onnx.writer import write_onnx
from edgemeter.export.targets import Target
from edgemeter.export.tflite.check import tflite_problems
from edgemeter.export.tflite.emitter import stored_dtype
from edgemeter.export.tflite.running import open_tflite
from edgemeter.export.tflite.writer import write_tflite

Runner = Callable[[Sequence[np.ndarray]], list[np.ndarray]]  # float, in PyTorch's layout


@dataclass(frozen=True)
class Format:
    write: Callable[[ir.Graph, Target], bytes]
    problems: Callable[[bytes, Target], list[str]]
    open: Callable[[bytes], Runner]
    describe: Callable[[ir.Value, str], TensorSpec]  # an input or output, as the file has it


def _open_onnx(content: bytes) -> Runner:
    session = open_session(content)
    return lambda inputs: run_session(session, inputs)


def _as_in_pytorch(value: ir.Value, name: str) -> TensorSpec:
    return TensorSpec(name=name, shape=shape_of(value), dtype=dtype_of(value).name)


def _as_in_tflite(value: ir.Value, name: str) -> TensorSpec:
    shape, dtype = shape_of(value), "int8" if grid_of(value) else stored_dtype(dtype_of(value)).name
    if len(shape) != 4:
        return TensorSpec(name=name, shape=shape, dtype=dtype)
    return TensorSpec(name=name, shape=(shape[0], *shape[2:], shape[1]), dtype=dtype, layout="nhwc")


FORMATS = {
    "onnx": Format(
        write=lambda graph, target: write_onnx(graph, target.onnx),
        problems=lambda content, target: onnx_problems(onnx.load_from_string(content), target.onnx),
        open=_open_onnx,
        describe=_as_in_pytorch,
    ),
    "tflite": Format(
        write=lambda graph, target: write_tflite(graph, target.tflite),
        problems=lambda content, target: tflite_problems(content, target.tflite),
        open=open_tflite,
        describe=_as_in_tflite,
    ),
}
