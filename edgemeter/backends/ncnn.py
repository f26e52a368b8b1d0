"""The backend for ncnn, a small runtime whose kernels are written for Arm CPUs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgemeter.backends.base import Backend, LayerRates, Rate, Release, Runnable
from edgemeter.devices.link.agent import Agent
from edgemeter.errors import UsageError
from edgemeter.export.limits import NcnnLimits
from edgemeter.options.export import ExportOptions
from edgemeter.schemas.bundle import Bundle, ModelFile
from edgemeter.schemas.enums import Format, Precision
from edgemeter.schemas.results import DeviceFacts

NAME = "ncnn"

# A test compares this list with the real library.
_LAYERS_2025_05 = """
    AbsVal BNLL BatchNorm Bias BinaryOp CELU Cast Clip Concat Convolution Convolution1D
    Convolution3D ConvolutionDepthWise ConvolutionDepthWise1D ConvolutionDepthWise3D CopyTo Crop
    CumulativeSum Deconvolution Deconvolution1D Deconvolution3D DeconvolutionDepthWise
    DeconvolutionDepthWise1D DeconvolutionDepthWise3D DeepCopy DeformableConv2D Dequantize
    DetectionOutput Diag Dropout ELU Einsum Eltwise Embed Erf Exp ExpandDims Flatten Fold GELU GLU
    GRU Gemm GridSample GroupNorm HardSigmoid HardSwish InnerProduct Input InstanceNorm Interp
    InverseSpectrogram LRN LSTM LayerNorm Log MVN MatMul MemoryData Mish MultiHeadAttention Noop
    Normalize PReLU PSROIPooling Packing Padding Permute PixelShuffle Pooling Pooling1D Pooling3D
    Power PriorBox Proposal Quantize RMSNorm RNN ROIAlign ROIPooling ReLU Reduction Reorg Requantize
    Reshape SELU Scale Shrink ShuffleChannel Sigmoid Slice Softmax Softplus Spectrogram Split
    Squeeze StatisticsPooling Swish TanH Threshold Tile UnaryOp Unfold YoloDetectionOutput
    Yolov3DetectionOutput
"""
NO_INT8_IN_NCNN = "int8 gains little in ncnn on these CPUs, so its files are float32."
RATES = LayerRates(Rate(0.28, 1, 1.2), winograd=Rate(0.075, 7, 5), depthwise=Rate(0.41, 0.55, 0))
# The last version for Python 3.6 and 3.7.
NCNN_2025_05 = Release(
    NAME, (20250503,), NcnnLimits("ncnn 1.0.20250503", frozenset(_LAYERS_2025_05.split())), RATES
)


class Ncnn(Backend):
    name = title = NAME
    runner = "ncnn:NcnnRunner"
    format = Format.NCNN
    releases = (NCNN_2025_05,)
    precisions = (Precision.FP32,)
    is_guest = comes_as_wheel = True

    def is_fed(self, options: ExportOptions) -> bool:
        return super().is_fed(options) and options.precisions != [Precision.INT8]

    def require(self, options: ExportOptions) -> None:
        if not super().is_fed(options):
            raise UsageError("--format leaves ncnn nothing to run. Add ncnn to it.")
        if not self.is_fed(options):
            raise UsageError(f"{NO_INT8_IN_NCNN} Add fp32 to --precision.")

    def is_wanted(self, facts: DeviceFacts) -> bool:
        """Only on Arm. On x86 the other runtimes are faster."""
        return facts.is_arm

    def files(self, bundle: Bundle, facts: DeviceFacts) -> dict[Precision, list[ModelFile]]:
        """The bundle's files by precision. Where the core has float16, fp16 runs the same ones."""
        found = super().files(bundle, facts)
        if facts.versions[NAME].has_fp16 and Precision.FP32 in found:
            half = {"precision": Precision.FP16}
            found[Precision.FP16] = [x.model_copy(update=half) for x in found[Precision.FP32]]
        return found

    def identity_model(self) -> bytes:
        return b"7767517\n2 2\nInput x 0 1 x 0=1\nNoop y 1 1 x y\n"

    def runner_options(self, agent: Agent, runnable: Runnable) -> dict[str, Any]:
        if not ((file := runnable.file) and file.weights):
            return {}
        weights = agent.upload(runnable.path.with_name(Path(file.weights.path).name))
        return {"weights": weights, "half": file.precision == Precision.FP16}

    def wheels(self, facts: DeviceFacts) -> Sequence[str]:
        """Its wheel alone: importing it needs none of what the wheel asks for, such as OpenCV."""
        return [NAME]

    def why_bring(self, facts: DeviceFacts) -> str | None:
        if NAME in facts.missing and facts.is_arm:
            return "on an Arm CPU it often needs half the instructions that other runtimes do"
        return None
