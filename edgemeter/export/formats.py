"""Each file format: how it is written, checked against a target, and run on the host."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from ai_edge_litert.schema_py_generated import ModelT

from edgemeter.export.graph.evaluation import Predict, open_session, run_session
from edgemeter.export.graph.qparams import qparams_of
from edgemeter.export.graph.values import dtype_of, shape_of
from edgemeter.export.ncnn import param_file
from edgemeter.export.ncnn.running import open_ncnn
from edgemeter.export.ncnn.writer import write_ncnn
from edgemeter.export.onnx import check as onnx_check
from edgemeter.export.onnx.writer import write_onnx
from edgemeter.export.problems import Problem
from edgemeter.export.tflite.check import find_problems
from edgemeter.export.tflite.emitter import stored_dtype
from edgemeter.export.tflite.running import open_tflite
from edgemeter.export.tflite.writer import write_tflite
from edgemeter.schemas.bundle import ModelFile, TensorSpec
from edgemeter.schemas.enums import Format


@dataclass(frozen=True)
class FileFormat:
    """How files of one format are made and checked, given that format's limits.

    Where a format has two files, its content is both, with a zero byte between them.
    """

    write: Callable[[ir.Graph, Any], bytes]
    problems: Callable[[bytes, Any], Iterable[Problem]]
    open: Callable[[bytes], Predict]
    describe: Callable[[ir.Value, str], TensorSpec]  # an input or output, as the file has it
    quantizes: bool = True  # whether it has int8 files


def stored_content(folder: Path, file: ModelFile) -> bytes:
    """The content of one of a bundle's files, as its format's functions take it."""
    return b"\0".join((folder / path).read_bytes() for path in file.stored)


def _open_onnx(content: bytes) -> Predict:
    session = open_session(content)
    return lambda inputs: run_session(session, inputs)


def _as_in_pytorch(value: ir.Value, name: str) -> TensorSpec:
    return TensorSpec(name=name, shape=shape_of(value), dtype=dtype_of(value).name)


def _as_in_tflite(value: ir.Value, name: str) -> TensorSpec:
    shape = shape_of(value)
    dtype = "int8" if qparams_of(value) else stored_dtype(dtype_of(value)).name
    if len(shape) != 4:
        return TensorSpec(name=name, shape=shape, dtype=dtype)
    return TensorSpec(name=name, shape=(shape[0], *shape[2:], shape[1]), dtype=dtype, layout="nhwc")


FORMATS = {
    Format.ONNX: FileFormat(
        write=write_onnx,
        problems=lambda content, limits: onnx_check.find_problems(
            onnx.load_from_string(content), limits
        ),
        open=_open_onnx,
        describe=_as_in_pytorch,
    ),
    Format.TFLITE: FileFormat(
        write=write_tflite,
        problems=lambda content, limits: find_problems(ModelT.InitFromPackedBuf(content), limits),
        open=open_tflite,
        describe=_as_in_tflite,
    ),
    Format.NCNN: FileFormat(
        write=write_ncnn,
        problems=lambda content, limits: param_file.find_problems(
            param_file.read_layers(content.partition(b"\0")[0].decode()), limits
        ),
        open=open_ncnn,
        describe=lambda value, name: _as_in_pytorch(value, name).model_copy(
            update={"layout": "mat"}
        ),
        quantizes=False,
    ),
}


def open_as(file_format: Format, content: bytes, outputs: Sequence[TensorSpec]) -> Predict:
    """A function that runs a file here, and returns its outputs as PyTorch has them."""
    run = FORMATS[file_format].open(content)
    if all(each.layout != "mat" for each in outputs):
        return run
    return lambda inputs: list(map(TensorSpec.restored, outputs, run(inputs)))
