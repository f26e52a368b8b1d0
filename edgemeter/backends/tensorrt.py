"""The backend for NVIDIA's TensorRT, which builds an engine from ONNX on the board's GPU."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from edgemeter.backends.base import Backend, Diagnosis, Release, Runnable
from edgemeter.backends.onnxruntime import OnnxRuntime
from edgemeter.devices.link.agent import Agent, Loaded
from edgemeter.errors import DeviceFault
from edgemeter.export.limits import Limits, OnnxLimits
from edgemeter.runtimes.base import version_number
from edgemeter.schemas.bundle import Bundle, ModelFile
from edgemeter.schemas.enums import Format, Precision
from edgemeter.schemas.results import DeviceFacts

NAME = "tensorrt"
BUILD_SECONDS = 3600.0  # a TX1 tries every kernel for every layer, on one slow core
FIRST_STRONGLY_TYPED = (11,)  # from this version on, a file's own types set the precision
MAX_TOP_K = 3840
TX1_CAPABILITY = (5, 3)


NO_INT8_ON_TX1 = (
    "A TX1's GPU (compute 5.3) has no int8 arithmetic, so TensorRT refuses a quantized file there "
    "or runs it at fp32 speed. Use fp16."
)


# What TensorRT 8.2's ONNX parser imports, of opset 13. onnxruntime 1.10 runs all of these too.
_OPERATORS_8_2 = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast
    Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace
    Div Dropout Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor Gather GatherElements
    GatherND Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GRU
    HardSigmoid Identity If InstanceNormalization IsNaN LeakyRelu Less LessOrEqual Log LogSoftmax
    Loop LpNormalization LpPool LRN LSTM MatMul Max MaxPool Mean Min Mul Neg Not Or Pad Pow PRelu
    Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence RNN Round Scan
    ScatterElements ScatterND Selu Shape Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign
    SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze
    Where
"""


