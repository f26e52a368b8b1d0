"""How each runtime's time is told apart by module: by its own clock, or in consecutive pieces."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgemeter.backends.base import Runnable
from edgemeter.devices.link.agent import Agent

LAYOUT_CHANGES, NO_MODULE = "(the runtime's layout changes)", "(forward)"
ModuleOf = Callable[[str], str | None]  # from the name of a node, layer or tensor
_FUSED_INTO_CONV = {"Relu", "Clip", "Sigmoid", "HardSigmoid", "LeakyRelu", "Tanh", "HardSwish"}


@dataclass(frozen=True)
class Plan:
    """What a profiler is opened with, and how its steps' names lead to modules."""

    runner: str
    options: dict[str, Any]
    module_of_step: ModuleOf
    method: str  # completes "Measured ..."


def module_finder(known: Collection[str]) -> ModuleOf:
    """A function that finds the module in a name such as "stem.conv/Conv_2"."""

    def module_of(name: str) -> str | None:
        # A node of the user's own ONNX file may have slashes in its name.
        starts = [name[: each.start()] for each in re.finditer("/", name)]
        return next((x for x in reversed(starts) if x in known), starts[0] if starts else None)

    return module_of


def onnxruntime_plan(agent: Agent, runnable: Runnable, module_of: ModuleOf, scratch: Path) -> Plan:
    import onnx

    nodes = onnx.load(runnable.path, format="protobuf", load_external_data=False).graph.node
    makers = {name: node for node in nodes for name in node.output}

    def module_of_step(step: str) -> str | None:
        operator, _, name = step.partition(" ")
        if operator.startswith("Reorder") or (operator == "Transpose" and "/" not in name):
            return LAYOUT_CHANGES
        # On x86 a convolution is named after its result, which may be its activation's.
        node = makers.get(re.sub(r"(_mul|_bn)?_nchwc.*", "", name))
        while node and "Conv" in operator and node.op_type in _FUSED_INTO_CONV:
            node = makers.get(node.input[0])
        return module_of(node.name if node else name.removeprefix("fused "))

    return Plan("profilers:OnnxProfiler", {}, module_of_step, "by onnxruntime's own profiler")


def tflite_plan(agent: Agent, runnable: Runnable, module_of: ModuleOf, scratch: Path) -> Plan:
    from ai_edge_litert.schema_py_generated import ModelT

    from edgemeter.export.tflite.cutting import pieces_of

    model = ModelT.InitFromPackedBuf(runnable.path.read_bytes())
    pieces, modules = [], {}
    for number, piece in enumerate(pieces_of(model, module_of)):
        (path := scratch / f"{runnable.path.stem}.{number}.tflite").write_bytes(piece.content)
        pieces.append([str(number), agent.upload(path), piece.inputs, piece.outputs])
        modules[str(number)] = piece.module
    return Plan(
        "profilers:TfliteProfiler",
        {"pieces": pieces, "inputs": model.subgraphs[0].inputs.tolist()},
        modules.get,
        f"in {len(pieces)} consecutive pieces, since TFLite has no clock of its own in Python",
    )


def ncnn_plan(agent: Agent, runnable: Runnable, module_of: ModuleOf, scratch: Path) -> Plan:
    from edgemeter.export.ncnn.param_file import read_layers

    layers = read_layers(runnable.path.read_text("utf-8"))
    modules = {x.outputs[0]: module_of(x.name) for x in layers if x.kind not in ("Input", "Split")}
    return Plan(
        "profilers:NcnnProfiler",
        {"blobs": list(modules)},
        modules.get,
        "layer after layer inside one inference, since ncnn's wheels have no clock of their own",
    )


def tensorrt_plan(agent: Agent, runnable: Runnable, module_of: ModuleOf, scratch: Path) -> Plan:
    def module_of_step(layer: str) -> str | None:
        """A fused layer counts for the first module that its name holds."""
        if layer.startswith("Reformatting"):
            return LAYOUT_CHANGES
        return next(filter(None, map(module_of, re.findall(r"[^\s(){}\[\],+]+", layer))), None)

    return Plan("profilers:TensorRtProfiler", {}, module_of_step, "by TensorRT's own profiler")


PLANS = {
    "onnxruntime": onnxruntime_plan,
    "tflite": tflite_plan,
    "ncnn": ncnn_plan,
    "tensorrt": tensorrt_plan,
}
