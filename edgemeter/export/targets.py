"""The boards that we export for, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from edgemeter.errors import UsageError


@dataclass(frozen=True)
class OnnxLimits:
    runtime: str  # for messages
    opset: int
    ir_version: int
    operators: frozenset[str] | None = None  # None: all of the opset
    for_cpu: bool = True  # False where the same file also goes to a GPU
    tensorrt: bool = False  # whose parser also refuses some uses of operators that it has

    def has(self, op_type: str) -> bool:
        return self.operators is None or op_type in self.operators


@dataclass(frozen=True)
class TfliteLimits:
    runtime: str  # for messages
    versions: Mapping[str, int] | None = None  # each builtin's highest; None: all that exist
    # What a file's version numbers need not show:
    ranks: Mapping[str, int] = field(default_factory=dict)  # the highest, where a builtin has one
    broadcast_ranks: Mapping[str, int] = field(default_factory=dict)  # when inputs differ in shape
    grouped_convolution: bool = True
    per_channel_dense: bool = True
    outside_buffers: bool = True  # weights stored after the flatbuffer
    edge_tpu: bool = False
    for_cpu: bool = True  # whether to restate float32 convolutions for a CPU's kernels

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
    usual_precisions: tuple[str, ...] = ("fp32",)  # written by default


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

# Each builtin's highest version. A test compares these tables with the real interpreter.
_TFLITE_2_5_BY_VERSION = {
    9: "FULLY_CONNECTED",
    6: "DEPTHWISE_CONV_2D",
    5: "CONV_2D GATHER SLICE STRIDED_SLICE SUB TRANSPOSE",
    4: """BATCH_MATMUL DEQUANTIZE LSTM MAXIMUM MINIMUM MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
        SPLIT SVDF UNPACK""",
    3: """ABS ADD AVERAGE_POOL_2D BATCH_TO_SPACE_ND BIDIRECTIONAL_SEQUENCE_LSTM
        BIDIRECTIONAL_SEQUENCE_RNN BROADCAST_TO CONCATENATION EMBEDDING_LOOKUP EQUAL FILL GATHER_ND
        LOGISTIC MAX_POOL_2D MEAN NOT_EQUAL PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RELU RELU6
        REVERSE_V2 RNN SOFTMAX SPACE_TO_BATCH_ND SPARSE_TO_DENSE TANH TRANSPOSE_CONV
        UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN""",
    2: """ARG_MAX ARG_MIN DEPTH_TO_SPACE DIV FAKE_QUANT FLOOR_DIV GREATER GREATER_EQUAL
        L2_NORMALIZATION LEAKY_RELU LESS LESS_EQUAL LOG_SOFTMAX MIRROR_PAD QUANTIZE RSQRT SELECT
        SPACE_TO_DEPTH SPLIT_V SQUARED_DIFFERENCE SQUEEZE SUM TILE TOPK_V2""",
    1: """ADD_N CALL_ONCE CAST CEIL COMPLEX_ABS CONV_3D COS CUMSUM DENSIFY ELU
        EMBEDDING_LOOKUP_SPARSE EXP EXPAND_DIMS FLOOR FLOOR_MOD HARD_SWISH HASHTABLE HASHTABLE_FIND
        HASHTABLE_IMPORT HASHTABLE_LOOKUP HASHTABLE_SIZE IF IMAG L2_POOL_2D
        LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LSH_PROJECTION
        MATRIX_DIAG MATRIX_SET_DIAG NEG NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 ONE_HOT POW
        PRELU RANGE RANK REAL REDUCE_ANY REDUCE_PROD RELU_N1_TO_1 RESHAPE REVERSE_SEQUENCE RFFT2D
        ROUND SCATTER_ND SEGMENT_SUM SELECT_V2 SHAPE SIN SKIP_GRAM SQRT SQUARE UNIQUE WHERE WHILE
        ZEROS_LIKE""",
}
_TFLITE_2_5_BY_RANK = {
    4: "BATCH_MATMUL L2_NORMALIZATION PAD PADV2",
    5: "SLICE STRIDED_SLICE TRANSPOSE",
}
_TFLITE_2_5_BY_BROADCAST_RANK = {
    4: """ADD EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR
        MUL NOT_EQUAL POW PRELU SELECT_V2 SQUARED_DIFFERENCE""",
    5: "DIV MAXIMUM MINIMUM SUB",
}


def _by_name(table: Mapping[int, str]) -> dict[str, int]:
    return {name: number for number, names in table.items() for name in names.split()}


_TFLITE_2_5 = TfliteLimits(
    "TFLite 2.5",
    versions=_by_name(_TFLITE_2_5_BY_VERSION),
    ranks=_by_name(_TFLITE_2_5_BY_RANK),
    broadcast_ranks=_by_name(_TFLITE_2_5_BY_BROADCAST_RANK),
    grouped_convolution=False,
    per_channel_dense=False,
    outside_buffers=False,
)

NO_INT8_ON_TX1 = (
    "A TX1's GPU (compute 5.3) has no int8 arithmetic, so TensorRT refuses a quantized file there "
    "or runs it at fp32 speed. Use fp16."
)

TARGETS = {
    target.name: target
    for target in (
        Target(
            name="host",
            formats=("onnx", "tflite"),
            precisions=("fp32", "int8"),
            onnx=OnnxLimits("onnxruntime 1.17", opset=20, ir_version=9),
            tflite=TfliteLimits("LiteRT"),
        ),
        Target(
            name="coral",
            formats=("tflite",),
            precisions=("fp32", "int8"),
            onnx=OnnxLimits("onnxruntime 1.14", opset=18, ir_version=8),
            tflite=replace(_TFLITE_2_5, edge_tpu=True),
        ),
        Target(
            name="jetson-tx1",
            formats=("onnx",),
            precisions=("fp32", "fp16"),
            usual_precisions=("fp32", "fp16"),
            onnx=OnnxLimits(
                "TensorRT 8.2", 13, 7, frozenset(_TENSORRT_8_2.split()), False, tensorrt=True
            ),
            tflite=_TFLITE_2_5,
        ),
    )
}


def target_named(name: str) -> Target:
    if name.lower() not in TARGETS:
        raise UsageError(f"There is no target {name}. Choose from {', '.join(TARGETS)}.")
    return TARGETS[name.lower()]