def _parser_refuses(node: Any, constants: Mapping[str, Any], opset: int) -> str | None:
    """Why TensorRT 8.2's parser rejects this form of an ONNX node, or None if it accepts it."""
    from onnx import numpy_helper

    texts = {each.name: each.s for each in node.attribute}
    numbers = {each.name: [*each.ints] or each.i for each in node.attribute}
    match node.op_type:
        case "ConvTranspose" if not constants.keys() >= {*node.input[1:]}:
            return "with weights that are computed"
        case "Einsum" if b"..." in texts.get("equation", b""):
            return "with an ellipsis"
        case "Resize" if texts.get("mode") == b"cubic":
            return "in cubic mode"
        case "Resize" if not constants.keys() >= {*node.input[1 if opset < 11 else 2 :][:1]}:
            return "with scales that are computed"
        case "Gemm" if not "".join(node.input[2:]) and node.input[1] in constants:
            return "without a bias"
        case "TopK" if not numbers.get("largest", 1):
            return "for the smallest values"
        case "TopK" if (count := constants.get("".join(node.input[1:]))) is not None:
            if (k := numpy_helper.to_array(count).item()) > MAX_TOP_K:
                return f"with a K of {k}, as its limit is {MAX_TOP_K}"
        case "AveragePool" if pads := numbers.get("pads"):
            if not {
                end - start for start, end in zip(pads, pads[len(pads) // 2 :], strict=False)
            } <= {0, 1}:
                return "unless it pads each end as the start, or by one more"
        case "Reshape" if opset >= 14 and "allowzero" not in texts:
            return "without allowzero, from opset 14 on"
    return None


TENSORRT_8_2 = Release(
    NAME,
    (8, 2),
    OnnxLimits(
        "TensorRT 8.2",
        opset=13,
        ir_version=7,
        operators=frozenset(_OPERATORS_8_2.split()),
        for_cpu=False,
        extensions=False,
        dynamic_shapes=False,
        missing_types=("uint8",),
        missing_kernels={
            "bool": "Add Div Equal Gather Mul Sub Where",
            **dict.fromkeys(("int32", "int64"), "MatMul Pow Relu TopK"),
        },
        has_int64=False,
        refuses=_parser_refuses,
    ),
)


class TensorRt(Backend):
    name, title = NAME, "TensorRT"
    runner = "tensor_rt:TensorRtRunner"
    format = Format.ONNX
    releases = (TENSORRT_8_2,)
    precisions = (Precision.FP32, Precision.FP16)
    builds_engines = is_gpu = True
    uses_threads = False
    unfit = "does not suit the GPU of"
    shell_probe = 'say tensorrt "$(version tensorrt __version__ | tail -n 1)"'

    identity_model = OnnxRuntime.identity_model

    def takes(self, file: ModelFile, bundle: Bundle) -> bool:
        return file.precision in self.precisions

    def limits_on(self, facts: DeviceFacts) -> Limits | None:
        """The parser's limits, without that on the opset: of a newer one it only warns."""
        limits = cast(OnnxLimits | None, super().limits_on(facts))
        return limits and replace(limits, opset=sys.maxsize, ir_version=sys.maxsize)

    def files(self, bundle: Bundle, facts: DeviceFacts) -> dict[Precision, list[ModelFile]]:
        """The bundle's ONNX files by precision; before version 11, fp16 uses the fp32 files.

        There fp16 is a builder's flag, and the parser is safest on float32.
        """
        found = super().files(bundle, facts)
        if facts.versions[NAME].number < FIRST_STRONGLY_TYPED and Precision.FP16 in found:
            twins = {each.part: each for each in found.get(Precision.FP32, ())}
            stored = {"path", "sha256", "size_bytes"}
            found[Precision.FP16] = [
                x.model_copy(update=twins.get(x.part, x).model_dump(include=stored))
                for x in found[Precision.FP16]
            ]
        return found

    def why_no_file(self, bundles: Sequence[Bundle], facts: DeviceFacts) -> str | None:
        held = {
            x.precision for each in bundles for x in each.manifest.files if x.format == self.format
        }
        if Precision.INT8 not in held or Precision.FP32 in held:
            return None
        is_tx1 = facts.versions[NAME].compute_capability == TX1_CAPABILITY
        why = NO_INT8_ON_TX1 if is_tx1 else "edgemeter builds engines in fp32 and fp16 only."
        return f"{bundles[0].manifest.model.name} does not run in {NAME} on {facts.name}. {why}"

    def prepare(self, agent: Agent, runnable: Runnable) -> str:
        """Build the engine on the device, and return its path there.

        Building is kept apart from loading, which is timed.
        """
        return self._build(agent, runnable, check=True)

    def _build(self, agent: Agent, runnable: Runnable, check: bool) -> str:
        """With `check`, a cached engine must load. That would add to the process's memory."""
        recipe, path = _build_options(runnable), agent.upload(runnable.path)
        purpose = f"build an {recipe['precision']} engine from {runnable.path}"
        try:
            return agent.prepare(self.runner, path, purpose, BUILD_SECONDS, check=check, **recipe)
        except DeviceFault as error:
            raise DeviceFault(with_modules_named(str(error), runnable.path)) from error

    def load(self, agent: Agent, runnable: Runnable) -> Loaded:
        self._build(agent, runnable, check=False)  # the cache may have dropped it
        path = agent.upload(runnable.path)
        order = [x.name for x in (*runnable.inputs, *runnable.outputs)]
        return agent.load(
            self.runner, path, runnable.label, order=order, **_build_options(runnable)
        )

    def accelerator(self, shell: Mapping[str, str]) -> str | None:
        return "Jetson GPU" if "l4t" in shell else None

    def diagnose(self, found: Diagnosis) -> None:
        version = found.shell.get(NAME)
        if version and version_number(version) < (8, 0):
            found.runtimes.pop(NAME, None)
            found.missing[NAME] = f"version {version} is too old"
            found.remedies.append(
                f"TensorRT {version} is too old: 8.0 is needed. Flash JetPack 4.6 or later."
            )
        elif not version and self.accelerator(found.shell):
            found.remedies.append(
                "This Python has no TensorRT. Use the system's python3 from JetPack 4.6 or later, "
                "with `sudo apt install python3-libnvinfer`."
            )

    def report_note(self, facts: DeviceFacts) -> str | None:
        if not (why := facts.missing.get(OnnxRuntime.name)):
            return None
        return (
            f"{facts.name} has no onnxruntime row, for its CPU: {why}. "
            "--bring onnxruntime adds one."
        )


def _build_options(runnable: Runnable) -> dict[str, Any]:
    """The options that an engine is built with: its precision, and the nodes kept in float32."""
    file = runnable.file
    return {
        "precision": file.precision if file else Precision.FP32,
        "float32_nodes": file.float32_nodes if file else [],
    }


def with_modules_named(message: str, model: Path) -> str:
    """TensorRT's error message, with each "node #N" replaced by its operator and module.

    Our nodes are named "<module>/<operator>", and PyTorch's own "/<module>/<operator>".
    """
    import onnx

    nodes = onnx.load(model, format="protobuf", load_external_data=False).graph.node

    def named(found: re.Match[str]) -> str:
        if int(found[1]) >= len(nodes):
            return found[0]
        node = nodes[int(found[1])]
        module = node.name.rpartition("/")[0].strip("/")
        return f"{node.op_type} " + (f"in module {module}" if module else f"({found[0]})")

    return re.sub(r"node #(\d+)", named, message)
