"""The backend for ncnn."""

from pathlib import Path
from typing import Any

from edgemeter.backends.base import Backend, LayerRates, Processor, Rate, Release, Selection
from edgemeter.backends.parts import ModuleOf, ProfilePlan, Wheels
from edgemeter.backends.runnable import Runnable, files_by_precision, identity_model
from edgemeter.export.ncnn.limits import NcnnLimits
from edgemeter.schemas.bundle import Bundle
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
_NO_INT8 = "int8 gains little in ncnn on these CPUs, so its files are float32."
RATES = LayerRates(Rate(0.28, 1, 1.2), winograd=Rate(0.075, 7, 5), depthwise=Rate(0.41, 0.55, 0))
LIMITS = NcnnLimits("ncnn 1.0.20250503", layers=frozenset(_LAYERS_2025_05.split()))
# The last version for Python 3.6 and 3.7.
NCNN_2025_05 = Release(
    NAME, (20250503,), LIMITS, RATES, missing_precisions={Precision.INT8: _NO_INT8}
)
_IDENTITY = b"7767517\n2 2\nInput x 0 1 x 0=1\nNoop y 1 1 x y\n"


def select_files(bundle: Bundle, facts: DeviceFacts) -> Selection:
    """The bundle's ncnn files. Where the core has float16, fp16 runs the same ones."""
    files = files_by_precision(bundle, Format.NCNN, NAME)
    if facts.versions[NAME].has_fp16 and Precision.FP32 in files:
        half = {"precision": Precision.FP16}
        files[Precision.FP16] = [file.model_copy(update=half) for file in files[Precision.FP32]]
    return Selection(files)


def runner_options(runnable: Runnable) -> dict[str, Any]:
    if not ((file := runnable.file) and file.weights):
        return {}
    weights = runnable.path.with_name(Path(file.weights.path).name)
    return {"weights": weights, "half": file.precision == Precision.FP16}


def plan_profile(runnable: Runnable, module_of: ModuleOf, scratch: Path) -> ProfilePlan:
    from edgemeter.export.ncnn.param_file import read_layers

    layers = read_layers(runnable.path.read_text("utf-8-sig"))
    computing = [layer for layer in layers if layer.kind not in ("Input", "Split")]
    modules = {layer.outputs[0]: module_of(layer.name) for layer in computing}
    return ProfilePlan(
        "ncnn:NcnnProfiler",
        {"blobs": list(modules)},
        modules.get,
        "layer after layer inside one inference, since ncnn's wheels have no clock of their own",
    )


def why_bring(facts: DeviceFacts) -> str | None:
    if NAME in facts.missing and facts.is_arm:
        return "on an Arm CPU it often needs half the instructions that other runtimes do"
    return None


NCNN = Backend(
    name=NAME,
    runner="ncnn:NcnnRunner",
    format=Format.NCNN,
    releases=(NCNN_2025_05,),
    precisions=(Precision.FP32,),
    processor=Processor.CPU,
    select_files=select_files,
    load_error=NCNN_2025_05.load_error,
    runner_options=runner_options,
    empty_model=lambda bundles, scratch: identity_model(NAME, _IDENTITY, scratch),
    profiler=plan_profile,
    # Importing it needs none of what its wheel asks for, such as OpenCV.
    wheels=Wheels(lambda facts: [NAME], why_bring, own_process=False),
    starts_lazily=False,
    is_worthwhile=lambda facts: facts.is_arm,  # on x86 the other runtimes are faster
)
