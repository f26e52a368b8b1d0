"""The boards that we export for, as data."""

from collections.abc import Mapping
from dataclasses import dataclass

from edgemeter.errors import UsageError


@dataclass(frozen=True)
class OnnxLimits:
    runtime: str  # for messages
    opset: int
    ir_version: int
    operators: frozenset[str] | None = None  # None: all of the opset
    for_cpu: bool = True  # False where the same file also goes to a GPU

    def has(self, op_type: str) -> bool:
        return self.operators is None or op_type in self.operators


@dataclass(frozen=True)
class TfliteLimits:
    runtime: str  # for messages
    versions: Mapping[str, int] | None = None  # each builtin's highest; None: all that exist

    def has(self, builtin: str) -> bool:
        return self.versions is None or builtin in self.versions


@dataclass(frozen=True)
class Target:
    name: str
    # Written by default. The first must succeed; the others are left out if they cannot be written.
    formats: tuple[str, ...]
    precisions: tuple[str, ...]
    onnx: OnnxLimits
    tflite: TfliteLimits


# What TensorRT 8.2's ONNX parser imports, of opset 13. onnxruntime 1.10 runs all of these too.
_TENSORRT_8_2 = """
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

_TFLITE_2_5_BY_VERSION = {
    9: "FULLY_CONNECTED",
    6: "DEPTHWISE_CONV_2D",
    5: "CONV_2D GATHER SLICE STRIDED_SLICE SUB TRANSPOSE",
    4: "BATCH_MATMUL DEQUANTIZE MAXIMUM MINIMUM MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SPLIT "
    "UNPACK",
    3: "ABS ADD AVERAGE_POOL_2D BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION FILL GATHER_ND "
    "LOGISTIC MAX_POOL_2D MEAN PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RELU RELU6 SOFTMAX "
    "SPACE_TO_BATCH_ND TANH TRANSPOSE_CONV",
    2: "ARG_MAX DEPTH_TO_SPACE DIV L2_NORMALIZATION LEAKY_RELU LOG_SOFTMAX MIRROR_PAD QUANTIZE "
    "RSQRT SELECT SPACE_TO_DEPTH SPLIT_V SQUARED_DIFFERENCE SQUEEZE SUM TILE",
    1: "CAST EXP EXPAND_DIMS HARD_SWISH NEG POW PRELU RELU_N1_TO_1 RESHAPE SELECT_V2 SHAPE SQRT "
    "SQUARE",
}
_TFLITE_2_5 = TfliteLimits(
    "TFLite 2.5",
    {name: version for version, names in _TFLITE_2_5_BY_VERSION.items() for name in names.split()},
)

TARGETS = {
    target.name: target
    for target in (
        Target(
            name="host",
            formats=("onnx",),
            precisions=("fp32",),
            onnx=OnnxLimits("onnxruntime 1.17", opset=20, ir_version=9),
            tflite=TfliteLimits("LiteRT"),
        ),
        Target(
            name="coral",
            formats=("tflite",),
            precisions=("fp32",),
            onnx=OnnxLimits("onnxruntime 1.14", opset=18, ir_version=8),
            tflite=_TFLITE_2_5,
        ),
        Target(
            name="jetson-tx1",
            formats=("onnx",),
            precisions=("fp32",),
            onnx=OnnxLimits("TensorRT 8.2", 13, 7, frozenset(_TENSORRT_8_2.split()), False),
            tflite=_TFLITE_2_5,
        ),
    )
}


def target_named(name: str) -> Target:
    if name.lower() not in TARGETS:
        raise UsageError(f"There is no target {name}. Choose from {', '.join(TARGETS)}.")
    return TARGETS[name.lower()]
