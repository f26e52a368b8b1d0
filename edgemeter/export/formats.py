"""Each file format: how it is written, checked against a target, and run on the host."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir

from edgemeter.export.graph.evaluation import open_session, run_session
from edgemeter.export.onnx.check import onnx_problems
from edgemeter.export.onnx.writer import write_onnx
from edgemeter.export.targets import Target

Runner = Callable[[Sequence[np.ndarray]], list[np.ndarray]]  # float, in PyTorch's layout


@dataclass(frozen=True)
class Format:
    write: Callable[[ir.Graph, Target], bytes]
    problems: Callable[[bytes, Target], list[str]]
    open: Callable[[bytes], Runner]


def _open_onnx(content: bytes) -> Runner:
    session = open_session(content)
    return lambda inputs: run_session(session, inputs)


FORMATS = {
    "onnx": Format(
        write=lambda graph, target: write_onnx(graph, target.onnx),
        problems=lambda content, target: onnx_problems(onnx.load_from_string(content), target.onnx),
        open=_open_onnx,
    ),
}
